"""Find the classes and functions among a file's tokens.

The parser follows brackets and the shape of declarators, and skips function bodies. So it needs no
headers, and copes with macros and with functions that are half written.
"""

import re
from dataclasses import dataclass, field, replace

from llearn.backend.source.lexer import LexedText, is_word

_ACCESS = frozenset(["public", "protected", "private"])
_CLASS_KEYS = frozenset(["class", "struct", "union"])
_NOT_FUNCTION_NAMES = frozenset(
    ["decltype", "alignas", "__attribute__", "GTY", "static_assert", "sizeof"]
)
_OTHER_DECLARATIONS = frozenset(["using", "typedef", "friend", "enum"])
_MACRO = re.compile(r"[A-Z][A-Z\d]*_[A-Z\d_]*|STATISTIC")
_TEMPLATE_NESTING = {"<": 1, ">": -1, ">>": -2}
_PARAMETER_NESTING = _TEMPLATE_NESTING | {"(": 1, "{": 1, ")": -1, "}": -1}


@dataclass(frozen=True)
class Declarator:
    """A function's declaration or definition. Its numbers are indices of tokens."""

    name: str
    owner: str
    """The function's class, or the namespace that qualifies its name."""
    first: int
    opening: int
    """The `(` that opens the parameter list."""
    body: int
    """The `{` that opens the body, or the `;` of a declaration."""
    stop: int
    inline: bool
    """Whether the declarator is written inside its class's definition."""

    @property
    def defined(self) -> bool:
        """Whether the function has a body."""
        return self.stop > self.body + 1


@dataclass(frozen=True)
class ClassHead:
    """A class's definition, from its `first` token to its `closing` brace."""

    name: str
    bases: tuple[str, ...]
    first: int
    closing: int


@dataclass
class Outline:
    """The classes and functions that a file declares, in source order."""

    source: LexedText
    classes: list[ClassHead] = field(default_factory=list)
    functions: list[Declarator] = field(default_factory=list)

    @property
    def definitions(self) -> list[Declarator]:
        """The functions that have a body."""
        return [function for function in self.functions if function.defined]


def outline(source: LexedText) -> Outline:
    """List a file's classes and functions, descending into namespaces and classes."""
    result, tokens = Outline(source), source.tokens
    scopes: list[str] = []  # A class's name, or "" for a namespace.
    first = index = 0  # `first` is where the current declaration starts.
    # Classes in the namespace `yaml` reuse the names of LLVM's classes, but declare no hooks.
    yaml_namespace = range(0)
    while index < len(tokens):
        token, stop = tokens[index], source.closing.get(index, index) + 1
        owner = scopes[-1] if scopes else ""
        if token == "}":
            del scopes[-1:]
        elif token == "{" and _opens_namespace(tokens[first:index]):
            scopes.append("")
            if "yaml" in tokens[first:index]:
                yaml_namespace = range(index, stop)
            stop = index + 1
        elif token in (";", "{") and (function := _function(source, first, index, owner)):
            if token == "{" and _initialises_member(source, function):
                index = stop
                continue
            result.functions.append(function)
        elif token == "{" and (head := _class_head(source, first, index)):
            if index in yaml_namespace:
                head = replace(head, name=f"yaml::{head.name}", bases=())
            result.classes.append(head)
            scopes.append(head.name)
            stop = index + 1
        elif not _ends_declaration(tokens, first, index, stop):
            index = stop
            continue
        first = index = stop
    return result


def _opens_namespace(head: list[str]) -> bool:
    return "namespace" in head[:2] or head == ["extern", '"C"']


def _ends_declaration(tokens: list[str], first: int, index: int, stop: int) -> bool:
    """Whether a token ends a declaration, an access label or the use of a macro."""
    if tokens[index] == ":":
        return index > 0 and tokens[index - 1] in _ACCESS
    if tokens[index] == "(" and index == first + 1:  # A macro needs no semicolon.
        return bool(_MACRO.fullmatch(tokens[first])) and tokens[stop : stop + 1] != ["{"]
    return tokens[index] == ";"


def _function(source: LexedText, first: int, body: int, scope: str) -> Declarator | None:
    """Read the tokens from `first` to `body` as a function's declarator, if they are one."""
    tokens = source.tokens
    if tokens[first : first + 2] == ["extern", '"C"']:
        first += 2
    if (positions := _find_name(source, first, body)) is None:
        return None
    name_start, opening = positions
    if tokens[name_start - 1] == "~":
        name_start -= 1
    name, owner = "".join(tokens[name_start:opening]), scope
    if name_start > first + 1 and tokens[name_start - 1] == "::":
        qualifier = tokens[first : name_start - 1]
        while qualifier[-1] == ">" and "<" in qualifier:  # The owner of `A<T>::f` is `A`.
            argument_tokens = qualifier[::-1].index("<") + 1
            qualifier = qualifier[:-argument_tokens] or [""]
        owner = qualifier[-1]
    stop = source.closing.get(body, body) + 1
    return Declarator(name, owner, first, opening, body, stop, bool(scope))


def _find_name(source: LexedText, first: int, stop: int) -> tuple[int, int] | None:
    """Give the index of a function's name, and that of the `(` after it."""
    tokens, depth, index = source.tokens, 0, first
    while index < stop:
        token = tokens[index]
        if token == "operator" and "(" in tokens[index + 2 : stop]:
            return index, tokens.index("(", index + 2)
        depth += _TEMPLATE_NESTING.get(token, 0)
        if depth <= 0 and (token in _OTHER_DECLARATIONS or token in ("=", ":")):
            return None
        before = tokens[index - 1] if index > first else ""
        if token == "(" and depth <= 0 and is_word(before) and before not in _NOT_FUNCTION_NAMES:
            return index - 1, index
        index = source.closing.get(index, index) + 1
    return None


def _initialises_member(source: LexedText, function: Declarator) -> bool:
    """Whether what was taken for a body is the braces of an initialiser, as in `: Member{}`."""
    tail = source.tokens[source.closing[function.opening] + 1 : function.body]
    return ":" in tail and (is_word(tail[-1]) or tail[-1] == ">")


def _class_head(source: LexedText, first: int, brace: int) -> ClassHead | None:
    """Read the tokens from `first` to `brace` as the head of a class, if they are one."""
    words, depth = [], 0  # The tokens outside template arguments.
    for token in source.tokens[first:brace]:
        if not depth and token != "<":
            words.append(token)
        depth = max(depth + _TEMPLATE_NESTING.get(token, 0), 0)
    if _CLASS_KEYS.isdisjoint(words) or "enum" in words or "=" in words:
        return None
    head, *bases = (part.split() for part in re.split(" [:,] ", " ".join(words)))
    name = next(word for word in reversed(head) if word != "final")
    base_names = tuple(base[-1] for base in bases if base)
    return ClassHead(name, base_names, first, source.closing[brace])


def split_parameters(tokens: list[str]) -> list[list[str]]:
    """Split a parameter list's tokens at its commas, and drop the default values."""
    parameters: list[list[str]] = [[]]
    depth, in_default = 0, False
    for token in tokens:
        if token == "," and depth <= 0:
            parameters.append([])
            depth, in_default = 0, False
            continue
        if token == "=" and depth <= 0:
            in_default = True
        depth += _PARAMETER_NESTING.get(token, 0)
        if not in_default:
            parameters[-1].append(token)
    return [parameter for parameter in parameters if parameter not in ([], ["void"])]
