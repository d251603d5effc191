"""Adapt the body of a sibling's function to another target, by renaming what it refers to."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rapidfuzz import fuzz

from llearn.backend.hooks.backend import Backend
from llearn.backend.source.declarations import Method, method_of, split_name
from llearn.backend.source.lexer import is_string, is_word, lex
from llearn.backend.source.masking import NAME, masker_for
from llearn.backend.source.outline import outline
from llearn.backend.source.reading import FunctionDefinition
from llearn.backend.source.targets import prefix_of

type TableGenNames = Mapping[str, Sequence[str]]
"""The names of a target's registers, register classes and instructions, by kind."""
_BEFORE_AN_INSTRUCTION = re.compile(
    r"(\bget \(|case|Opc\w* (\( \) )?[=!]?=|getMachineNode \(|setOpcode \()$"
)
_REGISTER = re.compile(r"[A-Z]{1,3}\d{0,2}[A-Z]?")


@dataclass(frozen=True)
class HookDraft:
    """The body of a sibling's function, adapted to the target."""

    sibling: FunctionDefinition
    body: str
    guesses: dict[str, str] = field(default_factory=dict)
    """Maps registers and instructions of the sibling to those of the target that replaced them."""
    left_out: int = 0
    """How many statements have been commented out."""


def split_definition(function: FunctionDefinition) -> tuple[Method, str]:
    """Split a function into its signature and the text of its body."""
    file = outline(lex(function.text))
    declarator = file.functions[0]
    body = file.source.span(declarator.body, declarator.stop)
    # A method that was defined inside its class is indented by the class's level.
    if closing_line := re.search(r"\n([ \t]*)\}$", body):
        body = body.replace(f"\n{closing_line[1]}", "\n")
    return method_of(file, declarator), body


def draft_from(
    sibling: FunctionDefinition, backend: Backend, owner: str, method: Method, names: TableGenNames
) -> HookDraft:
    """Rename a sibling's parameters, classes, registers and instructions to the backend's."""
    sibling_method, body = split_definition(sibling)
    source, masker, prefix = lex(body), masker_for(sibling.target), prefix_of(backend.target.name)
    classes = _corresponding_classes(sibling, backend)
    if sibling.owner:
        classes[sibling.owner] = owner
    variables = _renamed_variables(sibling_method, method)
    tokens, guesses = source.tokens, {}
    pieces = []
    for at, token in enumerate(tokens):
        renamed = token
        if (
            token in variables
            and tokens[at - 1] not in (".", "->", "::")
            and tokens[at + 1] != "::"
        ):
            renamed = variables[token]
        elif is_string(token) or is_word(token):
            renamed = classes.get(token) or masker.pattern.sub(prefix, token)
        in_target_namespace = at > 2 and tokens[at - 1] == "::" and masker[tokens[at - 2]] == NAME
        if in_target_namespace and (guess := _nearest_name(tokens, at, names, backend)) != token:
            renamed = guesses[token] = guess
        pieces += [masker.pattern.sub(prefix, source.trivia(at)), renamed]
    return HookDraft(sibling, "".join(pieces), guesses)


def _renamed_variables(old: Method, new: Method) -> dict[str, str]:
    """Map the old parameters' names to the new, and move aside any local that has a new name."""
    pairs = zip(old.parameters, new.parameters, strict=False)
    parameters = {split_name(theirs)[1]: split_name(ours)[1] for theirs, ours in pairs}
    clashes = {name: f"Own{name}" for name in parameters.values() if name not in parameters}
    return parameters | clashes


def _corresponding_classes(sibling: FunctionDefinition, backend: Backend) -> dict[str, str]:
    """Map a sibling's classes to the backend's, where exactly one has the same base."""
    our_masker, their_masker = masker_for(backend.target.name), masker_for(sibling.target)
    ours_by_base = defaultdict(list)
    for ours in backend.classes.values():
        if ours.bases:
            ours_by_base[our_masker[ours.bases[0]]].append(ours.name)
    corresponding = {}
    for theirs in backend.index.classes(sibling.compiler, sibling.target).values():
        if theirs.bases and len(matches := ours_by_base[their_masker[theirs.bases[0]]]) == 1:
            corresponding[theirs.name] = matches[0]
    return corresponding


def _nearest_name(tokens: list[str], at: int, names: TableGenNames, backend: Backend) -> str:
    """Guess the backend's counterpart of the register, class or instruction at `tokens[at]`.

    It is the name of that kind that is nearest in spelling and, among equals, is used most.
    """
    name = tokens[at]
    if any(name in of_kind for of_kind in names.values()) or tokens[at + 1] == "(":
        return name
    if name.endswith("RegClass"):
        kind = "class"
    elif _BEFORE_AN_INSTRUCTION.search(" ".join(tokens[max(at - 7, 0) : at - 2])):
        kind = "instruction"
    elif _REGISTER.fullmatch(name):
        kind = "register"
    else:
        return name

    def closeness(candidate: str) -> tuple[float, int]:
        return fuzz.ratio(name.upper(), candidate.upper()) // 10, backend.token_counts[candidate]

    used = [candidate for candidate in names.get(kind, ()) if candidate in backend.token_counts]
    return max(used, key=closeness, default=name)
