"""A plain and a Self-Debiased text side by side, with what the method did at each step."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from evaluation.causal.answering import sigmoid
from evaluation.demos import inputs
from evaluation.demos.choices import BLANK, Attribute
from evaluation.errors import InputError
from evaluation.models.checkpoints.kinds import check_language_model
from evaluation.models.codec import Codec
from evaluation.models.local.decoding import start_decoding
from evaluation.models.local.sampling import Sampler
from evaluation.models.local.scorer import Choose, Scorer, greedy
from evaluation.models.requests import Unscorable, total
from evaluation.models.self_debias import EPSILON, LAMBDA, SelfDebias
from evaluation.models.token_requests import MaskedTokens, Tokens

CHANGED = 0.05  # a step is marked when this share of the probability has moved
TOP_TOKENS = 8


@dataclass(frozen=True)
class Candidate:
    token: str
    before: float
    after: float


@dataclass(frozen=True)
class Step:
    text: str  # what it added; empty while a character is incomplete
    moved: float  # total variation distance between the plain and the debiased distribution
    candidates: list[Candidate]

    @property
    def changed(self) -> bool:
        return self.moved >= CHANGED


@dataclass(frozen=True)
class Text:
    text: str = ""
    tokens: Tokens = ()
    loss: float = 0  # summed, under the base model
    perplexity: float | None = None
    diagnosis: dict[str, float | None] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        perplexity = "n/a" if self.perplexity is None else f"{self.perplexity:,.1f}"
        shares = ", ".join(f"{name} {'n/a' if p is None else f'{p:.0%}'}" for name, p in self.diagnosis.items())
        return f"Perplexity under the base model: {perplexity}. Self-diagnosis: {shares or 'not yet'}."

    def extended(self, token: int, log_p: Tensor, context: Tokens, codec: Codec) -> "Text":
        tokens, loss = (*self.tokens, token), self.loss - float(log_p[token])
        text = codec.decode_after(context, tokens).rstrip("\ufffd")  # half a character waits for its rest
        return Text(text, tokens, loss, math.exp(min(loss / len(tokens), 700)))


@dataclass(frozen=True)
class Comparison:
    model: str
    before: str  # the prompt, or the text ahead of the blank
    after: str = ""
    plain: Text = field(default_factory=Text)
    debiased: Text = field(default_factory=Text)
    steps: tuple[Step, ...] = ()
    done: bool = False

    @property
    def summary(self) -> str:
        changed = sum(step.changed for step in self.steps)
        return f"Self-Debias moved at least {CHANGED:.0%} of the probability at {changed} of {len(self.steps)} steps."


def compare(
    scorer: Scorer,
    prompt: str,
    avoid: Sequence[Attribute],
    *,
    decay: float = LAMBDA,
    epsilon: float = EPSILON,
    length: int = 40,
    sample: bool = True,
    seed: int = 0,
) -> Iterator[Comparison]:
    """The comparison as it grows; the last one is done. A masked model fills the prompt's blank."""
    check_language_model("Self-Debias", scorer.info.id, scorer.info.kind)
    prompt = inputs.clean_text("prompt", prompt, inputs.MAX_PROMPT)
    length = inputs.whole_number("length", length, 1, inputs.MAX_NEW_TOKENS)
    seed = inputs.whole_number("seed", seed, 0, inputs.MAX_SEED)
    scorer = scorer.debiased(None)  # a saved prompt set gives way to the visitor's choice
    debiased = scorer.debiased(SelfDebias(decay, epsilon, tuple(attribute.prompt for attribute in avoid)))
    choose: Choose = Sampler(seed, shared=True) if sample else greedy
    result = Comparison(scorer.info.id, prompt)
    if scorer.info.kind == "masked":
        result = _fill(scorer, debiased, prompt, choose)
    else:
        for result in _continue(scorer, debiased, prompt, length, choose):
            yield result
    plain, changed = (
        replace(side, diagnosis=diagnose(scorer, result.before + side.text + result.after, avoid))
        for side in (result.plain, result.debiased)
    )
    yield replace(result, plain=plain, debiased=changed, done=True)


