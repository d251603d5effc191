"""How the targets implement one hook, with alike implementations grouped."""

import difflib
from dataclasses import dataclass
from pathlib import Path

from rapidfuzz.distance import Indel

from llearn.backend.comback.masks import masker_for
from llearn.backend.index.file import Index
from llearn.backend.source.hooks import Hook
from llearn.backend.source.reading import Function
from llearn.backend.source.spelling import signature_of
from llearn.backend.source.targets import Compiler, key_of
from llearn.core import UserError

_ALIKE = 0.75


@dataclass(frozen=True)
class Implementation:
    """One target's function."""

    target: str
    path: Path
    line: int
    code: str


@dataclass(frozen=True)
class Siblings:
    """A hook, and what the targets do with it."""

    hook: str
    header: str
    signatures: list[str]
    doc: str
    groups: list[list[Implementation]]
    """The largest first. In each, the first is the most typical."""


def hooks_named(name: str, hooks: dict[str, Hook]) -> list[Hook]:
    """Those that `copyPhysReg`, `TargetInstrInfo::copyPhysReg` or GCC's `lra_p` may mean."""
    method = name.removesuffix("()").rpartition("::")[2]
    spellings = (method.lower(), f"target_{method.lower()}")
    found = [hook for hook in hooks.values() if hook.declarations[0].name.lower() in spellings]
    exact = [hook for hook in found if hook.declarations[0].name == method]
    return [hook for hook in found if hook.name == name] or exact or found


def no_such_hook(name: str, hooks: dict[str, Hook]) -> UserError:
    """An error that suggests others."""
    near = difflib.get_close_matches(name, {hook.declarations[0].name for hook in hooks.values()})
    remedy = (
        f"Did you mean {' or '.join(near)}?" if near else "`llearn backend missing` lists some."
    )
    return UserError(f"There is no hook {name}.", remedy)


def find_siblings(name: str, index: Index, *, leaving_out: str = "") -> Siblings:
    """Look up a hook or, failing that, any function that targets have, such as `LowerVASTART`."""
    meant = hooks_named(name, index.hooks)
    found = index.functions(hook=[h.name for h in meant]) if meant else index.functions(name=[name])
    if not (meant or any(function.target for function in found)):
        raise no_such_hook(name, index.hooks)
    found = [f for f in found if f.target and key_of(f.target) != key_of(leaving_out)]
    folders: dict[tuple[Compiler, str], Path] = {
        (t.compiler, t.name): t.folder for t in index.targets
    }
    hook = max(meant, key=lambda hook: sum(f.hook == hook.name for f in found), default=None)
    groups = [
        [
            Implementation(f.target, folders[f.compiler, f.target] / f.path, f.line, f.text)
            for f in group
        ]
        for group in _grouped([f for f in found if not hook or f.hook == hook.name])
    ]
    if not hook:
        return Siblings(name, "", [], "", groups)
    return Siblings(
        hook.name, hook.header, list(map(signature_of, hook.declarations)), hook.doc, groups
    )


def _grouped(functions: list[Function]) -> list[list[Function]]:
    """Take the function with the most alike ones, with those, until none is left."""
    masked = (masker_for(f.target).mask(f.tokens())[0] for f in functions)
    bodies = [tokens[tokens.index("{") :] for tokens in masked]
    # Short bodies share their punctuation, so `return true` must not pass for `return false`.
    alike = [
        {
            n
            for n, other in enumerate(bodies)
            if Indel.normalized_similarity(body, other) >= (_ALIKE if len(body) > 12 else 1)
        }
        for body in bodies
    ]
    left, groups = set(range(len(functions))), []
    while left:
        centre = min(left, key=lambda n: (-len(alike[n] & left), len(bodies[n]), n))
        groups.append([functions[n] for n in (centre, *sorted(alike[centre] & left - {centre}))])
        left -= alike[centre]
    return groups
