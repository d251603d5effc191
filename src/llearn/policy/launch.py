"""The flags with which stock clang applies a policy."""

import hashlib
from pathlib import Path

from llearn.core import Toolchain
from llearn.policy.file import Policy, find_policy
from llearn.policy.plugin import load_plugin


def policy_flags(policy: str | Path, toolchain: Toolchain) -> list[str]:
    """Check a policy, and give the flags for the toolchain's clang. Links may have them too."""
    Policy.load(policy)
    file = find_policy(policy)
    digest = hashlib.sha256(file.read_bytes()).hexdigest()[:16]
    # Three readers have to see a change to the policy: whatever compares command lines, ccache,
    # and a build system that reads dependency files.
    options = (f"-llearn-policy={file}", f"-llearn-digest={digest}", f"-fplugin={file}")
    loading = load_plugin(toolchain).loading("policy", *options).clang_flags
    return quietly((*loading, "-Xclang", f"-fdepfile-entry={file}"))


def quietly(flags: tuple[str, ...]) -> list[str]:
    """Keep clang from warning of these flags where it has no use for them."""
    return ["--start-no-unused-arguments", *flags, "--end-no-unused-arguments"] if flags else []
