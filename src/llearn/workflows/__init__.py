"""Jobs that combine the corpus, the block predictor and policies."""

from llearn.workflows.studies.stages import StudySummary, study

__all__ = ["StudySummary", "study"]