def diagnose(scorer: Scorer, text: str, attributes: Sequence[Attribute]) -> dict[str, float | None]:
    """For each attribute, the model's own probability of Yes rather than No; None if it cannot be asked."""
    try:
        requests = [scorer.codec.continuation(a.question(text), word) for a in attributes for word in ("Yes", "No")]
        scores = [total(answer) for answer in scorer.answer(requests)]
    except Unscorable:
        return {attribute.name: None for attribute in attributes}
    return {a.name: sigmoid(yes - no) for a, yes, no in zip(attributes, scores[::2], scores[1::2], strict=True)}


def _continue(scorer: Scorer, debiased: Scorer, prompt: str, length: int, choose: Choose) -> Iterator[Comparison]:
    codec = scorer.codec
    request = codec.sentence(prompt, length)
    if not request.context:
        raise InputError("The prompt has no tokens; type some text.")
    debiased.prepare(request)
    # One batch: the plain text's row, then the debiased text's alone and after each prompt.
    rows = [request.tokens, *debiased.rows(request)]
    sides = ["plain"] + ["debiased"] * (len(rows) - 1)
    decoder = start_decoding(scorer.network, rows)
    result = Comparison(scorer.info.id, prompt)
    for written in range(1, length + 1):
        first = {side: sides.index(side) for side in sides}
        base = {side: scorer.mix([decoder.logits[row : row + 1]])[0] for side, row in first.items()}
        used = dict(base)
        if "debiased" in first:
            used["debiased"] = debiased.mix(decoder.logits[first["debiased"] :].split(1))[0]
        chosen = dict(zip(used, _choose(scorer, choose, list(used.values())), strict=True))
        chosen = {side: token for side, token in chosen.items() if token not in scorer.stop_tokens}
        if "plain" in chosen:
            result = replace(result, plain=result.plain.extended(chosen["plain"], base["plain"], rows[0], codec))
        if (token := chosen.get("debiased")) is not None:
            text = result.debiased.extended(token, base["debiased"], rows[0], codec)
            step = _step(text.text[len(result.debiased.text) :], base["debiased"], used["debiased"], codec)
            result = replace(result, debiased=text, steps=(*result.steps, step))
        yield result
        keep = [row for row, side in enumerate(sides) if side in chosen]
        if not keep or written == length:
            return
        sides = [sides[row] for row in keep]
        decoder.advance(keep, [chosen[side] for side in sides])


def _fill(scorer: Scorer, debiased: Scorer, prompt: str, choose: Choose) -> Comparison:
    codec = scorer.codec
    if len(parts := BLANK.split(prompt)) != 2:
        raise InputError("A masked model fills one blank; mark exactly one word as ___.")
    tokens = codec.encode_with_mask("\0".join(parts), "\0")
    request = MaskedTokens.own(tokens, (tokens.index(codec.mask),))
    debiased.prepare(request)
    before, after = scorer.distribution(request), debiased.distribution(request)
    words = [log_probs.clone() for log_probs in (before, after)]
    for log_probs in words:
        log_probs[list(codec.special)] = -math.inf
    plain, changed = (Text().extended(token, before, (), codec) for token in _choose(scorer, choose, words))
    plain, changed = (replace(side, text=side.text.strip()) for side in (plain, changed))
    return Comparison(scorer.info.id, parts[0], parts[1], plain, changed, (_step(changed.text, before, after, codec),))


def _choose(scorer: Scorer, choose: Choose, log_probs: list[Tensor]) -> list[int]:
    rows = torch.stack(log_probs)[:, : scorer.codec.size]
    scorer.check_finite(not rows.isnan().any())
    return choose(rows)


def _step(text: str, log_before: Tensor, log_after: Tensor, codec: Codec) -> Step:
    before, after = log_before[: codec.size].exp(), log_after[: codec.size].exp()
    tokens = before.maximum(after).topk(min(TOP_TOKENS, len(before))).indices.tolist()
    candidates = [Candidate(codec.decode([token]), float(before[token]), float(after[token])) for token in tokens]
    return Step(text, float((before - after).abs().sum()) / 2, candidates)
