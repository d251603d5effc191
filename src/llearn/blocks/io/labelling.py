"""Work out which label each jump of a text means.

Pasted text may define a name twice, and may hold names that llvm-mc cannot parse. So a reference to
the label that is statement N becomes `llearn.N`. Any other name is left for a linker.
"""

import bisect
import re
from collections import defaultdict

from llearn.blocks.io.assembler import NAME, external
from llearn.blocks.io.syntax.statements import BRANCH, Kind, Statement

# Compilers' local labels start with a dot or, for Mach-O and MSVC, as these do.
_LOCAL = re.compile(r"[.$\d]|L(BB|tmp|func_|JTI|loh)")
_DIFFERENCE = re.compile(r"[\w.] ?- ?[A-Za-z_.]")


class Labelling:
    """The labels of some statements, each known by its statement's number."""

    def __init__(self, statements: list[Statement]) -> None:
        self._statements = statements
        self._definitions: dict[str, list[int]] = defaultdict(list)
        self._in_any_case: dict[str, list[int]] = defaultdict(list)
        self._scope_starts: list[int] = []
        self._declared: list[int] = []
        for number, statement in enumerate(statements):
            is_label = statement.kind in (Kind.LABEL, Kind.FUNCTION)
            if is_label:
                self._definitions[statement.text].append(number)
                self._in_any_case[statement.text.lower()].append(number)
            if statement.kind == Kind.FUNCTION:
                self._declared.append(number)
            if statement.kind in (Kind.END, Kind.SECTION) or (is_label and _is_global(statement)):
                self._scope_starts.append(number)
        self._jumps = {
            number: target
            for number, statement in enumerate(statements)
            if statement.kind == Kind.INSTRUCTION and (target := self._target(number)) is not None
        }
        self.targets = set(self._jumps.values())
        """The labels that are jumped to."""
        self.functions = set(self._declared) | {
            number
            for numbers in self._definitions.values()
            for number in numbers
            if _is_global(statements[number]) and number not in self.targets
        }
        """The labels that start a function."""

    def resolved(self, number: int) -> str:
        """A statement's text, with names that llvm-mc can resolve or leave to a linker."""
        text = self._statements[number].text
        if number in self._jumps and (branch := BRANCH.fullmatch(text)):
            return f"{text[: branch.start('target')]}llearn.{self._jumps[number]}"
        if "\n" not in text and not _DIFFERENCE.search(text):
            return external(text)

        def internal(name: re.Match[str]) -> str:
            label = self._find(name[0], number) if name[0] in self._definitions else None
            return name[0] if label is None else f"llearn.{label}"

        lines = (line.partition(" ") for line in text.split("\n"))
        return "\n".join(
            external(first + space + NAME.sub(internal, rest)) for first, space, rest in lines
        )

    def _target(self, number: int) -> int | None:
        """The label that a statement jumps to. A tail call is left for a linker, as a call is."""
        branch = BRANCH.fullmatch(self._statements[number].text)
        if not branch or branch["mnemonic"].lower().startswith("call"):
            return None
        label = self._find(branch["target"].strip('"'), number)
        if label is not None and self._statements[label].kind == Kind.FUNCTION:
            own_function = self._declared[bisect.bisect(self._declared, number) - 1]
            return label if label == own_function and label < number else None
        return label

    def _find(self, name: str, number: int) -> int | None:
        """The definition that a name means at a statement."""
        if numbered := re.fullmatch(r"(\d+)([bf])", name, re.I):
            labels = self._definitions.get(numbered[1], [])
            index = bisect.bisect(labels, number) - (1 if numbered[2] in "bB" else 0)
            return labels[index] if 0 <= index < len(labels) else None
        labels = self._definitions.get(name) or self._in_any_case.get(name.lower(), [])
        if not labels:
            owner, dot, local = name.rpartition(".")  # NASM's full name of a local label
            owners = self._definitions.get(owner) if dot + local in self._definitions else None
            return self._find(dot + local, owners[0]) if owners else None
        # Of several, the one in the same function or region counts, or else the last one before.
        index = bisect.bisect(labels, number)
        nearest = labels[max(0, index - 1) : index + 1]
        scope = bisect.bisect(self._scope_starts, number)
        in_scope = (label for label in nearest if bisect.bisect(self._scope_starts, label) == scope)
        return next(in_scope, nearest[0])


def _is_global(label: Statement) -> bool:
    return label.kind == Kind.FUNCTION or not _LOCAL.match(label.text)
