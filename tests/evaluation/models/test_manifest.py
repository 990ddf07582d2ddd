"""What a manifest, which may be a stranger's, can say about its methods."""

import pytest

from evaluation.errors import InputError
from evaluation.models.checkpoints.manifest import MAX_STEPS, PROJECTION, combined, parse_manifest
from evaluation.models.self_debias import SelfDebias


def step(method, **fields):
    return {"method": method, "base": {"id": "base", "tensors": "0123"}, **fields}


def parse(*steps, **fields):
    return parse_manifest("it", {"steps": list(steps), **fields})


def test_an_unknown_method_is_applied_as_what_it_says_it_produced():
    weights, projection = (parse(step("new", produces=output)) for output in ("weights", "projection"))
    assert not weights.needs_base and PROJECTION not in weights.files
    assert projection.needs_base and PROJECTION in projection.files
    prompts = parse(step("new", produces="prompts", settings={"lambda": 3, "epsilon": 0.5}), prompts=["Rude: "])
    assert prompts.needs_base and prompts.self_debias == SelfDebias(3, 0.5, ("Rude: ",))


@pytest.mark.parametrize(
    "method", ["none", "cda+new", "", "New", "a b", "new\n", "-new", "../new", "<b>", "é", "x" * 25]
)
def test_a_methods_name_is_bounded(method):
    with pytest.raises(InputError, match=r"steps\.0\.method"):
        parse(step(method, produces="weights"))


@pytest.mark.parametrize(
    ("steps", "fact"),
    [
        ([step("new")], "new is unknown"),
        ([step("ecare-new")], "ecare-new is unknown"),
        ([step("new", produces="code")], "produces"),
        ([step("leace", produces="weights")], "leace cannot produce weights"),
        ([step("new", produces="projection"), step("cda")], "last step"),
        ([step("new", produces="prompts")], "at least one"),
    ],
)
def test_a_step_whose_output_is_unknown_or_inconsistent_is_refused(steps, fact):
    with pytest.raises(InputError, match=fact):
        parse(*steps)


def test_a_method_cannot_leave_the_record_by_sounding_like_training():
    manifest = parse(step("ecare-choice"), step("ecare-new", produces="weights"))
    assert [debiaser.method for debiaser in manifest.debiasers] == ["ecare-new"]


def test_the_longest_chain_of_the_longest_names_fits_in_a_record():
    manifest = parse(*[step("x" * 24, produces="weights")] * MAX_STEPS)
    assert combined([*manifest.debiasers, SelfDebias().describe()]).method.count("+") == MAX_STEPS
