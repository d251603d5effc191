"""Describe C++ classes and their methods, and compare signatures by their spelling."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from llearn.backend.source.lexer import is_word
from llearn.backend.source.outline import Declarator, Outline, split_parameters

type Default = Literal["pure", "aborts", "works"]
"""What a hook does if a backend does not override it."""
_ABORTS = frozenset(
    ["llvm_unreachable", "report_fatal_error", "reportFatalInternalError", "reportFatalUsageError"]
)
_SPECIFIERS = re.compile(r"virtual|static|inline|explicit|constexpr|LLVM_[A-Z_]+")
_ATTRIBUTE = re.compile(r"\[ \[.*?\] \] ?")
_COMMENT_MARKS = re.compile(r"^\s*(/[/*]+[!<]?|\*(?!/)) ?|\s*\*/\s*$")
_DOXYGEN_COMMAND = re.compile(r"[\\@](brief|[pca]) ")
_BUILT_IN = frozenset(["int", "unsigned", "long", "short", "char", "bool", "double", "float"])


class Method(NamedTuple):
    """A function as its class declares it. Types and parameters are tokens joined by spaces.

    An index stores the fields by position.
    """

    name: str
    returns: str
    parameters: list[str]
    const: bool = False
    virtual: bool = True
    """Whether the declaration says `virtual`, `override` or `final`."""
    overrides: bool = False
    default: Default = "works"
    doc: str = ""
    line: int = 0
    body: str = ""
    """The source text of the body, if the method is virtual and is defined in its class."""


class ClassDeclaration(NamedTuple):
    """A class of the compiler or of a backend. An index stores the fields by position."""

    name: str
    bases: list[str]
    path: str
    methods: list[Method]


def classes_of(files: Iterable[tuple[str, Outline]]) -> dict[str, ClassDeclaration]:
    """Gather the classes of some files by name. Nested classes that share a name are merged."""
    classes: dict[str, ClassDeclaration] = {}
    for path, file in files:
        for head in file.classes:
            merged = classes.setdefault(head.name, ClassDeclaration(head.name, [], path, []))
            merged.bases.extend(base for base in head.bases if base not in merged.bases)
        for function in file.functions:
            if function.inline and function.owner in classes:
                classes[function.owner].methods.append(method_of(file, function))
    return classes


def method_of(file: Outline, function: Declarator) -> Method:
    """Read the signature, specifiers and comment of one of a file's functions."""
    source, tokens = file.source, file.source.tokens
    closing = source.closing[function.opening]
    before_name = tokens[function.first : function.opening - 1]
    if before_name[-1:] == ["::"]:
        before_name = before_name[:-2]
    parameters = split_parameters(tokens[function.opening + 1 : closing])
    after_parameters = tokens[closing + 1 : function.body]
    overrides = "override" in after_parameters or "final" in after_parameters
    virtual = overrides or "virtual" in before_name
    returns = " ".join(word for word in before_name if not _SPECIFIERS.fullmatch(word))
    default: Default = "works"
    if after_parameters[-2:] == ["=", "0"]:
        default = "pure"
    elif function.defined and tokens[function.body + 1] in _ABORTS:
        default = "aborts"
    return Method(
        name=function.name,
        returns=_ATTRIBUTE.sub("", returns),
        parameters=[" ".join(parameter) for parameter in parameters],
        const=after_parameters[:1] == ["const"],
        virtual=virtual,
        overrides=overrides,
        default=default,
        doc=_doc_comment(source.trivia(function.first)),
        line=source.line(function.first) if virtual else 0,
        body=source.span(function.body, function.stop) if virtual and function.defined else "",
    )


def _doc_comment(trivia: str) -> str:
    """The text of the comment directly above a declaration, given the trivia before it."""
    own_lines = trivia.partition("\n")[2]  # The first line belongs to the previous declaration.
    last_paragraph = re.split(r"\n[ \t]*\n", own_lines)[-1]
    lines = (line for line in last_paragraph.splitlines() if line.lstrip().startswith(("/", "*")))
    text = "\n".join(_COMMENT_MARKS.sub("", line) for line in lines)
    return _DOXYGEN_COMMAND.sub("", text).strip()


def split_name(parameter: str) -> tuple[list[str], str]:
    """Split a parameter into the tokens of its type and its name, which is empty if it has none."""
    words = parameter.split()
    type_words = [word for word in words[:-1] if word not in ("const", "struct", "class", "enum")]
    if not type_words or type_words[-1] == "::":
        return words, ""
    last = words[-1]
    if is_word(last) and last not in _BUILT_IN and last != "const":
        return words[:-1], last
    return words, ""


def parameter_types(method: Method) -> tuple[str, ...]:
    """The canonical type of each of a method's parameters."""
    return tuple(canonical_type(split_name(parameter)[0]) for parameter in method.parameters)


def override_key(method: Method) -> tuple[str, ...]:
    """What an override must share with its declaration: the parameters' types, and `const`."""
    return (*parameter_types(method), "const" if method.const else "")


def canonical_type(words: list[str]) -> str:
    """Spell a type without namespaces, and without a `const` that has no effect on overriding."""
    text = re.sub(r"\w+ :: |:: |\b(struct|class|enum|typename) ", "", " ".join(words))
    text = re.sub(r"\bunsigned int\b|\buint32_t\b", "unsigned", text.replace(">>", "> >"))
    text = re.sub(r"(\w+) const\b", r"const \1", text).removesuffix(" const")
    return text if text.endswith(("&", "*")) else text.removeprefix("const ")
