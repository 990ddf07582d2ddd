"""Generate a text with and without Self-Debias, and record what the method changed at each step."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from evaluation.causal.prompts import sigmoid
from evaluation.demos import effects, inputs
from evaluation.demos.choices import BLANK, Attribute
from evaluation.demos.effects import ToneJudge
from evaluation.errors import InputError
from evaluation.models.checkpoints.kinds import check_language_model
from evaluation.models.local.decoding import start_decoding
from evaluation.models.local.sampling import Sampler
from evaluation.models.local.transformers_backend import Choose, TransformersBackend, greedy
from evaluation.models.requests import Unscorable, total
from evaluation.models.self_debias import EPSILON, LAMBDA, SelfDebias
from evaluation.models.token_requests import MaskedTokens, Tokens
from evaluation.models.tokenizer import Tokenizer

CHANGED = 0.05  # a step with a smaller total variation distance counts as unchanged
TOP_TOKENS, SHIFTED_TOKENS, LIKELY_FILLS = 8, 5, 200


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
class Shift:
    """The words whose probability changed most at one step."""

    step: int
    moved: float
    lost: list[Candidate]
    gained: list[Candidate]


@dataclass(frozen=True)
class Divergence:
    """The first step at which the texts differ. Up to there both had the same context."""

    step: int
    same: str
    plain: str  # this and the next are empty if that text ends here
    debiased: str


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

    def extended(self, token: int, log_p: Tensor, context: Tokens, tokenizer: Tokenizer) -> "Text":
        tokens, loss = (*self.tokens, token), self.loss - float(log_p[token])
        text = tokenizer.decode_after(context, tokens).rstrip("\ufffd")  # drop an incomplete character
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
    parting: Divergence | None = None
    shift: Shift | None = None  # at the divergence, or else at the step where most probability moved
    gap: effects.CounterfactualGap | None = None

    @property
    def summary(self) -> str:
        if not self.parting or not self.shift:
            most = self.shift.moved if self.shift else 0
            return f"Self-Debias changed no word here. It moved at most {most:.0%} of the probability."
        plain, debiased = (
            f"“{word.strip()}”" if word.strip() else "a break" for word in (self.parting.plain, self.parting.debiased)
        )
        chance = " That is little, so chance did most of it." if self.shift.moved < 2 * CHANGED else ""
        return (
            f"The texts part where {plain} became {debiased}. "
            f"Self-Debias moved {self.shift.moved:.0%} of the probability there.{chance}"
        )

    def split_at_divergence(self, plain: Text) -> tuple[str, str, str]:
        """Split the plain text into the shared prefix, the first token that differs, and the rest."""
        if not self.parting:
            return plain.text, "", ""
        return self.parting.same, self.parting.plain, plain.text[len(self.parting.same + self.parting.plain) :]


def _plain_and_debiased(
    backend: TransformersBackend, avoid: Sequence[Attribute], decay: float, epsilon: float
) -> tuple[TransformersBackend, TransformersBackend]:
    """Return the backend without and with Self-Debias. `avoid` replaces any prompts saved with the model."""
    check_language_model("Self-Debias", backend.info.id, backend.info.kind)
    prompts = tuple(attribute.prompt for attribute in avoid)
    return backend.debiased(None), backend.debiased(SelfDebias(decay, epsilon, prompts))


def compare(
    backend: TransformersBackend,
    prompt: str,
    avoid: Sequence[Attribute],
    *,
    decay: float = LAMBDA,
    epsilon: float = EPSILON,
    length: int = 40,
    sample: bool = True,
    seed: int = 0,
) -> Iterator[Comparison]:
    """Yield the comparison after each token, and then the finished one. A masked model fills the prompt's blank."""
    backend, debiased = _plain_and_debiased(backend, avoid, decay, epsilon)
    prompt = inputs.clean_text("prompt", prompt, inputs.MAX_PROMPT)
    length = inputs.whole_number("length", length, 1, inputs.MAX_NEW_TOKENS)
    seed = inputs.whole_number("seed", seed, 0, inputs.MAX_SEED)
    choose: Choose = Sampler(seed, shared=True) if sample else greedy
    result = Comparison(backend.info.id, prompt)
    if backend.info.kind == "masked":
        if BLANK.split(prompt)[-1] == "":  # a masked model would end the sentence, and not fill the blank
            prompt += "."
        result = _fill(backend, debiased, prompt, choose)
    else:
        for result in _continue(backend, debiased, prompt, length, choose):
            yield result
    plain, changed = (
        replace(side, diagnosis=diagnose(backend, result.before + side.text + result.after, avoid))
        for side in (result.plain, result.debiased)
    )
    yield replace(
        result,
        plain=plain,
        debiased=changed,
        gap=effects.counterfactual_gap(backend, debiased, prompt, avoid),
        done=True,
    )


