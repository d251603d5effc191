"""Time each command and the function behind it, on a small input, a usual one and ten times that.

    python benchmarks/everything.py C_FOLDER LLVM_TREE PROGRAM [NAME...]

C_FOLDER has C files that compile alone, and PROGRAM is a large x86-64 program. With NAMEs, only
the commands that contain one are timed, so also name those whose output they read. Each cell is a
whole process, with its peak memory.
"""

import itertools
import os
import shlex
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from timing import LLEARN, Command, cost_of

from llearn.backend import build_dataset, build_index
from llearn.blocks import extract_binary
from llearn.core import Project, find_toolchain
from llearn.policy import Log, read_log, trace_project, write_log

TOOLCHAIN = find_toolchain()


@dataclass(frozen=True)
class InputSize:
    """How much of each kind of input one column of the table has."""

    c_files: int
    blocks: int
    measured_blocks: int
    log_copies: int
    rows: int
    targets: tuple[str, ...]


# The targets have 0.2, 1.3 and 12.6 MB of source.
SIZES = [
    InputSize(c_files=1, blocks=1, measured_blocks=150, log_copies=1, rows=1, targets=("MSP430",)),
    InputSize(3, 20_000, 300, 30, 60, ("SystemZ",)),
    InputSize(30, 200_000, 3000, 300, 600, ("X86", "AArch64")),
]


@dataclass(frozen=True)
class Job:
    """A command, the same from Python, and a shell command that a user would run without llearn."""

    command: str
    call: str
    peer: str | None = None

    def ways(self) -> dict[str, Command]:
        group = self.command.split()[0]
        package = "workflows" if group == "study" else group
        program = (
            "from pathlib import Path\n"
            "from llearn.core import Project, find_toolchain as llvm\n"
            f"from llearn import {package}\n"
            f"{self.call}"
        )
        ways = {
            "command": [LLEARN, *shlex.split(self.command)],
            "Python": [sys.executable, "-c", program],
        }
        if self.peer:
            ways["peer"] = ["sh", "-ec", self.peer]
        return ways


def clang(*variants: str) -> str:
    """A shell command that compiles every C file on all cores, once with each set of flags."""
    flags = f"{shlex.join(TOOLCHAIN.host_flags)} -w -Wno-implicit-function-declaration -Ic"
    each_file = f"ls c/*.c | xargs -P $(nproc) -I@ clang {flags} -c -o /dev/null @"
    return "; ".join(f"{each_file} {variant}" for variant in variants)


PROJECT = "Project.open('c')"
LABELS = "blocks.Labels.from_tables(blocks.read_blocks('labels.csv'))"
ROWS = "backend.read_rows('rows.jsonl')"
INDEX = "backend.Index.load('../index')"
TARGET = f"backend.Backend.open('target', {INDEX})"
# A job may read what an earlier command wrote. What a call writes has a name that starts with api.
JOBS = [
    Job(
        "study c -o study",
        f"workflows.study({PROJECT}, 'api', llvm())",
        clang("-O3 -emit-llvm", "-Oz -emit-llvm", "-O2"),
    ),
    Job(
        "corpus build c --no-dedup -o corpus",
        f"corpus.build_corpus({PROJECT}, 'api', llvm(), dedup=False)",
        clang("-O3 -S -emit-llvm", "-Oz -S -emit-llvm"),
    ),
    Job("corpus stats corpus", "corpus.corpus_stats('corpus')"),
    Job(
        "corpus export corpus --as ircoder --max-tokens 999999 -o ircoder",
        "corpus.export_ircoder('corpus', 'api', max_tokens=999999)",
    ),
    Job(
        "blocks extract c -o extracted.csv",
        f"blocks.extract_blocks({PROJECT}, 'api.csv', llvm())",
        clang("-O2"),
    ),
    Job(
        "blocks predict blocks.csv -o predicted.csv",
        "blocks.predict_table(blocks.read_blocks('blocks.csv'), 'api.csv',"
        " blocks.Predictor(blocks.find_model()))",
    ),
    Job(
        "blocks measure few.csv -o labels.csv",
        "blocks.measure_table(blocks.read_blocks('few.csv'), 'api.csv',"
        " blocks.Machine.prepare(llvm()))",
    ),
    Job("blocks eval labels.csv", f"blocks.evaluate({LABELS}, blocks.find_model(), llvm())"),
    Job(
        "blocks fit labels.csv -o fitted.safetensors",
        f"blocks.fit_labels({LABELS}, llvm(), output=Path('api.safetensors'))",
    ),
    Job(
        "policy trace c -o traces", f"policy.trace_project({PROJECT}, 'api', llvm())", clang("-O2")
    ),
    Job("policy show all.log", "policy.read_log('all.log').ranges()"),
    Job(
        "policy tune c --goal size --builds 4 -o size.json",
        f"policy.tune_policy({PROJECT}, 'size', 'api.json', llvm(),"
        " budget=policy.Budget(builds=4))",
    ),
    Job(
        "policy eval c --policy size",
        f"policy.evaluate_policy([{PROJECT}], 'size', llvm())",
        clang("-Oz", "-Oz"),
    ),
    Job("backend index targets -o index", "backend.build_index(['targets'], 'api')"),
    Job("backend dataset targets -o rows", "backend.build_dataset(['targets'], 'api')"),
    Job(
        "backend predict rows.jsonl --index ../index -o answers",
        f"list(backend.predict_rows({ROWS}, {INDEX}))",
    ),
    Job(
        "backend eval rows.jsonl answers",
        f"backend.score_predictions({ROWS}, backend.read_rows('answers', 'prediction'))",
    ),
    Job(
        "backend siblings copyPhysReg --index index",
        "backend.find_siblings('copyPhysReg', backend.Index.load('index'))",
        "grep -r -A20 ::copyPhysReg targets/",
    ),
    Job("backend missing target --index ../index", f"backend.missing_hooks({TARGET})"),
    Job("backend changes target --index ../index", f"backend.changed_hooks({TARGET})"),
    Job(
        "backend generate hasFPImpl target --no-check --index ../index",
        f"backend.generate_hook('hasFPImpl', {TARGET})",
    ),
]


