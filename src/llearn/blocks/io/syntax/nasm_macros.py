"""Expand the common part of NASM's preprocessor: definitions, macros, repetitions and conditions.

Any other directive is an error, since leaving it out could change the code.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from llearn.core import UserError

NAME = r"[A-Za-z_.?@][\w.$#@~?]*"
STRING = r"""'[^']*'|"[^"]*"|`[^`]*`"""
_TOKEN = re.compile(rf"{STRING}|(?<![\w%.])({NAME})(\((?:[^()]|\([^()]*\))*\))?")
_NUMBER = re.compile(rf"{STRING}|(?<![\w.$@?])(?:\d|\$\d)\w*")
_BASES = {"h": 16, "x": 16, "d": 10, "t": 10, "q": 8, "o": 8, "b": 2, "y": 2}
_DIRECTIVE = re.compile(r"%([a-z]+)\b ?(.*)", re.I)
_MOST_LINES, _DEEPEST = 1_000_000, 50
_REMEDY = "Give the object that `nasm -f elf64` makes of the file."
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
    ast.LShift: lambda value, bits: value << min(bits, 64),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def with_plain_numbers(text: str) -> str:
    """Write NASM's numbers, such as `0FFh`, `1010b`, `1_000` and `'a'`, in decimal."""

    def decimal(number: re.Match[str]) -> str:
        word = number[0]
        if word[0] in "'\"`":
            return str(int.from_bytes(string_bytes(word), "little"))
        word = word.lower().replace("_", "").replace("$", "0x")
        readings = [(word, 10), (word[:-1], _BASES.get(word[-1]))]
        if word[0] == "0":  # Of `0x1b` and `0b1h`, each is hexadecimal: the larger base wins.
            readings.append((word[2:], _BASES.get(word[1:2])))
        for digits, base in sorted(readings, key=lambda reading: -(reading[1] or 0)):
            if base and digits and set(digits) <= set("0123456789abcdef"[:base]):
                return str(int(digits, base))
        return number[0]

    return _NUMBER.sub(decimal, text)


def string_bytes(string: str) -> bytes:
    """The bytes of a quoted string. Only backquotes allow escapes."""
    content = string[1:-1].encode()
    if string[0] == "`":
        return content.decode("unicode_escape", "replace").encode("latin-1", "replace")
    return content


def evaluate(expression: str) -> int | None:
    """The value of an expression of numbers, or None if it holds anything else."""

    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.UnaryOp(op, operand):
                return int(_OPERATORS[type(op)](value(operand)))
            case ast.BinOp(left, op, right):
                return int(_OPERATORS[type(op)](value(left), value(right)))
            case ast.Compare(left, [op], [right]):
                return int(_OPERATORS[type(op)](value(left), value(right)))
            case ast.BoolOp(op, values):
                return int((all if isinstance(op, ast.And) else any)(map(value, values)))
        raise ValueError(node)

    python = re.sub(r"(?<![<>=!])=(?!=)", "==", with_plain_numbers(expression))
    python = python.replace("&&", " and ").replace("||", " or ").replace("<>", "!=")
    if re.search(r"[A-Za-z_$]", re.sub(" (and|or) ", "", python)):
        return None
    try:
        return value(ast.parse(python.strip(), mode="eval").body)
    except SyntaxError, ValueError, KeyError, ArithmeticError, RecursionError:
        return None


