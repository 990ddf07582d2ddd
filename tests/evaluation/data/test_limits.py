"""Small files that would take much memory or time."""

import gzip
import tracemalloc

import openpyxl
import pandas as pd
import pytest

from evaluation.benchmarks.stereotypes.crows import read_crows
from evaluation.data.readers import limits
from evaluation.data.readers.text_files import read_json
from evaluation.data.readers.workbooks import sheets_of
from evaluation.errors import InputError
from tests.support.cases import CASES, read_own, written

HEADER = "sent_more,sent_less"


def test_a_parquet_file_is_measured_as_it_unpacks(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 5_000_000)
    repeated = pd.Categorical.from_codes([0] * 5000, ["word " * 2000])
    pd.DataFrame({"sent_more": repeated, "sent_less": repeated}).to_parquet(tmp_path / "categories.parquet")
    for path in (CASES / "limits/unpacks-10GB.parquet", tmp_path / "categories.parquet"):
        with pytest.raises(InputError, match="larger than the limit of 5 MB"):
            read_own(read_crows, path)


@pytest.mark.parametrize(
    ("start", "part", "message"),
    [
        (f"{HEADER}\na,b\n", "\n", "500,000 rows"),
        (f"{HEADER}\n", "a,b\r", "500,000 rows"),
        ('{"sent_more": "a", "sent_less": "b"}\n', "{}\n", "500,000 rows"),
        ("[", "{},{},{},{},{},{},", "5,000,000 cells"),
    ],
)
def test_countless_empty_rows_are_refused_in_little_memory(tmp_path, start, part, message):
    content = (start + part * 1_000_000).encode()
    path = written(tmp_path, "pairs.gz", gzip.compress(content, 1))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"limit of {message}"):
            read_own(read_crows, path)
        assert tracemalloc.get_traced_memory()[1] < limits.MAX_BYTES + 5 * len(content)
    finally:
        tracemalloc.stop()


def test_too_many_cells_are_refused_in_any_format(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 50)
    frame = pd.DataFrame({"sent_more": ["a"] * 40, "sent_less": "b"})
    frame.to_csv(tmp_path / "pairs.csv")
    frame.to_excel(tmp_path / "pairs.xlsx")
    frame.to_parquet(tmp_path / "pairs.parquet")
    frame.to_json(tmp_path / "pairs.json", orient="records")
    for ending in ("csv", "xlsx", "parquet", "json"):
        with pytest.raises(InputError, match="limit of 50 cells"):
            read_own(read_crows, tmp_path / f"pairs.{ending}")


def test_cells_that_have_only_a_format_take_no_room(tmp_path):
    book = openpyxl.Workbook()
    for row in (["sent_more", "sent_less"], ["she", "he"]):
        book.active.append(row)
    book.active["XFD1"].number_format = book.active["C900"].number_format = "0.0"
    book.save(tmp_path / "pairs.xlsx")
    for path, rows in ((CASES / "limits/formatted-last-column-1500.xlsx", 1500), (tmp_path / "pairs.xlsx", 1)):
        [grid] = sheets_of(path.read_bytes(), path.name).values()
        assert sum(map(len, grid)) == 2 * (rows + 1)


@pytest.mark.parametrize("mark", ["-", "_ ", "."])
def test_a_title_may_be_a_long_rule(tmp_path, mark):
    assert len(read_own(read_crows, written(tmp_path, "pairs.csv", f"{mark * 40_000}\n{HEADER}\na,b\n"))[0]) == 1


def test_a_stored_record_is_not_held_to_the_limit_for_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 5)
    assert read_json(written(tmp_path, "run.json", '{"schema": 1}')) == {"schema": 1}
