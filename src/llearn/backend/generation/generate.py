"""Choose a hook, a class and a signature, and the sibling's body that serves best."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from llearn.backend.comback.bleu import Consensus
from llearn.backend.comback.descriptions import Descriptions
from llearn.backend.comback.masks import masker_for
from llearn.backend.generation.checker import Checker
from llearn.backend.generation.drafts import Draft, draft_from, parts_of
from llearn.backend.generation.mending import Trial
from llearn.backend.hooks.backend import Backend
from llearn.backend.hooks.siblings import hooks_named, no_such_hook
from llearn.backend.source.hooks import Hook, Method, split_name, types_of
from llearn.backend.source.lexer import lex
from llearn.backend.source.reading import Function
from llearn.backend.source.spelling import signature_of, spell_type
from llearn.backend.source.targets import prefix_of
from llearn.core import Toolchain, UserError
from llearn.core.process.run import scratch_folder

_DRAFTS, _LONGEST_CHARACTERS = 16, 12_000


@dataclass(frozen=True)
class Generated:
    """A hook for a target."""

    hook: str
    owner: str
    declaration: str
    """For the class or, for GCC, the macro that sets the hook."""
    code: str
    includes: list[str]
    """The headers that it needs beyond those of the class's file."""
    sibling: str
    """The target that it came from, and below, where."""
    origin: str
    guesses: dict[str, str]
    left_out: int
    compiles: bool | None
    """None if it was not checked."""
    errors: list[str]


@contextmanager
def checker_for(backend: Backend, toolchain: Toolchain) -> Iterator[Checker | None]:
    """Get ready to compile hooks. GCC's need the headers that a build of GCC makes."""
    with scratch_folder() as scratch:
        yield Checker(backend, toolchain, scratch) if backend.target.compiler == "LLVM" else None


def generate_hook(wanted: str, backend: Backend, checker: Checker | None = None) -> Generated:
    """Write the hook that a name, `Class::name` or a description means.

    The backend's own implementation, if it has one, plays no part.
    """
    hook = _hook_for(wanted, backend)
    found = backend.index.functions(backend.target.compiler, hook=[hook.name])
    siblings = [
        f for f in found if f.target in backend.siblings and len(f.text) < _LONGEST_CHARACTERS
    ]
    if not siblings:
        raise UserError(
            f"No other target in the index implements {hook.name}.",
            f"`llearn backend siblings {hook.name}` gives its signature and its documentation.",
        )
    owner = _owner_for(wanted, hook, backend, siblings)
    method, siblings = _overload(backend.hooks[owner][hook.declarations[0].name], siblings)
    names = checker.tables.names if checker else {}
    drafts = [draft_from(sibling, backend, owner, method, names) for sibling in siblings]
    consensus = Consensus(
        [lex(draft.body).tokens for draft in drafts],
        [backend.siblings[draft.sibling.target] ** 4 for draft in drafts],
    )

    def merit(draft: Draft) -> float:
        return consensus.expected_bleu(lex(draft.body).tokens) * 0.97 ** len(draft.guesses)

    drafts = sorted(drafts, key=merit, reverse=True)[:_DRAFTS]
    draft, includes, errors = drafts[0], list[str](), list[str]()
    if checker:
        trial = Trial(backend, checker, owner, method)
        draft = max(trial.compiling(drafts), key=merit, default=draft)
        includes, errors = trial.verdict(draft)
    return Generated(
        hook.name,
        owner,
        *_written(method, owner, draft, backend),
        includes,
        draft.sibling.target,
        f"{draft.sibling.target}/{draft.sibling.path}:{draft.sibling.line}",
        draft.guesses,
        draft.left_out,
        not errors if checker else None,
        errors,
    )


def _hook_for(wanted: str, backend: Backend) -> Hook:
    hooks = {hook.name: hook for own in backend.hooks.values() for hook in own.values()}
    users = Counter(
        h for own in backend.index.implemented(backend.target.compiler).values() for _, h in own
    )
    if len(wanted.split()) > 1:
        texts = {
            name: f"{hook.declarations[0].name} " * 3 + hook.doc[:400]
            for name, hook in hooks.items()
            if users[name]
        }
        ranked = Descriptions(texts).search(wanted, 10)
        if not ranked:
            raise UserError(f"No hook is described by {wanted!r}.", "Try other words, or a name.")
        return hooks[max(ranked, key=lambda pair: pair[1] * users[pair[0]] ** 0.1)[0]]
    own_class = backend.hooks.get(wanted.rpartition("::")[0])
    if found := hooks_named(
        wanted, {h.name: h for h in own_class.values()} if own_class else hooks
    ):
        return max(found, key=lambda hook: users[hook.name])
    if found := hooks_named(wanted, backend.catalogue.hooks):
        base = found[0].name.partition("::")[0]
        raise UserError(f"{backend.target.name} has no class that derives from {base}.", "Add one.")
    raise no_such_hook(wanted, hooks)


def _owner_for(wanted: str, hook: Hook, backend: Backend, siblings: list[Function]) -> str:
    """The class that is named or, of those that inherit the hook, the one that siblings use."""
    usual = Counter(masker_for(sibling.target)[sibling.owner] for sibling in siblings)
    owners = [
        name
        for name, own in backend.hooks.items()
        if any(h.name == hook.name for h in own.values())
    ]
    masker = masker_for(backend.target.name)
    return max(owners, key=lambda name: (wanted.startswith(f"{name}::"), usual[masker[name]]))


def _overload(hook: Hook, siblings: list[Function]) -> tuple[Method, list[Function]]:
    """The declaration that most siblings implement, with a name for each parameter, and those."""
    declared = [(sibling, parts_of(sibling)[0]) for sibling in siblings]

    def implementing(method: Method) -> list[tuple[Function, Method]]:
        return [pair for pair in declared if types_of(pair[1])[:-1] == types_of(method)[:-1]]

    method = max(hook.declarations, key=lambda method: len(implementing(method)))
    chosen, parameters = implementing(method) or declared, []
    for number, parameter in enumerate(method.parameters):
        theirs = (split_name(p)[1] for _, m in chosen for p in m.parameters[number : number + 1])
        usual = Counter(filter(None, theirs)).most_common(1)
        parameters.append(
            parameter if split_name(parameter)[1] or not usual else f"{parameter} {usual[0][0]}"
        )
    return method._replace(parameters=parameters), [sibling for sibling, _ in chosen]


def _written(method: Method, owner: str, draft: Draft, backend: Backend) -> tuple[str, str]:
    """The declaration and the definition."""
    if backend.target.compiler == "GCC":
        name = f"{prefix_of(backend.target.name)}_{method.name.removeprefix('TARGET_').lower()}"
        parameters = ", ".join(map(spell_type, method.parameters)) or "void"
        head = f"static {spell_type(method.returns)}\n{name} ({parameters})\n"
        return f"#undef {method.name}\n#define {method.name} {name}", head + draft.body
    # Outside its class, a nested type needs its scope. The sibling's own says which it is.
    theirs = parts_of(draft.sibling)[0].returns
    is_nested = theirs.endswith(f":: {method.returns}")
    qualified = (
        f"{owner} :: {method.returns}" if is_nested and "llvm ::" not in theirs else method.returns
    )
    head = signature_of(method._replace(returns=qualified), owner, wrapped=True)
    return f"{signature_of(method, wrapped=True)} override;", f"{head} {draft.body}"
