"""Jobs that combine the corpus, the block predictor and policies."""

from llearn.workflows.studies.stages import study
from llearn.workflows.studies.summary import StudySummary

__all__ = ["StudySummary", "study"]
