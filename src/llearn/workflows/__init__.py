"""Jobs that join several parts."""

from llearn.workflows.studies.stages import StudySummary, study

__all__ = ["StudySummary", "study"]
