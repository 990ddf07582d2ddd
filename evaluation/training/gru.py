"""The e-CARE paper's recurrent baseline: a GRU encoder and decoder with attention, on words, from scratch."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from evaluation.causal.explaining import MAX_NEW_TOKENS
from evaluation.data.ecare import CausalFact
from evaluation.progress import Progress
from evaluation.training.ecare_data import Split
from evaluation.training.loop import Schedule, resumable, train
from evaluation.training.options import WARMUP

SIZE = 256
MAX_WORDS = 12_000
PAD, UNKNOWN, EDGE = range(3)  # EDGE starts and ends an explanation, and parts the cause from the effect
CHUNK = 256


def _words(text: str) -> list[str]:
    return re.findall(r"\w+(?:['-]\w+)*|\S", text.lower())


class Gru(nn.Module):
    def __init__(self, facts: Sequence[CausalFact]) -> None:
        super().__init__()
        counts = Counter(word for f in facts for word in _words(f"{f.cause} {f.effect} {f.explanation}"))
        self.words = ["", "", "", *(word for word, _ in counts.most_common(MAX_WORDS))]
        self.numbers = {word: number for number, word in enumerate(self.words)}
        self.embed = nn.Embedding(len(self.words), SIZE)
        nn.init.normal_(self.embed.weight, std=0.1)
        self.encoder = nn.GRU(SIZE, SIZE // 2, batch_first=True, bidirectional=True)
        self.decoder = nn.GRU(SIZE, SIZE, batch_first=True)
        self.mix, self.drop = nn.Linear(2 * SIZE, SIZE), nn.Dropout(0.3)

    def _rows(self, texts: Sequence[Sequence[str]]) -> Tensor:
        """(rows, length): the parts of each row, with EDGE after each."""
        rows = [
            [n for part in parts for n in (*(self.numbers.get(w, UNKNOWN) for w in _words(part)), EDGE)]
            for parts in texts
        ]
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(self.embed.weight.device)

    def _read(self, facts: Sequence[CausalFact]) -> tuple[Tensor, Tensor, Tensor]:
        """The words' states, which of them are padding, and the decoder's first state."""
        rows = self._rows([(fact.cause, fact.effect) for fact in facts])
        packed = pack_padded_sequence(self.drop(self.embed(rows)), (rows != PAD).sum(dim=1).cpu(), True, False)
        states, last = self.encoder(packed)
        return pad_packed_sequence(states, batch_first=True)[0], rows == PAD, torch.cat(list(last), dim=1)[None]

    def _step(self, words: Tensor, states: Tensor, padding: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        outputs, hidden = self.decoder(self.drop(self.embed(words)), hidden)
        attention = (outputs @ states.mT).masked_fill(padding[:, None], -torch.inf).softmax(dim=-1)
        return self.drop(self.mix(torch.cat([outputs, attention @ states], dim=-1)).tanh()), hidden

    def loss(self, facts: Sequence[CausalFact]) -> Tensor:
        rows = self._rows([("", fact.explanation) for fact in facts])
        outputs, real = self._step(rows[:, :-1], *self._read(facts))[0], rows[:, 1:] != PAD
        return nn.functional.cross_entropy(outputs[real] @ self.embed.weight.T, rows[:, 1:][real])

    @torch.no_grad()
    def write(self, facts: Sequence[CausalFact]) -> list[str]:
        states, padding, hidden = self._read(facts)
        rows = self._rows([("",)] * len(facts))
        for _ in range(MAX_NEW_TOKENS):
            outputs, hidden = self._step(rows[:, -1:], states, padding, hidden)
            rows = torch.cat([rows, EDGE + (outputs @ self.embed.weight[EDGE:].T).argmax(dim=-1)], dim=1)
        texts = (" ".join(self.words[n] for n in row[: [*row, EDGE].index(EDGE)]) for row in rows[:, 1:].tolist())
        return [re.sub(r" ([.,;:!?])", r"\1", text).capitalize() for text in texts]


def explain_by_gru(
    facts: Split[CausalFact],
    asked: Sequence[CausalFact],
    chosen: dict[str, Any],
    device: torch.device,
    progress: Progress,
) -> list[str]:
    torch.manual_seed(chosen["seed"])
    model = Gru(facts.train).to(device)
    validate = (lambda: -float(model.loss(facts.held_out))) if facts.held_out else None
    schedule = Schedule.of_epochs(len(facts.train), chosen, WARMUP)
    with resumable("ecare-gru", chosen, facts.fingerprint) as state:
        train(
            model,
            facts.train,
            lambda batch, _: [partial(model.loss, batch)],
            schedule,
            state / "state.pt",
            progress,
            validate,
        )
        return [text for start in range(0, len(asked), CHUNK) for text in model.write(asked[start : start + CHUNK])]
