import json
import shutil
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from llearn.core import Jobs, Project, UserError
from llearn.policy import Budget, Policy, evaluate_policy, train_policy, tune_policy
from llearn.policy.compile.objects import Elf

FEW = Budget(compiles=60)


def allocated(path):
    with path.open("rb") as file:
        sections = ELFFile(file).iter_sections()
        return sum(
            s["sh_size"] for s in sections if s["sh_flags"] & 2 and s["sh_type"] != "SHT_NOBITS"
        )


def test_a_tuned_program_is_smaller_by_what_is_reported_and_does_the_same(llearn, shell, small):
    policy, page = small.parent / "policy.json", small.parent / "page.html"
    tune = ("policy", "tune", small, "--goal=size", "-o", policy, "--compiles=60", "--html", page)
    found = json.loads(llearn(*tune, "--link", "cc", "--json").stdout)["comparison"]
    for name, env in (("plain", {}), ("tuned", {"LLEARN_POLICY": str(policy)})):
        shell(f"llearn-cc -Oz -c library.c main.c && cc library.o main.o -o {name}", small, **env)
    sizes = [allocated(small / name) for name in ("plain", "tuned")]
    assert sizes == list(found["linked"]["allocated"].values())
    assert sizes[1] < sizes[0]
    assert found["lost"] == []
    assert shell("./plain", small).stdout == shell("./tuned", small).stdout
    frames = shell("readelf --debug-dump=frames library.o | grep -c FDE", small).stdout
    assert int(frames) == len(Elf((small / "library.o").read_bytes()).function_sizes()) >= 12
    assert "use3" in page.read_text()


def test_a_policy_holds_elsewhere_and_after_an_edit(shell, small, toolchain, tmp_path):
    policy = tmp_path / "policy.json"
    tune_policy(Project.open(small), "size", policy, toolchain, budget=FEW)
    assert str(tmp_path) not in policy.read_text()

    def sizes(folder, flags="", **env):
        done = shell(f"llearn-cc -Oz {flags} -c {folder}/library.c -o x.o", tmp_path, **env)
        assert not done.stderr
        return Elf((tmp_path / "x.o").read_bytes()).function_sizes()

    applied = {"LLEARN_POLICY": str(policy)}
    tuned = sizes(small, **applied)
    assert tuned != sizes(small)
    other = shutil.copytree(small, tmp_path / "other")
    assert sizes(other, "-g -Wall -fdiagnostics-color", **applied) == tuned
    (other / "library.c").write_text(
        "int added(void) { return 1; }\n" + (small / "library.c").read_text()
    )
    assert sizes(other, **applied).items() > tuned.items()


def test_a_tuned_policy_is_for_its_files_and_its_level_alone(small, shell, toolchain, tmp_path):
    tune_policy(Project.open(small), "size", policy := tmp_path / "p", toolchain, budget=FEW)
    assert [plan.file for plan in Policy.load(policy).plans] == ["library.c", "main.c"]
    assert (
        "-Oz, and does nothing"
        in shell("llearn-cc -Os -c library.c", small, LLEARN_POLICY=str(policy)).stderr
    )
    shell("cp library.c other.c && llearn-cc -Oz -c other.c -o plain.o", small)
    shell("llearn-cc -Oz -c other.c && cmp other.o plain.o", small, LLEARN_POLICY=str(policy))


@pytest.mark.slow
def test_a_seed_and_a_number_of_compiles_give_one_policy(small, toolchain, tmp_path):
    for name, jobs in (("a", 1), ("b", 2)):
        tune_policy(Project.open(small), "size", tmp_path / name, toolchain, Jobs(jobs), budget=FEW)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    "target",
    ["--target=thumbv7m-none-eabi -mcpu=cortex-m3", "--target=riscv32-none-elf -march=rv32imc"],
)
def test_cross_targets_are_tuned(small, tangled, shell, toolchain, tmp_path, target):
    shutil.copy(tangled / "tangle.c", small / "library.c")
    project = Project.open(small / "library.c", flags=[*target.split(), "-Oz"])
    summary = tune_policy(project, "size", tmp_path / "p.json", toolchain, budget=FEW)
    shell(f"llearn-cc {target} -Oz -c library.c", small, LLEARN_POLICY=str(tmp_path / "p.json"))
    assert summary.comparison.total.allocated.before > summary.comparison.total.allocated.after
    assert summary.comparison.total.allocated.after == allocated(small / "library.o")


def test_an_interrupted_search_carries_on(small, toolchain, tmp_path):
    def interrupt(stage, *_):
        if stage.startswith("tune"):
            raise KeyboardInterrupt

    arguments = (Project.open(small), "size", tmp_path / "p.json", toolchain)
    with pytest.raises(KeyboardInterrupt):
        tune_policy(*arguments, Jobs(2, interrupt), budget=FEW)
    assert not (tmp_path / "p.json").exists()
    assert "Carried on after round 1." in tune_policy(*arguments, budget=FEW).notes


def test_a_search_runs_on_a_cluster(small, toolchain, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "protocol": "tcp",
        "processes": False,
    }
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        jobs = Jobs(cluster=cluster.scheduler_address)
        summary = tune_policy(
            Project.open(small), "size", tmp_path / "p", toolchain, jobs, budget=FEW
        )
    assert summary.comparison.total.allocated.saving > 0


@pytest.mark.slow
def test_a_trained_policy_knows_what_it_was_trained_on(small, tangled, toolchain, tmp_path):
    (small / "more.c").write_text(
        (small / "library.c").read_text().replace("use", "more").replace("pick", "choose")
    )
    train_policy([Project.open(small)], "size", tmp_path / "p.json", toolchain)
    projects = [Project.open(small), Project.open(tangled)]
    summary = evaluate_policy(projects, tmp_path / "p.json", toolchain)
    assert summary.seen == [small.name]
    assert summary.means["allocated"].count == 2
    assert summary.projects[0].total.allocated.saving > 0


def test_the_shipped_policy_saves_bytes_on_both_llvms(small, each_toolchain):
    summary = evaluate_policy([Project.open(small)], "size", each_toolchain)
    assert summary.projects[0].total.allocated.saving > 0.01


def test_the_shipped_policy_does_not_grow_functions_with_many_tail_calls(toolchain):
    project = Project.open(Path(__file__).with_name("tail-calls.c"), flags=["-Oz"])
    allocated = evaluate_policy([project], "size", toolchain).projects[0].total.allocated
    assert allocated.after <= allocated.before == 552


def test_forcing_every_call_inline_leaves_attributes_and_recursion_alone(tree, shell, tmp_path):
    source = """
        __attribute__((noinline)) static int kept(int x) { return x * 3; }
        static int deep(int x) { return x < 2 ? x : deep(x - 1) + deep(x - 2); }
        int main(int count, char **_) { return kept(deep(count + 9)) != 165; }"""
    root = tree({"a.c": source})
    rules = {name: {"*": "1"} for name in ("kept", "deep")}
    Policy("size", "22.1.0", [{"inline": rules}]).save(tmp_path / "p.json")
    shell("llearn-cc -Oz a.c && ./a.out", root, LLEARN_POLICY=str(tmp_path / "p.json"))
    assert {"kept", "deep"} <= Elf((root / "a.out").read_bytes()).function_sizes().keys()


def test_a_link_that_fails_is_explained(small, toolchain, tmp_path):
    with pytest.raises(UserError, match="undefined"):
        tune_policy(Project.open(small / "library.c"), "size", tmp_path / "p", toolchain, link="cc")
