"""Set `llearn corpus build` beside one plain compiler call for each file and level.

    python benchmarks/corpus.py yield FOLDER...     each folder holds files of one language
    python benchmarks/corpus.py speed FOLDER...     the same
    python benchmarks/corpus.py contest FOLDER      C++ solutions; also compares the IR's bytes
    python benchmarks/corpus.py scale COUNT         small C files, made here

Speed is compared on the files that the plain command compiles and that llearn does not repair,
copied until they take 8 s. llearn's time is that of its whole process.
"""

import itertools
import math
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from timing import CORES, LLEARN, Cost, cost_of, run_all

from llearn.core import Project, find_toolchain
from llearn.corpus import Corpus
from llearn.corpus.compile.clang import EMIT_IR
from llearn.corpus.languages import LANGUAGES

TOOLCHAIN = find_toolchain()
CLANG = " ".join([str(TOOLCHAIN.tool("clang")), *TOOLCHAIN.host_flags, *EMIT_IR, "-w"])
LEAST_SECONDS = 8
SPLITS = ("Perf_Optimized", "Size_Optimized")


@dataclass(frozen=True)
class PlainCommand:
    """A shell command with which $COMPILER compiles $FILE at $LEVEL, into out.ll."""

    script: str
    levels: tuple[str, str] = ("-O3", "-Oz")


PLAIN = {
    "C": PlainCommand(f'{CLANG} $LEVEL "$FILE" -o out.ll'),
    # The IR names its source as the command did. `contest` compares its bytes with llearn's, so
    # this names the source from the project's root, as llearn does.
    "C++": PlainCommand(f'cd "$ROOT"; {CLANG} $LEVEL "$RELATIVE" -o "$OLDPWD/out.ll"'),
    "Objective-C": PlainCommand(f'{CLANG} $LEVEL $FOUNDATION "$FILE" -o out.ll'),
    "D": PlainCommand('$COMPILER $LEVEL -c --output-ll "$FILE" -of=out.ll'),
    "Fortran": PlainCommand('$COMPILER $LEVEL -S -emit-llvm "$FILE" -o out.ll', ("-O3", "-O0")),
    "Go": PlainCommand('$COMPILER build -opt=$LEVEL -o out.ll "$FILE"', ("2", "z")),
    "Haskell": PlainCommand(
        'cp "$FILE" out.hs;'
        " $COMPILER $LEVEL -S -fllvm -keep-llvm-files -pgmlo false -pgmlc false out.hs;"
        " [ -s out.ll ]",
        ("-O", "-O0"),
    ),
    "Nim": PlainCommand(
        '$COMPILER c --compileOnly -d:release --nimcache:. "$FILE"'
        f" && {CLANG} $LEVEL -I$LIBRARY @m*.c -o out.ll"
    ),
    "Rust": PlainCommand(
        "$COMPILER -Copt-level=$LEVEL --crate-type=lib --edition=2021 --emit=llvm-ir"
        ' "$FILE" -o out.ll',
        ("3", "z"),
    ),
    "Swift": PlainCommand(
        '$COMPILER $LEVEL -module-name main -emit-ir "$FILE" -o out.ll', ("-O", "-Osize")
    ),
    "Zig": PlainCommand(
        '$COMPILER build-obj -O$LEVEL -fstrip -fno-emit-bin -femit-llvm-ir=out.ll "$FILE"',
        ("ReleaseFast", "ReleaseSmall"),
    ),
}


def compile_plainly(
    language: str, root: Path, paths: list[str], scratch: Path, *, check: bool = True
) -> tuple[float, dict[str, list[str]]]:
    """Give the seconds, and the IR at both levels of each file that compiled at both."""
    plain, compiler = PLAIN[language], LANGUAGES[language].find_compiler(TOOLCHAIN)
    environment = os.environ | {
        "COMPILER": str(compiler.program),
        "LIBRARY": str(compiler.library),
        "FOUNDATION": " ".join(LANGUAGES["Objective-C"].base_flags(compiler)),
        "ROOT": str(root),
        "SOURCE_DATE_EPOCH": "0",
    }
    script = f'RELATIVE=$1 FILE=$ROOT/$1 LEVEL=$2; cd "$3"; {plain.script}'
    calls, outputs = [], {path: [] for path in paths}
    for path, level in itertools.product(paths, plain.levels):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        calls.append(["sh", "-c", script, "sh", path, level, folder])
        outputs[path].append(folder / "out.ll")
    seconds = run_all(calls, check=check, env=environment)
    return seconds, {
        path: [file.read_text(errors="replace") for file in files]
        for path, files in outputs.items()
        if all(file.exists() for file in files)
    }


def build(root: Path, scratch: Path) -> tuple[Cost, Corpus]:
    output = Path(tempfile.mkdtemp(dir=scratch))
    cost = cost_of([LLEARN, "corpus", "build", root, "-o", output, "--no-dedup"])
    return cost, Corpus(output)


