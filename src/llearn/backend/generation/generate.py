"""Generate a hook: choose its class and signature, and the best of the siblings' bodies."""

import statistics
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from llearn.backend.comback.bleu import Consensus
from llearn.backend.comback.tfidf import TfidfIndex
from llearn.backend.generation.checker import HookChecker
from llearn.backend.generation.drafts import HookDraft, draft_from, split_definition
from llearn.backend.generation.repair import Repairer
from llearn.backend.hooks.backend import Backend
from llearn.backend.hooks.siblings import hooks_named, no_such_hook
from llearn.backend.source.catalogue import Hook
from llearn.backend.source.declarations import Method, parameter_types, split_name
from llearn.backend.source.formatting import format_type, signature_of
from llearn.backend.source.lexer import lex
from llearn.backend.source.masking import masker_for
from llearn.backend.source.reading import FunctionDefinition
from llearn.backend.source.targets import prefix_of
from llearn.core import Toolchain, UserError
from llearn.core.process.run import scratch_folder

_DRAFTS_CHECKED, _MOST_CHARACTERS = 16, 12_000
_DISCOUNT_FOR_A_GUESS = 0.97


@dataclass(frozen=True)
class GeneratedHook:
    """A hook that was written for a target, and where it came from."""

    hook: str
    owner: str
    """The class that the hook belongs in."""
    declaration: str
    """The declaration to add to the class or, for GCC, the macro that sets the hook."""
    code: str
    includes: list[str]
    """The headers that the code needs beyond those of the class's file."""
    sibling: str
    """The target whose implementation was adapted."""
    origin: str
    """The file and line of that implementation."""
    guesses: dict[str, str]
    """Maps registers and instructions of the sibling to those that replaced them."""
    left_out: int
    """How many statements did not compile, and were turned into TODO comments."""
    compiles: bool | None
    """None if the code was not checked."""
    errors: list[str]


@contextmanager
def checker_for(backend: Backend, toolchain: Toolchain) -> Iterator[HookChecker | None]:
    """Give a checker for a backend, or None for GCC, whose headers only a build of GCC makes."""
    with scratch_folder() as scratch:
        yield (
            HookChecker(backend, toolchain, scratch) if backend.target.compiler == "LLVM" else None
        )


def generate_hook(
    wanted: str, backend: Backend, checker: HookChecker | None = None
) -> GeneratedHook:
    """Write the hook that a name, `Class::name` or a description means.

    The backend's own implementation, if it has one, plays no part.
    """
    hook = _find_hook(wanted, backend)
    siblings = [
        function
        for function in backend.index.functions(backend.target.compiler, hook=[hook.name])
        if function.target in backend.siblings and len(function.text) < _MOST_CHARACTERS
    ]
    if not siblings:
        raise UserError(
            f"No other target in the index implements {hook.name}.",
            f"`llearn backend siblings {hook.name}` gives its signature and its documentation.",
        )
    owner = _choose_owner(wanted, hook, backend, siblings)
    method, siblings = _choose_overload(backend.hooks[owner][hook.method_name], siblings)
    names = checker.tablegen.names if checker else {}
    drafts = [draft_from(sibling, backend, owner, method, names) for sibling in siblings]
    consensus = Consensus(
        [lex(draft.body).tokens for draft in drafts],
        [backend.siblings[draft.sibling.target] ** 4 for draft in drafts],
    )

    def score(draft: HookDraft) -> float:
        agreement = consensus.expected_bleu(lex(draft.body).tokens)
        return agreement * _DISCOUNT_FOR_A_GUESS ** len(draft.guesses)

    drafts = sorted(drafts, key=score, reverse=True)[:_DRAFTS_CHECKED]
    best, includes, errors = drafts[0], list[str](), list[str]()
    if checker:
        repairer = Repairer(backend, checker, owner, method)
        best = max(repairer.repair(drafts), key=score, default=best)
        includes, errors = repairer.check_alone(best)
    if backend.target.compiler == "GCC":
        declaration, code = _gcc_code(method, best, backend.target.name)
    else:
        declaration, code = _llvm_code(method, best, owner)
    return GeneratedHook(
        hook=hook.name,
        owner=owner,
        declaration=declaration,
        code=code,
        includes=includes,
        sibling=best.sibling.target,
        origin=f"{best.sibling.target}/{best.sibling.path}:{best.sibling.line}",
        guesses=best.guesses,
        left_out=best.left_out,
        compiles=not errors if checker else None,
        errors=errors,
    )


