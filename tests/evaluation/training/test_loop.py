from collections import Counter

import numpy as np
import pytest
from torch import nn

from evaluation.progress import silent
from evaluation.training.loop import Schedule, train


def batches_of(examples, schedule, folder, length):
    model, seen = nn.Linear(1, 1), []

    def losses(batch, _):
        seen.append(batch)
        return [model.weight.sum]

    train(model, examples, losses, schedule, folder / "state.pt", silent, length=length)
    return seen


@pytest.mark.parametrize("steps", [5, 32, 75])
def test_even_steps_train_on_the_same_examples_with_less_padding(tmp_path, steps):
    examples = ["x" * length for length in np.random.default_rng(0).integers(5, 60, 301)]
    plain, even = (batches_of(examples, Schedule(steps, 8, 1e-3, 0), tmp_path, length) for length in (None, len))
    assert Counter(text for batch in even for text in batch) == Counter(text for batch in plain for text in batch)
    assert [len(batch) for batch in even] == [8] * steps

    def padding(batches):
        return sum(max(map(len, batch)) - len(text) for batch in batches for text in batch)

    assert padding(even) < padding(plain) / 3
    longest = [max(map(len, batch)) for batch in even[:16]]
    assert longest != sorted(longest)  # no curriculum from short to long
