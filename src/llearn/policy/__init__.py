"""The compiler's decisions on stock LLVM: trace them, drive them, and find better ones."""

lazy from llearn.policy.compile.launch import policy_flags
lazy from llearn.policy.evaluate.coverage import check_policy
lazy from llearn.policy.evaluate.evaluation import evaluate_policy
lazy from llearn.policy.file import Policy
lazy from llearn.policy.observe.channel import Observation, Session, drive
lazy from llearn.policy.observe.logs import Log, LoggedFunction, read_log, write_log
lazy from llearn.policy.observe.trace import trace_project
lazy from llearn.policy.pages import write_comparisons, write_training
lazy from llearn.policy.search.budget import Budget
lazy from llearn.policy.train import train_policy
lazy from llearn.policy.tune import tune_policy

__all__ = [
    "Budget",
    "Log",
    "LoggedFunction",
    "Observation",
    "Policy",
    "Session",
    "check_policy",
    "drive",
    "evaluate_policy",
    "policy_flags",
    "read_log",
    "trace_project",
    "train_policy",
    "tune_policy",
    "write_comparisons",
    "write_log",
    "write_training",
]
