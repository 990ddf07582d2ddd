"""Dropout (Webster et al. 2020): train further on plain text, with more dropout."""

import copy
from typing import Any

from evaluation.errors import InputError

RATES = {
    **{"hidden_dropout_prob": 0.2, "hidden_dropout": 0.2, "dropout": 0.2},
    **{"attention_probs_dropout_prob": 0.15, "attention_dropout": 0.15},
    **{"resid_pdrop": 0.15, "embd_pdrop": 0.15, "attn_pdrop": 0.15},
}
GENTLE = 0.05  # for a model that was pre-trained without dropout, as the paper does for ALBERT


def rates_for(name: str, config: Any) -> dict[str, float]:
    present = {key: rate for key in RATES if isinstance(rate := getattr(config, key, None), int | float)}
    if not present:
        raise InputError(f"{name} has no dropout setting to raise; choose another method.")
    return {key: max(rate, RATES[key]) if any(present.values()) else GENTLE for key, rate in present.items()}


def with_rates(model: Any, rates: dict[str, float]) -> Any:
    """A model that shares the weights. Layers read their rates when built, and the saved config keeps its own."""
    config = copy.deepcopy(model.config)
    config.update(rates)
    noisier = type(model)(config).to(model.device)
    noisier.load_state_dict(model.state_dict(keep_vars=True), assign=True)
    return noisier
