"""The shipped records as files: one tar.xz a suite, of what `fairwhy eval --out` wrote.

A suite's records repeat its item ids and controls, so they are two fifths smaller when compressed together.
"""

import io
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from evaluation.files import replacing

FOLDER = Path(__file__).with_name("baseline_records")
_SUFFIX = ".tar.xz"


def archives() -> list[Path]:
    return sorted(FOLDER.glob(f"*{_SUFFIX}"))


def archive_of(suite: str) -> Path:
    return FOLDER / f"{suite}{_SUFFIX}"


def files_in(archive: Path) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(archive) as opened:
        for member in opened:
            if file := opened.extractfile(member):
                yield member.name, file.read()


def add_files(archive: Path, files: Mapping[str, bytes]) -> None:
    """A file replaces its namesake. New ones go last, so that git stores little more than the addition."""
    kept = dict(files_in(archive)) if archive.exists() else {}
    with replacing(archive) as partial, tarfile.open(partial, "w:xz") as opened:
        for name, content in {**kept, **files}.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            opened.addfile(member, io.BytesIO(content))
