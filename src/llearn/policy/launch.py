"""The flags with which stock clang applies a policy."""

from pathlib import Path

from llearn.core import Toolchain
from llearn.policy.file import Policy, find_policy
from llearn.policy.plugin import load_plugin


def policy_flags(policy: str | Path, toolchain: Toolchain) -> list[str]:
    """Check a policy, and give the flags for the toolchain's clang. Links may have them too."""
    Policy.load(policy)
    action = load_plugin(toolchain).loading("policy", f"-llearn-policy={find_policy(policy)}")
    # Other inlining can leave a `#pragma unroll` undone, which must not fail a -Werror build.
    return quietly((*action.clang_flags, "-Wno-pass-failed"))


def quietly(flags: tuple[str, ...]) -> list[str]:
    """Keep clang from warning of these flags where it has no use for them."""
    return ["--start-no-unused-arguments", *flags, "--end-no-unused-arguments"] if flags else []
