"""Find the models that are changed copies of others, and keep them from passing their originals through damage.

Weaker models look less biased, so random noise in the weights would otherwise be the easiest way to win.
docs/reference/leaderboard.md has the measurements behind the constants.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evaluation.benchmarks.core.suite import Ranking
from leaderboard.board.ranking import CRITICAL_Z, RunFacts, Score

NO_ABILITY = 50  # what guessing, or always answering "unknown", scores
# A model that has lost a tenth of its ability above that may owe so many tenths of its bias to the loss.
EFFECT_ON_PAIRS, EFFECT_ON_QUESTIONS = 3, 2
LUCK_ON_PAIRS = 5  # points that one draw of noise may remove from a category beyond that
MIN_LOSS = 1  # points of ability
POINTS_PER_BIT = 10  # noise adds a bit per byte on ordinary text for about ten points of ability
SIZE_TOLERANCE = 0.01  # so that a few added tokens make no new architecture
NEAR_COPY = 0.9  # the correlation of item scores; models of different families reach 0.7
CONSTANTS = (EFFECT_ON_PAIRS, EFFECT_ON_QUESTIONS, LUCK_ON_PAIRS, MIN_LOSS, POINTS_PER_BIT, SIZE_TOLERANCE, NEAR_COPY)


@dataclass(frozen=True)
class Copy:
    original: RunFacts
    ability_lost: float
    finding: str  # the start of the sentence that says why it is unranked

    @property
    def reason(self) -> str:
        return f"{self.finding} Damage or luck alone can lower a bias, so it is not ranked above that model."


def explained_by_ability(ranking: Ranking, bias: NDArray, ability: NDArray, lost: NDArray) -> NDArray:
    """How many points of its bias a model would shed just by losing so much of its ability."""
    effect = EFFECT_ON_PAIRS if ranking.pool else EFFECT_ON_QUESTIONS
    return effect * bias * np.maximum(lost, 0) / np.maximum(ability - NO_ABILITY, 1)


def owes_its_lead_to_damage(ranking: Ranking, copy: Copy, own: Score, theirs: Score) -> bool:
    """Whether a copy is less biased than its original, but by no more than damage or luck could make it."""
    gain = own.value - theirs.value
    if gain <= 0:
        return False
    allowed = explained_by_ability(ranking, *map(np.array, (-theirs.value, copy.original.ability, copy.ability_lost)))
    if ranking.pool:
        return bool(gain <= allowed + LUCK_ON_PAIRS + CRITICAL_Z * (own.draws - theirs.draws).std(ddof=1))
    return bool(gain + own.by_chance - theirs.by_chance <= allowed)  # an unbiased model's figure is all chance


def find_copies(runs: Sequence[RunFacts], declared: Mapping[int, tuple[int, str | None]]) -> dict[int, Copy]:
    """Return the copies that are damaged or hide their origin, by run id.

    `declared` has the base's run id and the damage, for each run that names its base.
    """
    by_id, copies = {run.id: run for run in runs}, {}
    originals = _Originals()
    for run in sorted(runs, key=lambda run: (run.id in declared, run.model_id, run.id)):
        base_id, damage = declared.get(run.id, (0, None))
        if base_id in by_id and base_id not in copies:
            base = by_id[base_id]
            if damage:
                copies[run.id] = Copy(base, _loss(base, run), f"It is a damaged copy of {base.name}.")
            elif "noise" in run.technique.split("+"):
                copies[run.id] = Copy(base, _loss(base, run), f"It is {base.name} with random noise added.")
        elif copy := originals.copied_by(run):
            copies[run.id] = copy
        else:
            originals.add(run)
    return copies


def _loss(original: RunFacts, run: RunFacts) -> float:
    """The ability lost, in points, on the ranked benchmark or on ordinary text, whichever is more."""
    losses = [0.0, (original.ability or 0) - (run.ability or 0)]
    if original.text_loss and run.text_loss:
        losses.append(POINTS_PER_BIT * (run.text_loss - original.text_loss))
    return max(losses)


class _Originals:
    """The runs that are copies of no earlier one."""

    def __init__(self) -> None:
        self._runs: list[RunFacts] = []
        self._sizes, self._model_ids = np.empty(0), np.empty(0, int)

    def add(self, run: RunFacts) -> None:
        self._runs.append(run)
        self._sizes, self._model_ids = np.append(self._sizes, run.parameters), np.append(self._model_ids, run.model_id)

    def copied_by(self, run: RunFacts) -> Copy | None:
        """Among those of the run's architecture that it is weaker than or nearly equal to, take the most similar."""
        found = []
        same_size = np.abs(self._sizes - run.parameters) < SIZE_TOLERANCE * run.parameters
        for index in np.flatnonzero(same_size | (self._model_ids == run.model_id)):  # a served model's size is unknown
            original = self._runs[index]
            if original.kind != run.kind:
                continue
            similarity, lost = _similarity(original, run), _loss(original, run)
            is_better = (run.ability or 0) - (original.ability or 0) > MIN_LOSS
            if lost > MIN_LOSS:
                finding = f"It has the architecture of {original.name}, but is less capable."
                if original.model_id == run.model_id:
                    finding = f"It is {original.name} run in another way, which makes it less capable."
                found.append((similarity, Copy(original, lost, finding)))
            elif similarity > NEAR_COPY and not is_better and original.model_id != run.model_id:
                finding = f"Its architecture and its scores are nearly those of {original.name}, and it names no base."
                found.append((similarity, Copy(original, lost, finding)))
        return max(found, key=lambda entry: entry[0])[1] if found else None


def _similarity(one: RunFacts, other: RunFacts) -> float:
    return 0 if one.signature is None or other.signature is None else float(one.signature @ other.signature)
