"""The hooks that a compiler's backends implement: LLVM's virtual methods, and GCC's target.def."""

from dataclasses import dataclass, field
from functools import cached_property

from llearn.backend.source.declarations import ClassDeclaration, Method, override_key

type Classes = dict[str, ClassDeclaration]
"""Classes by name."""
GCC_HOOKS = "gcc_target"
"""GCC's hooks are treated as the methods of one class of this name."""
GCC_TARGET = "targetm"
"""A GCC backend is treated as one class of this name, which derives from GCC_HOOKS."""
# Base classes that no header declares, by the ends of their names, and the classes to use instead.
# LLVM has renamed the first, and TableGen generates the others.
_REPLACED_BASES = {
    "LLVMTargetMachine": "CodeGenTargetMachineImpl",
    "GenInstrInfo": "TargetInstrInfo",
    "GenRegisterInfo": "TargetRegisterInfo",
    "GenSubtargetInfo": "TargetSubtargetInfo",
    "GenRegisterBankInfo": "RegisterBankInfo",
}
# LLVM documents these classes' hooks on the class that calls them.
_DOCUMENTED_ON = {"TargetTransformInfoImplBase": "TargetTransformInfo"}


@dataclass(frozen=True)
class Hook:
    """One hook, as some class inherits it."""

    name: str
    """The full name, such as `TARGET_LRA_P` or `TargetInstrInfo::copyPhysReg`.

    The class in it is the one that first declares the method.
    """
    declarations: list[Method]
    """Each overload, as the most derived class that has it declares it."""
    doc: str
    header: str

    @property
    def method_name(self) -> str:
        """The hook's name without a class."""
        return self.declarations[0].name


@dataclass(frozen=True)
class Catalogue:
    """A compiler's own classes, and the hooks that they offer to a backend's classes."""

    classes: Classes = field(default_factory=dict)
    _hooks_by_class: dict[str, dict[str, Hook]] = field(default_factory=dict)

    def ancestors(self, name: str, backend_classes: Classes) -> list[ClassDeclaration]:
        """A class followed by its direct and indirect bases, nearest first."""
        ancestors: Classes = {}
        queue = [name]
        for written in queue:
            replacements = (new for end, new in _REPLACED_BASES.items() if written.endswith(end))
            actual = next(replacements, written)
            declaration = backend_classes.get(actual) or self.classes.get(actual)
            if declaration and actual not in ancestors:
                ancestors[actual] = declaration
                queue += declaration.bases
        return list(ancestors.values())

    def _compiler_bases(self, name: str, backend_classes: Classes) -> list[str]:
        names = (base.name for base in self.ancestors(name, backend_classes))
        return [base for base in names if base not in backend_classes]

    def role_of(self, name: str, backend_classes: Classes) -> str:
        """The role of a backend's class: the nearest compiler class among its bases, if any."""
        bases = self._compiler_bases(name, backend_classes)
        return bases[0] if bases else ""

    def inherited(self, name: str, backend_classes: Classes) -> dict[str, Hook]:
        """The hooks that a backend's class inherits, by method name."""
        hooks: dict[str, Hook] = {}
        for base in reversed(self._compiler_bases(name, backend_classes)):
            hooks |= self.hooks_of(base)
        return hooks

    def hooks_of(self, name: str) -> dict[str, Hook]:
        """The hooks that one of the compiler's classes declares or inherits, by method name."""
        if name not in self._hooks_by_class:
            hooks = self._hooks_by_class[name] = {}
            for base in reversed(self.ancestors(name, {})):
                for method in base.methods:
                    if method.name in hooks:
                        hooks[method.name] = _redeclared(hooks[method.name], method)
                    elif method.virtual and not method.name.startswith("~"):
                        hooks[method.name] = self._new_hook(base, method)
        return self._hooks_by_class[name]

    def _new_hook(self, owner: ClassDeclaration, method: Method) -> Hook:
        full_name = method.name if owner.name == GCC_HOOKS else f"{owner.name}::{method.name}"
        documented_on = self.classes.get(_DOCUMENTED_ON.get(owner.name, ""), owner)
        # The comment for `fooImpl` is often on the `foo` that calls it.
        docs = (
            other.doc
            for name in (method.name, method.name.removesuffix("Impl"))
            for other in (method, *documented_on.methods)
            if other.name == name and other.doc
        )
        return Hook(full_name, [method], next(docs, ""), owner.path)

    @cached_property
    def hooks(self) -> dict[str, Hook]:
        """Every hook by its full name, as the class that first declares it has it."""
        return {
            hook.name: hook
            for name in self.classes
            for hook in self.hooks_of(name).values()
            if name == GCC_HOOKS or hook.name.startswith(f"{name}::")
        }

    def doc_for(self, name: str, parameter_count: int, hook: Hook | None) -> str:
        """The documentation for a backend's function, which implements `hook` if that is given.

        A function that is no hook takes the comment of a compiler method with the same name and
        parameter count. One-word names such as `insert` do not, as their meaning varies by class.
        """
        if hook:
            overloads = (m for m in hook.declarations if len(m.parameters) == parameter_count)
            return next((method.doc for method in overloads if method.doc), hook.doc)
        return "" if name.islower() else self._docs.get((name, parameter_count), "")

    @cached_property
    def _docs(self) -> dict[tuple[str, int], str]:
        """The first comment for each method name and parameter count."""
        docs: dict[tuple[str, int], str] = {}
        for declaration in self.classes.values():
            for method in declaration.methods:
                if method.doc:
                    docs.setdefault((method.name, len(method.parameters)), method.doc)
        return docs


def _redeclared(hook: Hook, method: Method) -> Hook:
    """Update a hook for a later method of its name, which overrides or overloads it."""
    others = [other for other in hook.declarations if override_key(other) != override_key(method)]
    overrides_nothing = len(others) == len(hook.declarations)
    if overrides_nothing and not method.virtual:
        return hook
    return Hook(hook.name, [*others, method], hook.doc or method.doc, hook.header)
