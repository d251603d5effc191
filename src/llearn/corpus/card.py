"""Write a corpus's data set card, README.md."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from llearn.core.store.card import config_of, read_card, write_card
from llearn.core.store.dataset import Dataset
from llearn.corpus.layout import PAIR_SCHEMA, SPLITS, Corpus, table_name

_LEFT_OUT = "files_left_out"
_TEXT = """\
# Source and LLVM IR pairs

Each row is a source file beside its LLVM IR, in the layout of UKPLab's SLTrans. `Perf_Optimized`
is compiled for speed and `Size_Optimized` for size. Made with llearn.

```python
datasets.load_dataset(FOLDER, "{example}", split="Size_Optimized")
```

| Config | Rows in each split |
|---|---|
{counts}

| Column | Meaning |
|---|---|
| `Source_Code`, `IR_Original` | The pair. |
| `path`, `module` | The file, from the project's root. `module` adds `#2` to its second build. |
| `compiler`, `flags`, `includes` | The compile, and the other files that it read. |
| `script` | A shell script that, run in the project's root, prints the IR again. |
| `repairs` | What had to change before the file compiled. |
| `licence` | Its SPDX tag or its table's word. The code stays under its authors' licence. |
| `fingerprint` | A digest of the compile's inputs. |

Files that gave no pair are in `failures.parquet`, with the reason.
"""


def write_corpus_card(folder: Path, left_out: dict[str, int]) -> dict[str, int]:
    """Write the card for the shards in a folder, and return each language's number of pairs."""
    dataset = Dataset(folder)
    infos = [_info(dataset, language) for language in Corpus(folder).languages()]
    counts = {info["config_name"]: info["splits"][0]["num_examples"] for info in infos}
    text = _TEXT.format(
        example=next(iter(counts), "C"),
        counts="\n".join(f"| {language} | {count:,} |" for language, count in counts.items()),
    )
    configs = [
        config_of(folder, language, {split: f"{table_name(language, split)}-*" for split in SPLITS})
        for language in counts
    ]
    keys = {_LEFT_OUT: left_out, "dataset_info": infos, "configs": configs}
    write_card(folder, keys, text, defaults={"tags": ["code", "llvm"]})
    return counts


def read_left_out(folder: Path) -> dict[str, int]:
    """How many files the last build did not compile, by reason."""
    return dict(read_card(folder)[0].get(_LEFT_OUT, {}))


def _info(dataset: Dataset, language: str) -> dict[str, Any]:
    """One language's entry in the card's `dataset_info`."""
    shards = {split: dataset.shards(table_name(language, split)) for split in SPLITS}
    splits = [_split_info(split, files) for split, files in shards.items()]
    return {
        "config_name": language,
        "features": [
            {"name": field.name, "list" if pa.types.is_list(field.type) else "dtype": "string"}
            for field in PAIR_SCHEMA
        ],
        "splits": splits,
        "download_size": sum(file.stat().st_size for files in shards.values() for file in files),
        "dataset_size": sum(split["num_bytes"] for split in splits),
    }


def _split_info(split: str, shards: list[Path]) -> dict[str, Any]:
    rows = size = 0
    for footer in map(pq.read_metadata, shards):
        rows += footer.num_rows
        size += sum(footer.row_group(i).total_byte_size for i in range(footer.num_row_groups))
    return {"name": split, "num_bytes": size, "num_examples": rows}
