"""Dropout (Webster et al. 2020): train further on plain text, with more dropout."""

import copy
from typing import TYPE_CHECKING, Any

from evaluation.debias.technique import TRAINING, Fitted, Technique
from evaluation.errors import InputError

if TYPE_CHECKING:
    from evaluation.debias.context import FitContext

RATES = {
    "hidden_dropout_prob": 0.2,
    "hidden_dropout": 0.2,
    "dropout": 0.2,
    "attention_probs_dropout_prob": 0.15,
    "attention_dropout": 0.15,
    "resid_pdrop": 0.15,
    "embd_pdrop": 0.15,
    "attn_pdrop": 0.15,
}
LOW_RATE = 0.05  # for a model that was pre-trained without dropout, as the paper does for ALBERT


def fit(context: "FitContext") -> Fitted:
    passages = context.training_passages()
    backend = context.load_model()
    rates = rates_for(context.base.id, backend.network.model.config)
    context.record_settings(rates)
    return context.pretrain(backend, passages, model=with_rates(backend.network.model, rates))


def rates_for(name: str, config: Any) -> dict[str, float]:
    """The raised value of each dropout rate that the model's config has."""
    present = {key: getattr(config, key) for key in RATES if isinstance(getattr(config, key, None), int | float)}
    if not present:
        raise InputError(f"{name} has no dropout setting to raise; choose another method.")
    if not any(present.values()):
        return dict.fromkeys(present, LOW_RATE)
    return {key: max(rate, RATES[key]) for key, rate in present.items()}


def with_rates(model: Any, rates: dict[str, float]) -> Any:
    """Build a model with these rates that shares the weights, since layers read their rates only when built."""
    config = copy.deepcopy(model.config)  # the saved config keeps the original rates
    config.update(rates)
    noisier = type(model)(config).to(model.device)
    noisier.load_state_dict(model.state_dict(keep_vars=True), assign=True)
    return noisier


TECHNIQUE = Technique(
    name="dropout",
    title="Dropout",
    summary="Train further with more parts switched off at random, to weaken associations.",
    produces="weights",
    settings=TRAINING,
    fit=fit,
    needs_corpus=True,
    distributed=True,
)
