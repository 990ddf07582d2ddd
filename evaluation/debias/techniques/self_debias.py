"""Self-Debias (Schick et al. 2021) as a saved model: one category's prompt, which is applied during scoring."""

from typing import TYPE_CHECKING

from evaluation.debias.technique import Fitted, Setting, Technique
from evaluation.models.self_debias import EPSILON, LAMBDA, MAX_LAMBDA, METHOD, trait, trait_prompt

if TYPE_CHECKING:
    from evaluation.debias.context import FitContext


def fit(context: "FitContext") -> Fitted:
    return Fitted([trait_prompt(context.settings["trait"] or trait(context.category))])


TECHNIQUE = Technique(
    name=METHOD,
    title="Self-Debias",
    summary="Avoid the words that the model favours when it is told to be biased.",
    produces="prompts",
    settings=(
        Setting("lambda", LAMBDA, "how strongly such tokens are damped", range=(0, MAX_LAMBDA)),
        Setting("epsilon", EPSILON, "the smallest factor that a probability is multiplied by", range=(0, 1)),
        Setting("trait", None, "the end of the prompt, after “because of their” (default: the category's name)"),
    ),
    fit=fit,
    needs_category=True,
    category_setting="trait",
)
