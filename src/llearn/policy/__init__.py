"""The compiler's decisions, recorded on stock LLVM in the form that MLGO trains on."""

from llearn.policy.logs import Function, Log, read_log
from llearn.policy.trace import TraceSummary, trace_project

__all__ = ["Function", "Log", "TraceSummary", "read_log", "trace_project"]
