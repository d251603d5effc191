"""Edit a path to what a remedy would leave of it. The result is for the predictor, not to run."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from iced_x86 import Code, OpKind, Register

from llearn.blocks.anatomy.steps import Step, predict_paths
from llearn.blocks.predict.bounds.analysis import Bound
from llearn.blocks.predict.predictor import Predictor

_DIVISION = re.compile(r"i?div|div[sp][sd]")
_MULTIPLICATIONS = frozendict(
    {
        code: getattr(Code, name.replace("DIV", "MUL"))
        for name, code in vars(Code).items()
        if "DIV" in name and hasattr(Code, name.replace("DIV", "MUL"))
    }
)
_CALL_OVERHEAD = ("push", "pop", "ret", "endbr64")


def cycles_after_edit(
    path: Iterable[Step], edited: Iterable[Step], predictor: Predictor
) -> tuple[float, float] | None:
    """A path's predicted cycles, and those scaled by what an edit does to its largest bound.

    An edit does not allocate registers again, so it can join chains that a compiler would keep
    apart. No remedy makes a chain longer, and so the bound on dependencies may only fall.
    """
    predictions = predict_paths([path, edited], predictor)
    if predictions.errors:
        return None
    before, after = predictions.analysis.bounds.copy()
    after[Bound.DEPENDENCIES] = min(before[Bound.DEPENDENCIES], after[Bound.DEPENDENCIES])
    cycles = float(predictions.cycles[0])
    return cycles, cycles * float(after.max() / before.max())


def is_division(step: Step) -> bool:
    return bool(_DIVISION.fullmatch(step.mnemonic))


def with_multiplications(path: Sequence[Step]) -> Iterator[Step]:
    """Multiply where the path divides. An integer remainder takes a second multiplication."""
    for step in path:
        if not is_division(step):
            yield step
            continue
        instruction = step.instruction.copy()
        instruction.code = _MULTIPLICATIONS[instruction.code]
        yield step.changed_to(instruction)
        if step.mnemonic in ("div", "idiv"):
            yield step.changed_to(instruction)


def in_registers(path: Sequence[Step], accesses: Collection[int]) -> Iterator[Step]:
    """Keep in registers what the steps at some addresses load or store.

    A move goes, and any other instruction gets a register operand that adds no dependency.
    """
    for step in path:
        if step.address not in accesses:
            yield step
        elif not step.is_move:
            yield _with_register_operand(step)


def _with_register_operand(step: Step) -> Step:
    instruction = step.instruction.copy()
    numbers = range(instruction.op_count)
    own = [instruction.op_register(n) for n in numbers if step.register(n) is not None]
    # Nothing else in a loop writes the stack pointer.
    for register in (Register.RSP, Register.ESP, Register.SP, Register.SPL, *reversed(own)):
        instruction.set_op_kind(step.memory_operand, OpKind.REGISTER)
        instruction.set_op_register(step.memory_operand, register)
        try:
            return step.changed_to(instruction)
        except ValueError:
            continue  # The register is of another size or kind than the operand.
    return step


def is_call_overhead(step: Step) -> bool:
    """Whether a step of a function only enters or leaves it."""
    adjusts_stack = step.mnemonic in ("add", "sub") and step.register(0) == Register.RSP
    return adjusts_stack or step.mnemonic in _CALL_OVERHEAD


def with_callee(path: Sequence[Step], call: Step, callee: Sequence[Step]) -> Iterator[Step]:
    """The path with the steps of a function that it calls, as they run now."""
    for step in path:
        yield step
        if step is call:
            yield from callee


def inlined(path: Sequence[Step], call: Step, callee: Sequence[Step]) -> Iterator[Step]:
    """The path with a function's own work in place of the call to it."""
    for step in path:
        if step is call:
            yield from (inner for inner in callee if not is_call_overhead(inner))
        else:
            yield step
