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
    plugin = load_plugin(toolchain)
    loading = plugin.loading("policy", f"-llearn-digest={digest}", policy=file).clang_flags
    for_make_and_ninja = ("-Xclang", f"-fdepfile-entry={file}")
    # ccache hashes the file in any word of this form. To clang the word is only the value of an
    # option for Apple's targets.
    for_ccache = ("-dsym-dir", f"-fsanitize-blacklist={file}")
    return quietly((*loading, *for_make_and_ninja, *for_ccache))


def quietly(flags: tuple[str, ...]) -> list[str]:
    """Keep clang from warning of these flags where it has no use for them."""
    return ["--start-no-unused-arguments", *flags, "--end-no-unused-arguments"] if flags else []
