"""Read what the plugin reports of one compile: a JSON object a line, each with its `event`."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import msgspec

from llearn.policy.choices import Family
from llearn.policy.plan import Recipe


class _Event(msgspec.Struct, frozen=True, tag_field="event"):
    pass


class ModuleIdentity(_Event, frozen=True, tag="module"):
    """What a plan finds its module by. `Plan` describes the fields."""

    file: str = ""
    signature: str = ""
    mode: str = ""


class ModuleContents(_Event, frozen=True, tag="contents"):
    """What a module holds before it is optimised."""

    family: Family = "other"
    hashes: dict[str, str] = {}
    """A hash of each function's IR."""
    has_inexact_math: bool = False
    """Whether flags such as -ffast-math leave its floating-point results to the optimiser."""


class KeptBitcode(_Event, frozen=True, tag="bitcode"):
    """An optimised module, as the code generator got it."""

    path: str
    source: str
    llc_flags: list[str]
    """With these, llc makes the code that the compile or the link did."""
    functions: list[str]
    """The functions that may be given a recipe."""
    replaceable: dict[str, bool]
    """The symbols of the plan's functions that can be compiled alone, and whether each is held."""

    @property
    def file(self) -> Path:
        return Path(self.path)


class WrittenLog(_Event, frozen=True, tag="log"):
    """The log of one of a link's modules."""

    path: str
    source: str


class CallSite(_Event, frozen=True, tag="call"):
    """A call whose inlining a plan can decide."""

    caller: str
    callee: str
    default: bool
    """Whether LLVM would have inlined it."""
    inlined: bool


class AllocationCost(_Event, frozen=True, tag="cost"):
    """What a function's final code costs in one call."""

    function: str
    score: float
    """By LLVM's formula, over all copies and memory accesses."""
    spill_cost: float
    """The part of the score that is copies and spill slots."""
    spills: int
    frame: int
    """The bytes of its stack frame."""
    is_recursive: bool
    calls: int | None
    """How often a profile saw the function called."""
    trial: int | None
    """The recipe's place among the function's trials, if this is the cost of one."""


class OutlinableCode(_Event, frozen=True, tag="outlinable code"):
    """What the machine outliner could take from a function."""

    function: str
    call_bytes: int
    """What it costs to call a sequence that has been outlined."""
    runs: list[tuple[int, ...]]
    """Stretches of instructions, each as a hash whose last four bits are its size."""

    @staticmethod
    def bytes_of(instruction: int) -> int:
        return instruction & 0b1111


class LoopSite(msgspec.Struct, frozen=True):
    """A loop before it is vectorised. The counts are of its IR, with that of its inner loops."""

    place: str
    instructions: int
    loads: int
    stores: int
    calls: int
    floats: int
    divisions: int
    """Those of integers by a divisor that stays the same."""
    blocks: int
    phis: int
    is_innermost: bool
    is_countable: bool
    most_iterations: int
    """A constant bound on its trip count, or 0."""
    has_float_recurrence: bool


class InlinableCall(msgspec.Struct, frozen=True):
    """A function that a call may go to, and that could be inlined there."""

    name: str
    instructions: int
    is_direct: bool


class Site(msgspec.Struct, frozen=True):
    """A select, or the terminator of a block, which also stands for the block and for its loop."""

    kind: str
    """`branch` for a conditional one, or else the opcode."""
    place: str
    """`FILE:LINE`, if that is known."""
    block: int
    loops: list[int]
    """The loops that it is in, innermost first."""
    successors: list[int] = []
    instructions: int = 0
    callees: list[InlinableCall] = []
    narrow_region: int = 0
    wide_region: int = 0
    """How many instructions each way of predicating it would always run, or 0 if there is none."""
    loop: LoopSite | None = None


class FunctionSites(_Event, frozen=True, tag="sites"):
    """The sites of a function that is reworked, in the order of their numbers."""

    function: str
    shape: str
    sites: list[Site]


class _Warning(_Event, frozen=True, tag="warning"):
    text: str


class _FunctionFeatures(_Event, frozen=True, tag="function features"):
    function: str
    values: list[float]


class _CalleeFeatures(_Event, frozen=True, tag="callee features"):
    function: str
    values: list[float]


class _PredictedRecipe(_Event, frozen=True, tag="recipe"):
    function: str
    recipe: Recipe


_DECODER = msgspec.json.Decoder(
    ModuleIdentity
    | ModuleContents
    | KeptBitcode
    | WrittenLog
    | CallSite
    | AllocationCost
    | OutlinableCode
    | FunctionSites
    | _Warning
    | _FunctionFeatures
    | _CalleeFeatures
    | _PredictedRecipe
)


@dataclass
class Report:
    """What the plugin saw in one compile or link. All its tables are by function."""

    identity: ModuleIdentity = field(default_factory=ModuleIdentity)
    contents: ModuleContents = field(default_factory=ModuleContents)
    bitcode: list[KeptBitcode] = field(default_factory=list)
    logs: list[WrittenLog] = field(default_factory=list)
    warning: str = ""
    calls_in: dict[str, list[CallSite]] = field(default_factory=lambda: defaultdict(list))
    callee_features: dict[str, list[float]] = field(default_factory=dict)
    function_features: dict[str, list[float]] = field(default_factory=dict)
    predicted_recipes: dict[str, Recipe] = field(default_factory=dict)
    scores: dict[str, AllocationCost] = field(default_factory=dict)
    outlinable: dict[str, OutlinableCode] = field(default_factory=dict)
    sites: dict[str, FunctionSites] = field(default_factory=dict)
    trials: dict[str, dict[int, AllocationCost]] = field(default_factory=lambda: defaultdict(dict))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a report's file. A compile that failed may have left none, or half a line."""
        report = cls()
        whole_lines = path.read_bytes().rpartition(b"\n")[0] if path.exists() else b""
        for event in _DECODER.decode_lines(whole_lines):
            report._add(event)
        return report

    def _add(self, event: _Event) -> None:
        match event:
            case CallSite():
                self.calls_in[event.caller].append(event)
            case AllocationCost(trial=int(trial)):
                self.trials[event.function][trial] = event
            case AllocationCost():
                self.scores[event.function] = event
            case OutlinableCode():
                self.outlinable[event.function] = event
            case FunctionSites():
                self.sites[event.function] = event
            case ModuleIdentity():
                self.identity = event
            case ModuleContents():
                self.contents = event
            case KeptBitcode():
                self.bitcode.append(event)
            case WrittenLog():
                self.logs.append(event)
            case _Warning():
                self.warning = event.text
            case _FunctionFeatures():
                self.function_features[event.function] = event.values
            case _CalleeFeatures():
                self.callee_features[event.function] = event.values
            case _PredictedRecipe():
                self.predicted_recipes[event.function] = event.recipe
