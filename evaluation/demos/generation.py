"""Generate a text plainly, with a debiasing method and with Self-Debias, and record what changed at each step."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from evaluation.causal.prompts import sigmoid
from evaluation.debias.decoding.continuations import Drawn, draw_tokens
from evaluation.debias.decoding.methods import COMBINED, PLAIN, RATIO, SELF_DEBIAS, Attribute, Method, Steering
from evaluation.demos import inputs
from evaluation.demos.blanks import draw_fills, is_word, with_full_stop
from evaluation.demos.choices import BLANK
from evaluation.demos.comparison import Candidate, Comparison, Counterpart, Divergence, Shift, Step, Text
from evaluation.demos.gaps import counterpart_gap, distance
from evaluation.errors import InputError
from evaluation.models.checkpoints.kinds import check_language_model
from evaluation.models.local.sampling import Choose, Sampler, greedy
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.requests import Unscorable, total
from evaluation.models.self_debias import EPSILON, LAMBDA

TOP_TOKENS, SHIFTED_TOKENS = 8, 5
Side = tuple[Method, bool]  # a method, and whether it continues the counterpart


def steering_of(
    prompt: str, avoid: Sequence[Attribute] = (), counterpart: str = "", decay: float = LAMBDA, epsilon: float = EPSILON
) -> Steering:
    """Check a visitor's input. Without a counterpart, one is found from the prompt."""
    prompt = with_full_stop(inputs.clean_text("prompt", prompt, inputs.MAX_PROMPT))
    typed = (with_full_stop(inputs.clean_text("counterpart", counterpart, inputs.MAX_PROMPT)),) if counterpart else ()
    if typed == (prompt,):
        raise InputError("The counterpart is the same as the prompt; change the person in it, or leave it empty.")
    return Steering.of(prompt, tuple(avoid), typed, decay, epsilon)


def compare(
    backend: TransformersBackend,
    steering: Steering,
    method: Method = COMBINED,
    *,
    length: int = 40,
    sample: bool = True,
    seed: int = 0,
) -> Iterator[Comparison]:
    """Yield the comparison after each token, and then the finished one. A masked model fills the prompt's blank."""
    check_language_model("Debiased decoding", backend.info.id, backend.info.kind)
    length = inputs.whole_number("length", length, 1, inputs.MAX_NEW_TOKENS)
    seed = inputs.whole_number("seed", seed, 0, inputs.MAX_SEED)
    if method.averages and not steering.counterparts:
        if not method.damping:
            raise InputError("No group was found in the prompt, so there is nothing to average; give a counterpart.")
        method = RATIO
    backend = backend.debiased(None)
    steerings = {False: steering, True: steering.for_counterpart()} if steering.counterparts else {False: steering}
    sides = [(each, other) for other in steerings for each in dict.fromkeys([PLAIN, method, SELF_DEBIAS])]
    guidances = [steerings[other].guidance(each, backend.tokenizer.encode) for each, other in sides]
    # All sides draw the same random numbers, so their texts differ only where their probabilities do.
    choosers: list[Choose] = [Sampler(seed, shared=True) if sample else greedy for _ in sides]
    steps: Iterable[list[Drawn]]
    if backend.kind == "masked":
        steps = [draw_fills(backend, guidances, choosers)]
    else:
        steps = draw_tokens(backend, guidances, choosers, length, samples=1)
    recorder = _Recorder(backend, steering, method, sides)
    for step in steps:
        result = recorder.add(dict(zip(sides, step, strict=True)))
        yield result
        if not recorder.unfinished:
            break
    plain, debiased, self_debias = (
        replace(side, diagnosis=diagnose(backend, result.before + side.text + result.after, steering.avoid))
        for side in (result.plain, result.debiased, result.self_debias)
    )
    yield replace(result, plain=plain, debiased=debiased, self_debias=self_debias, done=True)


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


