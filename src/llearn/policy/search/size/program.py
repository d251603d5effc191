"""A model of the linked program: the functions that it keeps, and what is inlined where."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from llearn.policy.compile.objects import Atom, Elf
from llearn.policy.compile.units import Site


@dataclass(frozen=True)
class View:
    """One module's code."""

    atoms: dict[str, Atom]
    sites: dict[str, list[Site]]

    def size_of(self, name: str) -> int:
        """A function's allocated bytes, or 0."""
        return self.atoms[name].size if name in self.atoms else 0

    def keeping(self, earlier: View, names: Collection[str]) -> View:
        """This view, with some functions as they were in another."""
        atoms = {name: atom for name, atom in self.atoms.items() if name not in names}
        sites = {name: calls for name, calls in self.sites.items() if name not in names}
        atoms |= {name: atom for name, atom in earlier.atoms.items() if name in names}
        sites |= {name: calls for name, calls in earlier.sites.items() if name in names}
        return View(atoms, sites)


@dataclass(frozen=True)
class Program:
    """Modules together. Functions go by name, so a header's are decided once for all modules."""

    views: Sequence[View]
    roots: frozenset[str] | None = None
    """What is needed from outside, if the linker drops all that they do not reach."""

    @cached_property
    def sizes(self) -> Counter[str]:
        """The bytes of each name that is kept. Of an inline function's copies, the first is."""
        live = None if self.roots is None else self._reached(self.roots)
        sizes: Counter[str] = Counter()
        for view in self.views:
            for name, atom in view.atoms.items():
                if (live is None or name in live) and not (atom.is_weak and name in sizes):
                    sizes[name] += atom.size
        return sizes

    @cached_property
    def calls(self) -> dict[str, dict[str, list[Site]]]:
        """Each callee's sites by caller, from the first module that has the pair."""
        calls: dict[str, dict[str, list[Site]]] = defaultdict(dict)
        for view in self.views:
            for caller, sites in view.sites.items():
                own = defaultdict(list)
                for site in sites:
                    own[site.callee].append(site)
                for callee, same in own.items():
                    calls[callee].setdefault(caller, same)
        return dict(calls)

    @cached_property
    def hosts(self) -> dict[str, list[str]]:
        """The functions that each is inlined into."""
        return {
            callee: [caller for caller, sites in callers.items() if any(s.inlined for s in sites)]
            for callee, callers in self.calls.items()
        }

    def stands_alone(self, module: int) -> bool:
        """Whether the program has all of a module's object, and shares none of it."""
        return self.roots is None and not any(a.is_weak for a in self.views[module].atoms.values())

    def as_linked(self, linked: Elf) -> Program:
        """Work out the roots from a link. If that dropped nothing from a module, all is kept."""
        kept = {symbol.name for symbol in linked.symbols() if symbol.section}
        functions = (
            {n for n, atom in view.atoms.items() if atom.text and n} for view in self.views
        )
        if not any(own & kept and own - kept for own in functions):
            return self
        roots = {"", "main"} | {s.name for s in linked.symbols(dynamic=True) if s.section}
        referred = {name for caller in kept for name in self._references.get(caller, ())}
        roots |= kept - referred
        return Program(self.views, frozenset(roots | kept - self._reached(roots)))

    @cached_property
    def _references(self) -> dict[str, set[str]]:
        references: dict[str, set[str]] = {}
        for view in self.views:
            for name, atom in view.atoms.items():
                if name not in references:
                    references[name] = atom.references
                elif not atom.is_weak:
                    references[name] = references[name] | atom.references
                references.update((alias, {name}) for alias in atom.aliases)
        return references

    def _reached(self, roots: Iterable[str]) -> set[str]:
        return closure(roots, self._references)


def closure(starts: Iterable[str], *graphs: dict[str, set[str]] | dict[str, list[str]]) -> set[str]:
    """All that can be reached over the edges of some graphs."""
    reached = set(starts)
    waiting = list(reached)
    while waiting:
        name = waiting.pop()
        for graph in graphs:
            for other in graph.get(name, ()):
                if other not in reached:
                    reached.add(other)
                    waiting.append(other)
    return reached
