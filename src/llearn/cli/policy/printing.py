"""Show comparisons of builds on the screen, and as JSON."""

from llearn.cli import output as out
lazy from llearn.policy.evaluate.comparison import CAPTIONS, Comparison, Mean, ModuleChange
lazy from llearn.policy.evaluate.running import Runs

_MODULES_SHOWN = 12
_OUTPUTS = {
    True: "The two programs print the same.",
    False: "The two programs print DIFFERENT things, or end differently.",
    None: "The plain program prints something else each time, so outputs were not compared.",
}


def described(comparison: Comparison) -> dict[str, object]:
    """A comparison's fields for JSON, with its totals if it has any modules."""
    if not comparison.modules:
        return vars(comparison)
    totals = {"total": comparison.total, "grown": comparison.grown, "means": comparison.means()}
    return vars(comparison) | totals


def say_comparison(comparison: Comparison) -> None:
    """Print the modules that shrank most or, for speed, the mean savings."""
    if comparison.goal == "size":
        ranked = sorted(comparison.modules, key=lambda m: m.allocated.after - m.allocated.before)
        heading = ("module", "allocated", "after", "change", ".text", "after", "change")
        rows = map(_sizes_row, (*ranked[:_MODULES_SHOWN], comparison.total))
        out.say_table([heading, *rows], "<>>>>>>")
        out.say(f"{comparison.grown} of {out.counted(len(comparison.modules), 'module')} grew.")
    elif means := comparison.means():
        say_means(means)
    else:
        out.say("No function spills, so there is nothing to gain.")


def _sizes_row(module: ModuleChange) -> list[str]:
    cells = [module.name]
    for pair in (module.allocated, module.text):
        cells += [f"{pair.before:,}", f"{pair.after:,}", f"{-pair.saving:+z.1%}"]
    return cells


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
    verdict = "That is within noise." if runs.within_noise else ""
    low, high = runs.saving
    times = f"{runs.seconds.before:.3g} s to {runs.seconds.after:.3g} s"
    out.say(f"Run time: {times}, a change of {-high:+.1%} to {-low:+.1%}. {verdict}")
    for name, pair in {
        "Instructions": runs.instructions,
        "Data references": runs.data_references,
    }.items():
        change = f"{-pair.saving:+z.2%}" if pair else f"not counted. {runs.why_not_counted}"
        out.say(f"{name}: {change}")
