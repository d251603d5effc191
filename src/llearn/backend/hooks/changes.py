"""Which of a backend's overrides no longer match the compiler's declarations."""

from collections.abc import Iterator
from dataclasses import dataclass

from rapidfuzz import fuzz

from llearn.backend.hooks.backend import Backend
from llearn.backend.source.hooks import Hook, Method, plain_type, types_of
from llearn.backend.source.spelling import signature_of
from llearn.core import UserError

_LIKE_ENOUGH = 70


@dataclass(frozen=True)
class Change:
    """An override that overrides nothing."""

    path: str
    line: int
    owner: str
    name: str
    old: str
    new: str | None
    """The signature to change to. It has another name if the hook seems to have been renamed."""


def changed_hooks(backend: Backend) -> list[Change]:
    """Compare a backend's overrides with the indexed LLVM's headers, by their spelling."""
    if backend.target.compiler != "LLVM":
        raise UserError("`changes` compares LLVM's classes.", "For GCC, `missing` lists the hooks.")
    return sorted(_changes(backend), key=lambda change: (change.path, change.line))


def _changes(backend: Backend) -> Iterator[Change]:
    for owner, hooks in backend.hooks.items():
        line = backend.catalogue.ancestors(owner, backend.classes)
        own = {m.name for base in line[1:] if base.name in backend.classes for m in base.methods}
        # Another library's class may declare anything.
        bases = (base for each in line if each.name in backend.classes for base in each.bases)
        if not (hooks and all(backend.catalogue.ancestors(b, backend.classes) for b in bases)):
            continue
        methods = line[0].methods
        for method in (m for m in methods if m.virtual and m.name not in own and m.name[0] != "~"):
            hook = hooks.get(method.name)
            namesakes = (
                [method] if method.overrides else [m for m in methods if m.name == method.name]
            )
            if hook and any(_matches(m, d) for m in namesakes for d in hook.declarations):
                continue
            if hook or method.overrides:
                hook = hook or _renamed(method, hooks, {m.name for m in methods})
                new = signature_of(_nearest(method, hook)) if hook else None
                yield Change(
                    line[0].path, method.line, owner, method.name, signature_of(method), new
                )


def _matches(ours: Method, theirs: Method) -> bool:
    """A pointer or a reference that is returned may be to a class of the target's own."""
    returned = [plain_type(method.returns.split()) for method in (ours, theirs)]
    covariant = returned[0][-1:] == returned[1][-1:] and returned[0].endswith(("*", "&"))
    return types_of(ours) == types_of(theirs) and (covariant or returned[0] == returned[1])


def _nearest(method: Method, hook: Hook) -> Method:
    return max(hook.declarations, key=lambda other: fuzz.ratio(types_of(method), types_of(other)))


def _renamed(method: Method, hooks: dict[str, Hook], taken: set[str]) -> Hook | None:
    def likeness(name: str) -> float:
        same_types = types_of(_nearest(method, hooks[name])) == types_of(method)
        return fuzz.ratio(method.name.lower(), name.lower()) - 15 * (not same_types)

    best = max(sorted(hooks.keys() - taken), key=likeness, default=None)
    return hooks[best] if best and likeness(best) >= _LIKE_ENOUGH else None
