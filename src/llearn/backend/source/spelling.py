"""Turn tokens back into code as people space it."""

import re
import textwrap
from collections.abc import Sequence

from llearn.backend.source.hooks import Method
from llearn.backend.source.lexer import is_number, is_word

_SPACED_KEYWORDS = frozenset(["if", "for", "while", "switch", "return", "case", "else"])
_TIGHT_AFTER = frozenset(["(", "[", "::", ".", "->", "!", "~"])
_TIGHT_BEFORE = frozenset([")", "]", "[", "::", ".", "->", ",", ";"])
_TYPE = re.compile(r"auto|char|void|int|unsigned|bool|\w+_t|[A-Z]+[a-z]\w*|SDNode|FILE|rtx\w*|>>?")
_TEMPLATE = re.compile(
    r"\w*cast\w*|isa|optional|pair|\w+_ptr|make_\w+|(get|add)[A-Z]\w+|(Small|Dense|Array)\w+|vector"
)
COLUMNS = 80


def spell(tokens: Sequence[str], after: Sequence[str] = (), gnu: bool = False) -> str:
    """Space tokens in LLVM's style or GNU's. With `after`, they carry on from those."""
    text, angles, tight, last = [], 0, True, ""
    every = [*after, *tokens]
    for at, token in enumerate(every):
        is_value = (
            last in (")", "]")
            or is_number(last)
            or (is_word(last) and last not in _SPACED_KEYWORDS)
        )
        opens = token == "<" and (
            bool(_TEMPLATE.fullmatch(last)) or angles > 0 or _is_closed(every[at:])
        )
        closes = token in (">", ">>") and angles > 0
        space = not (tight or opens or closes or token in _TIGHT_BEFORE)
        if token == "(" and (is_word(last) or (last == ">" and every[at - 2] != "-")):
            space = gnu or last in _SPACED_KEYWORDS
        elif (token == ":" and "?" not in every[:at] and "for" not in every[:at]) or (
            token in ("++", "--") and is_value
        ):
            space = False
        if at >= len(after):
            text.append(" " * space + token)
        angles += opens - closes * len(token)
        is_prefix = token in ("*", "&", "-", "++", "--") and not is_value
        declares = token in ("*", "&") and bool(_TYPE.fullmatch(last))
        tight, last = token in _TIGHT_AFTER or opens or is_prefix or declares, token
    return "".join(text)


def _is_closed(tokens: Sequence[str]) -> bool:
    """Whether a `<` starts what can only be a template's arguments."""
    return bool(re.match(r"<( (\w+|::|,|\*|<))+ >", " ".join(tokens[:16])))


def spell_type(words: str) -> str:
    """Space a type, or a parameter."""
    text = re.sub(r" ?(::|<|\[) ?| (>|,|\]|\))", lambda found: found[1] or found[2], words)
    return re.sub(r"([*&(]) ", r"\1", text)


def signature_of(method: Method, owner: str = "", *, wrapped: bool = False) -> str:
    """A method's signature, for use inside its class or, with `owner`, outside."""
    returns = spell_type(method.returns)
    head = f"{returns}{' ' * (returns[-1:] not in '*&')}{owner}{'::' * bool(owner)}{method.name}("
    # A parameter stays on one line, so its spaces are hidden from the wrapping.
    parameters = ", ".join(spell_type(p).replace(" ", "\0") for p in method.parameters)
    tail = parameters + ")" + "\0const" * method.const
    if wrapped and len(head + tail) > COLUMNS - 2:
        indent = " " * 4
        lines = textwrap.wrap(
            tail,
            COLUMNS - 2,
            initial_indent=indent,
            subsequent_indent=indent,
            break_long_words=False,
        )
        tail = "\n" + "\n".join(lines)
    return head + tail.replace("\0", " ")