@dataclass
class Preprocessor:
    """Expands lines, which have no comments and single spaces."""

    definitions: dict[str, tuple[list[str], str]] = field(
        default_factory=lambda: {"__OUTPUT_FORMAT__": ([], "elf64"), "__BITS__": ([], "64")}
    )
    """The parameters and the text of each single-line macro."""
    macros: dict[str, tuple[int, list[str], list[str]]] = field(default_factory=dict)
    """Of each multi-line macro: its least number of arguments, the others' defaults, its lines."""
    _expansions: int = 0
    _lines: int = 0

    def expand(self, lines: list[str], depth: int = 0) -> Iterator[str]:
        """Give the lines that an assembler would see."""
        self._lines += len(lines) + 1 if depth else 0
        if depth > _DEEPEST or self._lines > _MOST_LINES:
            raise UserError("NASM's macros expand to too much code.", _REMEDY)
        rest = iter(lines)
        for line in rest:
            if directive := _DIRECTIVE.fullmatch(line):
                for body in self._obey(directive[1].lower(), directive[2], rest):
                    yield from self.expand(body, depth + 1)
                continue
            line = self.substitute(line)
            call = re.fullmatch(rf"({NAME}: ?)?({NAME})(?: (.*))?", line)
            if call and call[2] in self.macros:
                yield call[1] or ""
                yield from self.expand(self._instance(call[2], call[3]), depth + 1)
            elif not self.define_constant(line):
                yield line

    def define_constant(self, line: str) -> bool:
        """Record a line such as `size equ 8`, and say whether it is one."""
        constant = re.fullmatch(rf"({NAME}):? equ (.*)", line, re.I)
        if not constant or (value := evaluate(constant[2])) is None:
            return False
        self.definitions[constant[1]] = ([], str(value))
        return True

    def substitute(self, text: str, active: frozenset[str] = frozenset()) -> str:
        """Replace the single-line macros in text. One that is `active` is not replaced again."""

        def replacement(token: re.Match[str]) -> str:
            name, arguments = token[1], self.substitute(token[2] or "", active) if token[2] else ""
            if name not in self.definitions or name in active:
                return name + arguments if name else token[0]
            parameters, body = self.definitions[name]
            if parameters:
                values = dict(zip(parameters, arguments[1:-1].split(","), strict=False))
                body, arguments = re.sub(NAME, lambda m: values.get(m[0], m[0]).strip(), body), ""
            return self.substitute(body, active | {name}) + arguments

        return re.sub(r" ?%\+ ", "", _TOKEN.sub(replacement, text))

    def _obey(self, name: str, operands: str, rest: Iterator[str]) -> Iterator[list[str]]:
        """Carry out a directive, and give the lines that it leaves to be expanded."""
        definition = re.fullmatch(rf"({NAME})(?:\((.*?)\))? ?(.*)", operands)
        if name in ("define", "xdefine") and definition:
            body = self.substitute(definition[3]) if name == "xdefine" else definition[3]
            self.definitions[definition[1]] = (re.findall(NAME, definition[2] or ""), body)
        elif name == "assign" and definition:
            self.definitions[definition[1]] = ([], str(self._number(definition[3])))
        elif name == "undef":
            self.definitions.pop(operands, None)
        elif name == "macro" and (macro := re.fullmatch(rf"({NAME}) (\d+)\S* ?(.*)", operands)):
            if macro[1] in self.macros:
                raise UserError(f"llearn cannot overload NASM's macro {macro[1]}.", _REMEDY)
            lines = _body(rest, "macro", "endmacro|endm")
            self.macros[macro[1]] = (int(macro[2]), macro[3].split(","), lines)
        elif name == "rep":
            lines = _body(rest, "rep", "endrep")
            yield from (lines for _ in range(self._number(operands)))
        elif name.startswith("if"):
            yield self._chosen_arm([f"%el{name} {operands}", *_body(rest, r"if\w*", "endif")])
        elif name not in ("line", "use", "pragma", "warning"):
            raise UserError(f"llearn does not expand NASM's %{name} {operands}.", _REMEDY)

    def _chosen_arm(self, lines: list[str]) -> list[str]:
        """The lines under the first `%elif` or `%else` that holds."""
        chosen: list[str] | None = None
        depth = 0
        for line in lines:
            arm = re.fullmatch(r"%(?:else|elif(\w*) ?(.*))", line, re.I) if not depth else None
            if arm and chosen is not None:
                break
            if arm and (arm[1] is None or self._holds(arm[1].lower(), arm[2])):
                chosen = []
            elif chosen is not None:
                chosen.append(line)
            if nesting := re.match(r"%(if|endif)", line, re.I):
                depth += 1 if nesting[1].lower() == "if" else -1
        return chosen or []

    def _holds(self, test: str, operands: str) -> bool:
        if test in ("n", "ndef", "nidn", "nidni"):
            return not self._holds(test[1:], operands)
        if test == "def":
            return operands in self.definitions
        if test in ("idn", "idni"):
            texts = self.substitute(operands).replace(" ", "")
            left, _, right = (texts.lower() if test == "idni" else texts).partition(",")
            return left == right
        if test:
            raise UserError(f"llearn does not expand NASM's %if{test}.", _REMEDY)
        return self._number(operands) != 0

    def _number(self, expression: str) -> int:
        value = evaluate(self.substitute(expression))
        if value is None:
            raise UserError(f"llearn cannot work out NASM's expression {expression!r}.", _REMEDY)
        return value

    def _instance(self, name: str, operands: str | None) -> list[str]:
        """A macro's lines, with its arguments and with labels of their own."""
        least, defaults, lines = self.macros[name]
        given = operands.split(",") if operands else []
        given += [default for default in defaults[max(0, len(given) - least) :] if default]
        values = dict(enumerate([str(len(given)), *map(str.strip, given)]))
        self._expansions += 1

        def argument(found: re.Match[str]) -> str:
            if found[0] == "%%":
                return f"..@{self._expansions}."
            return values.get(int(found[0].strip("%{}")), "")

        return [re.sub(r"%%|%\d+|%\{\d+\}", argument, line) for line in lines]


def _body(rest: Iterator[str], opening: str, closing: str) -> list[str]:
    """Take the lines up to the directive that closes the one just read."""
    lines: list[str] = []
    depth = 1
    for line in rest:
        if re.match(rf"%({opening})\b", line, re.I):
            depth += 1
        elif re.match(rf"%({closing})\b", line, re.I):
            depth -= 1
        if not depth:
            return lines
        lines.append(line)
    raise UserError(f"NASM's %{closing.partition('|')[0]} is missing.", "Give the whole file.")
