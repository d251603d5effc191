"""What a compiler asks of its backends: LLVM's virtual methods, and the entries of target.def."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from llearn.backend.source.lexer import is_word
from llearn.backend.source.outline import Declarator, Outline, split_parameters

Default = Literal["pure", "aborts", "works"]
GCC_HOOKS = "gcc_target"
"""The one class that stands for target.def."""
_ABORTS = frozenset(
    ["llvm_unreachable", "report_fatal_error", "reportFatalInternalError", "reportFatalUsageError"]
)
_SPECIFIERS = re.compile(r"virtual|static|inline|explicit|constexpr|LLVM_[A-Z_]+")
# The bases of what TableGen writes, and of a class that backends still name and LLVM has renamed.
_GENERATED_BASES = {
    "LLVMTargetMachine": "CodeGenTargetMachineImpl",
    "GenInstrInfo": "TargetInstrInfo",
    "GenRegisterInfo": "TargetRegisterInfo",
    "GenSubtargetInfo": "TargetSubtargetInfo",
    "GenRegisterBankInfo": "RegisterBankInfo",
}
# LLVM documents these hooks on the class that calls them, as it does `fooImpl` on `foo`.
_DOCUMENTED_ON = {"TargetTransformInfoImplBase": "TargetTransformInfo"}


class Method(NamedTuple):
    """A function as its class declares it. Types and parameters are tokens with spaces between."""

    name: str
    returns: str
    parameters: list[str]
    const: bool = False
    virtual: bool = True
    """Whether it says `virtual`, `override` or `final`."""
    overrides: bool = False
    default: Default = "works"
    doc: str = ""
    line: int = 0
    body: str = ""
    """Of a virtual method, as it is written."""


class Class(NamedTuple):
    """A class of the compiler's, or of a backend's."""

    name: str
    bases: list[str]
    path: str
    methods: list[Method]


@dataclass(frozen=True)
class Hook:
    """One hook, as some class of a backend inherits it."""

    name: str
    """As in `TargetInstrInfo::copyPhysReg`, by the class that brings it in, or `TARGET_LRA_P`."""
    declarations: list[Method]
    """Each overload, from the nearest class that has it."""
    doc: str
    header: str


@dataclass(frozen=True)
class Catalogue:
    """A compiler's classes, by name."""

    classes: dict[str, Class] = field(default_factory=dict)
    _hooks: dict[str, dict[str, Hook]] = field(default_factory=dict)

    def ancestors(self, name: str, own: dict[str, Class]) -> list[Class]:
        """A class and then its bases, nearest first. `own` holds the backend's classes."""
        found: dict[str, Class] = {}
        waiting = [name]
        for each in waiting:
            each = next((b for end, b in _GENERATED_BASES.items() if each.endswith(end)), each)
            if each not in found and (known := own.get(each) or self.classes.get(each)):
                found[each] = known
                waiting += known.bases
        return list(found.values())

    def role_of(self, name: str, own: dict[str, Class]) -> str:
        """The nearest of the compiler's classes that a backend's class derives from."""
        return next((base.name for base in self.ancestors(name, own) if base.name not in own), "")

    def inherited(self, name: str, own: dict[str, Class]) -> dict[str, Hook]:
        """The hooks of a backend's class, by method."""
        bases = [base.name for base in self.ancestors(name, own) if base.name not in own]
        return {m: hook for base in reversed(bases) for m, hook in self.hooks_of(base).items()}

    def hooks_of(self, name: str) -> dict[str, Hook]:
        """The hooks of one of the compiler's classes, by method."""
        if name not in self._hooks:
            hooks = self._hooks[name] = {}
            for base in reversed(self.ancestors(name, {})):
                for method in base.methods:
                    if (method.virtual or method.name in hooks) and method.name[0] != "~":
                        hooks[method.name] = self._redeclared(hooks.get(method.name), base, method)
        return self._hooks[name]

    def _redeclared(self, hook: Hook | None, owner: Class, method: Method) -> Hook:
        if not hook:
            name = method.name if owner.name == GCC_HOOKS else f"{owner.name}::{method.name}"
            caller = self.classes.get(_DOCUMENTED_ON.get(owner.name, ""), owner)
            names = (method.name, method.name.removesuffix("Impl"))
            docs = (m.doc for name in names for m in (method, *caller.methods) if m.name == name)
            return Hook(name, [method], next(filter(None, docs), ""), owner.path)
        others = [m for m in hook.declarations if types_of(m) != types_of(method)]
        if not method.virtual and len(others) == len(hook.declarations):
            return hook
        return Hook(hook.name, [*others, method], hook.doc or method.doc, hook.header)

    @cached_property
    def hooks(self) -> dict[str, Hook]:
        """Every hook by its full name, as the class that brings it in declares it."""
        return {
            hook.name: hook
            for name in self.classes
            for hook in self.hooks_of(name).values()
            if name == GCC_HOOKS or hook.name.startswith(f"{name}::")
        }

    def doc_for(self, name: str, parameter_count: int, hook: Hook | None) -> str:
        """The comment of the hook that a function overrides or, failing that, of its namesake.

        A name of one word, such as `insert`, means something else in each class.
        """
        if hook:
            own = (m.doc for m in hook.declarations if len(m.parameters) == parameter_count)
            return next(filter(None, own), hook.doc)
        return "" if name.islower() else self._docs.get((name, parameter_count), "")

    @cached_property
    def _docs(self) -> dict[tuple[str, int], str]:
        methods = (m for each in self.classes.values() for m in each.methods if m.doc)
        return {(m.name, len(m.parameters)): m.doc for m in reversed(list(methods))}


