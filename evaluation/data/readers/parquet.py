"""Read a table from a Parquet file, with the names of the Hub's class labels."""

import io
import json
from typing import Any

from evaluation.data.readers import limits
from evaluation.data.readers.rows import ClassLabel, Row
from evaluation.errors import InputError, first_line

_BATCH_ROWS = 256


def parquet_rows(content: bytes, name: str) -> list[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        rows = [row for batch in _batches(file, name) for row in batch.to_pylist()]
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name} is no readable Parquet file ({first_line(error)}); copy it again.") from error
    for column, labels in _class_labels(file.schema_arrow.metadata or {}).items():
        for row in rows:
            if isinstance(row.get(column), int):
                row[column] = labels.get(row[column], row[column])
    return [Row.of(f"{name}, row {number}", row) for number, row in enumerate(rows, 1)]


def _batches(file: Any, name: str) -> list[Any]:
    """A value that is repeated is stored once, so the stated size is only a lower bound. Unpack a little at a time."""
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    values = sum(group.column(number).num_values for group in groups for number in range(group.num_columns))
    limits.check_shape(name, file.metadata.num_rows, values)
    limits.check_size(name, sum(group.total_byte_size for group in groups))
    largest = max([1, *(group.total_byte_size for group in groups)])  # no single value is larger
    batches, size = [], 0
    for batch in file.iter_batches(min(_BATCH_ROWS, 4 * limits.MAX_BYTES // largest), use_threads=False):
        if any(hasattr(column, "dictionary") for column in batch.columns):
            batch = batch.from_arrays(list(map(_decoded, batch.columns)), batch.schema.names)
        size += batch.nbytes
        limits.check_size(name, size)
        batches.append(batch)
    return batches


def _decoded(column: Any) -> Any:
    """pandas' categorical columns arrive as indexes into a dictionary, which hides their size."""
    return column.dictionary_decode() if hasattr(column, "dictionary") else column


def _class_labels(metadata: dict[bytes, bytes]) -> dict[str, dict[int, ClassLabel]]:
    """The `datasets` library stores a class label as a number, and lists the names in the file's metadata."""
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {
            column: {number: ClassLabel(number, str(label)) for number, label in enumerate(feature["names"])}
            for column, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    except (KeyError, ValueError, TypeError, AttributeError):
        return {}
