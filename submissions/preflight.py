"""The checks that a submission passes before any weights are downloaded."""

from evaluation.errors import InputError
from evaluation.models.checkpoint import Checkpoint, inspect_hub_model
from submissions.limits import Limits


def preflight(model: str) -> Checkpoint:
    """Never reads a local path, and never uses the operator's Hub token: the name may be a stranger's."""
    checkpoint = inspect_hub_model(model, anonymous=True)
    limits = Limits.from_environment()
    if (checkpoint.stored_values or 0) > limits.max_parameters:
        raise InputError(
            f"{checkpoint.id} has about {checkpoint.stored_values:,} parameters and this server takes "
            f"{limits.max_parameters:,.0f}; score it yourself with `fairwhy eval`."
        )
    return checkpoint
