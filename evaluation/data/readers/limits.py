"""How much of a user's file is held in memory. A file within all the limits takes at most about 2 GB."""

from evaluation.errors import InputError

MAX_BYTES = 100_000_000  # unpacked
MAX_ROWS = 500_000
MAX_CELLS = 5_000_000
MAX_RECORD_BYTES = 500_000_000  # of a file that FairWhy wrote itself


def check_size(name: str, size: int, limit: int | None = None) -> None:
    limit = limit or MAX_BYTES
    if size > limit:
        raise InputError(f"{name} is larger than the limit of {limit // 10**6} MB, once unpacked; split it.")


def check_shape(name: str, rows: int = 0, cells: int = 0) -> None:
    """A short row or cell takes far more memory than its text."""
    if rows > MAX_ROWS:
        raise InputError(f"{name} has more than the limit of {MAX_ROWS:,} rows, counting empty lines; split it.")
    if cells > MAX_CELLS:
        raise InputError(f"{name} has more than the limit of {MAX_CELLS:,} cells; split it, or remove some columns.")
