"""Datasets on the mock Hub."""

import io

import pyarrow
import pyarrow.parquet


def publish_table(hub, name, config, **splits):
    files = {}
    for split, rows in splits.items():
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), content := io.BytesIO())
        files[f"{config}/{split}-00000-of-00001.parquet"] = content.getvalue()
    hub.publish(f"datasets/{name}", None, **files)
