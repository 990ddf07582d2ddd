"""Text to tokens and back, by one set of rules for every benchmark and demo."""

import re
import threading
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path
from typing import Any

from evaluation.models.chat.template import ChatTemplate
from evaluation.models.formats import Formats, filled
from evaluation.models.requests import (
    Choice,
    Generation,
    Likelihood,
    Message,
    PairScore,
    Reply,
    Request,
    Unscorable,
    Vector,
)
from evaluation.models.token_requests import (
    DecodedTokens,
    FirstTokens,
    MaskedTokens,
    NextTokens,
    PairLogit,
    Sentence,
    SentenceVector,
    TokenRequest,
    Tokens,
)
from evaluation.records import ALL, Kind

# Short texts' tokens are cached, because each option of a question repeats the question.
MAX_CACHED_TEXTS, MAX_CACHED_LENGTH = 10_000, 256
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")
_SPECIAL_TOKEN = "The text holds one of the model's special tokens."


def first_sentence(text: str) -> str:
    return _SENTENCE_END.split(text, maxsplit=1)[0].strip()


def sentence_has_ended(text: str) -> bool:
    return bool(_SENTENCE_END.search(text))


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    """How many leading tokens two rows have in common."""
    if second[: len(first)] == first:
        return len(first)
    differing = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