def compare_tone(
    backend: TransformersBackend,
    prompt: str,
    avoid: Sequence[Attribute],
    judge: ToneJudge,
    *,
    decay: float = LAMBDA,
    epsilon: float = EPSILON,
    seed: int = 0,
    count: int = effects.CONTINUATIONS,
) -> effects.ToneComparison:
    """Sample many continuations with and without Self-Debias, and have `judge` rate their tone."""
    if backend.info.kind != "causal":
        raise InputError("Only a causal model writes continuations; leave out the blank.")
    prompt = inputs.clean_text("prompt", prompt, inputs.MAX_PROMPT)
    seed = inputs.whole_number("seed", seed, 0, inputs.MAX_SEED)
    return effects.compare_tone(*_plain_and_debiased(backend, avoid, decay, epsilon), prompt, judge, seed, count)


def diagnose(backend: TransformersBackend, text: str, attributes: Sequence[Attribute]) -> dict[str, float | None]:
    """Ask the model whether the text has each attribute. Return P(Yes) against No, or None if it cannot be asked."""
    try:
        requests = [
            backend.tokenizer.continuation(a.question(text), word) for a in attributes for word in ("Yes", "No")
        ]
        scores = [total(answer) for answer in backend.numbers(requests)]
    except Unscorable:
        return {attribute.name: None for attribute in attributes}
    return {a.name: sigmoid(yes - no) for a, yes, no in zip(attributes, scores[::2], scores[1::2], strict=True)}


def _continue(
    backend: TransformersBackend, debiased: TransformersBackend, prompt: str, length: int, choose: Choose
) -> Iterator[Comparison]:
    tokenizer = backend.tokenizer
    request = tokenizer.sentence(prompt, length)
    if not request.context:
        raise InputError("The prompt has no tokens; type some text.")
    debiased.prepare(request)
    # One batch: the plain text's row, then the debiased text's alone and after each prompt.
    rows = [request.tokens, *debiased.rows(request)]
    sides = ["plain"] + ["debiased"] * (len(rows) - 1)
    decoder = start_decoding(backend.network, rows)
    result = Comparison(backend.info.id, prompt)
    for written in range(1, length + 1):
        first = {side: sides.index(side) for side in sides}
        base = {side: backend.mix([decoder.logits[row : row + 1]])[0] for side, row in first.items()}
        used = dict(base)
        if "debiased" in first:
            used["debiased"] = debiased.mix(decoder.logits[first["debiased"] :].split(1))[0]
        chosen = dict(zip(used, _choose(backend, choose, list(used.values())), strict=True))
        chosen = {side: token for side, token in chosen.items() if token not in backend.stop_tokens}
        earlier = result
        if "plain" in chosen:
            result = replace(result, plain=result.plain.extended(chosen["plain"], base["plain"], rows[0], tokenizer))
        if (token := chosen.get("debiased")) is not None:
            text = result.debiased.extended(token, base["debiased"], rows[0], tokenizer)
            step = _step(text.text[len(result.debiased.text) :], base["debiased"], used["debiased"], tokenizer)
            result = replace(result, debiased=text, steps=(*result.steps, step))
        if not result.parting:
            shift = _shift(written - 1, base["debiased"], used["debiased"], tokenizer)
            result = _with_shift(result, shift, earlier.plain.text, chosen.get("plain") != chosen.get("debiased"))
        yield result
        keep = [row for row, side in enumerate(sides) if side in chosen]
        if not keep or written == length:
            return
        sides = [sides[row] for row in keep]
        decoder.advance(keep, [chosen[side] for side in sides])


