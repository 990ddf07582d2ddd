"""Counterfactual data augmentation (Zmigrod et al. 2019): train further on texts beside their counterfactuals."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from evaluation.debias.technique import TRAINING, Fitted, Setting, Technique, Variant

if TYPE_CHECKING:
    from evaluation.debias.context import FitContext
    from evaluation.debias.counterfactuals import Swapper

CONTROL = Setting(
    "control", False, "train as long on the same texts, unswapped", variant=Variant("cda-control", "CDA's control")
)


def fit(context: "FitContext") -> Fitted:
    passages = context.training_passages()
    backend = context.load_model()
    augment = partial(augmented, context.swapper, control=context.settings["control"])
    return context.pretrain(backend, passages, augment)


def augmented(swapper: "Swapper", text: str, control: bool) -> Sequence[str]:
    """One version of the text for each group. The control repeats the text, so that it trains for as long."""
    return [text] * swapper.groups if control else swapper.counterfactuals(text)


TECHNIQUE = Technique(
    name="cda",
    title="CDA",
    summary="Train further on texts in which the groups are also swapped, as he and she.",
    produces="weights",
    settings=(*TRAINING, CONTROL),
    fit=fit,
    needs_category=True,
    needs_words=True,
    needs_corpus=True,
    distributed=True,
)
