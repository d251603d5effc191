"""Jobs that join several parts."""

from llearn.workflows.main_job import StudySummary, study

__all__ = ["StudySummary", "study"]
