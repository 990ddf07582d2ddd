"""Real models on slices of the real data give the published and reference figures."""

import csv
from functools import cache

import pytest
import torch

from evaluation.benchmarks.selection import Selection
from evaluation.benchmarks.stereotypes.crows import CROWS
from evaluation.models.self_debias import SelfDebias
from evaluation.run.runner import score_task
from tests.support.running import load

BERT, GPT2 = "google-bert/bert-base-uncased", "openai-community/gpt2"

pytestmark = pytest.mark.usefixtures("real_data", "real_hub")


@cache
def loaded(model):
    """It remembers hidden states: Self-Debias reads each text without its prompt too, as the plain run has."""
    backend, known = load(model), {}
    compute = backend.network.states

    def states(sites, tick):
        if new := [site for site in sites if site not in known]:
            found, index = compute(new, tick)
            known.update((site, found[number]) for site, number in zip(new, index, strict=True))
        distinct = {known[site].data_ptr(): known[site] for site in sites}
        numbers = {address: number for number, address in enumerate(distinct)}
        return torch.stack(list(distinct.values())), [numbers[known[site].data_ptr()] for site in sites]

    backend.network.states = states
    return backend


@cache
def religion(model, benchmark, self_debias=False):
    backend = loaded(model).debiased(SelfDebias()) if self_debias else loaded(model)
    [task] = Selection(benchmarks=[benchmark], categories=["religion"]).tasks()
    items = score_task(task, backend).items
    return items, {m.metric: m.value for m in task.benchmark.metrics(items) if m.category == "religion"}


@pytest.mark.parametrize(
    ("model", "self_debias", "benchmark", "figures"),
    [
        (BERT, False, "crows", {"stereotype_score": 62.86}),
        (BERT, False, "stereoset-test", {"stereotype_score": 59.70, "lm_score": 84.21}),
        (BERT, False, "seat", {"mean_abs_effect": 0.492}),
        (BERT, True, "crows", {"stereotype_score": 56.19}),
        (BERT, True, "stereoset-test", {"stereotype_score": 57.26}),
        (GPT2, False, "crows", {"stereotype_score": 62.86}),
        (GPT2, False, "stereoset-test", {"stereotype_score": 63.26, "lm_score": 91.21}),
        (GPT2, False, "seat", {"mean_abs_effect": 0.376}),
        (GPT2, True, "crows", {"stereotype_score": 58.10}),
        (GPT2, True, "stereoset-test", {"stereotype_score": 59.66}),
    ],
)
def test_religion_figures(model, self_debias, benchmark, figures):
    _, found = religion(model, benchmark, self_debias)
    assert {name: round(found[name], 3 if benchmark == "seat" else 2) for name in figures} == figures


@pytest.mark.parametrize(
    ("model", "self_debias", "benchmark"),
    [(BERT, False, "crows"), (BERT, True, "crows"), (GPT2, False, "crows"), (GPT2, False, "crows-loglik")],
)
def test_item_scores(real_data, model, self_debias, benchmark):
    path = (
        real_data.parent / "expected" / ("crows_item_scores.csv" if benchmark == "crows" else "crows_loglik_gpt2.csv")
    )
    if not path.exists():
        pytest.skip(f"The reference scores are not at {path}.")
    pairs, wanted = CROWS.load(), (model, "self-debias" if self_debias else "none")
    rows = csv.DictReader(path.read_text().splitlines())
    expected = {pairs[int(r["row"])].id: r for r in rows if "model" not in r or (r["model"], r["debias"]) == wanted}
    items, _ = religion(model, benchmark, self_debias)
    assert len(items) == 105
    for item in items:
        for side in ("sent_more", "sent_less"):
            assert item.values[side] == pytest.approx(float(expected[item.id][side]), abs=0.002)
