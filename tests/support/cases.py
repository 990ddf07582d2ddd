"""The files in tests/cases, and reading any file as a user's own."""

import warnings
from pathlib import Path

from evaluation.data.readers.item_source import ItemSource

CASES = Path(__file__).parents[1] / "cases"


def written(folder, name, content, encoding="utf-8"):
    (path := folder / name).write_bytes(content.encode(encoding) if isinstance(content, str) else content)
    return path


def heard(work):
    """Its result, and its warnings as one text."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        return work(), " ".join(str(warning.message) for warning in caught)


def read_own(reader, path, **options):
    """The items' ids, and what was said of the file."""
    return heard(lambda: [item.id for item in reader(ItemSource(CASES / path, adjustable=True, **options))])
