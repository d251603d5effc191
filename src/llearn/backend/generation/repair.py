"""Repair drafts from clang's errors, until they compile or too little of them is left."""

import bisect
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from llearn.backend.generation.checker import Diagnostic, HookChecker
from llearn.backend.generation.drafts import HookDraft
from llearn.backend.hooks.backend import Backend
from llearn.backend.source.declarations import Method
from llearn.backend.source.formatting import signature_of
from llearn.backend.source.lexer import LexedText, lex

_ROUNDS = 5
_LEAST_KEPT = 0.5
"""The share of its tokens that a draft must keep to still count as an implementation."""
_UNKNOWN_NAME = re.compile(
    r"(?:incomplete type|undeclared identifier|unknown type name|incomplete .*? to)"
    r" '(?:const )?(?:llvm::)?(\w+)"
)
_WRONG_ACCESS_OPERATOR = re.compile(r"did you mean to use '(\.|->)'")
_INSTR_BUILDER, _DEBUG = "llvm/CodeGen/MachineInstrBuilder.h", "llvm/Support/Debug.h"
# The headers of common names that are not classes, and so are not in the catalogue.
_HEADERS = {
    **dict.fromkeys(["BuildMI", "RegState", "getKillRegState", "getDefRegState"], _INSTR_BUILDER),
    **dict.fromkeys(["dbgs", "LLVM_DEBUG"], _DEBUG),
}


@dataclass
class Repairer:
    """Repairs drafts of one method of one class."""

    backend: Backend
    checker: HookChecker
    owner: str
    method: Method
    _includes: list[str] = field(default_factory=list)
    """The headers that any of the drafts has needed so far."""

    def _check(self, drafts: list[HookDraft], includes: list[str]) -> list[list[Diagnostic]]:
        bodies, signature = [draft.body for draft in drafts], signature_of(self.method)
        return self.checker.check(self.owner, self.method.name, signature, bodies, includes)

    def repair(self, drafts: list[HookDraft]) -> Iterator[HookDraft]:
        """Yield the drafts that can be made to compile.

        Each round adds a missing header, swaps `.` and `->`, or comments statements out.
        """
        full_sizes = {draft.sibling.text: len(lex(draft.body).tokens) for draft in drafts}
        for _ in range(_ROUNDS):
            if not drafts:
                return
            included, next_round = set(self._includes), []
            for draft, errors in zip(drafts, self._check(drafts, self._includes), strict=True):
                if not errors:
                    yield draft
                elif headers := [h for h in self._headers_for(errors) if h not in included]:
                    self._includes += [h for h in headers if h not in self._includes]
                    next_round.append(draft)
                elif (repaired := _repaired(draft, errors)).body != draft.body:
                    kept = len(lex(repaired.body).tokens) / full_sizes[draft.sibling.text]
                    if kept >= _LEAST_KEPT:
                        next_round.append(repaired)
            drafts = next_round

    def _headers_for(self, errors: list[Diagnostic]) -> list[str]:
        """The headers that declare the names which some errors call unknown."""
        names = (name for error in errors for name in _UNKNOWN_NAME.findall(error.message))
        paths = map(self._file_declaring, dict.fromkeys(names))
        return [path for path in paths if path.endswith(".h")]

    def _file_declaring(self, name: str) -> str:
        if declared := self.backend.classes.get(name) or self.backend.catalogue.classes.get(name):
            return declared.path
        if name in _HEADERS:
            return _HEADERS[name]
        ir_header = f"llvm/IR/{name}.h"
        return ir_header if (self.checker.llvm_headers / ir_header).exists() else ""

    def check_alone(self, draft: HookDraft) -> tuple[list[str], list[str]]:
        """Compile one draft with only the headers that it needs. Gives those, and its errors."""
        includes: list[str] = []
        while errors := self._check([draft], includes)[0]:
            headers = self._headers_for(errors) or self._includes
            new_headers = [header for header in headers if header not in includes]
            if not new_headers:
                break
            includes += new_headers
        return includes, [error.message for error in errors]


def _repaired(draft: HookDraft, errors: list[Diagnostic]) -> HookDraft:
    """Swap `.` and `->` where clang suggests it or, failing that, comment out what has errors."""
    body = draft.body
    for offset, message in sorted(set(errors), reverse=True):
        if suggestion := _WRONG_ACCESS_OPERATOR.search(message):
            body = body[:offset] + re.sub(r"^(\w*)(\.|->)", rf"\1{suggestion[1]}", body[offset:])
    if body != draft.body:
        return replace(draft, body=body)
    return comment_out(draft, (error.offset for error in errors))


def comment_out(draft: HookDraft, offsets: Iterable[int]) -> HookDraft:
    """Turn the statements at some offsets into TODO comments, for the developer to port."""
    source, body = lex(draft.body), draft.body
    indices = {bisect.bisect(source.starts[:-1], offset) - 1 for offset in offsets}
    spans = {_statement_around(source, at) for at in indices if 0 < at < len(source.tokens) - 1}
    outermost = [span for span in spans if not any(_encloses(other, span) for other in spans)]
    for first, stop in sorted(outermost, reverse=True):
        before, after = body[: source.starts[first]], body[source.end(stop - 1) :]
        indent = re.findall(r"^[ \t]*", before, re.M)[-1] or "  "
        lines = source.span(first, stop).replace(f"\n{indent}", "\n").split("\n")
        comment = f"\n{indent}// ".join([f"// TODO: port from {draft.sibling.target}:", *lines])
        if after.partition("\n")[0].strip():  # The rest of the line must stay code.
            comment += f"\n{indent}"
        body = before + comment + after
    return replace(draft, body=body, left_out=draft.left_out + len(outermost))


def _encloses(outer: tuple[int, int], inner: tuple[int, int]) -> bool:
    return outer != inner and outer[0] <= inner[0] and inner[1] <= outer[1]


def _statement_around(source: LexedText, index: int) -> tuple[int, int]:
    """The innermost statement around a token. An `if` includes its blocks and its `else`."""
    tokens, first = source.tokens, 1
    while True:
        # Scan the statement that starts at `first`, and note any block in it that has the token.
        at, is_label = first, tokens[first] in ("case", "default")
        inside_block = None
        while at < len(tokens) - 2:
            token, closing = tokens[at], source.closing.get(at, at)
            is_block = token == "{" and (at == first or tokens[at - 1] in (")", "else", "do"))
            if is_block and at < index < closing:
                inside_block = at + 1
            at = closing
            could_end = token == ";" or is_block or (is_label and token == ":")
            following = tokens[at + 1] if could_end else ""
            goes_on = following in ("else", ";") or (tokens[first], following) == ("do", "while")
            if could_end and not goes_on:
                break
            at += 1
        if not inside_block and index <= at:
            return first, min(at + 1, len(tokens) - 1)
        first = inside_block or at + 1
