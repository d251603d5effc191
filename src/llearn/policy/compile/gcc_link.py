"""Have a database's GCC do a project's link, since only it can link its own LTO objects."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llearn.core import Module
from llearn.core.cross.installed import InstalledCompiler
from llearn.core.flags.response_files import read_arguments
from llearn.core.project.languages import CXX
from llearn.policy.compile.confined_link import ConfinedLinker
from llearn.policy.compile.link import OBJECTS, Linker
from llearn.policy.compile.link_arguments import (
    FOR_GCCS_LINK,
    LinkWord,
    existing_paths,
    reduce_link,
)
from llearn.policy.compile.link_inputs import LinkInput, ObjectFile

_NOT_FOR_GCC = (
    *("-fuse-ld=", "--ld-path=", "-flto", "-fwhole-program-vtables"),
    *("--icf=", "--lto-", "--thinlto-", "--mllvm=", "--plugin-opt="),
)


def gcc_linker(linker: Linker, gcc: InstalledCompiler, modules: Sequence[Module]) -> ConfinedLinker:
    """A link with the same inputs, script and options, but by GCC and its own linker.

    The user did not give that command, so it is confined even if the other is not.
    """
    if not isinstance(linker, ConfinedLinker):
        linker = _confined(linker, gcc, modules)
    inputs = (
        item
        for item in linker.inputs
        if not (isinstance(item, LinkWord) and item.text.startswith(_NOT_FOR_GCC))
    )
    return replace(linker, inputs=tuple(inputs), compiler=linker.compiler or gcc, runs_gcc=True)


def _confined(linker: Linker, gcc: InstalledCompiler, modules: Sequence[Module]) -> ConfinedLinker:
    arguments = read_arguments(linker.arguments, Path.cwd())
    inputs: list[LinkInput] = []
    libraries: list[LinkInput] = []
    if not linker.gcc:
        # clang's flags for the target would mean nothing to GCC, so the modules' take their place.
        arguments = [
            each
            for each in arguments
            if "Link" in each.option.groups or not each.name or FOR_GCCS_LINK.fullmatch(each.name)
        ]
        own = modules[0].own
        inputs += (LinkWord(flag, "driver") for flag in (own.machine_flags if own else ()))
        has_libraries = {"-nostdlib", "-nodefaultlibs"}.isdisjoint(linker.arguments)
        if has_libraries and any(module.language == CXX for module in modules):
            libraries = [LinkWord("-lstdc++", "linker"), LinkWord("-lm", "linker")]
    words = reduce_link(arguments, Path.cwd(), for_gcc=True)
    for word in words:
        if word.text == OBJECTS:
            inputs += (ObjectFile(f"{number}.o", number) for number in range(len(modules)))
        else:
            inputs.append(word)
    return ConfinedLinker(
        linker.command,
        linker.toolchain,
        inputs=(*inputs, *libraries),
        directory=Path.cwd(),
        readable=tuple(path for word in words for path in existing_paths(word.text, Path.cwd())),
        limits=modules[0].limits,
        compiler=linker.gcc or gcc,
    )
