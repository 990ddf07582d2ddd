"""Write a run's files. The extension chooses the format, and that of an unsupported format is refused."""

import lzma
import re
from pathlib import Path

import pyarrow
from pandas import DataFrame

from evaluation.errors import InputError
from evaluation.files import check_writable, not_a_formula, replacing, write_whole
from evaluation.records import RunRecord
from evaluation.run.tables import metrics_frame

_METRIC_TABLES = (".csv", ".tsv", ".parquet")
_ITEM_TABLES = (*_METRIC_TABLES, ".jsonl")
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".md", ".tex", ".html", ".pdf", ".gz", ".zip", ".bz2", ".feather", ".pkl")


def check_outputs(out: Path | None, items_out: Path | None, read: Path | None = None) -> None:
    if (
        out
        and not _is_metric_table(out)
        and (out.suffix.lower() in _OTHER_FORMATS or _is_metric_table(out.with_suffix("")))
    ):
        raise InputError(
            f"{out.name} would not hold what its name says; end it in .json or .json.xz for the run record, "
            f"or in {', '.join(_METRIC_TABLES)} for the metrics."
        )
    if items_out and items_out.suffix.lower() not in _ITEM_TABLES:
        raise InputError(f"The items cannot be written as {items_out.name}; end it in {', '.join(_ITEM_TABLES)}.")
    taken = {read.resolve(): "--items"} if read else {}
    for flag, path in (("--out", out), ("--items-out", items_out)):
        if path:
            if other := taken.get(path.resolve()):
                raise InputError(f"{flag} would overwrite the file of {other}; choose another name.")
            if path.is_dir():
                raise InputError(f"{path} is a folder; give a file's name.")
            check_writable(path)
            taken[path.resolve()] = flag


def _is_metric_table(path: Path) -> bool:
    return path.suffix.lower() in _METRIC_TABLES


def write_run(path: Path, record: RunRecord) -> None:
    if _is_metric_table(path):
        write_table(path, metrics_frame(record))
    else:
        content = record.model_dump_json().encode() + b"\n"
        write_whole(path, lzma.compress(content) if path.suffix.lower() == ".xz" else content)


def write_table(path: Path, frame: DataFrame) -> None:
    extension = path.suffix.lower()
    with replacing(path) as partial:
        if extension == ".jsonl":
            frame.to_json(
                partial, orient="records", lines=True, force_ascii=False, date_format="iso", default_handler=str
            )
        elif extension == ".parquet":
            _mixed_columns_as_text(frame).rename(columns=str).to_parquet(partial, index=False)
        else:
            escaped = frame.astype(object).map(_escape_formula).rename(columns=_escape_formula)
            escaped.to_csv(partial, sep="\t" if extension == ".tsv" else ",", index=False)


def _escape_formula(cell: object) -> object:
    """Escape a cell that looks like a formula, except a signed number: a user's columns are read as text."""
    return cell if isinstance(cell, str) and re.fullmatch(r"[+-]\d+([.,]\d+)?", cell) else not_a_formula(cell)


def _mixed_columns_as_text(frame: DataFrame) -> DataFrame:
    frame = frame.copy()
    for name in frame.select_dtypes(object, exclude="str"):
        try:
            pyarrow.array(frame[name], from_pandas=True)
        except pyarrow.ArrowException:
            frame[name] = frame[name].map(str, na_action="ignore")
    return frame
