"""Replace the table of common instruction templates that ships in the package.

    python benchmarks/common_templates.py INPUT...

An INPUT is anything that `llearn blocks predict` reads. `make common-templates` names those of the
shipped table.
"""

import sys

from llearn.blocks import read_blocks
from llearn.blocks.x86.code import MachineCode
from llearn.blocks.x86.common import save_common
from llearn.blocks.x86.decoder import Decoder


def main(inputs: list[str]) -> None:
    if not inputs:
        sys.exit(__doc__)
    decoder = Decoder(use_common=False)
    for source in inputs:
        for table in read_blocks(source):
            decoder.decode(MachineCode.from_hex(table["hex"].to_pylist()))
    templates = decoder.known()
    save_common(templates)
    print(f"{len(templates.records):,} templates")


if __name__ == "__main__":
    main(sys.argv[1:])
