"""Say what keeps a measured run from telling all that it could, and how to mend that."""

from collections import defaultdict
from collections.abc import Iterator

from llearn.workflows.studies.heat.functions import Heat, HotFunction
from llearn.workflows.studies.sources import Sources

_NOTABLE_SHARE = 0.1


def notes_on(heat: Heat, sources: Sources) -> Iterator[str]:
    """Whole sentences. The places of the hot functions must have been looked up."""
    own = [function for function in heat.functions if not function.is_library]
    if not any(function.module for function in own):
        yield "None of the project's functions ran. Check that this is the project's program."
    if undecoded := _notable([function for function in own if not function.read_routine]):
        yield f"Loops, callers and advice need x86-64 code, and that of {undecoded[0]} is not."
    elif sum(share for stack, share in heat.stacks.items() if len(stack) > 1) < _NOTABLE_SHARE:
        yield "The samples have no callers. `perf record --call-graph dwarf` gives more advice."
    for program in _notable([function for function in heat.functions if not function.is_named]):
        yield f"{program} is stripped. To name its functions, install or build its symbols."
    for program in _notable([f for f in own if f.is_named and not any(f.places.values())]):
        yield f"{program} has code without debug information. Build it with -g, to see every line."
    for function in own:
        stack = function.places.get(function.start)
        file = sources.find(stack[0].file) if stack and function.share else None
        if not (file and function.lines_file):
            continue
        if file.location.stat().st_mtime > function.lines_file.stat().st_mtime:
            yield (
                f"{file.path} is newer than {function.program}, so its lines may have moved. "
                "Build the program again."
            )
            break


def _notable(functions: list[HotFunction]) -> list[str]:
    """The programs in which some functions take a notable share together."""
    shares: dict[str, float] = defaultdict(float)
    for function in functions:
        shares[function.program] += function.share
    return [program for program, share in shares.items() if share > _NOTABLE_SHARE]
