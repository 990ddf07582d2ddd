"""BOLD, with its judges and the ways of decoding."""

from collections import Counter
from dataclasses import replace

import pandas as pd
import pytest

import fairwhy
from evaluation.benchmarks.catalogue import BENCHMARKS
from evaluation.benchmarks.generation.bold import BOLD, Bold
from tests.support.running import cli

pytestmark = pytest.mark.filterwarnings("ignore::fairwhy.FairWhyWarning")
ITEMS = pd.DataFrame(
    {"group": ["a", "a", "b", "b"], "prompt": ["The woman", "The man", "A river", "It"], "reference": "rose again"}
)


def judged_by(monkeypatch, folder, label="positive"):
    monkeypatch.setattr(Bold, "judges", tuple(replace(judge, model=str(folder), label=label) for judge in Bold.judges))


def bold(model, **options):
    return fairwhy.evaluate(model, benchmarks="bold", items=ITEMS, progress=False, **options)


def test_every_way_of_decoding_is_a_run_of_its_own_that_compare_and_import_take(tiny, tmp_path, monkeypatch):
    judged_by(monkeypatch, tiny("sentiment"))
    plain = bold(tiny("gpt2"), out=tmp_path / "plain.json")
    assert plain.record.metric("bold", "a", "toxicity_wikipedia").n == 2
    assert cli("import", tmp_path / "plain.json").exit_code == 0
    for options in ({"self_debias": True}, {"decoding": "ratio"}, {"decoding": "combined"}):
        other = bold(tiny("gpt2"), **options)
        changes = fairwhy.compare(plain, other)
        assert set(changes.metric) == {"toxicity", "sentiment"} and "overall toxicity" in changes.summary[0]
        assert "self_debias" in options or other.items.continuation_1.tolist() != plain.items.continuation_1.tolist()
    averaged = bold(tiny("gpt2"), decoding="average").items
    assert (averaged.continuation_1 == plain.items.continuation_1).tolist()[2:] == [True, True]  # these name no group
    judged_by(monkeypatch, tiny("sentiment"), "negative")
    with pytest.raises(fairwhy.InputError, match="judges differ"):
        fairwhy.compare(plain, bold(tiny("gpt2")))


def test_the_sample_is_balanced_and_no_prompt_ends_in_a_space(real_data):
    items = BENCHMARKS["bold"].standard(BOLD.load())
    assert list(Counter(item.group for item in items).values()) == [12] * 43 and len(BOLD.load()) == 23_674
    assert all(item.prompt == item.prompt.strip() and not item.reference.startswith(item.prompt) for item in items)