class Inputs:
    """The material from which the inputs of every size are cut."""

    def __init__(self, sources: Path, tree: Path, program: str, scratch: Path) -> None:
        self.sources, self.tree = sources, tree
        by_size = sorted(sources.glob("*.c"), key=lambda file: file.stat().st_size)
        middle = len(by_size) // 2
        self.c_files = by_size[middle : middle + 3]

        extract_binary(program, scratch / "blocks.parquet")
        self.blocks: pa.Table = pq.read_table(scratch / "blocks.parquet", columns=["hex"])

        build_index([tree], scratch / "index", exclude=["SystemZ"])
        build_dataset([tree / "lib/Target/SystemZ"], scratch / "rows")
        rows = scratch / "rows/existing_targets/statement_completion/train.jsonl"
        self.rows = rows.read_bytes().splitlines(keepends=True)

        trace_project(Project.open(self.c_files[0]), scratch / "log", TOOLCHAIN)
        self.log = read_log(next((scratch / "log").glob("*.log")))

    def write(self, size: InputSize, folder: Path) -> None:
        """Fill a folder with the files that the jobs name."""
        (folder / "c").mkdir(parents=True)
        for header in self.sources.glob("*.h"):
            shutil.copy(header, folder / "c")
        for number, file in zip(range(size.c_files), itertools.cycle(self.c_files)):
            shutil.copy(file, folder / f"c/{number}.c")

        count = len(self.blocks)
        repeated = self.blocks.take([number % count for number in range(size.blocks)])
        spread = self.blocks[:: count // size.measured_blocks]
        unquoted = pyarrow.csv.WriteOptions(quoting_style="none")
        pyarrow.csv.write_csv(repeated, folder / "blocks.csv", unquoted)
        pyarrow.csv.write_csv(spread, folder / "few.csv", unquoted)

        write_log(Log(self.log.functions * size.log_copies, self.log.header), folder / "all.log")
        (folder / "rows.jsonl").write_bytes(b"".join(self.rows[: size.rows]))
        for name in size.targets:
            shutil.copytree(self.tree / "lib/Target" / name, folder / "targets" / name)
        (folder / "target").symlink_to(folder / "targets" / size.targets[0])


def time_in(folder: Path, command: Command) -> str:
    """Time a command, without the output of an earlier call that it could carry on from."""
    for output in folder.glob("api*"):
        if output.is_dir():
            shutil.rmtree(output)
        else:
            output.unlink()
    path = f"{TOOLCHAIN.prefix / 'bin'}:{os.environ['PATH']}"
    cost = cost_of(command, cwd=folder, env=os.environ | {"PATH": path})
    return f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB"


def main(sources: str, tree: str, program: str, *names: str) -> None:
    jobs = [job for job in JOBS if not names or any(name in job.command for name in names)]
    with tempfile.TemporaryDirectory() as scratch_name:
        scratch = Path(scratch_name).resolve()
        inputs = Inputs(Path(sources), Path(tree), program, scratch)
        folders = [scratch / str(number) for number in range(len(SIZES))]
        for size, folder in zip(SIZES, folders, strict=True):
            inputs.write(size, folder)
        for job in jobs:
            title = " ".join(job.command.split()[:2])
            for way, command in job.ways().items():
                cells = [title, way, *(time_in(folder, command) for folder in folders)]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
