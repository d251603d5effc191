"""Time each command and the function behind it, on a small input, a usual one and ten times that.

    python benchmarks/everything.py C_FOLDER LLVM_TREE PROGRAM [NAME...]

C_FOLDER has C files that compile alone, and PROGRAM is a large x86-64 program. With NAMEs, only
the commands that contain one are timed. Each cell is a whole process, with its peak memory.
"""

import itertools
import os
import shlex
import shutil
import sys
from pathlib import Path

import pyarrow.parquet as pq
from timing import LLEARN, cost_of

from llearn import backend, blocks
from llearn.backend.comback.rows import lines_of, write_lines
from llearn.blocks.io.tables import write_table
from llearn.core import Project, find_toolchain
from llearn.core.process.run import scratch_folder
from llearn.policy import Log, read_log, trace_project, write_log

FILES, BLOCKS, ROWS = (1, 3, 30), (1, 20_000, 200_000), (1, 60, 600)
TARGETS = (["MSP430"], ["SystemZ"], ["X86", "AArch64"])  # 0.2, 1.3 and 12.6 MB
PRELUDE = """from pathlib import Path
from llearn.core import Project, find_toolchain as llvm
def project(path="c"): return Project.open(path)
from llearn import {part} as it
"""
CLANG = f"ls c/*.c | xargs -P $(nproc) -I@ clang {' '.join(find_toolchain().host_flags)} -w -Wno-implicit-function-declaration -Ic -c -o /dev/null @"
# A command, the same from Python, and a peer. A later one may read what an earlier one wrote.
JOBS = [
    ("study c -o study", "it.study(project(), 'api', llvm())", f"for o in '-O3 -emit-llvm' '-Oz -emit-llvm' -O2; do {CLANG} $o; done"),
    ("corpus build c --no-dedup -o corpus", "it.build_corpus(project(), 'api', llvm(), dedup=False)", f"for o in -O3 -Oz; do {CLANG} -S -emit-llvm $o; done"),
    ("corpus stats corpus", "it.corpus_stats('corpus')", ""),
    ("corpus export corpus --as ircoder --max-tokens 999999 -o ircoder", "it.export_ircoder('corpus', 'api', max_tokens=999999)", ""),
    ("blocks extract c -o extracted.csv", "it.extract_blocks(project(), 'api.csv', llvm())", f"{CLANG} -O2"),
    ("blocks predict blocks.csv -o predicted.csv", "it.predict_table(it.read_blocks('blocks.csv'), 'api.csv', it.Predictor(it.find_model()))", ""),
    ("blocks measure few.csv -o labels.csv", "it.measure_table(it.read_blocks('few.csv'), 'api.csv', it.Machine.prepare(llvm()))", ""),
    ("blocks eval labels.csv", "it.evaluate(it.Labels.from_tables(it.read_blocks('labels.csv')), it.find_model(), llvm())", ""),
    ("blocks fit labels.csv -o fitted.safetensors", "it.fit_labels(it.Labels.from_tables(it.read_blocks('labels.csv')), llvm(), output=Path('api.safetensors'))", ""),
    ("policy trace c -o traces", "it.trace_project(project(), 'api', llvm())", f"{CLANG} -O2"),
    ("policy show all.log", "it.read_log('all.log').ranges()", ""),
    ("policy tune c --goal size --builds 4 -o size.json", "it.tune_policy(project(), 'size', 'api.json', llvm(), budget=it.Budget(builds=4))", ""),
    ("policy eval c --policy size", "it.evaluate_policy([project()], 'size', llvm())", f"{CLANG} -Oz; {CLANG} -Oz"),
    ("backend index targets -o index", "it.build_index(['targets'], 'api')", ""),
    ("backend dataset targets -o rows", "it.build_dataset(['targets'], 'api')", ""),
    ("backend predict rows.jsonl --index ../index -o answers", "list(it.predict_rows(it.read_rows('rows.jsonl'), it.Index.load('../index')))", ""),
    ("backend eval rows.jsonl answers", "it.score_predictions(it.read_rows('rows.jsonl'), it.read_rows('answers', 'prediction'))", ""),
    ("backend siblings copyPhysReg --index index", "it.find_siblings('copyPhysReg', it.Index.load('index'))", "grep -r -A20 ::copyPhysReg targets/"),
    ("backend missing target --index ../index", "it.missing_hooks(it.Backend.open('target', it.Index.load('../index')))", ""),
    ("backend changes target --index ../index", "it.changed_hooks(it.Backend.open('target', it.Index.load('../index')))", ""),
    ("backend generate hasFPImpl target --no-check --index ../index", "it.generate_hook('hasFPImpl', it.Backend.open('target', it.Index.load('../index')))", ""),
]  # fmt: skip


def lay_out(scratch: Path, sources: Path, tree: Path, program: str) -> list[Path]:
    files = sorted(sources.glob("*.c"), key=lambda file: file.stat().st_size)
    files = files[len(files) // 2 :][:3]
    blocks.extract_binary(program, scratch / "blocks.parquet")
    table = pq.read_table(scratch / "blocks.parquet", columns=["hex"])
    backend.build_index([tree], scratch / "index", exclude=["SystemZ"])
    backend.build_dataset([tree / "lib/Target/SystemZ"], scratch / "rows")
    rows = backend.read_rows(scratch / "rows/existing_targets/statement_completion/train.jsonl")
    trace_project(Project.open(files[0]), scratch / "log", find_toolchain())
    log = read_log(next((scratch / "log").glob("*.log")))
    for size in range(3):
        (scratch / f"{size}/c").mkdir(parents=True)
        here = scratch / str(size)
        for header in sources.glob("*.h"):
            shutil.copy(header, here / "c")
        for number, file in zip(range(FILES[size]), itertools.cycle(files)):
            shutil.copy(file, here / f"c/{number}.c")
        write_table(
            [table.take([n % len(table) for n in range(BLOCKS[size])])], here / "blocks.csv"
        )
        write_table([table[:: len(table) // (150, 300, 3000)[size]]], here / "few.csv")
        write_log(Log(log.functions * (1, 30, 300)[size], log.header), here / "all.log")
        write_lines(here / "rows.jsonl", lines_of(rows[: ROWS[size]]))
        for name in TARGETS[size]:
            shutil.copytree(tree / "lib/Target" / name, here / "targets" / name)
        (here / "target").symlink_to(here / "targets" / TARGETS[size][0])
    return [scratch / str(size) for size in range(3)]


def cell(command: list[object], folder: Path) -> str:
    for left in folder.glob("api*"):
        shutil.rmtree(left) if left.is_dir() else left.unlink()
    path = f"{find_toolchain().prefix / 'bin'}:{os.environ['PATH']}"
    cost = cost_of(command, cwd=folder, env=os.environ | {"PATH": path})
    return f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB" if cost.ok else "failed"


def main(sources: str, tree: str, program: str, *names: str) -> None:
    with scratch_folder() as scratch:
        folders = lay_out(scratch, Path(sources), Path(tree), program)
        for command, call, peer in JOBS:
            if names and not any(name in command for name in names):
                continue
            part = command.split()[0].replace("study", "workflows")
            ways = {
                "command": [LLEARN, *shlex.split(command)],
                "Python": [sys.executable, "-c", PRELUDE.format(part=part) + call],
            } | ({"peer": ["sh", "-c", peer]} if peer else {})
            for way, words in ways.items():
                cells = (cell(words, folder) for folder in folders)
                print(
                    "|",
                    " ".join(command.split()[:2]),
                    "|",
                    way,
                    "|",
                    " | ".join(cells),
                    "|",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
