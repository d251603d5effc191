"""Turn tokens, types and signatures back into code, spaced as people write it."""

import re
import textwrap
from collections.abc import Sequence

from llearn.backend.source.declarations import Method
from llearn.backend.source.lexer import is_number, is_word

_SPACED_KEYWORDS = frozenset(["if", "for", "while", "switch", "return", "case", "else"])
_TIGHT_AFTER = frozenset(["(", "[", "::", ".", "->", "!", "~"])
_TIGHT_BEFORE = frozenset([")", "]", "[", "::", ".", "->", ",", ";"])
_TYPE = re.compile(r"auto|char|void|int|unsigned|bool|\w+_t|[A-Z]+[a-z]\w*|SDNode|FILE|rtx\w*|>>?")
_TEMPLATE = re.compile(
    r"\w*cast\w*|isa|optional|pair|\w+_ptr|make_\w+|(get|add)[A-Z]\w+|(Small|Dense|Array)\w+|vector"
)
_COLUMNS = 80
_NO_BREAK = "\0"
"""Stands for a space at which a signature must not be wrapped."""


def format_tokens(tokens: Sequence[str], after: Sequence[str] = (), gnu: bool = False) -> str:
    """Join tokens in LLVM's style or GNU's. `after` is the part of the statement before them."""
    statement = [*after, *tokens]
    pieces, open_angles, follows_tightly, previous = [], 0, True, ""
    for index, token in enumerate(statement):
        follows_value = _ends_value(previous)
        opens_template = token == "<" and (
            bool(_TEMPLATE.fullmatch(previous))
            or open_angles > 0
            or _starts_template_arguments(statement[index:])
        )
        closes_template = token in (">", ">>") and open_angles > 0
        follows_name = is_word(previous) or (previous == ">" and statement[index - 2] != "-")
        ends_label = token == ":" and {"?", "for"}.isdisjoint(statement[:index])
        is_postfix = token in ("++", "--") and follows_value

        if token == "(" and follows_name:
            spaced = gnu or previous in _SPACED_KEYWORDS
        elif ends_label or is_postfix or opens_template or closes_template:
            spaced = False
        else:
            spaced = not follows_tightly and token not in _TIGHT_BEFORE
        if index >= len(after):
            pieces.append(f" {token}" if spaced else token)

        if opens_template:
            open_angles += 1
        elif closes_template:
            open_angles -= len(token)
        is_prefix = token in ("*", "&", "-", "++", "--") and not follows_value
        is_declarator = token in ("*", "&") and bool(_TYPE.fullmatch(previous))
        follows_tightly = token in _TIGHT_AFTER or opens_template or is_prefix or is_declarator
        previous = token
    return "".join(pieces)


def _ends_value(token: str) -> bool:
    """Whether a token can end an operand, so that a `*` or `-` after it is a binary operator."""
    is_name = is_word(token) and token not in _SPACED_KEYWORDS
    return is_name or is_number(token) or token in (")", "]")


def _starts_template_arguments(tokens: Sequence[str]) -> bool:
    """Whether the `<` that starts some tokens is closed by a `>`, and so is no comparison."""
    return bool(re.match(r"<( (\w+|::|,|\*|<))+ >", " ".join(tokens[:16])))


def format_type(words: str) -> str:
    """Respace a type or a parameter: `const llvm :: Foo & F` becomes `const llvm::Foo &F`."""
    text = re.sub(r" ?(::|<|\[) ?| (>|,|\]|\))", lambda match: match[1] or match[2], words)
    return re.sub(r"([*&(]) ", r"\1", text)


def signature_of(method: Method, owner: str = "", *, wrapped: bool = False) -> str:
    """A method's signature, as written inside its class or, given `owner`, outside it."""
    returns = format_type(method.returns)
    if returns and not returns.endswith(("*", "&")):
        returns += " "
    name = f"{owner}::{method.name}" if owner else method.name
    head = f"{returns}{name}("
    parameters = (format_type(parameter).replace(" ", _NO_BREAK) for parameter in method.parameters)
    tail = ", ".join(parameters) + ")"
    if method.const:
        tail += f"{_NO_BREAK}const"
    width = _COLUMNS - len(" {")
    if wrapped and len(head + tail) > width:
        indent = " " * 4
        lines = textwrap.wrap(
            tail, width, initial_indent=indent, subsequent_indent=indent, break_long_words=False
        )
        tail = "\n" + "\n".join(lines)
    return head + tail.replace(_NO_BREAK, " ")
