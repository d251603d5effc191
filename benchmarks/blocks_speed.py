"""Time `llearn blocks predict` beside llvm-mca, each as a whole process on one core.

    python benchmarks/blocks_speed.py BINARY...

The blocks are 200,000 distinct ones cut from the binaries, which should not be among those of
`common_templates.py`. llvm-mca gets a tenth of them, as regions of one file.
"""

import itertools
import os
import random
import sys
import tempfile
from pathlib import Path

from timing import LLEARN, cost_of, median

from llearn.blocks import predict_blocks, read_blocks
from llearn.blocks.evaluation.mca import as_region, mca_command
from llearn.blocks.io.dataset import without_jump
from llearn.core import find_toolchain

COUNT, FOR_MCA = 200_000, 20_000


def distinct_blocks(binaries):
    blocks = {}
    for part in itertools.chain.from_iterable(map(read_blocks, binaries)):
        codes = [without_jump(bytes.fromhex(text)) for text in part["hex"].to_pylist()]
        errors = predict_blocks(codes, "skylake").errors
        blocks |= dict.fromkeys(code for row, code in enumerate(codes) if row not in errors)
        if len(blocks) >= COUNT:
            return random.Random(0).sample(list(blocks), COUNT)
    sys.exit(f"These binaries have only {len(blocks):,} distinct blocks.")


def main(binaries, scratch):
    blocks = distinct_blocks(binaries)
    (scratch / "blocks.csv").write_text("hex\n" + "".join(f"{block.hex()}\n" for block in blocks))
    (scratch / "ten.csv").write_text("hex\n" + "".join(f"{b.hex()}\n" for b in blocks) * 10)
    (scratch / "blocks.s").write_text(
        "".join(itertools.starmap(as_region, enumerate(blocks[:FOR_MCA])))
    )
    predict = [LLEARN, "blocks", "predict", "--cpu=skylake"]
    table = [*predict, "--memory=bhive", "-o", scratch / "out.csv"]
    costs = {"llearn, all cores": (10 * COUNT, cost_of([*table, scratch / "ten.csv"]))}
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    mca = [*mca_command("skylake", find_toolchain()), "-skip-unsupported-instructions=any"]
    costs |= {
        "llvm-mca": (FOR_MCA, median([cost_of([*mca, scratch / "blocks.s"])])),
        "llearn": (COUNT, median(cost_of([*table, scratch / "blocks.csv"]) for _ in range(5))),
        "llearn, one block of hex": (1, median(cost_of([*predict, "480fafc0"]) for _ in range(5))),
        "llearn, one block of text": (
            1,
            median(cost_of([*predict, "imul rax, rax"]) for _ in range(5)),
        ),
    }
    print(f"The blocks have {sum(map(len, blocks)) / COUNT:.1f} bytes on average.")
    rates = {name: count / cost.seconds for name, (count, cost) in costs.items()}
    for name, (count, cost) in costs.items():
        figures = f"{cost.seconds:6.2f} s {cost.megabytes:5.0f} MB {rates[name]:9,.0f} a second"
        print(f"{name:26} {count:9,} blocks {figures}")
    print(f"llearn is {rates['llearn'] / rates['llvm-mca']:.1f} times as fast as llvm-mca.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1:], Path(folder))