def require_pairs(corpus: Corpus, files: int) -> None:
    """A build in which files fail still ends with status 0, but its time would mislead."""
    pairs = sum(1 for _ in corpus.pairs())
    if pairs != files:
        sys.exit(f"llearn gave pairs for {pairs} of the {files} files that were timed.")


def compare_yields(roots: list[Path], scratch: Path) -> None:
    print(f"{'':12} files  plain exits with 0  llearn")
    yields = []
    for root in roots:
        modules = Project.open(root).modules
        language, paths = modules[0].language, [module.path for module in modules]
        _, plain = compile_plainly(language, root, paths, scratch, check=False)
        _, corpus = build(root, scratch)
        yields.append(len(list(corpus.pairs())) / len(paths))
        print(f"{language:12} {len(paths):5} {len(plain) / len(paths):19.0%} {yields[-1]:7.0%}")
    print(f"mean yield {statistics.mean(yields):.1%}")


def copy_easy_files(root: Path, scratch: Path) -> tuple[str, Path]:
    """Copy the files that compile plainly and need no repair, until they take long enough."""
    _, corpus = build(root, scratch)
    rows = [row for row in corpus.pairs() if not row["repairs"]]
    language, paths = rows[0]["language"], [row["path"] for row in rows]
    seconds, easy = compile_plainly(language, root, paths, scratch, check=False)
    copies = scratch / language
    for number in range(math.ceil(LEAST_SECONDS / seconds)):
        shutil.copytree(root, copies / str(number))
    for module in Project.open(copies).modules:
        _number, _, path = module.path.partition("/")
        if path not in easy:
            (copies / module.path).unlink()
    return language, copies


def compare_speeds(roots: list[Path], scratch: Path) -> None:
    for root in roots:
        language, copies = copy_easy_files(root, scratch)
        paths = [module.path for module in Project.open(copies).modules]
        plain_seconds, _ = compile_plainly(language, copies, paths, scratch)
        cost, corpus = build(copies, scratch)
        require_pairs(corpus, len(paths))
        print(
            f"{language:12} {len(paths):4} files:",
            f"plain {plain_seconds:5.1f} s, llearn {cost.seconds:5.1f} s,",
            f"{plain_seconds / cost.seconds:.2f} times as fast",
            flush=True,
        )


def compare_on_contest(root: Path, scratch: Path) -> None:
    paths = [module.path for module in Project.open(root, languages=["C++"]).modules]
    cost, corpus = build(root, scratch)
    require_pairs(corpus, len(paths))
    plain_seconds, plain = compile_plainly("C++", root, paths, scratch)
    is_identical = [
        row["IR_Original"] == plain[row["path"]][level]
        for level, split in enumerate(SPLITS)
        for row in corpus.pairs(split)
    ]
    print(f"{len(paths)} files on {CORES} cores")
    print(f"plain {plain_seconds:.1f} s, llearn {cost.seconds:.1f} s")
    print(f"{plain_seconds / cost.seconds:.1f} times as fast")
    print(f"{sum(is_identical)} of {len(is_identical)} rows are byte-identical")


def write_small_files(count: int, root: Path) -> None:
    generator = random.Random(0)
    for number in range(count):
        file = root / f"{number // 1000}/{number}.c"
        file.parent.mkdir(parents=True, exist_ok=True)
        terms = " + ".join(f"(x >> {n}) * {generator.randrange(10**6)}" for n in range(8))
        file.write_text(f"unsigned f{number}(unsigned x) {{ return {terms}; }}\n")


def time_many_files(count: int, scratch: Path) -> None:
    """Follow the progress lines of one large build, to see whether it slows down as it goes."""
    write_small_files(count, scratch / "in")
    command = [LLEARN, "corpus", "build", scratch / "in", "-o", scratch / "out"]
    start = time.perf_counter()
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    progress, messages = [], []
    for line in process.stderr:
        if line.startswith("corpus:"):
            files_done = int(line.split()[1].replace(",", ""))
            progress.append((time.perf_counter(), files_done))
        else:
            messages.append(line)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status != 0:
        sys.exit(f"llearn corpus build failed:\n{''.join(messages)}")
    require_pairs(Corpus(scratch / "out"), count)
    tenths = progress[:: max(1, len(progress) // 10)]
    rates = [
        (done - done_before) / (now - then)
        for (then, done_before), (now, done) in itertools.pairwise(tenths)
    ]
    print(f"{count:,} files in {seconds:.0f} s and {usage.ru_maxrss / 1024:.0f} MB")
    print("files a second as the run goes on:", *(f"{rate:.0f}" for rate in rates))


def main(arguments: list[str], scratch: Path) -> None:
    match arguments:
        case ["yield", *folders] if folders:
            compare_yields([Path(folder).resolve() for folder in folders], scratch)
        case ["speed", *folders] if folders:
            compare_speeds([Path(folder).resolve() for folder in folders], scratch)
        case ["contest", folder]:
            compare_on_contest(Path(folder).resolve(), scratch)
        case ["scale", count]:
            time_many_files(int(count), scratch)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_name:
        main(sys.argv[1:], Path(scratch_name))
