"""Say what a loop's bottleneck means, and what kind of change would ease it."""

import re
from collections import Counter

from llearn.blocks.predict.explanation import Explanation
from llearn.workflows.studies.advice.evidence import Evidence

_NAMED = 3
_NEARLY_AS_BUSY = 0.95
_OBSTACLES = frozendict(
    {
        r".*EarlyExit.*|UnsupportedUncountableLoop|CantComputeNumberOfIterations": (
            "its number of iterations is not known when it starts. Work out its end before it, or "
            "test for the end once for each block of elements."
        ),
        r"UnsafeDep": (
            "an iteration may need what an earlier one stored. Move that part to a loop of its own."
        ),
        r"CantIdentifyArrayBounds": (
            "it cannot tell which memory an index reaches. If the arrays are apart, say `restrict`."
        ),
        r"CantVectorizeLibcall": "of a call. Let that be inlined, or move it out of the loop.",
        r"LoopContainsUnsupportedSwitch|NoCFGForSelect": (
            "of a branch. Use a table or a conditional expression, or branch outside the loop."
        ),
        r"NonSimple\w+": "of a volatile or atomic access. Work on a local copy.",
    }
)
"""By a pattern for the name of the vectoriser's remark, its reason and what to do about that."""


def bottleneck_in_words(evidence: Evidence, explanation: Explanation) -> str:
    """A few sentences, in which `backticks` enclose code."""
    words = _meaning(evidence, explanation)
    # Vectors only pay in a long loop that is short of throughput.
    if evidence.chain or evidence.is_vector or evidence.is_brief:
        return words
    for pattern, obstacle in _OBSTACLES.items():
        if any(re.fullmatch(pattern, remark.name) for remark in evidence.remarks):
            return f"{words} LLVM does not vectorise it, because {obstacle}"
    return words


def _meaning(evidence: Evidence, explanation: Explanation) -> str:
    steps = evidence.steps
    match explanation.bottleneck:
        case "dependencies":
            return "Each iteration waits for the last one, along the instructions marked ◆."
        case "forwarding":
            return (
                "A load reads more than the last store wrote, and waits for that to reach the "
                "cache. Load and store in the same sizes."
            )
        case "JCC erratum":
            return "The place of one jump keeps the loop out of the micro-op cache."
        case "issue" | "micro-op cache" | "decode" | "predecode":
            way = "" if evidence.is_vector else ", as by doing several elements in each"
            return (
                f"The core cannot fetch and issue its {len(steps)} instructions any faster. Only "
                f"fewer instructions or taken branches would help{way}."
            )
    if explanation.bottleneck.endswith("(loads)"):
        accesses = sum(step.loads or step.stores for step in steps)
        return (
            f"Its {accesses} accesses to memory keep the load units busy. Keep more values in "
            "registers, or load several elements at once."
        )
    if explanation.bottleneck.endswith("(stores)"):
        return (
            f"Its {sum(step.stores for step in steps)} stores limit it. Make fewer, or wider ones."
        )
    most = max(explanation.ports.values(), default=0)
    busiest = [unit for unit, load in explanation.ports.items() if load >= _NEARLY_AS_BUSY * most]
    loads: Counter[str] = Counter()
    for step, instruction in zip(steps, explanation.instructions, strict=True):
        loads[step.mnemonic] += round(100 * sum(instruction.ports.get(unit, 0) for unit in busiest))
    names = ", ".join(f"`{name}`" for name, load in loads.most_common(_NAMED) if load)
    return f"The busiest execution units are taken up by {names}. Only fewer of those would help."
