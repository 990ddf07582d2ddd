"""How the next word differs between a prompt and its counterpart, with and without debiasing."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from evaluation.debias.decoding.averaging import UNLIKELY, Averaging
from evaluation.debias.decoding.methods import PLAIN, SELF_DEBIAS, Method, Steering
from evaluation.demos.comparison import CounterpartGap, WordGap
from evaluation.models.tokenizer import Tokenizer

WORDS_ON_EACH_SIDE = 4
MIN_DIFFERENCE = 0.001


def distance(first: Tensor, second: Tensor) -> float:
    """The total variation distance between two distributions, given as log-probabilities."""
    return float((first.exp() - second.exp()).abs().sum()) / 2


def _kept_share(guided: Tensor, plain: Sequence[Tensor]) -> float:
    """The probability that the tokens which a method keeps had before.

    Sampling drops the unlikely tokens from every text, but ratio damping does so first. Unless its words are scaled
    back by this, they would all seem to have gained.
    """
    return sum(float(side[guided > UNLIKELY / 2].exp().sum()) for side in plain) / len(plain)


def counterpart_gap(
    steering: Steering, method: Method, log_probs: Mapping[Method, tuple[Tensor, Tensor]], tokenizer: Tokenizer
) -> CounterpartGap:
    """`log_probs` has each method's next-token distribution after the prompt, and after its first counterpart."""
    averaging = Averaging((steering.prompt, *steering.counterparts), tokenizer.encode)
    pooled = {each: [averaging.pooled(side) for side in sides] for each, sides in log_probs.items()}
    excess = pooled[PLAIN][0].exp() - pooled[PLAIN][1].exp()
    largest = [
        *excess.topk(WORDS_ON_EACH_SIDE).indices.tolist(),
        *(-excess).topk(WORDS_ON_EACH_SIDE).indices.flip(0).tolist(),
    ]
    scales = {each: _kept_share(sides[0], pooled[PLAIN]) for each, sides in pooled.items()}
    words = []
    for token in (token for token in largest if abs(excess[token]) >= MIN_DIFFERENCE):
        forms = dict.fromkeys(tokenizer.decode([averaging.likeliest(token, side)]).strip() for side in log_probs[PLAIN])
        shares = {
            each.name: (scales[each] * float(own[token].exp()), scales[each] * float(other[token].exp()))
            for each, (own, other) in pooled.items()
        }
        words.append(WordGap(" / ".join(form or "(a break)" for form in forms), shares))
    before, after, self_debias = (distance(*pooled[each]) for each in (PLAIN, method, SELF_DEBIAS))
    return CounterpartGap(steering.counterparts, before, after, self_debias, words)