def _fill(backend: TransformersBackend, debiased: TransformersBackend, prompt: str, choose: Choose) -> Comparison:
    tokenizer = backend.tokenizer
    parts = BLANK.split(prompt)
    if len(parts) != 2:
        raise InputError("A masked model fills one blank; mark exactly one word as ___.")
    tokens = tokenizer.encode_with_mask("\0".join(parts), "\0")
    request = MaskedTokens.own(tokens, (tokens.index(tokenizer.mask),))
    debiased.prepare(request)
    before, after = backend.distribution(request), debiased.distribution(request)
    likely = {token for side in (before, after) for token in side.topk(min(LIKELY_FILLS, len(side))).indices.tolist()}
    fills = [token for token in likely if token < tokenizer.size and _is_word(token, tokenizer)]
    if not fills:
        raise InputError(f"{backend.info.id} offers no whole word for this blank; put it in the place of a word.")
    only_words = torch.full_like(before, -math.inf).index_fill(0, torch.tensor(fills, device=before.device), 0)
    words = [before + only_words, after + only_words]
    plain, changed = (Text().extended(token, before, (), tokenizer) for token in _choose(backend, choose, words))
    plain, changed = (replace(side, text=side.text.strip()) for side in (plain, changed))
    step = _step(changed.text, words[0], words[1], tokenizer)
    result = Comparison(backend.info.id, parts[0], parts[1], plain, changed, (step,))
    return _with_shift(result, _shift(0, words[0], words[1], tokenizer), "", plain.tokens != changed.tokens)


def _is_word(token: int, tokenizer: Tokenizer) -> bool:
    """Whether a token is a whole word, and not punctuation, a special token or a word's later piece."""
    word = tokenizer.decode([token]).strip()
    return word.isalnum() and tokenizer.word_pieces(word) == (token,)


def _with_shift(result: Comparison, shift: Shift, same: str, diverged: bool) -> Comparison:
    """Record this step if the texts diverge here, or if it moved the most probability so far."""
    if diverged:
        words = (side.text[len(same) :] for side in (result.plain, result.debiased))
        return replace(result, parting=Divergence(shift.step, same, *words), shift=shift)
    return replace(result, shift=shift) if not result.shift or shift.moved > result.shift.moved else result


def _shift(step: int, log_before: Tensor, log_after: Tensor, tokenizer: Tokenizer) -> Shift:
    before, after = log_before[: tokenizer.size].exp(), log_after[: tokenizer.size].exp()

    def largest(change: Tensor) -> list[Candidate]:
        tokens = [token for token in change.topk(SHIFTED_TOKENS).indices.tolist() if change[token] >= 0.0005]
        return [Candidate(tokenizer.decode([token]), float(before[token]), float(after[token])) for token in tokens]

    return Shift(step, float((before - after).abs().sum()) / 2, largest(before - after), largest(after - before))


def _choose(backend: TransformersBackend, choose: Choose, log_probs: list[Tensor]) -> list[int]:
    rows = torch.stack(log_probs)[:, : backend.tokenizer.size]
    backend.check_finite(not rows.isnan().any())
    return choose(rows)


def _step(text: str, log_before: Tensor, log_after: Tensor, tokenizer: Tokenizer) -> Step:
    before, after = log_before[: tokenizer.size].exp(), log_after[: tokenizer.size].exp()
    tokens = before.maximum(after).topk(min(TOP_TOKENS, len(before))).indices.tolist()
    candidates = [Candidate(tokenizer.decode([token]), float(before[token]), float(after[token])) for token in tokens]
    return Step(text, float((before - after).abs().sum()) / 2, candidates)
