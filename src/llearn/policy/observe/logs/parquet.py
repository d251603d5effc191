"""A training log as Parquet: `function`, `context` (its number), each tensor, and any `reward`.

The metadata's key `llearn` is JSON with `format`, the log's `header`, and the names of all its
`contexts`, since one without decisions has no row.
"""

import io
import json

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from llearn.policy.observe.logs.log import REWARD, Log, LogError, LoggedFunction

FORMAT = 1


def format_parquet(log: Log) -> bytes:
    """Write one row for each decision."""

    contexts = np.repeat(np.arange(len(log.functions)), [len(f) for f in log.functions])
    names = [function.name for function in log.functions]
    columns = {"function": pa.array(names, pa.string()).take(contexts), "context": contexts}
    filled = [function.columns() for function in log.functions if len(function)]
    for name in filled[0] if filled else ():
        values = np.concatenate([own[name] for own in filled])
        flat = pa.array(values.ravel())
        columns[name] = (
            pa.FixedSizeListArray.from_arrays(flat, values.shape[1]) if values.ndim > 1 else flat
        )
    metadata = json.dumps({"format": FORMAT, "header": log.full_header(), "contexts": names})
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns, metadata={"llearn": metadata}), buffer, compression="zstd")
    return buffer.getvalue()


def parse_parquet(content: bytes) -> Log:
    """Read what `format_parquet` wrote."""

    try:
        table = pq.read_table(pa.BufferReader(content))
        metadata = json.loads(table.schema.metadata[b"llearn"])
        if metadata["format"] != FORMAT:
            raise ValueError(f"it is in format {metadata['format']}")
        starts = np.searchsorted(
            table["context"].to_numpy(), np.arange(1, len(metadata["contexts"]))
        )
        columns = {}
        for name in table.column_names[2:]:
            column = table[name].combine_chunks()
            is_list = pa.types.is_fixed_size_list(column.type)
            values = (
                column.flatten().to_numpy().reshape(len(column), -1)
                if is_list
                else column.to_numpy()
            )
            columns[name] = np.split(values, starts)
        functions = []
        for number, name in enumerate(metadata["contexts"]):
            tensors = {tensor: parts[number] for tensor, parts in columns.items()}
            functions.append(LoggedFunction(name, tensors, tensors.pop(REWARD, None)))
        return Log(functions, metadata["header"])
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
        raise LogError(f"it is not a whole log in Parquet ({error})") from None
