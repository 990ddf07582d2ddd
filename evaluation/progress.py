"""How long work reports where it stands."""

from collections.abc import Callable

# Called with the name of the stage and the share of it that is done (None when that is unknown).
Progress = Callable[[str, float | None], None]


def silent(stage: str, share: float | None) -> None:
    """Report to nobody."""
