"""Show comparisons of builds on the screen, and as JSON."""

import shlex
from pathlib import Path

from llearn.cli import output as out
lazy from llearn.policy.evaluate.comparison import CAPTIONS, Comparison, Mean, Pair
lazy from llearn.policy.evaluate.coverage import CheckSummary
lazy from llearn.policy.evaluate.running import Runs
lazy from llearn.policy.speed.result import SpeedResult

_MODULES_SHOWN, _NAMES_SHOWN = 12, 8
_OUTPUTS = {
    True: "The two programs print the same.",
    False: "The two programs print DIFFERENT things, or end differently.",
    None: "The plain program prints something else each time, so outputs were not compared.",
}


def described(comparison: Comparison) -> dict[str, object]:
    """A comparison's fields for JSON, with its totals if anything was built."""
    fields = {key: value for key, value in vars(comparison).items() if not key.startswith("frames")}
    if not comparison.has_results:
        return fields
    return fields | {
        "total": comparison.total,
        "grown": comparison.grown,
        "means": comparison.means(),
        "better_baselines": comparison.better_baselines,
        "worst_frames": comparison.worst_frames,
    }


def say_comparison(comparison: Comparison) -> None:
    """Print where the bytes went or, for speed, the mean savings."""
    if comparison.goal == "size":
        _say_sizes(comparison)
    elif means := comparison.means():
        say_means(means)
    else:
        out.say("No function spills, so there is nothing to gain.")
    if frames := comparison.worst_frames:
        before, after = (f"{frame.size:,} bytes in {frame.function}" for frame in frames)
        out.say(f"Worst stack frame: {before} before, and {after} after.")


def _say_sizes(comparison: Comparison) -> None:
    if comparison.modules:
        heading = ("module", "allocated", "after", "change", ".text", "after", "change")
        modules = (*comparison.module_rows(_MODULES_SHOWN), comparison.total)
        out.say_table([heading, *(_row(m.name, m.allocated, m.text) for m in modules)], "<>>>>>>")
        out.say(f"{comparison.grown} of {out.counted(len(comparison.modules), 'module')} grew.")
    if image := comparison.image:
        if comparison.modules:
            out.say()
        heading = ("content", "flash", "after", "change", "RAM", "after", "change")
        rows = (_row(part.name, part.flash, part.ram) for part in (*image.parts, image.total))
        out.say_table([heading, *rows], "<>>>>>>")
    if comparison.baselines:
        out.say()
        _say_baselines(comparison)


def _row(name: str, *pairs: Pair) -> list[str]:
    cells = [name]
    for pair in pairs:
        # The linker's share is negative where it drops more than the libraries add.
        change = f"{-pair.saving:+z.1%}" if pair.before > 0 and pair.after >= 0 else ""
        cells += [f"{pair.before:,}", f"{pair.after:,}", change]
    return cells


def _say_baselines(comparison: Comparison) -> None:
    sizes = ("flash", "RAM") if comparison.image else ("allocated",)
    rows = [("stock build", *sizes, "policy", "flags")]
    for each in comparison.baselines:
        figures = (f"{size or 0:,}" for size in (each.flash, each.ram)[: len(sizes)])
        change = f"{-comparison.against(each).saving:+z.1%}"
        rows.append((each.compiler, *figures, change, each.flags))
    out.say_table(rows, f"<{'>' * len(sizes)}><")
    out.say(comparison.verdict())


def say_means(means: dict[str, Mean]) -> None:
    """Print each measure's geometric mean."""
    rows = [("geometric mean", "saving", "95% interval", "wins", "losses", "of")]
    for measure, mean in means.items():
        saving, interval = f"{mean.saving:.1%}", f"{mean.low:.1%} to {mean.high:.1%}"
        counts = str(mean.wins), str(mean.losses), str(mean.count)
        rows.append((CAPTIONS[measure], saving, interval, *counts))
    out.say_table(rows, "<>>>>>")


def say_runs(runs: Runs) -> None:
    """Print how two programs differ in output, time and counted work."""
    out.say(_OUTPUTS[runs.same_output])
    if not (runs.seconds and runs.saving):
        return
    verdict = "That is within noise." if runs.within_noise else ""
    low, high = runs.saving
    times = f"{runs.seconds.before:#.4g} s to {runs.seconds.after:#.4g} s"
    change = f"{-runs.seconds.saving:+z.1%} ({-high:+z.1%} to {-low:+z.1%})"
    out.say(f"Run time: {times}, a change of {change}. {verdict}")
    for name, pair in {
        "Instructions": runs.instructions,
        "Data references": runs.data_references,
    }.items():
        change = f"{-pair.saving:+z.2%}" if pair else f"not counted. {runs.why_not_counted}"
        out.say(f"{name}: {change}")


def say_speed(result: SpeedResult, policy: Path) -> None:
    """Print what tuning against the clock measured, and what gave the gain."""
    if result.decisions:
        rows = [(d.function, d.text, f"{d.gain:.1%}") for d in result.decisions]
        out.say_table([("function", "decision", "time saved"), *rows], "<<>")
        out.say()
    if timed := result.timed_builds():
        heading = ("build", "before", "after", "faster by", "95% interval", "command")
        out.say_table([heading, *timed], "<>>>><")
        out.say()
    for sentence in result.sentences():
        out.say(sentence)
    if result.is_faster:
        out.say(f"Build with LLEARN_POLICY={shlex.quote(str(policy.resolve()))} and llearn-cc.")


def say_check(summary: CheckSummary) -> None:
    """Print how many of a policy's functions are as they were, and name some of the others."""
    total = len(summary.unchanged) + len(summary.edited) + len(summary.gone)
    unchanged = f"{len(summary.unchanged):,} of its {out.counted(total, 'function')}"
    out.say(f"{summary.share:.0%} of the policy still applies: {unchanged} unchanged.")
    for label, names in (("Edited", summary.edited), ("Gone", summary.gone), ("New", summary.new)):
        if names:
            more = len(names) - _NAMES_SHOWN
            rest = f" and {more:,} more" if more > 0 else ""
            out.say(f"{label}: {', '.join(names[:_NAMES_SHOWN])}{rest}")
