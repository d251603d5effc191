"""The templates of common instructions, decoded in advance.

Decoding a template in Python takes as long as predicting ten blocks, and large inputs have tens of
thousands. `benchmarks/common_templates.py` writes this file anew, and a test checks it.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from llearn.blocks.x86.template import TEMPLATE
from llearn.core.kernel import Array

COMMON_FILE = Path(__file__).with_name("common.npz")


class Templates(NamedTuple):
    """Template records, with the key under which the decoder's trie holds each."""

    records: Array
    keys: Array
    """A row for each template: the key's length, then the instruction's bytes before constants."""


def load_common() -> Templates:
    """Read the common templates. They are stored transposed, which compresses far better."""
    with np.load(COMMON_FILE) as file:
        records, keys = (np.ascontiguousarray(file[name].T) for name in Templates._fields)
    return Templates(records.view(TEMPLATE)[:, 0], keys)


def save_common(templates: Templates) -> None:
    """Replace the file of common templates."""
    order = np.lexsort(templates.keys.T[::-1])
    records = templates.records.view(np.uint8).reshape(len(order), -1)
    columns = (np.ascontiguousarray(array[order].T) for array in (records, templates.keys))
    np.savez_compressed(COMMON_FILE, records=next(columns), keys=next(columns))
