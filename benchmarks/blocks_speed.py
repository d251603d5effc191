"""Time `llearn blocks predict` beside llvm-mca, each as a whole process on one core.

    python benchmarks/blocks_speed.py BINARY...

The blocks are 200,000 distinct ones cut from the binaries, which should not be among those of
`make common-templates`. llvm-mca gets a tenth of them, as regions of one file.
"""

import os
import random
import sys
import tempfile
from pathlib import Path

from timing import LLEARN, Cost, cost_of, median_cost

from llearn.blocks import predict_blocks, read_blocks
from llearn.blocks.evaluation.mca import as_region, mca_command
from llearn.blocks.io.dataset import without_jump
from llearn.core import find_toolchain

COUNT, FOR_MCA, RUNS = 200_000, 20_000, 5


def distinct_blocks(binaries: list[str]) -> list[bytes]:
    """Sample blocks that Skylake can run, without the jumps that end them."""
    blocks = {}
    for binary in binaries:
        for table in read_blocks(binary):
            codes = [without_jump(bytes.fromhex(text)) for text in table["hex"].to_pylist()]
            errors = predict_blocks(codes, "skylake").errors
            blocks |= dict.fromkeys(code for row, code in enumerate(codes) if row not in errors)
            if len(blocks) >= COUNT:
                return random.Random(0).sample(list(blocks), COUNT)
    sys.exit(f"These binaries have only {len(blocks):,} distinct blocks.")


def time_predictions(blocks: list[bytes], scratch: Path) -> dict[str, tuple[int, Cost]]:
    """Give the number of blocks and the cost of each way to predict."""
    once, ten_times, regions = scratch / "blocks.csv", scratch / "ten.csv", scratch / "blocks.s"
    rows = "".join(f"{block.hex()}\n" for block in blocks)
    once.write_text("hex\n" + rows)
    ten_times.write_text("hex\n" + 10 * rows)
    regions.write_text("".join(as_region(n, block) for n, block in enumerate(blocks[:FOR_MCA])))
    predict = [LLEARN, "blocks", "predict", "--cpu=skylake"]
    predict_table = [*predict, "--memory=bhive", "-o", scratch / "out.csv"]
    mca = [*mca_command("skylake", find_toolchain()), "-skip-unsupported-instructions=any"]

    on_all_cores = cost_of([*predict_table, ten_times])
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    return {
        "llearn, all cores": (10 * COUNT, on_all_cores),
        "llvm-mca": (FOR_MCA, cost_of([*mca, regions])),
        "llearn": (COUNT, median_cost([*predict_table, once], RUNS)),
        "llearn, one block of hex": (1, median_cost([*predict, "480fafc0"], RUNS)),
        "llearn, one block of text": (1, median_cost([*predict, "imul rax, rax"], RUNS)),
    }


def main(binaries: list[str]) -> None:
    blocks = distinct_blocks(binaries)
    with tempfile.TemporaryDirectory() as scratch:
        costs = time_predictions(blocks, Path(scratch))
    print(f"The blocks have {sum(map(len, blocks)) / COUNT:.1f} bytes on average.")
    rates = {name: count / cost.seconds for name, (count, cost) in costs.items()}
    for name, (count, cost) in costs.items():
        figures = f"{cost.seconds:6.2f} s {cost.megabytes:5.0f} MB {rates[name]:9,.0f} a second"
        print(f"{name:26} {count:9,} blocks {figures}")
    print(f"llearn is {rates['llearn'] / rates['llvm-mca']:.1f} times as fast as llvm-mca.")


if __name__ == "__main__":
    main(sys.argv[1:])
