"""The flags with which stock clang and lld apply a policy."""

import hashlib
from pathlib import Path

from llearn.core import Toolchain
from llearn.policy.compile.link_job import USE_LLD
from llearn.policy.file import Policy, find_policy
from llearn.policy.plugin import Plugin, load_plugin


def policy_flags(policy: str | Path, toolchain: Toolchain) -> list[str]:
    """Check a policy, and give the flags for the toolchain's clang. Links may have them too."""
    file = _checked_file(policy)
    plugin = load_plugin(toolchain)
    loading = plugin.loading("policy", _digest_option(file), policy=file).clang_flags
    for_make_and_ninja = ("-Xclang", f"-fdepfile-entry={file}")
    # ccache hashes the file in any word of this form. To clang the word is only the value of an
    # option for Apple's targets.
    for_ccache = ("-dsym-dir", f"-fsanitize-blacklist={file}")
    return quietly((*loading, *for_make_and_ninja, *for_ccache))


def policy_link_flags(policy: str | Path, toolchain: Toolchain) -> list[str]:
    """Check a policy, and give the flags with which the toolchain's clang applies it under LTO."""
    return quietly((USE_LLD, *lld_flags(policy, toolchain)))


def lld_flags(policy: str | Path, toolchain: Toolchain) -> list[str]:
    """Check a policy, and give the flags that apply it in a link that already uses lld."""
    file = _checked_file(policy)
    return linker_flags(load_plugin(toolchain), f"-llearn-policy={file}", _digest_option(file))


def linker_flags(plugin: Plugin, *plugin_options: str) -> list[str]:
    """The flags for clang that make lld load the plugin, with some of the plugin's options."""
    # lld reads -mllvm before it loads pass plugins, so only -load makes their options known.
    words = ["-mllvm", f"-load={plugin.library}", f"--load-pass-plugin={plugin.library}"]
    words += [word for option in plugin_options for word in ("-mllvm", option)]
    # -Wl, would split a path at its commas.
    return [passed for word in words for passed in ("-Xlinker", word)]


def _checked_file(policy: str | Path) -> Path:
    Policy.load(policy)
    return find_policy(policy)


def _digest_option(policy: Path) -> str:
    """An option that changes with the policy. ccache and ThinLTO's cache both key on options."""
    return f"-llearn-digest={hashlib.sha256(policy.read_bytes()).hexdigest()[:16]}"


def quietly(flags: tuple[str, ...]) -> list[str]:
    """Keep clang from warning of these flags where it has no use for them."""
    return ["--start-no-unused-arguments", *flags, "--end-no-unused-arguments"] if flags else []
