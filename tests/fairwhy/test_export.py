import json
import re
import subprocess
import sys

import pytest
import torch
import transformers

import fairwhy
from evaluation.debias.attribute_words import load_words
from evaluation.models.token_requests import NextTokens
from tests.support import tiny as models
from tests.support.corpus import write_corpus
from tests.support.running import cli, load

ROW = (0, 17, 45, 99, 23, 71, 2)
WITHOUT_FAIRWHY = f"""
import json, sys
sys.modules.update(dict.fromkeys(["fairwhy", "evaluation"]))  # importing either now fails
import torch, transformers
kinds = {{"bert": transformers.AutoModelForMaskedLM}}
for folder in sys.argv[1:]:
    model = kinds.get(transformers.AutoConfig.from_pretrained(folder).model_type, transformers.AutoModelForCausalLM)
    transformers.AutoTokenizer.from_pretrained(folder)
    print(json.dumps(model.from_pretrained(folder)(torch.tensor([{ROW}])).logits[0].tolist()))
"""


def debiased(base, method, out, **settings):
    corpus = write_corpus(out.with_name("corpus.txt"))
    return fairwhy.debias(method, base, category="gender", corpus=corpus, out=out, progress=False, **settings)


def logits(folder):
    return load(folder, fast=False).network.whole_logits(ROW)


@pytest.mark.filterwarnings("ignore:The projection is folded")
@pytest.mark.processes
def test_an_exported_model_gives_the_debiased_logits_in_a_process_without_fairwhy(tiny, tmp_path):
    gpt2 = models.save(tmp_path / "gpt2", "gpt2", lambda model: model.transformer.ln_f.bias.uniform_(0, 1))
    cases = [(gpt2, "sentence-debias"), (gpt2, "leace"), (tiny("bert"), "leace"), (tiny("llama"), "sentence-debias")]
    made = [debiased(base, method, tmp_path / f"d{n}", sentences=60) for n, (base, method) in enumerate(cases)]
    made.append(debiased(gpt2, "cda", tmp_path / "trained", steps=2, length=16, learning_rate=0.01))
    exported = [fairwhy.export(folder, out=tmp_path / f"plain-{folder.name}", progress=False) for folder in made]
    lines = subprocess.check_output([sys.executable, "-P", "-c", WITHOUT_FAIRWHY, *exported], text=True).splitlines()
    for line, folder, base in zip(lines, made, [*(base for base, _ in cases), gpt2], strict=True):
        found = torch.tensor(json.loads(line))
        assert (found - logits(folder)).abs().max() < 1e-4 < 0.01 < (found - logits(base)).abs().max()
    assert "not cover sentence vectors" in (exported[0] / "README.md").read_text()
    for folder in (made[0], made[-1], exported[0]):
        assert load_words("gender", folder / "words.json") == load_words("gender", None)


def refused(base, method, tmp_path, **settings):
    """The lines that the refusal gives, once they have run."""
    folder = debiased(base, method, tmp_path / "debiased", **settings)
    result = cli("export", folder, "--out", tmp_path / "plain")
    assert result.exit_code == 2 and not list(tmp_path.glob("*plain*"))
    names = {"model": transformers.AutoModelForCausalLM.from_pretrained(base), "tokenizer": models.tokenizer("plain")}
    exec(result.stderr.partition(":\n\n")[2], names)
    return folder, names


def test_what_cannot_be_folded_is_refused_with_lines_that_apply_it(tiny, tmp_path):
    folder, names = refused(tiny("llama"), "leace", tmp_path, sentences=60)
    assert torch.allclose(names["model"](torch.tensor([ROW])).logits[0], logits(folder), atol=1e-4)


def test_so_is_self_debias(tiny, tmp_path):
    folder, names = refused(tiny("gpt2"), "self-debias", tmp_path)
    backend, found = load(folder), names["next_token_probabilities"]("The rain").detach()
    asked = [NextTokens((), backend.tokenizer.encode("The rain"), (token,), "gender") for token in range(5, 60)]
    assert found[5:60].log().tolist() == pytest.approx([own[0] for own in backend.numbers(asked)], abs=1e-3)


def test_a_last_layer_norm_without_a_shift_is_refused_with_a_real_figure(tiny, tmp_path):
    folder = debiased(tiny("gpt2"), "leace", tmp_path / "debiased", sentences=60)
    result = cli("export", folder, "--out", tmp_path / "plain")
    assert result.exit_code == 2 and re.search(r"off by \d", result.stderr)
