"""Which hooks a backend lacks, and how badly it needs each."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

from llearn.backend.hooks.backend import Backend, set_similarity
from llearn.backend.source.catalogue import GCC_TARGET, Hook
from llearn.backend.source.declarations import Default
from llearn.backend.source.reading import first_sentence

type Need = Literal["pure virtual", "aborts", "common"]
_NEEDS: tuple[Need, ...] = ("pure virtual", "aborts", "common")
_USUAL_SHARE = 0.75
_ANY_HOOK = ""
"""Every target that has a class in some role counts as a user of this name."""
# The coefficients of a logistic regression, which was fitted to hooks deleted from 14 of LLVM's
# targets. It orders the hooks that have the same need.
_WEIGHTED_LOG_ODDS = 0.55
_PLAIN_SHARE = 7.0
_OCCURS_WITH_IMPLEMENTED = 4.3
_OCCURS_WITH_MISSING = -1.2
_IS_CALLED = 2.8


@dataclass(frozen=True)
class MissingHook:
    """A hook that a backend does not implement."""

    hook: str
    name: str
    owner: str
    """The backend's class that would implement the hook."""
    need: Need
    default: Default
    overridden_by: list[str]
    """The other targets that implement the hook, the most similar first."""
    share: float
    """The share of other targets that implement the hook, with similar ones counting for more."""
    description: str

    @property
    def title(self) -> str:
        """The hook's name as the backend would write it: `Class::name`, or GCC's macro."""
        return self.name if self.owner == GCC_TARGET else f"{self.owner}::{self.name}"


def missing_hooks(backend: Backend) -> list[MissingHook]:
    """Rank what a backend lacks: pure virtuals, defaults that abort, then common hooks.

    A default that aborts counts as a need only if most similar targets override it. Other such
    defaults belong to features, such as outlining, that a target has to ask for.
    """
    usage = _HookUsage(backend)
    ranked: dict[tuple[str, str], tuple[tuple[int, float], MissingHook]] = {}
    for owner, hook, default in _undefined_hooks(backend):
        name, role = hook.method_name, backend.roles[owner]
        users = usage.users(role, hook.name)
        is_pure = default == "pure" and usage.is_written_by_hand(owner, hook)
        # Each class needs its pure methods. Any other hook is listed once for its role.
        key = (owner if is_pure else role, hook.name)
        is_wanted = is_pure or (users and key not in backend.implemented)
        if key in ranked or not is_wanted:
            continue
        share = usage.weighted_share(role, hook.name)
        is_usual = 2 * len(users) > len(backend.siblings) and share > _USUAL_SHARE
        need: Need = "common"
        if is_pure:
            need = "pure virtual"
        elif default == "aborts" and is_usual:
            need = "aborts"
        similar_first = sorted(users, key=lambda target: (-backend.siblings[target], target))
        description = first_sentence(hook.doc)
        rank = (_NEEDS.index(need), -usage.score(role, hook))
        missing = MissingHook(
            hook.name, name, owner, need, default, similar_first, share, description
        )
        ranked[key] = rank, missing
    return [missing for _, missing in sorted(ranked.values(), key=lambda pair: pair[0])]


class _HookUsage:
    """Which of a backend's siblings implement each hook, in each role that a class can have."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._users: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        implemented = backend.index.implemented(backend.target.compiler)
        for target in backend.siblings:
            for role, hook in implemented[target]:
                self._users[role][hook].add(target)
        self._weights = cache(self._weigh_siblings)
        files = backend.parsed.files.values()
        declarations = Counter(function.name for file in files for function in file.functions)
        self._called = backend.token_counts - declarations

    def users(self, role: str, hook: str) -> set[str]:
        """The siblings that implement a hook in a class of some role."""
        return self._users[role].get(hook, set())

    def is_written_by_hand(self, owner: str, hook: Hook) -> bool:
        """Whether siblings define a pure method themselves. If they do not, TableGen does."""
        role, methods = self._backend.roles[owner], self._backend.classes[owner].methods
        is_declared = any(method.name == hook.method_name for method in methods)
        least_users = len(self.users(role, _ANY_HOOK)) * (1 if is_declared else 0.5)
        return len(self.users(role, hook.name)) >= least_users

    def _weigh_siblings(self, role: str) -> dict[str, float]:
        """Weigh each sibling by how similar its hooks in one role are to the backend's."""
        ours = {hook for hook_role, hook in self._backend.implemented if hook_role == role}
        weights = {}
        for target in self.users(role, _ANY_HOOK):
            theirs = {hook for hook, users in self._users[role].items() if target in users}
            weights[target] = set_similarity(ours, theirs) ** 4
        return weights

    def weighted_share(self, role: str, hook: str) -> float:
        """The share of siblings that implement a hook, with similar ones counting for more."""
        weights = self._weights(role)
        total = sum(weights.values()) or 1
        return math.fsum(weights[target] for target in self.users(role, hook)) / total

    def score(self, role: str, hook: Hook) -> float:
        """The log-odds, up to a constant, that the backend should implement a hook."""
        users, share = self.users(role, hook.name), self.weighted_share(role, hook.name)
        # Hooks occur together, as `removeBranch` does with `insertBranch`.
        with_implemented = with_missing = 0.0
        for other, other_users in self._users[role].items():
            if other == hook.name:
                continue
            overlap = len(users & other_users) / (len(users | other_users) + 0.5)
            if (role, other) in self._backend.implemented:
                with_implemented = max(with_implemented, overlap)
            else:
                with_missing = max(with_missing, overlap)
        terms = [
            _OCCURS_WITH_IMPLEMENTED * with_implemented,
            _OCCURS_WITH_MISSING * with_missing,
            _WEIGHTED_LOG_ODDS * math.log((share + 0.02) / (1.02 - share)),
            _PLAIN_SHARE * (len(users) / max(len(self._backend.siblings), 1)),
        ]
        return sum(terms) + (_IS_CALLED if hook.method_name in self._called else 0)


def _undefined_hooks(backend: Backend) -> Iterator[tuple[str, Hook, Default]]:
    """The hooks that each of the backend's most derived classes inherits and does not define."""
    bases = {base for declaration in backend.classes.values() for base in declaration.bases}
    for owner in sorted(backend.classes.keys() - bases):
        ancestors = backend.catalogue.ancestors(owner, backend.classes)
        for name, hook in backend.hooks[owner].items():
            if not any((ancestor.name, name) in backend.defined for ancestor in ancestors):
                yield owner, hook, _worst_default(hook)


def _worst_default(hook: Hook) -> Default:
    defaults = {method.default for method in hook.declarations}
    if "pure" in defaults:
        return "pure"
    return "aborts" if "aborts" in defaults else "works"