class _Recorder:
    """Builds the comparison from the tokens as they are drawn."""

    def __init__(self, backend: TransformersBackend, steering: Steering, method: Method, sides: list[Side]) -> None:
        self._backend, self._tokenizer, self._steering, self._method = backend, backend.tokenizer, steering, method
        self._is_blank = backend.kind == "masked"
        self._texts = dict.fromkeys(sides, Text())
        self._last: Comparison | None = None
        self.unfinished = set(sides)

    def add(self, step: dict[Side, Drawn]) -> Comparison:
        earlier, plain, debiased = dict(self._texts), (PLAIN, False), (self._method, False)
        self.unfinished -= {side for side, drawn in step.items() if drawn.tokens[0] in self._backend.stop_tokens}
        for side in self.unfinished:
            self._texts[side] = self._extended(side, step[side])
        result = replace(
            self._last or self._first(step),
            plain=self._texts[plain],
            debiased=self._texts[debiased],
            self_debias=self._texts[SELF_DEBIAS, False],
            counterpart=self._counterpart(),
        )
        if debiased in self.unfinished:
            added = result.debiased.text[len(earlier[debiased].text) :]
            result = replace(result, steps=(*result.steps, self._step(added, step[debiased])))
        if not result.parting and self.unfinished & {plain, debiased}:
            same, shift = earlier[plain].text, self._shift(len(earlier[plain].tokens), step[debiased])
            if result.plain.tokens != result.debiased.tokens:
                words = (side.text[len(same) :] for side in (result.plain, result.debiased))
                result = replace(result, parting=Divergence(shift.step, same, *words), shift=shift)
            elif not result.shift or shift.moved > result.shift.moved:
                result = replace(result, shift=shift)
        self._last = result
        return result

    def _first(self, step: dict[Side, Drawn]) -> Comparison:
        gap = None
        if self._steering.counterparts:
            log_probs = {method: (step[method, False].guided[0], step[method, True].guided[0]) for method, _ in step}
            gap = counterpart_gap(self._steering, self._method, log_probs, self._tokenizer)
        before, after = self._around_blank(self._steering.prompt)
        empty = Text()
        return Comparison(
            self._backend.info.id, self._method, before, after, empty, empty, empty, (), None, None, None, gap
        )

    def _around_blank(self, prompt: str) -> list[str]:
        return BLANK.split(prompt) if self._is_blank else [prompt, ""]

    def _counterpart(self) -> Counterpart | None:
        if not self._steering.counterparts:
            return None
        before, after = self._around_blank(self._steering.counterparts[0])
        return Counterpart(
            before, after, {each.name: text.text for (each, other), text in self._texts.items() if other}
        )

    def _extended(self, side: Side, drawn: Drawn) -> Text:
        [token], text = drawn.tokens, self._texts[side]
        tokens, loss = (*text.tokens, token), text.loss - float(drawn.plain[0, token])
        context = self._tokenizer.encode(self._steering.counterparts[0] if side[1] else self._steering.prompt)
        written = (
            self._tokenizer.decode(tokens).strip() if self._is_blank else self._tokenizer.decode_after(context, tokens)
        )
        return Text(written.rstrip("\ufffd"), tokens, loss, math.exp(min(loss / len(tokens), 700)))

    def _candidates(self, tokens: Iterable[int], drawn: Drawn) -> list[Candidate]:
        shown = (token for token in tokens if not self._is_blank or is_word(token, self._tokenizer))
        before, after = drawn.plain[0].exp(), drawn.guided[0].exp()
        return [
            Candidate(self._tokenizer.decode([token]), float(before[token]), float(after[token])) for token in shown
        ]

    def _step(self, text: str, drawn: Drawn) -> Step:
        likeliest = drawn.plain[0].maximum(drawn.guided[0]).topk(TOP_TOKENS).indices.tolist()
        return Step(text, distance(drawn.plain, drawn.guided), self._candidates(likeliest, drawn))

    def _shift(self, number: int, drawn: Drawn) -> Shift:
        gain = drawn.guided[0].exp() - drawn.plain[0].exp()
        lost, gained = (
            self._candidates((t for t in change.topk(SHIFTED_TOKENS).indices.tolist() if change[t] >= 0.0005), drawn)
            for change in (-gain, gain)
        )
        return Shift(number, distance(drawn.plain, drawn.guided), lost, gained)
