"""What the parts share: projects, toolchains, processes, parallel jobs and stored data."""

lazy from llearn.core.errors import Failure, UserError
lazy from llearn.core.jobs import Jobs
lazy from llearn.core.module import Module
lazy from llearn.core.process import Limits
lazy from llearn.core.project import Project
lazy from llearn.core.toolchain import Toolchain, find_toolchain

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
