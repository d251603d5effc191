"""What the parts share: projects, toolchains, processes, parallel jobs and stored data."""

lazy from llearn.core.errors import Failure, UserError
lazy from llearn.core.jobs import Jobs
lazy from llearn.core.llvm.toolchain import Toolchain, find_toolchain
lazy from llearn.core.process.run import Limits
lazy from llearn.core.project.module import Module
lazy from llearn.core.project.project import Project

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
