"""Which hooks a backend lacks, and how badly it needs each."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Literal

from llearn.backend.hooks.backend import Backend
from llearn.backend.source.hooks import Default, Hook
from llearn.backend.source.reading import first_sentence

Need = Literal["pure virtual", "aborts", "common"]
_NEEDS: tuple[Need, ...] = ("pure virtual", "aborts", "common")
_USUAL_SHARE = 0.75
# A logistic regression, on hooks deleted from 14 of LLVM's targets.
_WEIGHTS = {
    "odds": 0.55,
    "count": 7.0,
    "goes with ours": 4.3,
    "goes with a gap": -1.2,
    "called": 2.8,
}


@dataclass(frozen=True)
class Missing:
    """A hook that a backend does not implement."""

    hook: str
    name: str
    owner: str
    """The backend's class that would."""
    need: Need
    default: Default
    overridden_by: list[str]
    """The other targets that do, most alike first."""
    share: float
    """The same as a share in which alike targets count for more."""
    description: str


def missing_hooks(backend: Backend) -> list[Missing]:
    """Rank what a backend lacks: pure virtuals, defaults that abort, then what like targets have.

    A default that aborts is a need only if most like targets avoid it. The others belong to
    features, such as outlining, that a target has to ask for.
    """
    usage = _Usage(backend)
    found: dict[tuple[str, str], tuple[tuple[int, float], Missing]] = {}
    for owner, hook, default in _gaps(backend):
        name, role = hook.declarations[0].name, backend.roles[owner]
        users = usage.users(role, hook.name)
        # A pure method that others never write is one that TableGen does.
        is_declared = any(method.name == name for method in backend.classes[owner].methods)
        peers = len(usage.users(role, "")) * (1 if is_declared else 0.5)
        is_pure = default == "pure" and len(users) >= peers
        key = owner if is_pure else role, hook.name
        if key in found or not (is_pure or (users and key not in backend.implemented)):
            continue
        share, evidence = usage.share(role, hook.name), usage.evidence(role, hook.name)
        is_usual = 2 * len(users) > len(backend.siblings) and share > _USUAL_SHARE
        need = _NEEDS[0 if is_pure else 1 if default == "aborts" and is_usual else 2]
        evidence += _WEIGHTS["called"] * (name in usage.called)
        ranked = sorted(users, key=lambda target: (-backend.siblings[target], target))
        missing = Missing(
            hook.name, name, owner, need, default, ranked, share, first_sentence(hook.doc)
        )
        found[key] = (_NEEDS.index(need), -evidence), missing
    return [missing for _, missing in sorted(found.values(), key=lambda pair: pair[0])]


class _Usage:
    """Which siblings implement what, in each role that a class can have."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._users: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        theirs = backend.index.implemented(backend.target.compiler)
        for target in backend.siblings:
            for role, hook in theirs[target]:
                self._users[role][hook].add(target)
        self._likeness = cache(self._likeness_in)
        declared = Counter(
            f.name for file in backend.reading.files.values() for f in file.functions
        )
        self.called = backend.words - declared

    def users(self, role: str, hook: str) -> set[str]:
        return self._users[role].get(hook, set())

    def _likeness_in(self, role: str) -> dict[str, float]:
        ours = {hook for own, hook in self._backend.implemented if own == role}
        hooks = self._users[role].items()
        theirs = {t: {hook for hook, users in hooks if t in users} for t in self.users(role, "")}
        return {
            t: ((len(ours & own) + 1) / (len(ours | own) + 1)) ** 4 for t, own in theirs.items()
        }

    def share(self, role: str, hook: str) -> float:
        likeness = self._likeness(role)
        return math.fsum(likeness[t] for t in self.users(role, hook)) / (
            sum(likeness.values()) or 1
        )

    def evidence(self, role: str, hook: str) -> float:
        """Hooks go together, as `removeBranch` does with `insertBranch`."""
        users, share = self.users(role, hook), self.share(role, hook)
        partners = {"goes with ours": 0.0, "goes with a gap": 0.0}
        for other, theirs in self._users[role].items():
            kind = (
                "goes with ours"
                if (role, other) in self._backend.implemented
                else "goes with a gap"
            )
            overlap = len(users & theirs) / (len(users | theirs) + 0.5)
            partners[kind] = max(partners[kind], overlap * (other != hook))
        odds = math.log((share + 0.02) / (1.02 - share))
        facts = partners | {"odds": odds, "count": len(users) / max(len(self._backend.siblings), 1)}
        return sum(_WEIGHTS[name] * value for name, value in facts.items())


def _gaps(backend: Backend) -> list[tuple[str, Hook, Default]]:
    """What each class that is no other's base inherits and does not define."""
    bases = {base for each in backend.classes.values() for base in each.bases}
    gaps = []
    for owner in sorted(backend.classes.keys() - bases):
        line = [each.name for each in backend.catalogue.ancestors(owner, backend.classes)]
        for name, hook in backend.hooks[owner].items():
            if not any((each, name) in backend.defined for each in line):
                defaults = {method.default for method in hook.declarations}
                default: Default = next((d for d in ("pure", "aborts") if d in defaults), "works")
                gaps.append((owner, hook, default))
    return gaps
