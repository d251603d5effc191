"""How the targets implement one hook, with similar implementations grouped."""

import difflib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rapidfuzz.distance import Indel

from llearn.backend.index.file import Index
from llearn.backend.source.catalogue import Hook
from llearn.backend.source.formatting import signature_of
from llearn.backend.source.masking import masker_for
from llearn.backend.source.reading import FunctionDefinition
from llearn.backend.source.targets import normalised_name
from llearn.core import UserError

_LEAST_SIMILARITY = 0.75
_SHORT_BODY_TOKENS = 12


@dataclass(frozen=True)
class Implementation:
    """One target's implementation of a hook."""

    target: str
    path: Path
    line: int
    code: str


@dataclass(frozen=True)
class Siblings:
    """A hook's declaration, and the targets' implementations of it."""

    hook: str
    header: str
    signatures: list[str]
    doc: str
    groups: list[list[Implementation]]
    """Groups of similar implementations, largest first. Each starts with its most typical one."""


def hooks_named(name: str, hooks: dict[str, Hook]) -> list[Hook]:
    """The hooks that a name may mean, such as `copyPhysReg`, `Class::copyPhysReg` or `lra_p`.

    Case is ignored, unless some hook matches exactly.
    """
    method = name.removesuffix("()").rpartition("::")[2]
    spellings = (method.lower(), f"target_{method.lower()}")
    in_any_case = [hook for hook in hooks.values() if hook.method_name.lower() in spellings]
    by_full_name = [hook for hook in in_any_case if hook.name == name]
    by_method_name = [hook for hook in in_any_case if hook.method_name == method]
    return by_full_name or by_method_name or in_any_case


def no_such_hook(name: str, hooks: dict[str, Hook]) -> UserError:
    """The error for an unknown hook, which suggests hooks with similar names."""
    remedy = "`llearn backend missing` lists some."
    if similar := difflib.get_close_matches(name, {hook.method_name for hook in hooks.values()}):
        remedy = f"Did you mean {' or '.join(similar)}?"
    return UserError(f"There is no hook {name}.", remedy)


def find_siblings(name: str, index: Index, *, leaving_out: str = "") -> Siblings:
    """Look up a hook or, failing that, any function that targets have, such as `LowerVASTART`.

    `leaving_out` names a target whose implementation is not wanted.
    """
    hooks = hooks_named(name, index.hooks)
    if hooks:
        functions = index.functions(hook=[hook.name for hook in hooks])
    else:
        functions = index.functions(name=[name])
    functions = [function for function in functions if function.target]
    if not (hooks or functions):
        raise no_such_hook(name, index.hooks)
    functions = [f for f in functions if normalised_name(f.target) != normalised_name(leaving_out)]
    if not hooks:
        return Siblings(name, "", [], "", _implementations(functions, index))
    counts = Counter(function.hook for function in functions)
    hook = max(hooks, key=lambda hook: counts[hook.name])
    groups = _implementations([f for f in functions if f.hook == hook.name], index)
    signatures = [signature_of(method) for method in hook.declarations]
    return Siblings(hook.name, hook.header, signatures, hook.doc, groups)


def _implementations(
    functions: list[FunctionDefinition], index: Index
) -> list[list[Implementation]]:
    folders = {(target.compiler, target.name): target.folder for target in index.targets}

    def locate(function: FunctionDefinition) -> Implementation:
        path = folders[function.compiler, function.target] / function.path
        return Implementation(function.target, path, function.line, function.text)

    return [list(map(locate, group)) for group in _clusters(functions)]


def _clusters(functions: list[FunctionDefinition]) -> Iterator[list[FunctionDefinition]]:
    """Cluster greedily: take the function with the most similar ones, with those, and repeat."""
    masked = (masker_for(function.target).mask(function.tokens())[0] for function in functions)
    bodies = [tokens[tokens.index("{") :] for tokens in masked]
    neighbours = [
        {number for number, other in enumerate(bodies) if _are_similar(body, other)}
        for body in bodies
    ]
    remaining = set(range(len(functions)))
    while remaining:
        centre = min(remaining, key=lambda n: (-len(neighbours[n] & remaining), len(bodies[n]), n))
        others = sorted((neighbours[centre] & remaining) - {centre})
        yield [functions[number] for number in (centre, *others)]
        remaining -= neighbours[centre]


def _are_similar(body: list[str], other: list[str]) -> bool:
    # Short bodies are mostly punctuation, and `return true` must not pass for `return false`.
    if len(body) <= _SHORT_BODY_TOKENS:
        return body == other
    return Indel.normalized_similarity(body, other) >= _LEAST_SIMILARITY
