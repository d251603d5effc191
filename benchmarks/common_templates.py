"""Write the table of common instruction templates that ships in the package.

    python benchmarks/common_templates.py INPUT...      anything that `blocks predict` reads

The shipped table is from BHive's skl.csv, and Debian 12's libc, libm, libstdc++ and cc1plus.
"""

import sys

from llearn.blocks import read_blocks
from llearn.blocks.x86.code import MachineCode
from llearn.blocks.x86.common import save_common
from llearn.blocks.x86.decoder import Decoder

if __name__ == "__main__":
    decoder = Decoder(use_common=False)
    for part in (part for source in sys.argv[1:] for part in read_blocks(source)):
        decoder.decode(MachineCode.from_hex(part["hex"].to_pylist()))
    save_common(decoder.known())
    print(f"{len(decoder.known().records):,} templates")
