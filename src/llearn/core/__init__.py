"""What the parts share: projects, toolchains, processes, parallel jobs and stored data."""

from llearn.core.errors import Failure, UserError
from llearn.core.jobs import Jobs
from llearn.core.module import Module
from llearn.core.process import Limits
from llearn.core.project import Project
from llearn.core.toolchain import Toolchain, find_toolchain

__all__ = [
    "Failure",
    "Jobs",
    "Limits",
    "Module",
    "Project",
    "Toolchain",
    "UserError",
    "find_toolchain",
]
