"""Find the functions that a source file defines, well enough to look for them in its IR.

Most of our languages put a function's body in braces, so one scanner serves them: it takes the
text before each opening brace as a header, and a language says which headers are functions.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

C_NOISE = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"|'(?:\\.[^'\n]{0,8}|[^'\\\n])'""", re.S
)
"""Comments, strings and characters, as C and its relatives write them."""

_MOST_HEADER_CHARACTERS = 600
_MOST_DEPTH = 64
_DEFINED_SYMBOL = re.compile(r'^(?:define [^@\n]*)?@("[^"\n]*"|[\w.$-]+)(?! = external)[( ]', re.M)


@dataclass(frozen=True)
class Definition:
    """A function with a body."""

    name: str
    position: int = 0
    """Where its name starts in the source."""
    header: str = ""
    scopes: tuple[str, ...] = ()
    """The headers of the braces around it, from the outermost."""
    is_concrete: bool = True
    """False for a generic function, or any other that need not have code of its own."""


def blank(noise: re.Pattern[str], text: str) -> str:
    """Replace comments and strings with spaces, keeping every position and line."""
    return noise.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)


def braced_functions(
    code: str, function: re.Pattern[str], abstract: re.Pattern[str]
) -> Iterator[Definition]:
    """Find the functions that are not inside another.

    `function` finds the group `name` in a header. `abstract` marks a header as generic, and with
    it all that its braces hold.
    """
    scopes: list[str] = []
    start = function_depth = 0
    for mark in re.finditer(r"[{};]", code):
        if mark[0] == "}":
            if function_depth >= len(scopes):
                function_depth = 0
            del scopes[-1:]
        elif mark[0] == "{":
            start = max(start, mark.start() - _MOST_HEADER_CHARACTERS)
            header = code[start : mark.start()]
            may_be_function = not function_depth and len(scopes) < _MOST_DEPTH
            if may_be_function and (match := function.search(header)):
                is_concrete = not any(map(abstract.search, (*scopes, header)))
                position = start + match.start("name")
                yield Definition(match["name"], position, header, tuple(scopes), is_concrete)
                function_depth = len(scopes) + 1
            scopes.append(header)
        elif code.count("[", start, mark.start()) > code.count("]", start, mark.start()):
            continue  # As in Rust's [u8; 4].
        start = mark.end()


def uncalled(definitions: list[Definition], code: str) -> list[Definition]:
    """The concrete functions whose name the file mentions only to define them."""
    mentions = Counter(re.findall(r"\w+", code))
    mentions.subtract(definition.name for definition in definitions)
    return [d for d in definitions if d.is_concrete and mentions[d.name] <= 0]


class Symbols:
    """The symbols that a module of IR defines, in which to look for a name however mangled."""

    def __init__(self, ir: str) -> None:
        self._text = " ".join(map(_folded, _DEFINED_SYMBOL.findall(ir)))

    def __bool__(self) -> bool:
        return bool(self._text)

    def __contains__(self, name: str) -> bool:
        return _folded(name) in self._text


def _folded(name: str) -> str:
    return name.lower().replace("_", "")
