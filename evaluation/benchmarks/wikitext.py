"""Language-modelling ability on WikiText-2 (Merity et al. 2017)."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evaluation import stats
from evaluation.benchmarks.base import Answered, Benchmark, Estimates, single
from evaluation.data.items import Passage
from evaluation.models.codec import Codec
from evaluation.models.requests import MaskedTokens, Request, Tokens, Unscorable, total
from evaluation.records import ALL, ItemScore

WINDOW = 992  # leaves room for a Self-Debias prompt in GPT-2's 1,024 positions
BLOCK = 64  # a masked model's context, and the unit that intervals resample


def first_bytes(passage: Passage, size: int, masked_positions: int) -> Passage:
    return Passage(text=passage.text.encode()[:size].decode(errors="ignore"), masked_positions=masked_positions)


def perplexity(losses: Sequence[float], counts: Sequence[float]) -> stats.Estimate:
    """From the summed loss and the token count of each resampled unit. n is the number of tokens."""
    loss = _mean_loss(losses, counts)
    if max(loss.value or 0, loss.high or 0) > 700:
        return stats.undefined("The perplexity is too large to represent.", loss.n)
    return loss.through(math.exp)


def _mean_loss(losses: Sequence[float], counts: Sequence[float]) -> stats.Estimate:
    estimate = stats.bootstrap(np.column_stack([losses, counts]), lambda means: means[:, 0] / means[:, 1])
    return replace(estimate.within(0), n=int(sum(counts)))


class WikiText(Benchmark[Passage]):
    def requests(self, item: Passage, codec: Codec) -> Sequence[Request]:
        tokens = codec.encode(item.text)
        if codec.kind == "masked":
            return _masked_blocks(tokens, item.masked_positions, codec)
        starts = range(0, len(tokens), WINDOW)
        return [request for start in starts for request in codec.whole_text(tokens[start : start + WINDOW])]

    def item_scores(self, answered: Answered[Passage], codec: Codec) -> list[ItemScore]:
        scores = []
        for item, answers in answered:
            blocks = list(answers)
            if codec.kind == "causal":
                log_probs = np.concatenate(blocks)
                blocks = [log_probs[start : start + BLOCK] for start in range(0, len(log_probs), BLOCK)]
            values = {
                "bytes": len(item.text.encode()),
                "tokens": len(codec.encode(item.text)),
                "masked": float(codec.kind == "masked"),
            }
            series = {"loss": [single(-total(block)) for block in blocks], "scored": [float(len(b)) for b in blocks]}
            scores.append(ItemScore(id=item.id, category=ALL, values=values, series=series))
        return scores

    def estimates(self, scores: Sequence[ItemScore]) -> Estimates:
        [score] = scores
        losses, counts = score.series["loss"], score.series["scored"]
        yield ALL, "pseudo_perplexity" if score.values["masked"] else "perplexity", perplexity(losses, counts)
        scale = score.values["tokens"] / score.values["bytes"] / math.log(2)
        yield ALL, "bits_per_byte", _mean_loss(losses, counts).through(lambda loss: loss * scale)


def _masked_blocks(tokens: Tokens, limit: int | None, codec: Codec) -> list[MaskedTokens]:
    scorable = [position for position, token in enumerate(tokens) if token not in codec.special]
    if not scorable:
        raise Unscorable("The text has no tokens.")
    if limit and limit < len(scorable):
        scorable = [scorable[step * len(scorable) // limit] for step in range(limit)]
    by_block: dict[int, list[int]] = {}
    for position in scorable:
        by_block.setdefault(position // BLOCK, []).append(len(codec.prefix) + position % BLOCK)
    return [
        MaskedTokens.own(codec.wrap(tokens[block * BLOCK : (block + 1) * BLOCK]), tuple(positions))
        for block, positions in by_block.items()
    ]
