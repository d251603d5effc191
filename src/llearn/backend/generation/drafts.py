"""Make a sibling's body speak of another target, and take out what that target lacks."""

import bisect
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rapidfuzz import fuzz

from llearn.backend.comback.masks import NAME, masker_for
from llearn.backend.hooks.backend import Backend
from llearn.backend.source.hooks import Method, method_of, split_name
from llearn.backend.source.lexer import Lexed, is_string, is_word, lex
from llearn.backend.source.outline import outline
from llearn.backend.source.reading import Function
from llearn.backend.source.targets import prefix_of

Names = Mapping[str, Sequence[str]]
"""A target's registers, register classes and instructions."""
_BEFORE_AN_INSTRUCTION = re.compile(
    r"(\bget \(|case|Opc\w* (\( \) )?[=!]?=|getMachineNode \(|setOpcode \()$"
)


@dataclass(frozen=True)
class Draft:
    """A sibling's body on its way to the target."""

    sibling: Function
    body: str
    guesses: dict[str, str] = field(default_factory=dict)
    """The sibling's registers and instructions, each with the target's that took its place."""
    left_out: int = 0
    """How many statements have become comments."""


def parts_of(function: Function) -> tuple[Method, str]:
    """A function's declaration, and its body."""
    found = outline(lex(function.text))
    declarator = found.functions[0]
    body = found.source.span(declarator.body, declarator.stop)
    # One that stood in its class is indented by a level too many.
    indent = re.search(r"\n([ \t]*)\}$", body)
    return method_of(found, declarator), body.replace(f"\n{indent[1]}", "\n") if indent else body


def draft_from(
    sibling: Function, backend: Backend, owner: str, method: Method, names: Names
) -> Draft:
    """Rename a sibling's parameters, classes, registers and instructions."""
    theirs, body = parts_of(sibling)
    source, masker, prefix = lex(body), masker_for(sibling.target), prefix_of(backend.target.name)
    renamed = _classes(sibling, backend) | ({sibling.owner: owner} if sibling.owner else {})
    pairs = zip(theirs.parameters, method.parameters, strict=False)
    parameters = {split_name(old)[1]: split_name(new)[1] for old, new in pairs}
    # A local variable makes way for a parameter of its name.
    parameters |= {new: f"Own{new}" for new in parameters.values() if new not in parameters}
    tokens, guesses = list(source.tokens), {}
    for at, token in enumerate(source.tokens):
        if (
            token in parameters
            and source.tokens[at - 1] not in (".", "->", "::")
            and source.tokens[at + 1] != "::"
        ):
            tokens[at] = parameters[token]
        elif is_string(token) or is_word(token):
            tokens[at] = renamed.get(token) or masker.pattern.sub(prefix, token)
        is_value = (
            at > 2 and source.tokens[at - 1] == "::" and masker[source.tokens[at - 2]] == NAME
        )
        if is_value and (name := _own_name(token, source, at, names, backend)) != token:
            tokens[at] = guesses[token] = name
    gaps = (masker.pattern.sub(prefix, source.gap(at)) for at in range(len(tokens)))
    return Draft(sibling, "".join(map(str.__add__, gaps, tokens, strict=False)), guesses)


def _classes(sibling: Function, backend: Backend) -> dict[str, str]:
    """Pair the sibling's classes with ours that have the same base."""
    ours: dict[str, list[str]] = {}
    for each in backend.classes.values():
        for base in each.bases[:1]:
            ours.setdefault(masker_for(backend.target.name)[base], []).append(each.name)
    theirs = backend.index.classes(sibling.compiler, sibling.target).values()
    bases = {each.name: masker_for(sibling.target)[each.bases[0]] for each in theirs if each.bases}
    return {name: ours[base][0] for name, base in bases.items() if len(ours.get(base, ())) == 1}


def _own_name(name: str, source: Lexed, at: int, names: Names, backend: Backend) -> str:
    """The target's name that is nearest in spelling and, among equals, that it uses most."""
    if any(name in each for each in names.values()) or source.tokens[at + 1] == "(":
        return name
    if name.endswith("RegClass"):
        kind = "class"
    elif _BEFORE_AN_INSTRUCTION.search(" ".join(source.tokens[max(at - 7, 0) : at - 2])):
        kind = "instruction"
    elif re.fullmatch(r"[A-Z]{1,3}\d{0,2}[A-Z]?", name):
        kind = "register"
    else:
        return name
    usual = [each for each in names.get(kind, ()) if each in backend.words]
    return max(
        usual,
        key=lambda each: (fuzz.ratio(name.upper(), each.upper()) // 10, backend.words[each]),
        default=name,
    )


def without(draft: Draft, offsets: Iterable[int]) -> Draft:
    """Turn the statements at some offsets into comments, for the developer to port."""
    source, body = lex(draft.body), draft.body
    places = {bisect.bisect(source.starts[:-1], offset) - 1 for offset in offsets}
    spans = sorted({_statement_at(source, at) for at in places if 0 < at < len(source.tokens) - 1})
    outermost = [
        (a, b) for a, b in spans if not any(c <= a and b <= d for c, d in set(spans) - {(a, b)})
    ]
    for first, stop in reversed(outermost):
        start, end = source.starts[first], source.end(stop - 1)
        indent = re.findall(r"^[ \t]*", body[:start], re.M)[-1] or "  "
        lines = source.span(first, stop).replace(f"\n{indent}", "\n").split("\n")
        comment = f"\n{indent}// ".join([f"// TODO: port from {draft.sibling.target}:", *lines])
        rest = body[end:]
        body = body[:start] + comment + f"\n{indent}" * bool(rest.partition("\n")[0].strip()) + rest
    return replace(draft, body=body, left_out=draft.left_out + len(outermost))


def _statement_at(source: Lexed, place: int) -> tuple[int, int]:
    """The innermost statement around a token. An `if` goes with its blocks and its `else`."""
    tokens, first = source.tokens, 1
    while True:
        at, is_label = first, tokens[first] in ("case", "default")
        inner = None
        while at < len(tokens) - 2:
            token, closing = tokens[at], source.partners.get(at, at)
            is_block = token == "{" and (at == first or tokens[at - 1] in (")", "else", "do"))
            if is_block and at < place < closing:
                inner = at + 1
            at = closing
            ends = token == ";" or is_block or (is_label and token == ":")
            if (
                ends
                and tokens[at + 1] not in ("else", ";")
                and tokens[first : at + 2 : at + 1 - first] != ["do", "while"]
            ):
                break
            at += 1
        if not inner and place <= at:
            return first, min(at + 1, len(tokens) - 1)
        first = inner or at + 1
