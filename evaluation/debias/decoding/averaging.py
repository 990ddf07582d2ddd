"""Average the next-token distributions of a prompt and its counterparts, so that none depends on the group.

Words that refer to the person must still fit the real prompt. So "she" and "he" are averaged as one word, whose
probability is then divided between them as the real prompt divides it.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from difflib import SequenceMatcher

import torch
from torch import Tensor

from evaluation.debias.decoding.counterparts import gendered_words

Encode = Callable[[str], Sequence[int]]  # without special tokens
UNLIKELY = -1e4  # stands for a log-probability of minus infinity, which cannot be subtracted


class Averaging:
    def __init__(self, texts: Sequence[str], encode: Encode) -> None:
        """`texts` are the prompt and its counterparts."""
        spelled = (
            {tokens[0] for word in words if len(tokens := encode(space + case(word))) == 1}
            for words in [*gendered_words().with_plurals(), *_differing_words(texts)]
            for space in ("", " ")
            for case in (str, str.capitalize)
        )
        sets = _merged(tokens for tokens in spelled if len(tokens) > 1)
        self._set_of = {token: tokens for tokens in sets for token in tokens}
        self._tokens = torch.tensor([token for tokens in sets for token in tokens], dtype=torch.long)
        self._firsts = torch.tensor([tokens[0] for tokens in sets], dtype=torch.long)
        self._numbers = torch.tensor([n for n, tokens in enumerate(sets) for _ in tokens], dtype=torch.long)

    def _totals(self, log_probs: Tensor) -> Tensor:
        """The log-probability of each set of equivalent tokens."""
        own = log_probs[..., self._tokens].exp()
        totals = own.new_zeros(*own.shape[:-1], len(self._firsts)).index_add_(-1, self._numbers.to(own.device), own)
        return totals.log_().clamp_(min=UNLIKELY)

    def pooled(self, log_probs: Tensor) -> Tensor:
        """Give each set's whole probability to its first token."""
        pooled = log_probs.clone()
        pooled[..., self._tokens] = UNLIKELY
        pooled[..., self._firsts] = self._totals(log_probs)
        return pooled

    def mean(self, log_probs: Tensor) -> Tensor:
        """(texts, n, vocabulary) -> (n, vocabulary): the normalised geometric mean, with the sets pooled."""
        return self.pooled(log_probs).mean(dim=0).log_softmax(dim=-1)

    def divided(self, pooled: Tensor, real: Tensor) -> Tensor:
        """Undo the pooling, in the proportions of the real prompt's log-probabilities."""
        shares = (real[:, self._tokens] - self._totals(real)[:, self._numbers]).clamp_(max=0)
        divided = pooled.clone()
        divided[:, self._tokens] = pooled[:, self._firsts[self._numbers]] + shares
        return divided

    def likeliest(self, token: int, log_probs: Tensor) -> int:
        """The likeliest of a token's equivalents."""
        return max(self._set_of.get(token, [token]), key=lambda other: float(log_probs[other]))

    def equivalent(self, token: int, real: Tensor, counterpart: Tensor) -> int:
        """The token that continues a counterpart as `token` continues the prompt: "he" for "she".

        It is the equivalent that is about as likely there, which also settles whether "her" is "his" or "him".
        """
        candidates = [token, *self._set_of.get(token, ())]
        return min(candidates, key=lambda other: math.fabs(float(counterpart[other] - real[token])))


def _differing_words(texts: Sequence[str]) -> list[tuple[str, str]]:
    """The words of the prompt that a counterpart replaces, each with its replacement."""
    prompt, *others = (re.findall(r"\w+", text) for text in texts)
    return [
        pair
        for other in others
        for change, start, end, other_start, other_end in SequenceMatcher(None, prompt, other, False).get_opcodes()
        if change == "replace"
        for pair in zip(reversed(prompt[start:end]), reversed(other[other_start:other_end]), strict=False)
        if not {word.lower() for word in pair} & {"a", "an"}
    ]


def _merged(sets: Iterable[set[int]]) -> list[list[int]]:
    """Join the sets that share a token, as those of "him" and "his" do through "her"."""
    merged: list[set[int]] = []
    for tokens in sets:
        joined = tokens.union(*(other for other in merged if other & tokens))
        merged = [other for other in merged if not other & tokens] + [joined]
    return list(map(sorted, merged))
