"""The compiler's decisions on stock LLVM: trace them, drive them, and find better ones."""

from typing import TYPE_CHECKING

from llearn.core.lazy import lazy_exports

if TYPE_CHECKING:
    from llearn.policy.budget import Budget
    from llearn.policy.channel import Observation, Session, drive
    from llearn.policy.evaluation import evaluate_policy
    from llearn.policy.file import Policy
    from llearn.policy.launch import policy_flags
    from llearn.policy.logs import Function, Log, read_log, write_log
    from llearn.policy.trace import trace_project
    from llearn.policy.train import train_policy
    from llearn.policy.tune import tune_policy

__all__ = [
    "Budget",
    "Function",
    "Log",
    "Observation",
    "Policy",
    "Session",
    "drive",
    "evaluate_policy",
    "policy_flags",
    "read_log",
    "trace_project",
    "train_policy",
    "tune_policy",
    "write_log",
]
__getattr__ = lazy_exports(__name__)