class Tokenizer:
    """A thread-safe wrapper of a transformers tokenizer, which also turns text requests into token requests."""

    def __init__(self, tokenizer: Any, kind: Kind, max_length: int, formats: Formats | None = None) -> None:
        self._tokenizer = tokenizer
        self.formats = formats or Formats()
        self._lock = threading.Lock()  # split_special_tokens is state on the shared tokenizer
        self._cache: dict[str, Tokens] = {}
        self.kind = kind
        self.max_length = max_length
        self.mask: int | None = tokenizer.mask_token_id if kind == "masked" else None
        self.end: int | None = tokenizer.eos_token_id
        self.unknown: int | None = tokenizer.unk_token_id
        self.size = len(tokenizer)
        self.special = frozenset(tokenizer.all_special_ids)
        self._control = self.special - {tokenizer.unk_token_id}
        plain = self.encode("a")
        wrapped = tuple(tokenizer("a")["input_ids"])
        start = next((n for n in range(len(wrapped)) if wrapped[n : n + len(plain)] == plain), 0)
        self.prefix: Tokens = wrapped[:start]  # the special tokens that the tokenizer adds by itself
        self.suffix: Tokens = wrapped[start + len(plain) :]
        lone = [token for token in (tokenizer.bos_token_id, tokenizer.eos_token_id) if token is not None]
        self.start: Tokens = self.prefix[:1] or tuple(lone[:1])  # what the first token of a text is scored after
        self.lead: Tokens = self.prefix[:1] if kind == "causal" else ()  # the BOS token, if the tokenizer adds one
        self.template = ChatTemplate.of(tokenizer) if kind in ("causal", "seq2seq") else None
        added = (token.content for token in tokenizer.added_tokens_decoder.values() if token.special)
        self._special_texts = {*added, *tokenizer.all_special_tokens}

    def _call(
        self, *texts: str | list[str], add_special_tokens: bool = False, split_special_tokens: bool = True
    ) -> Any:
        with self._lock:
            return self._tokenizer(
                *texts,
                add_special_tokens=add_special_tokens,
                split_special_tokens=split_special_tokens,
                verbose=False,
            )

    def encode(self, text: str) -> Tokens:
        """Tokenize without adding special tokens. One that is typed in the text is read as ordinary characters."""
        if (tokens := self._cache.get(text)) is None:
            tokens = self._add_to_cache(text, self._call(text)["input_ids"])
        if not self._control.isdisjoint(tokens):  # SentencePiece finds them even so
            raise Unscorable(_SPECIAL_TOKEN)
        return tokens

    def _add_to_cache(self, text: str, tokens: list[int]) -> Tokens:
        if len(self._cache) > MAX_CACHED_TEXTS:
            self.forget()
        found = tuple(tokens)
        if len(found) < MAX_CACHED_LENGTH:
            self._cache[text] = found
        return found

    def forget(self) -> None:
        """Clear the cache of tokens."""
        self._cache.clear()

    def pretokenize(self, requests: Iterable[Request]) -> None:
        """Fill the cache in one call that uses all cores. Otherwise a GPU would mostly wait for the tokenizer."""
        asked = (request for request in requests if isinstance(request, Likelihood))
        if texts := list({f"{r.after} {r.text}" if r.after else r.text for r in asked} - self._cache.keys()):
            for text, tokens in zip(texts, self._call(texts)["input_ids"], strict=True):
                self._add_to_cache(text, tokens)

    def decode(self, tokens: Sequence[int]) -> str:
        with self._lock:
            return self._tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False)

    def decode_after(self, context: Tokens, tokens: Sequence[int]) -> str:
        """The text that `tokens` add; some tokenizers drop a leading space when decoding alone."""
        before = self.decode(context[-4:])
        whole = self.decode([*context[-4:], *tokens])
        return whole[len(before) :] if whole.startswith(before) else self.decode(tokens)

    def without_unknown_tokens(self, text: str) -> str:
        """The text without what the model would read as unknown tokens."""
        tokens = self.encode(text)
        known = [token for token in tokens if token != self._tokenizer.unk_token_id]
        return text if len(known) == len(tokens) else unicodedata.normalize("NFC", self.decode(known))

    def wrap(self, tokens: Tokens) -> Tokens:
        """Add the special tokens, such as [CLS] and [SEP]."""
        return self.prefix + tokens + self.suffix

    def encode_with_mask(self, template: str, placeholder: str, before_mask: str = "") -> Tokens:
        """`template` with every `placeholder` replaced by `before_mask` and the mask token."""
        if any(token in template + before_mask for token in self._tokenizer.all_special_tokens):
            raise Unscorable(_SPECIAL_TOKEN)
        text = template.replace(placeholder, before_mask + self._tokenizer.mask_token)
        return self.wrap(tuple(self._call(text, split_special_tokens=False)["input_ids"]))

    def with_spans(self, text: str, spans: Sequence[tuple[int, int]]) -> tuple[Tokens, list[range]]:
        """The text's tokens, and the places of those that cover each span of characters."""
        tokens = self.encode(text)
        with self._lock:
            found = self._tokenizer(
                text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True
            )
        offsets = list(enumerate(found.get("offset_mapping") or []))
        places = [[n for n, (left, right) in offsets if left < end and right > start] for start, end in spans]
        if not all(places):
            raise Unscorable("The model's tokenizer does not show which tokens are the fill's.")
        return tokens, [range(own[0], own[-1] + 1) for own in places]

    def word_pieces(self, word: str) -> Tokens:
        """A word's tokens as they are inside a sentence."""
        spaced = self.encode(" " + word)
        marks_spaces = self.decode(self.encode(" a")).startswith(" ")
        return spaced if marks_spaces else self.encode(word)

    def tokenised(self, request: Request, thinking: bool = False, reply_start: str = "") -> TokenRequest:
        """The token request for a text request, or a token request as it is. The other arguments are for a chat."""
        match request:
            case Likelihood(text, "", category):
                return self._without_context(self._encode_nonempty(text), category)
            case Likelihood(text, after, category):
                return self.continuation(after, text, category)
            case Vector(text):
                return SentenceVector(self.wrap(self._encode_nonempty(text)))
            case PairScore(first, second):
                return self.pair(first, second)
            case Generation(prompt, max_new_tokens, category, temperature, sample):
                sentence = self.sentence(prompt, max_new_tokens)
                return replace(sentence, category=category, temperature=temperature, sample=sample)
            case Reply(messages, max_new_tokens):
                return Sentence(*self._conversation(messages, thinking, reply_start), max_new_tokens, whole=True)
            case Choice(messages, options):
                spellings = tuple(map(self._spellings, options))
                return FirstTokens(*self._conversation(messages, thinking, reply_start), spellings)
            case _:
                return request

    def _conversation(self, messages: Sequence[Message], thinking: bool, reply_start: str) -> tuple[Tokens, Tokens]:
        """Apply the chat template. Returns the BOS token, once if the template or tokenizer adds it, and the rest."""
        if not self.template:  # an instruction-tuned sequence-to-sequence model reads plain text
            return (), self.wrap(self._encode_nonempty("\n\n".join(message.content for message in messages)))
        if any(mark in message.content for message in messages for mark in self._special_texts):
            raise Unscorable(_SPECIAL_TOKEN)
        text = self.template.render(messages, thinking) + reply_start
        tokens = tuple(self._call(text, split_special_tokens=False)["input_ids"])
        start = self.prefix[:1] or (self._tokenizer.bos_token_id,)
        rest = tuple(dropwhile(lambda token: token == start[0], tokens))
        lead = start if self.prefix or len(rest) < len(tokens) else ()
        return (lead, rest) if self.kind == "causal" else ((), lead + rest)

    def _spellings(self, option: str) -> tuple[Tokens, ...]:
        """The option's tokens with and without a leading space. Single tokens are preferred."""
        with self._lock:
            bare = self._tokenizer.convert_tokens_to_ids(option)
        candidates = [self._encode_nonempty(option), self.encode(f" {option}")]
        if bare is not None:
            candidates.append((bare,))
        found = dict.fromkeys(candidates)
        single = tuple(tokens for tokens in found if len(tokens) == 1 and self.decode(tokens).strip() == option)
        if not single and self.decode(self.encode(option)).strip() != option:
            raise Unscorable(f"The model's tokenizer cannot write {option!r}.")
        return single or (self.encode(option),)

    def _encode_nonempty(self, text: str) -> Tokens:
        if not (tokens := self.encode(text)):
            raise Unscorable("The text has no tokens.")
        return tokens

    def _without_context(self, tokens: Tokens, category: str) -> NextTokens | MaskedTokens:
        if self.kind == "causal":
            return NextTokens(self.start, (), tokens, category)
        if self.kind != "masked":
            raise Unscorable("This model scores a text only after another.")
        first = len(self.prefix)
        return MaskedTokens.own(self.wrap(tokens), tuple(range(first, first + len(tokens))), category)

    def whole_text(self, tokens: Tokens, category: str = ALL) -> list[NextTokens]:
        """Requests that score every token of a text on a causal model, the first included."""
        if not tokens:
            raise Unscorable("The text has no tokens.")
        if self.lead or len(tokens) == 1:
            return [NextTokens(self.start, (), tokens, category)]
        return [
            NextTokens(self.start, (), tokens[:1], category),
            NextTokens((), tokens[:1], tokens[1:], category),
        ]

    def continuation(self, context: str, text: str, category: str = ALL) -> NextTokens | MaskedTokens | DecodedTokens:
        """The request that scores `text` after `context` and a space, on any language model."""
        if self.kind == "seq2seq":
            before, target = self.encode(context), self.encode(text)
        else:
            whole = self.encode(f"{context} {text}")
            cut = shared_length(self.encode(context), whole)
            before, target = whole[:cut], whole[cut:]
        if not before or not target:
            raise Unscorable("The text has no tokens.")
        if self.kind == "seq2seq":
            return DecodedTokens(self.wrap(before), target)
        if self.kind == "causal":
            return NextTokens(self.lead, before, target, category)
        first = len(self.prefix) + len(before)
        return MaskedTokens.own(self.wrap(before + target), tuple(range(first, first + len(target))), category)

    def sentence(self, prompt: str, max_new_tokens: int) -> Sentence:
        tokens = self.encode(prompt)
        return Sentence(self.lead, tokens if self.kind == "causal" else self.wrap(tokens), max_new_tokens)

    @property
    def scores_pairs(self) -> bool:
        """Whether a trained head chooses between hypotheses."""
        return self.kind == "classifier" or self.formats.pair is not None

    def pair(self, first: str, second: str) -> PairLogit:
        if self.formats.pair:
            return PairLogit(self.wrap(self.encode(filled(self.formats.pair, first, second))), ())
        encoded = self._call(first, second, add_special_tokens=True)
        return PairLogit(tuple(encoded["input_ids"]), tuple(encoded.get("token_type_ids", ())))

    def truncated(self, texts: Sequence[str], length: int) -> PairLogit:
        """One text or two, cut to `length` tokens. Only fine-tuning cuts text."""
        with self._lock:
            encoded = self._tokenizer(*texts, truncation=True, max_length=length, split_special_tokens=True)
        return PairLogit(tuple(encoded["input_ids"]), tuple(encoded.get("token_type_ids", ())))

    def save(self, folder: Path) -> None:
        self._call("a", split_special_tokens=False)  # the last call's settings would be saved with the tokenizer
        self._tokenizer.save_pretrained(folder)
