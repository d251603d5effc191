"""Answer clang's complaints about drafts, until they compile or too little of them is left."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from llearn.backend.generation.checker import Checker, Complaint
from llearn.backend.generation.drafts import Draft, without
from llearn.backend.hooks.backend import Backend
from llearn.backend.source.hooks import Method
from llearn.backend.source.lexer import lex
from llearn.backend.source.spelling import signature_of

_ROUNDS = 5
_LEAST_KEPT = 0.5
"""A draft that loses more of its tokens is no implementation, though it may compile."""
_UNKNOWN = re.compile(
    r"(?:incomplete type|undeclared identifier|unknown type name|incomplete .*? to)"
    r" '(?:const )?(?:llvm::)?(\w+)"
)
_HOMES = {"BuildMI": "llvm/CodeGen/MachineInstrBuilder.h", "dbgs": "llvm/Support/Debug.h"}
_HOMES |= {"RegState": _HOMES["BuildMI"], "LLVM_DEBUG": _HOMES["dbgs"]}
_HOMES |= dict.fromkeys(["getKillRegState", "getDefRegState"], _HOMES["BuildMI"])


@dataclass
class Trial:
    """Drafts of one method of one class, on trial."""

    backend: Backend
    checker: Checker
    owner: str
    method: Method
    _includes: list[str] = field(default_factory=list)

    def _check(self, drafts: list[Draft], includes: list[str]) -> list[list[Complaint]]:
        bodies = [draft.body for draft in drafts]
        return self.checker.check(
            self.owner, self.method.name, signature_of(self.method), bodies, includes
        )

    def compiling(self, drafts: list[Draft]) -> Iterator[Draft]:
        """Mend drafts round by round: by a header, by `->` for `.`, or by dropping a statement."""
        sizes = {draft.sibling.text: len(lex(draft.body).tokens) for draft in drafts}
        for _ in range(_ROUNDS):
            complaints = self._check(drafts, self._includes) if drafts else []
            known, waiting = set(self._includes), []
            for draft, own in zip(drafts, complaints, strict=True):
                if not own:
                    yield draft
                elif headers := [h for h in self._headers(own) if h not in known]:
                    self._includes += [h for h in headers if h not in self._includes]
                    waiting.append(draft)
                elif (mended := _mended(draft, own)).body != draft.body:
                    kept = len(lex(mended.body).tokens) / sizes[draft.sibling.text]
                    waiting += [mended] * (kept >= _LEAST_KEPT)
            drafts = waiting

    def _headers(self, complaints: list[Complaint]) -> list[str]:
        found = []
        for name in dict.fromkeys(n for each in complaints for n in _UNKNOWN.findall(each.message)):
            known = self.backend.classes.get(name) or self.backend.catalogue.classes.get(name)
            named = f"llvm/IR/{name}.h" * (self.checker.headers / f"llvm/IR/{name}.h").exists()
            found.append(known.path if known else _HOMES.get(name, named))
        return [header for header in found if header.endswith(".h")]

    def verdict(self, draft: Draft) -> tuple[list[str], list[str]]:
        """Compile one draft alone, with the headers that it needs. Gives those, and its errors."""
        includes: list[str] = []
        while complaints := self._check([draft], includes)[0]:
            if not (
                more := [
                    h for h in self._headers(complaints) or self._includes if h not in includes
                ]
            ):
                break
            includes += more
        return includes, [complaint.message for complaint in complaints]


def _mended(draft: Draft, complaints: list[Complaint]) -> Draft:
    body = draft.body
    for offset, message in sorted(set(complaints), reverse=True):
        if found := re.search(r"did you mean to use '(\.|->)'", message):
            body = body[:offset] + re.sub(r"^(\w*)(\.|->)", rf"\1{found[1]}", body[offset:])
    if body != draft.body:
        return replace(draft, body=body)
    return without(draft, (complaint.offset for complaint in complaints))
