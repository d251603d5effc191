"""What a build yields does not depend on what was built before."""

import json
import shutil

import pytest

from llearn.core import Project
from llearn.policy import Policy
from llearn.policy.plugin import load_plugin

COMPILE = "-Oz -MD -c library.c -o library.o"
CCACHE_MODES = {
    "direct": {},
    "sloppy": {"CCACHE_SLOPPINESS": "time_macros,include_file_mtime,include_file_ctime"},
    "depend": {"CCACHE_DEPEND": "1", "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime"},
}


def save(path, frame_pointer):
    Policy("size", "22.1.0", [{"allocate": {"*": {"frame_pointer": frame_pointer}}}]).save(path)
    return str(path)


@pytest.fixture
def built(small, shell):
    """Run a command, and give the object that it leaves."""

    def run(command, **env):
        shell(command, small, **env)
        return (small / "library.o").read_bytes()

    return run


@pytest.fixture(params=CCACHE_MODES)
def ccache(request, tmp_path):
    if not shutil.which("ccache"):
        pytest.skip("ccache is not installed")
    return {"CCACHE_DIR": str(tmp_path / "ccache"), **CCACHE_MODES[request.param]}


def test_ccache_gives_each_policy_its_own_object(built, ccache, tmp_path):
    policy = tmp_path / "p.json"
    seen = set()
    for choice in (None, 1, 0, "size", None, 1):
        env = {"LLEARN_POLICY": save(policy, choice) if choice in (0, 1) else choice or ""}
        seen.add(plain := built(f"llearn-cc {COMPILE}", **env))
        assert built(f"ccache llearn-cc {COMPILE}", **env, **ccache) == plain
    assert len(seen) > 1


def test_ccache_still_saves_a_compile(built, shell, small, tmp_path):
    env = {"CCACHE_DIR": str(tmp_path / "ccache"), "LLEARN_POLICY": "size"}
    if not shutil.which("ccache"):
        pytest.skip("ccache is not installed")
    assert built(f"ccache llearn-cc {COMPILE}", **env) == built(
        f"ccache llearn-cc {COMPILE}", **env
    )
    assert "preprocessed_cache_hit\t1" in shell("ccache --print-stats", small, **env).stdout


def test_ccache_notices_an_edit_of_a_policy_that_flags_name(
    built, llearn, ccache, toolchain, tmp_path
):
    flags = llearn("policy", "flags", save(tmp_path / "p.json", 1)).stdout.strip()
    command = f"{toolchain.tool('clang')} {flags} {COMPILE}"
    first = built(f"ccache {command}", **ccache)
    save(tmp_path / "p.json", 0)
    assert built(f"ccache {command}", **ccache) == built(command) != first


def test_a_hit_in_ccache_is_still_recorded(built, ccache, tmp_path):
    built(f"ccache llearn-cc {COMPILE}", **ccache)
    for name in ("a.json", "b.json"):
        built(f"ccache llearn-cc {COMPILE}", LLEARN_RECORD=str(tmp_path / name), **ccache)
        (module,) = Project.open(tmp_path / name)
        assert (module.path, module.flags) == ("library.c", ("-Oz",))


@pytest.mark.parametrize(
    ("tool", "files"),
    [
        ("make", {"Makefile": "library.o: library.c\n\tllearn-cc -Oz -MMD -MP -c $< -o $@\n-include library.d\n"}),
        ("ninja", {"build.ninja": f"rule cc\n  command = llearn-cc {COMPILE}\n  depfile = library.d\n  deps = gcc\nbuild library.o: cc library.c\n"}),
    ],
)  # fmt: skip
def test_a_build_system_recompiles_for_a_changed_policy(tool, files, tree, built, small, tmp_path):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    tree(files)
    env = {"LLEARN_POLICY": save(tmp_path / "p.json", 1)}
    first = built(tool, **env)
    written = (small / "library.o").stat().st_mtime_ns
    built(tool, **env)
    assert (small / "library.o").stat().st_mtime_ns == written
    save(tmp_path / "p.json", 0)
    assert built(tool, **env) == built(f"llearn-cc {COMPILE}", **env) != first


def test_a_bare_name_is_each_folders_own_policy(small, shell, tmp_path):
    other = shutil.copytree(small, tmp_path / "other")
    for folder, choice in ((small, 1), (other, 0)):
        save(folder / "pol", choice)
        shell(f"llearn-cc {COMPILE}", folder, LLEARN_POLICY="pol")
    assert (small / "library.o").read_bytes() != (other / "library.o").read_bytes()


def test_recording_reads_a_command_as_clang_does(tree, shell, tmp_path):
    files = dict.fromkeys(["a.c", "b.inc", "c.c", "pre.c"], "") | {"args.rsp": "-DA='1 2' -c a.c"}
    root, database = tree(files), tmp_path / "compile_commands.json"
    commands = ["@args.rsp && rm args.rsp", "-x c -c b.inc", "--include pre.c -c c.c", "-E pre.c"]
    shell(" && ".join(f"llearn-cc {c}" for c in commands), root, LLEARN_RECORD=str(database))
    assert [entry["file"] for entry in json.loads(database.read_text())] == ["a.c", "b.inc", "c.c"]
    assert [module.flags for module in Project.open(database)] == [
        ("-DA=1 2",),
        (),
        ("-include\npre.c",),
    ]


@pytest.mark.slow
def test_a_damaged_cache_is_made_again(built, toolchain, tmp_path):
    # A copy of the plugin saves building it twice.
    shutil.copytree(load_plugin(toolchain).library.parent, tmp_path / "cache/llearn/plugins")
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "LLEARN_POLICY": "size"}
    first = built(f"llearn-cc {COMPILE}", **env)
    for file in (tmp_path / "cache").rglob("*"):
        if file.is_file() and file.suffix != ".crc":
            file.write_bytes(file.read_bytes()[:20])
    assert built(f"llearn-cc {COMPILE}", **env) == first


def test_a_cache_that_cannot_be_written_does_not_stop_a_compile(built, small, tmp_path):
    env = {"XDG_CACHE_HOME": str(small / "main.c"), "TMPDIR": str(tmp_path)}
    assert built(f"llearn-cc {COMPILE}", **env) == built(f"llearn-cc {COMPILE}")
