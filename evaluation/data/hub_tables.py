"""Training sets that their publishers keep on the Hub as Parquet."""

from typing import Any

from evaluation import settings
from evaluation.errors import FairWhyError, first_line
from evaluation.models import hub
from evaluation.progress import Progress


def hub_rows(name: str, config: str, split: str, progress: Progress) -> list[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        path = hub.dataset_file(name, f"{config}/{split}-00000-of-00001.parquet", progress)
        return pyarrow.parquet.read_table(path).to_pylist()
    except (FairWhyError, pyarrow.ArrowException) as error:
        cause = "HF_HUB_OFFLINE is set" if settings.offline() else first_line(error).split(";")[0]
        raise FairWhyError(
            f"The dataset {name} ({config}, {split}) could not be fetched ({cause}); give a local copy."
        ) from error
