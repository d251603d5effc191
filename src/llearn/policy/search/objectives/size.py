"""Judge builds by the bytes that each function adds to the linked program."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from llearn.policy.compile.objects import Atom, Elf, stable_name
from llearn.policy.plugin.report import CallSite


@dataclass(frozen=True)
class ModuleCode:
    """One module's functions and variables, and the calls that the inliner saw in each function."""

    atoms: dict[str, Atom]
    calls_in: dict[str, list[CallSite]]

    @classmethod
    def of_link(
        cls, objects: Sequence[bytes], program: bytes, calls_in: dict[str, list[CallSite]]
    ) -> ModuleCode:
        """The code that LTO made. Its atoms add up to the linked program, libraries and all."""
        linked = Elf(program)
        kept = {stable_name(symbol.name) for symbol in linked.symbols()}
        atoms = {"": Atom()}
        for content in objects:
            for name, atom in Elf(content).atoms(is_linked=True).items():
                # A stripped program does not say what it kept.
                if name and (name in kept or not kept):
                    total = atoms.setdefault(name, Atom())
                    total.size, total.text = total.size + atom.size, total.text + atom.text
        atoms[""].size = linked.size().allocated - sum(atom.size for atom in atoms.values())
        return cls(atoms, calls_in)

    def size_of(self, name: str) -> int:
        """A function's allocated bytes, or 0 if the module has no code for it."""
        return self.atoms[name].size if name in self.atoms else 0

    def names(self) -> set[str]:
        """The functions that the module has, or had before they were inlined."""
        callees = (site.callee for sites in self.calls_in.values() for site in sites)
        return {*self.atoms, *self.calls_in, *callees}

    def reverting(self, names: Collection[str], earlier: ModuleCode) -> ModuleCode:
        """This code, but with some functions as they were in an earlier build."""

        def mixed[Value](now: dict[str, Value], before: dict[str, Value]) -> dict[str, Value]:
            kept = {name: value for name, value in now.items() if name not in names}
            return kept | {name: value for name, value in before.items() if name in names}

        return ModuleCode(mixed(self.atoms, earlier.atoms), mixed(self.calls_in, earlier.calls_in))


@dataclass(frozen=True)
class Program:
    """Modules as a linker would join them.

    Functions go by name, so one that a header defines is decided once for all modules.
    """

    modules: Sequence[ModuleCode]
    roots: frozenset[str] | None = None
    """If the linker drops unused code, the symbols that it starts from."""

    @cached_property
    def sizes(self) -> Counter[str]:
        """The bytes of each symbol that is kept. Of a weak symbol's copies, the first counts."""
        live = None if self.roots is None else reachable(self.roots, self._references)
        sizes: Counter[str] = Counter()
        for module in self.modules:
            for name, atom in module.atoms.items():
                if (live is None or name in live) and not (atom.is_weak and name in sizes):
                    sizes[name] += atom.size
        return sizes

    @cached_property
    def functions(self) -> list[str]:
        """The names of the atoms that hold code, in order."""
        atoms = (item for module in self.modules for item in module.atoms.items())
        return sorted({name for name, atom in atoms if atom.text and name})

    @cached_property
    def weak_symbols(self) -> set[str]:
        """The names of the atoms of which the linker keeps one copy."""
        atoms = (item for module in self.modules for item in module.atoms.items())
        return {name for name, atom in atoms if atom.is_weak}

    @cached_property
    def calls_of(self) -> dict[str, dict[str, list[CallSite]]]:
        """Each callee's calls by caller, from the first module in which that caller calls it."""
        calls: dict[str, dict[str, list[CallSite]]] = defaultdict(dict)
        for module in self.modules:
            for caller, sites in module.calls_in.items():
                by_callee = defaultdict(list)
                for site in sites:
                    by_callee[site.callee].append(site)
                for callee, same_callee in by_callee.items():
                    calls[callee].setdefault(caller, same_callee)
        return dict(calls)

    @cached_property
    def inlined_into(self) -> dict[str, list[str]]:
        """For each callee, the callers that hold a copy of it."""
        return {
            callee: [caller for caller, sites in callers.items() if any(s.inlined for s in sites)]
            for callee, callers in self.calls_of.items()
        }

    def is_independent(self, module: int) -> bool:
        """Whether a module adds just its object's size: none of it is dropped or shared."""
        has_weak_symbols = any(atom.is_weak for atom in self.modules[module].atoms.values())
        return self.roots is None and not has_weak_symbols

    def as_linked(self, linked: Elf) -> Program:
        """The same program, counting only what a real link of it kept."""
        kept = {symbol.name for symbol in linked.symbols() if symbol.section}
        functions = (
            {name for name, atom in module.atoms.items() if atom.text and name}
            for module in self.modules
        )
        # An archive's members are kept or dropped whole, which is no sign of `--gc-sections`.
        if not any(own & kept and own - kept for own in functions):
            return self
        exported = {symbol.name for symbol in linked.symbols(dynamic=True) if symbol.section}
        referred_to = {name for user in kept for name in self._references.get(user, ())}
        roots = {"", "main"} | exported | (kept - referred_to)
        unexplained = kept - reachable(roots, self._references)
        return Program(self.modules, frozenset(roots | unexplained))

    @cached_property
    def _references(self) -> dict[str, set[str]]:
        references: dict[str, set[str]] = {}
        for module in self.modules:
            for name, atom in module.atoms.items():
                if name not in references:
                    references[name] = atom.references
                elif not atom.is_weak:
                    references[name] = references[name] | atom.references
                references.update((alias, {name}) for alias in atom.aliases)
        return references


def reachable(starts: Iterable[str], *graphs: Mapping[str, Iterable[str]]) -> set[str]:
    """Some nodes, and all that can be reached from them over the edges of some graphs."""
    reached = set(starts)
    waiting = list(reached)
    while waiting:
        node = waiting.pop()
        neighbours = {other for graph in graphs for other in graph.get(node, ())} - reached
        reached |= neighbours
        waiting += neighbours
    return reached