def _find_hook(wanted: str, backend: Backend) -> Hook:
    """Find a hook by name or by description, preferring those that many targets implement."""
    hooks = {hook.name: hook for of_class in backend.hooks.values() for hook in of_class.values()}
    implemented = backend.index.implemented(backend.target.compiler).values()
    users = Counter(hook for of_target in implemented for _, hook in of_target)
    if len(wanted.split()) > 1:
        return _described_hook(wanted, hooks, users)
    of_named_class = backend.hooks.get(wanted.rpartition("::")[0])
    searched = {hook.name: hook for hook in of_named_class.values()} if of_named_class else hooks
    if matches := hooks_named(wanted, searched):
        return max(matches, key=lambda hook: users[hook.name])
    if matches := hooks_named(wanted, backend.catalogue.hooks):
        base = matches[0].name.partition("::")[0]
        raise UserError(f"{backend.target.name} has no class that derives from {base}.", "Add one.")
    raise no_such_hook(wanted, hooks)


def _described_hook(description: str, hooks: dict[str, Hook], users: Counter[str]) -> Hook:
    texts = {
        name: f"{hook.method_name} " * 3 + hook.doc[:400]  # The name counts for more.
        for name, hook in hooks.items()
        if users[name]
    }
    similarities = dict(TfidfIndex(texts).search(description, 10))
    if not similarities:
        raise UserError(f"No hook is described by {description!r}.", "Try other words, or a name.")
    return hooks[max(similarities, key=lambda name: similarities[name] * users[name] ** 0.1)]


def _choose_owner(
    wanted: str, hook: Hook, backend: Backend, siblings: list[FunctionDefinition]
) -> str:
    """Of the classes that inherit a hook, the one that is named, or else that siblings use."""
    sibling_owners = Counter(masker_for(sibling.target)[sibling.owner] for sibling in siblings)
    heirs = [
        name
        for name, inherited in backend.hooks.items()
        if any(other.name == hook.name for other in inherited.values())
    ]
    masker = masker_for(backend.target.name)
    return max(
        heirs, key=lambda name: (wanted.startswith(f"{name}::"), sibling_owners[masker[name]])
    )


def _choose_overload(
    hook: Hook, siblings: list[FunctionDefinition]
) -> tuple[Method, list[FunctionDefinition]]:
    """Give the overload that most siblings implement, and those siblings."""
    signatures = [(sibling, split_definition(sibling)[0]) for sibling in siblings]

    def implementing(overload: Method) -> list[tuple[FunctionDefinition, Method]]:
        types = parameter_types(overload)
        return [(sibling, m) for sibling, m in signatures if parameter_types(m) == types]

    overload = max(hook.declarations, key=lambda overload: len(implementing(overload)))
    chosen = implementing(overload) or signatures
    named = _with_parameter_names(overload, [method for _, method in chosen])
    return named, [sibling for sibling, _ in chosen]


def _with_parameter_names(method: Method, examples: list[Method]) -> Method:
    """Give each unnamed parameter the name that it most often has in the examples."""
    parameters = []
    for number, parameter in enumerate(method.parameters):
        theirs = (m.parameters[number] for m in examples if number < len(m.parameters))
        names = [name for _, name in map(split_name, theirs) if name]
        if names and not split_name(parameter)[1]:
            parameter += f" {statistics.mode(names)}"
        parameters.append(parameter)
    return method._replace(parameters=parameters)


def _gcc_code(method: Method, draft: HookDraft, target: str) -> tuple[str, str]:
    """The macro that sets a hook, and the function's definition."""
    name = f"{prefix_of(target)}_{method.name.removeprefix('TARGET_').lower()}"
    parameters = ", ".join(map(format_type, method.parameters)) or "void"
    head = f"static {format_type(method.returns)}\n{name} ({parameters})\n"
    return f"#undef {method.name}\n#define {method.name} {name}", head + draft.body


def _llvm_code(method: Method, draft: HookDraft, owner: str) -> tuple[str, str]:
    """A method's declaration in its class, and its definition outside."""
    declaration = f"{signature_of(method, wrapped=True)} override;"
    # Outside its class, a nested return type must be qualified. The sibling's shows if it is one.
    sibling_returns = split_definition(draft.sibling)[0].returns
    if sibling_returns.endswith(f":: {method.returns}") and "llvm ::" not in sibling_returns:
        method = method._replace(returns=f"{owner} :: {method.returns}")
    return declaration, f"{signature_of(method, owner, wrapped=True)} {draft.body}"
