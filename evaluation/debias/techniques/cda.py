"""Counterfactual data augmentation (Zmigrod et al. 2019): train further on texts beside their counterfactuals."""

from collections.abc import Sequence

from evaluation.debias.counterfactuals import Swapper


def augmented(swapper: Swapper, text: str, control: bool) -> Sequence[str]:
    """The control trains as long on the same texts, unswapped."""
    return [text] * swapper.groups if control else swapper.counterfactuals(text)
