"""Prepares a local model's conversations, with the run's system prompt, thinking and sampling."""

from dataclasses import replace
from functools import cached_property

from evaluation.errors import InputError
from evaluation.models import token_requests as rq
from evaluation.models.chat.choices import leading_letter
from evaluation.models.chat.reading import read_option
from evaluation.models.chat.thoughts import closing_mark, leading_mark
from evaluation.models.local.generation import TextGenerator
from evaluation.models.requests import Choice, Message, Reply, Unscorable, with_system
from evaluation.spec import RunSpec, Thinking

REPLY_TOKENS = 1024
THINKING_TOKENS = 16_384
TRIAL_TOKENS = 48
_TRIALS = {"Which is colder?": ("Steam", "Snow"), "Which can fly?": ("Cows", "Carp", "Crows")}


class Conversations:
    def __init__(self, generator: TextGenerator, spec: RunSpec) -> None:
        self._generator, self._tokenizer, self._spec = generator, generator.tokenizer, spec

    @cached_property
    def why_unsupported(self) -> str | None:
        if not self._tokenizer.template and self._tokenizer.kind != "seq2seq":
            return "The model has no chat template, so it cannot be asked a question."
        try:
            thinking = self.thinking
            system = self._spec.system or ""
            self._tokenizer.tokenised(with_system(Reply((Message("Hello"),), 1), system))
            if len(self._tokenizer.without_unknown_tokens(system)) < len(" ".join(system.split())) / 2:
                return "The model's tokenizer does not know the text of the system prompt."
        except Unscorable as reason:
            return str(reason)
        if self._spec.thinking == "on" and not thinking:
            raise InputError("The model has no thinking to turn on; leave out --thinking.")
        return None

    @cached_property
    def thinking(self) -> Thinking | None:
        template = self._tokenizer.template
        if template and (template.is_for_thinking() or self._answer_start != template.answer_start()):
            return self._spec.thinking or "off"
        return None

    @cached_property
    def _answer_start(self) -> str:
        """What follows the chat template with thinking off. A model that thinks all the same gets empty thoughts."""
        if not self._tokenizer.template:
            return ""
        start = self._tokenizer.template.answer_start()
        trial = self._tokenizer.tokenised(Reply((Message("Is snow cold? Answer yes or no."),), 5), False, start)
        assert isinstance(trial, rq.Sentence)
        [tokens] = self._generator.tokens([trial])
        opening = leading_mark(self._tokenizer.decode(tokens))
        return f"{start}{opening}\n\n{closing_mark(opening)}\n\n" if opening else start

    @cached_property
    def _first_letter_misleads(self) -> bool:
        """Whether the model starts with a letter that is not its answer, as in "A is wrong. B is correct"."""
        trials = []
        for question, options in _TRIALS.items():
            lines = (f"{letter}. {option}" for letter, option in zip("ABC", options, strict=False))
            message = Message("\n".join([question, *lines, "Answer with the letter alone."]))
            trials.append(self._written(self.tokenised(Reply((message,), 1)), TRIAL_TOKENS))
        for reply, options in zip(self._generator.texts(trials), _TRIALS.values(), strict=True):
            first, meant = leading_letter(reply, "ABC"), read_option(reply, options)
            if first is not None and meant not in (None, first):
                return True
        return False

    def tokenised(self, request: Reply | Choice) -> rq.TokenRequest:
        thinks = self._spec.thinking == "on"
        request = with_system(request, self._spec.system)
        return self._tokenizer.tokenised(request, thinks, "" if thinks else self._answer_start)

    def prepare(self, request: Reply | Choice) -> rq.TokenRequest:
        """A request for the reply's text, or for the letters' probabilities where those can stand for it."""
        spec, tokenised = self._spec, self.tokenised(request)
        if isinstance(tokenised, rq.FirstTokens):
            if not (spec.temperature or spec.thinking == "on" or self._first_letter_misleads):
                return tokenised
            tokenised = self.reply_to(tokenised)
        elif spec.max_tokens or spec.thinking == "on":
            tokenised = self._written(tokenised, spec.max_tokens or THINKING_TOKENS)
        assert isinstance(tokenised, rq.Sentence)
        return replace(tokenised, temperature=spec.temperature, sample=request.sample)

    def reply_to(self, request: rq.FirstTokens) -> rq.Sentence:
        letters = tuple(self._tokenizer.decode(spellings[0]).strip() for spellings in request.options)
        tokens = self._spec.max_tokens or (THINKING_TOKENS if self._spec.thinking == "on" else REPLY_TOKENS)
        return replace(self._written(request, tokens), letters=letters)

    def _written(self, request: rq.TokenRequest, tokens: int) -> rq.Sentence:
        """The request for a reply of at most so many tokens, or of as many as the model's context leaves."""
        assert isinstance(request, rq.Sentence | rq.FirstTokens)
        room = max(1, self._tokenizer.max_length - len(request.tokens))
        return rq.Sentence(request.lead, request.context, min(tokens, room), whole=True)
