"""The names of the features that the plugin gives to a policy's models, from cpp/schema.def."""

import re
from pathlib import Path

_DEFINITIONS = (Path(__file__).with_name("cpp") / "schema.def").read_text()


def _names(macro: str) -> list[str]:
    return re.findall(rf"^(?:{macro})\((\w+)", _DEFINITIONS, re.M)


FEATURES = frozendict(
    function=_names("FUNCTION_FEATURE"),
    callee=_names("FUNCTION_FEATURE|CALL_FEATURE"),
    range=_names("RANGE_FEATURE"),
    slot=_names("SLOT_FEATURE|SLOT_TENSOR"),
)
"""By what they describe: a function, a callee with its calls, a live range, or what to evict."""
