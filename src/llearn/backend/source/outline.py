"""Find the classes and functions among a file's tokens.

This follows brackets and the shape of a declarator, and looks at nothing inside a body. So it needs
no headers, and is not put off by macros or by a function that is half written.
"""

import re
from dataclasses import dataclass, field, replace

from llearn.backend.source.lexer import Lexed, is_word

_ACCESS = frozenset(["public", "protected", "private"])
_CLASS_KEYS = frozenset(["class", "struct", "union"])
_NO_NAMES = frozenset(["decltype", "alignas", "__attribute__", "GTY", "static_assert", "sizeof"])
_NO_FUNCTIONS = frozenset(["using", "typedef", "friend", "enum"])
_MACRO = re.compile(r"[A-Z][A-Z\d]*_[A-Z\d_]*|STATISTIC")
_NESTING = {"<": 1, ">": -1, ">>": -2}


@dataclass(frozen=True)
class Declarator:
    """A function's declaration or definition. The numbers are places among the tokens."""

    name: str
    owner: str
    """Its class, or the namespace that qualifies its name."""
    first: int
    opening: int
    """The bracket before its parameters."""
    body: int
    """Its `{`, or its `;` if it has no body."""
    stop: int
    inline: bool
    """Whether it stands inside its class."""

    @property
    def defined(self) -> bool:
        return self.stop > self.body + 1


@dataclass(frozen=True)
class ClassHead:
    """A class's definition."""

    name: str
    bases: tuple[str, ...]
    first: int
    closing: int


@dataclass
class Outline:
    """What a file declares, in order."""

    source: Lexed
    classes: list[ClassHead] = field(default_factory=list)
    functions: list[Declarator] = field(default_factory=list)


def outline(source: Lexed) -> Outline:
    """Walk a file's namespaces and classes."""
    found, tokens, partners = Outline(source), source.tokens, source.partners
    scopes: list[str] = []
    first = index = 0
    in_yaml = range(0)  # LLVM's classes have namesakes there, which are no hooks.
    while index < len(tokens):
        token, stop = tokens[index], partners.get(index, index) + 1
        owner = scopes[-1] if scopes else ""
        if token == "}":
            del scopes[-1:]
        elif token == "{" and _opens_namespace(tokens[first:index]):
            scopes.append("")
            in_yaml = range(index, stop) if "yaml" in tokens[first:index] else in_yaml
            stop = index + 1
        elif token in (";", "{") and (function := _function(source, first, index, owner)):
            if token == "{" and _initialises_member(source, function):
                index = stop
                continue
            found.functions.append(function)
        elif token == "{" and (head := _class_head(source, first, index)):
            head = replace(head, name=f"yaml::{head.name}", bases=()) if index in in_yaml else head
            found.classes.append(head)
            scopes.append(head.name)
            stop = index + 1
        elif not _ends_item(tokens, first, index, stop):
            index = stop
            continue
        first = index = stop
    return found


def _opens_namespace(head: list[str]) -> bool:
    return "namespace" in head[:2] or head == ["extern", '"C"']


def _ends_item(tokens: list[str], first: int, index: int, stop: int) -> bool:
    if tokens[index] == ":":
        return index > 0 and tokens[index - 1] in _ACCESS
    if tokens[index] == "(" and index == first + 1:  # A macro needs no semicolon.
        return bool(_MACRO.fullmatch(tokens[first])) and tokens[stop : stop + 1] != ["{"]
    return tokens[index] == ";"


def _function(source: Lexed, first: int, body: int, scope: str) -> Declarator | None:
    tokens = source.tokens
    first += 2 * (tokens[first : first + 2] == ["extern", '"C"'])
    if (found := _parameters(source, first, body)) is None:
        return None
    at, opening = found
    at -= tokens[at - 1] == "~"
    name, owner = "".join(tokens[at:opening]), scope
    if at > first + 1 and tokens[at - 1] == "::":
        qualifier = tokens[first : at - 1]
        while qualifier[-1] == ">" and "<" in qualifier:
            qualifier = qualifier[: -qualifier[::-1].index("<") - 1] or [""]
        owner = qualifier[-1]
    stop = source.partners.get(body, body) + 1
    return Declarator(name, owner, first, opening, body, stop, bool(scope))


def _parameters(source: Lexed, first: int, stop: int) -> tuple[int, int] | None:
    """Find a function's name, and the bracket after it."""
    tokens, depth, index = source.tokens, 0, first
    while index < stop:
        token = tokens[index]
        if token == "operator" and "(" in tokens[index + 2 : stop]:
            return index, tokens.index("(", index + 2)
        depth += _NESTING.get(token, 0)
        if depth <= 0 and (token in _NO_FUNCTIONS or token in ("=", ":")):
            return None
        before = tokens[index - 1] if index > first else ""
        if token == "(" and depth <= 0 and is_word(before) and before not in _NO_NAMES:
            return index - 1, index
        index = source.partners.get(index, index) + 1
    return None


def _initialises_member(source: Lexed, function: Declarator) -> bool:
    """Whether the brace is that of `: Member{}`, and so not the body's."""
    tail = source.tokens[source.partners[function.opening] + 1 : function.body]
    return ":" in tail and (is_word(tail[-1]) or tail[-1] == ">")


def _class_head(source: Lexed, first: int, brace: int) -> ClassHead | None:
    plain, depth = [], 0
    for token in source.tokens[first:brace]:
        if not depth and token != "<":
            plain.append(token)
        depth = max(depth + _NESTING.get(token, 0), 0)
    if _CLASS_KEYS.isdisjoint(plain) or "enum" in plain or "=" in plain:
        return None
    head, *bases = (part.split() for part in re.split(" [:,] ", " ".join(plain)))
    name = next(word for word in reversed(head) if word != "final")
    return ClassHead(name, tuple(b[-1] for b in bases if b), first, source.partners[brace])


def split_parameters(tokens: list[str]) -> list[list[str]]:
    """Split what stands between a function's brackets, and drop the default values."""
    parameters: list[list[str]] = [[]]
    depth, in_default = 0, False
    for token in tokens:
        if token == "," and depth <= 0:
            parameters.append([])
            depth, in_default = 0, False
            continue
        in_default |= token == "=" and depth <= 0
        depth += _NESTING.get(token, 0) + (token in ("(", "{")) - (token in (")", "}"))
        if not in_default:
            parameters[-1].append(token)
    return [parameter for parameter in parameters if parameter not in ([], ["void"])]
