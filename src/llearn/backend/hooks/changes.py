"""Which of a backend's overrides no longer match the compiler's declarations."""

from collections.abc import Iterator
from dataclasses import dataclass

from rapidfuzz import fuzz

from llearn.backend.hooks.backend import Backend
from llearn.backend.source.catalogue import Hook
from llearn.backend.source.declarations import Method, canonical_type, override_key
from llearn.backend.source.formatting import signature_of
from llearn.core import UserError

# Names are compared on a scale of 0 to 100, to find the hook that a method was renamed to.
_LEAST_SIMILARITY, _OTHER_TYPES_PENALTY = 70, 15


@dataclass(frozen=True)
class ChangedHook:
    """A method that is meant as an override, but matches no declaration of the compiler's."""

    path: str
    line: int
    owner: str
    name: str
    old: str
    new: str | None
    """The signature to change to, perhaps with a new name, or None if the hook is gone."""


def changed_hooks(backend: Backend) -> list[ChangedHook]:
    """Compare a backend's overrides with the indexed LLVM's headers, by their spelling."""
    if backend.target.compiler != "LLVM":
        raise UserError("`changes` compares LLVM's classes.", "For GCC, `missing` lists the hooks.")
    changes = [change for owner in backend.classes for change in _changes_in(owner, backend)]
    return sorted(changes, key=lambda change: (change.path, change.line))


def _changes_in(owner: str, backend: Backend) -> Iterator[ChangedHook]:
    hooks, catalogue = backend.hooks[owner], backend.catalogue
    if not hooks:
        return
    declaration, *ancestors = catalogue.ancestors(owner, backend.classes)
    own_ancestors = [base for base in ancestors if base.name in backend.classes]
    bases = (base for derived in (declaration, *own_ancestors) for base in derived.bases)
    if not all(catalogue.ancestors(base, backend.classes) for base in bases):
        return  # A base from another library may declare anything.
    from_own_bases = {method.name for base in own_ancestors for method in base.methods}
    for method in declaration.methods:
        if not method.virtual or method.name in from_own_bases or method.name.startswith("~"):
            continue
        hook = hooks.get(method.name)
        if hook and _is_up_to_date(method, declaration.methods, hook):
            continue
        if hook or method.overrides:
            hook = hook or _renamed_hook(method, hooks, {m.name for m in declaration.methods})
            old = signature_of(method)
            new = signature_of(_nearest_overload(method, hook)) if hook else None
            yield ChangedHook(declaration.path, method.line, owner, method.name, old, new)


def _is_up_to_date(method: Method, class_methods: list[Method], hook: Hook) -> bool:
    """A method without `override` may be a new overload, so any of its name may match the hook."""
    overloads = [other for other in class_methods if other.name == method.name]
    candidates = [method] if method.overrides else overloads
    return any(_overrides(ours, theirs) for ours in candidates for theirs in hook.declarations)


def _overrides(ours: Method, theirs: Method) -> bool:
    our_return, their_return = (canonical_type(m.returns.split()) for m in (ours, theirs))
    # An override may return a pointer or a reference to a derived class.
    may_be_covariant = our_return.endswith(("*", "&")) and our_return[-1:] == their_return[-1:]
    returns_match = may_be_covariant or our_return == their_return
    return returns_match and override_key(ours) == override_key(theirs)


def _nearest_overload(method: Method, hook: Hook) -> Method:
    key = override_key(method)
    return max(hook.declarations, key=lambda other: fuzz.ratio(key, override_key(other)))


def _renamed_hook(method: Method, hooks: dict[str, Hook], declared: set[str]) -> Hook | None:
    """The hook that a method has probably become, among those that its class has not declared."""

    def similarity(name: str) -> float:
        score = fuzz.ratio(method.name.lower(), name.lower())
        if override_key(_nearest_overload(method, hooks[name])) != override_key(method):
            score -= _OTHER_TYPES_PENALTY
        return score

    best = max(sorted(hooks.keys() - declared), key=similarity, default=None)
    return hooks[best] if best and similarity(best) >= _LEAST_SIMILARITY else None