def classes_of(files: Iterable[tuple[str, Outline]]) -> dict[str, Class]:
    """Gather the classes of some files. Nested classes that share a name become one."""
    classes: dict[str, Class] = {}
    for path, found in files:
        for head in found.classes:
            known = classes.setdefault(head.name, Class(head.name, [], path, []))
            known.bases.extend(base for base in head.bases if base not in known.bases)
        for function in found.functions:
            if function.inline and function.owner in classes:
                classes[function.owner].methods.append(method_of(found, function))
    return classes


def method_of(found: Outline, function: Declarator) -> Method:
    """Describe a function by its declaration."""
    source, tokens = found.source, found.source.tokens
    closing = source.partners[function.opening]
    head, tail = tokens[function.first : function.opening - 1], tokens[closing + 1 : function.body]
    if head[-1:] == ["::"]:
        head = head[:-2]
    overrides = "override" in tail or "final" in tail
    virtual = overrides or "virtual" in head
    returns = " ".join(word for word in head if not _SPECIFIERS.fullmatch(word))
    aborts = function.defined and tokens[function.body + 1] in _ABORTS
    return Method(
        function.name,
        re.sub(r"\[ \[.*?\] \] ?", "", returns),
        [" ".join(p) for p in split_parameters(tokens[function.opening + 1 : closing])],
        tail[:1] == ["const"],
        virtual,
        overrides,
        "pure" if tail[-2:] == ["=", "0"] else "aborts" if aborts else "works",
        comment_of(source.gap(function.first)),
        source.line(function.first) if virtual else 0,
        source.span(function.body, function.stop) if virtual and function.defined else "",
    )


def comment_of(gap: str) -> str:
    """The words of the comment that ends a gap."""
    last = re.split(r"\n[ \t]*\n", gap.partition("\n")[2])[-1]
    lines = (line for line in last.splitlines() if line.lstrip().startswith(("/", "*")))
    bare = (re.sub(r"^\s*(/[/*]+[!<]?|\*(?!/)) ?|\s*\*/\s*$", "", line) for line in lines)
    return re.sub(r"[\\@](brief|[pca]) ", "", "\n".join(bare)).strip()


_BUILT_IN = frozenset(["int", "unsigned", "long", "short", "char", "bool", "double", "float"])


def split_name(parameter: str) -> tuple[list[str], str]:
    """Split a parameter into its type and its name, which may be empty."""
    words = parameter.split()
    typed = [word for word in words[:-1] if word not in ("const", "struct", "class", "enum")]
    named = typed and typed[-1] != "::" and is_word(words[-1]) and words[-1] not in _BUILT_IN
    return (words[:-1], words[-1]) if named and words[-1] != "const" else (words, "")


def types_of(method: Method) -> tuple[str, ...]:
    """What an override must share with a declaration."""
    return (*(plain_type(split_name(p)[0]) for p in method.parameters), "const" * method.const)


def plain_type(words: list[str]) -> str:
    """Spell a type without its namespaces, and with `const` where it matters and nowhere else."""
    text = re.sub(r"\w+ :: |:: |\b(struct|class|enum|typename) ", "", " ".join(words))
    text = re.sub(r"\bunsigned int\b|\buint32_t\b", "unsigned", text.replace(">>", "> >"))
    text = re.sub(r"(\w+) const\b", r"const \1", text).removesuffix(" const")
    return text if text.endswith(("&", "*")) else text.removeprefix("const ")
