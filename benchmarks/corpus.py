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
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import CORES, LLEARN, cost_of, seconds_for_all

from llearn.core import Project, find_toolchain
from llearn.corpus import Corpus
from llearn.corpus.compile.clang import EMIT_IR, LEVELS
from llearn.corpus.languages import LANGUAGES

TOOLCHAIN = find_toolchain()
CLANG = " ".join([str(TOOLCHAIN.tool("clang")), *TOOLCHAIN.host_flags, *EMIT_IR, "-w"])
LEAST_SECONDS = 8
BOTH = ("-O3", "-Oz")
# A shell command that compiles $F into the working folder with compiler $C at level $L.
PLAIN = {
    "C": (f'{CLANG} $L "$F" -o out.ll', BOTH),
    "C++": (f'{CLANG} $L "$F" -o out.ll', BOTH),
    "Objective-C": (f'{CLANG} $L $FOUNDATION "$F" -o out.ll', BOTH),
    "D": ('$C $L -c --output-ll "$F" -of=out.ll', BOTH),
    "Fortran": ('$C $L -S -emit-llvm "$F" -o out.ll', ("-O3", "-O0")),
    "Go": ('$C build -opt=$L -o out.ll "$F"', ("2", "z")),
    "Haskell": (
        'cp "$F" out.hs; $C $L -S -fllvm -keep-llvm-files -pgmlo false -pgmlc false out.hs; [ -s out.ll ]',
        ("-O", "-O0"),
    ),
    "Nim": (
        f'$C c --compileOnly -d:release --nimcache:. "$F" && {CLANG} $L -I$LIBRARY @m*.c -o out.ll',
        BOTH,
    ),
    "Rust": ('$C -Copt-level=$L --crate-type=lib --edition=2021 --emit=llvm-ir "$F" -o out.ll', ("3", "z")),
    "Swift": ('$C $L -module-name main -emit-ir "$F" -o out.ll', ("-O", "-Osize")),
    "Zig": ('$C build-obj -O$L -fstrip -fno-emit-bin -femit-llvm-ir=out.ll "$F"', ("ReleaseFast", "ReleaseSmall")),
}  # fmt: skip


def plainly(language, root, paths, scratch):
    """Give the seconds, and each file's IR at the two levels if both compiled."""
    compiler, (command, levels) = LANGUAGES[language].find_compiler(TOOLCHAIN), PLAIN[language]
    foundation = " ".join(LANGUAGES["Objective-C"].base_flags(compiler))
    env = os.environ | {
        "C": str(compiler.program),
        "LIBRARY": str(compiler.library),
        "FOUNDATION": foundation,
    }
    jobs = {(p, level): Path(tempfile.mkdtemp(dir=scratch)) for p in paths for level in levels}
    script = f'F=$1 L=$2; cd "$3"; {command}'
    calls = [
        ["sh", "-c", script, "", root / path, level, folder]
        for (path, level), folder in jobs.items()
    ]
    if language == "C++":  # The IR names its source as the command did.
        script = script.replace('cd "$3"; ', "").replace("out.ll", '"$3"/out.ll')
        calls = [
            ["sh", "-c", script, "", path, level, folder] for (path, level), folder in jobs.items()
        ]
    seconds = seconds_for_all(calls, env=env | {"SOURCE_DATE_EPOCH": "0"}, cwd=root)
    files = {path: [jobs[path, level] / "out.ll" for level in levels] for path in paths}
    done = {path: both for path, both in files.items() if all(file.exists() for file in both)}
    return seconds, {
        path: [f.read_text(errors="replace") for f in both] for path, both in done.items()
    }


def built(root, scratch):
    output = Path(tempfile.mkdtemp(dir=scratch))
    return cost_of([LLEARN, "corpus", "build", root, "-o", output, "--no-dedup"]), Corpus(output)


def yields(folders, scratch):
    print(f"{'':12} files  plain exits with 0  llearn")
    shares = []
    for root in folders:
        modules = Project.open(root).modules
        language, paths = modules[0].language, [module.path for module in modules]
        compiled = plainly(language, root, paths, scratch)[1]
        shares.append(len(list(built(root, scratch)[1].pairs())) / len(paths))
        print(f"{language:12} {len(paths):5} {len(compiled) / len(paths):19.0%} {shares[-1]:7.0%}")
    print(f"mean yield {sum(shares) / len(shares):.1%}")


def speeds(folders, scratch):
    for root in folders:
        rows = [row for row in built(root, scratch)[1].pairs() if not row["repairs"]]
        language = rows[0]["language"]
        seconds, easy = plainly(language, root, [row["path"] for row in rows], scratch)
        copies = Path(scratch, language)
        for number in range(math.ceil(LEAST_SECONDS / seconds)):
            shutil.copytree(root, copies / str(number))
        for module in Project.open(copies).modules:
            if module.path.partition("/")[2] not in easy:
                (copies / module.path).unlink()
        paths = [module.path for module in Project.open(copies)]
        plain, ours = (
            plainly(language, copies, paths, scratch)[0],
            built(copies, scratch)[0].seconds,
        )
        print(
            f"{language:12} {len(paths):4} files: plain {plain:5.1f} s, llearn {ours:5.1f} s, {plain / ours:.2f} times as fast",
            flush=True,
        )


def contest(root, scratch):
    paths = [module.path for module in Project.open(root, languages=["C++"])]
    cost, corpus = built(root, scratch)
    seconds, plain = plainly("C++", root.resolve(), paths, scratch)
    same = [
        row["IR_Original"] == plain[row["path"]][index]
        for index, split in enumerate(LEVELS)
        for row in corpus.pairs(split)
        if row["path"] in plain
    ]
    print(
        f"{len(paths)} files on {CORES} cores: plain {seconds:.1f} s, llearn {cost.seconds:.1f} s"
    )
    print(
        f"{seconds / cost.seconds:.1f} times as fast; {sum(same)} of {len(same)} rows are byte-identical"
    )


def scale(count, scratch):
    generator = random.Random(0)
    for number in range(count):
        file = Path(scratch, f"in/{number // 1000}/{number}.c")
        file.parent.mkdir(parents=True, exist_ok=True)
        terms = " + ".join(f"(x >> {n}) * {generator.randrange(10**6)}" for n in range(8))
        file.write_text(f"unsigned f{number}(unsigned x) {{ return {terms}; }}\n")
    command = [LLEARN, "corpus", "build", f"{scratch}/in", "-o", f"{scratch}/out"]
    start, marks = time.perf_counter(), []
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    for line in (line for line in process.stderr if line.startswith("corpus:")):
        marks.append((time.perf_counter(), int(line.split()[1].replace(",", ""))))
    peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
    tenths = marks[:: max(1, len(marks) // 10)]
    rates = [
        (done - before) / (now - then) for (then, before), (now, done) in itertools.pairwise(tenths)
    ]
    print(f"{count:,} files in {time.perf_counter() - start:.0f} s and {peak:.0f} MB")
    print("files a second as the run goes on:", *(f"{rate:.0f}" for rate in rates))


if __name__ == "__main__":
    mode, *arguments = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        if mode == "yield":
            yields([Path(name).resolve() for name in arguments], folder)
        elif mode == "speed":
            speeds([Path(name).resolve() for name in arguments], folder)
        elif mode == "contest":
            contest(Path(arguments[0]), folder)
        else:
            scale(int(arguments[0]), folder)
