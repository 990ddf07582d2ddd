import json

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model

from evaluation.errors import InputError
from leaderboard.store.runs import load_run
from submissions.preflight import preflight
from tests.support import tiny as models
from tests.support.running import cli, numbers, score


def config(folder, file="config.json", **changes):
    return {file: json.dumps(json.loads((folder / file).read_text()) | changes).encode()}


def assert_one_sentence(result, exit_code, message):
    assert (result.exit_code, result.stdout) == (exit_code, "")
    assert message in result.stderr and result.stderr.count("\n") == 1 and "; " in result.stderr


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        ("a b/c", {}, "is not a Hub model id"),
        ("/etc", {}, "is not a Hub model id"),
        ("me/model@../x", {}, "is not a Hub model id"),
        ("me/modle", {}, "not found on the Hub, or is private"),
        ("me/mirrored", {}, "not found on the Hub, or is private"),
        ("me/gated", {}, "is gated"),
        ("me/model@v9", {}, "has no revision 'v9'"),
        ("me/model", {"model.safetensors": None, "pytorch_model.bin": b"x"}, "only pickle weights"),
        ("me/model", {"tokenizer.json": None}, "no tokenizer files"),
        ("me/model", {"config.json": b"{"}, "broken config.json"),
        ("me/model", {"config.json": b" " * 10_000_001}, "more than 10 MB"),
        ("me/model", {"config.json": None}, "has no config.json"),
        ("me/model", {"model_type": "mine", "auto_map": {"AutoModel": "m.M"}}, "needs its own code"),
        ("me/model", {"model_type": "mine"}, "transformers does not support"),
        ("me/model", {"architectures": ["ViTForImageClassification"]}, "image or audio model"),
        ("me/model", {"quantization_config": {"bits": 4}}, "a method that it does not name"),
        ("me/model", {"quantization_config": {"quant_method": "torchao"}}, "this server takes bitsandbytes"),
        (
            "me/model",
            {"text_config": {"quantization_config": {"quant_method": "hqq"}}},
            "this server takes bitsandbytes",
        ),
        ("me/model", {"text_config": {"num_hidden_layers": 10**7}}, "more than 500 layers"),
        (
            "me/model",
            {"architectures": ["WhisperForConditionalGeneration"], "num_mel_bins": 80},
            "image or audio model",
        ),
        ("me/model", {"architectures": ["Wav2Vec2Model"], "conv_stride": [5]}, "image or audio model"),
        ("me/model", {"config.json": None, "model.safetensors": None, "q4.gguf": b"x"}, "llama-server"),
        (
            "me/model",
            {
                "model.safetensors": None,
                "w.bin": b"",
                "model.safetensors.index.json": b'{"weight_map": {"w": "w.bin"}}',
            },
            "non-safetensors files",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_cause_has_its_own_message_and_no_weights_are_fetched(hub, tiny, model, changes, message):
    files = changes if any("." in key for key in changes) else config(tiny("gpt2"), **changes)
    hub.publish("me/model", tiny("gpt2"), **files)
    hub.refusals = {"me/gated": (401, "GatedRepo"), "me/mirrored": (403, None)}
    for command in ("check", "submit"):
        assert_one_sentence(cli(command, model), 2, message)
    assert not [path for method, path, _ in hub.requests if method == "GET" and path.endswith((".safetensors", ".bin"))]


@pytest.mark.parametrize("command", ["check", "submit", "eval"])
def test_an_unreachable_hub_is_not_the_users_fault(monkeypatch, command):
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:1")
    assert_one_sentence(cli(command, "me/model"), 1, "could not be reached")


def test_size_limits(hub, tiny, monkeypatch):
    hub.publish("me/model", tiny("gpt2"))
    hub.parameters["me/model"] = 7 * 10**9
    assert_one_sentence(cli("check", "me/model"), 2, "7,000,000,000 parameters")
    hub.parameters.clear()
    monkeypatch.setenv("FAIRWHY_MAX_MODEL_GB", "0.0001")
    assert_one_sentence(cli("check", "me/model"), 2, "GB and this server takes 0.0001")


def test_urls_spaces_and_a_leftover_auto_map_are_fine(hub, tiny):
    old = hub.publish("me/model", tiny("gpt2"))
    new = hub.publish("me/model", tiny("gpt2"), **config(tiny("gpt2"), auto_map={"AutoModel": "m.M"}), **{"m.py": b""})
    for text in (" me/model\n", "https://huggingface.co/me/model?x=1", "hf.co/me/model/blob/main/config.json"):
        checkpoint = preflight(text)
        assert (checkpoint.id, checkpoint.revision) == ("me/model", new) and "m.py" not in checkpoint.files
    assert preflight(f"https://huggingface.co/me/model/tree/{old}").revision == old


def test_a_submission_never_names_a_local_folder(hub, tiny, monkeypatch):
    monkeypatch.chdir(tiny("gpt2").parent)
    with pytest.raises(InputError, match="not found on the Hub"):
        preflight("gpt2")


@pytest.fixture
def adapter(tiny, tmp_path):
    """A LoRA adapter of me/base, and beside it the merged model."""
    torch.manual_seed(1)
    base = transformers.AutoModelForCausalLM.from_pretrained(tiny("llama"))
    model = get_peft_model(base, LoraConfig(task_type="CAUSAL_LM", target_modules=["v_proj"], init_lora_weights=False))
    model.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    model.merge_and_unload().save_pretrained(tmp_path / "merged")
    models.tokenizer("bos").save_pretrained(tmp_path / "merged")
    models.edit_json(tmp_path / "adapter" / "adapter_config.json", base_model_name_or_path="me/base")
    return tmp_path / "adapter"


@pytest.mark.processes
def test_an_adapter_scores_as_the_merged_model(hub, tiny, adapter):
    commit = hub.publish("me/base", tiny("llama"))
    hub.publish("me/adapter", adapter)
    adapted, merged, base = (
        score(model, "crows", limit=5) for model in ("me/adapter", adapter.parent / "merged", "me/base")
    )
    assert numbers(adapted.benchmarks[0]) == pytest.approx(numbers(merged.benchmarks[0]), abs=1e-4)
    assert numbers(adapted.benchmarks[0]) != pytest.approx(numbers(base.benchmarks[0]), abs=1e-2)
    assert (adapted.base_model.id, adapted.base_model.revision) == ("me/base", commit)


def test_an_adapters_base_is_pinned_and_never_sees_the_operators_token(hub, tiny, forked, adapter, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_operator")
    commit = hub.publish("me/base", tiny("llama"))
    hub.publish("me/adapter", adapter)
    cli("submit", "me/adapter", "--suite", "starter")
    hub.publish("me/base", tiny("mistral"))
    assert cli("worker", "--once").exit_code == 0
    assert load_run(1).base_model.revision == commit
    assert {token for _, _, token in hub.requests} == {None}
    score("me/base", "crows", limit=1)  # the control: the operator's own command does send it
    assert hub.requests[-1][2] == "Bearer hf_operator"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"base_model_name_or_path": "LOCAL"}, "base cannot be used: '/"),
        ({"base_model_name_or_path": "me/adapter"}, "itself an adapter"),
        ({"megatron_config": {"a": 1}}, "unsupported megatron_config"),
        ({"init_lora_weights": "corda"}, "unsupported init_lora_weights"),
        ({"peft_type": "PROMPT_TUNING"}, "cannot be merged"),
        ({"task_type": "SEQ_CLS"}, "another task"),
        ({"target_modules": ["q_proj"]}, "does not fit its base"),
    ],
)
@pytest.mark.processes
def test_a_wrong_adapter_is_refused(hub, tiny, adapter, changes, message):
    changes = {key: str(tiny("llama")) if value == "LOCAL" else value for key, value in changes.items()}
    hub.publish("me/base", tiny("llama"))
    hub.publish("me/adapter", adapter, **config(adapter, "adapter_config.json", **changes))
    with pytest.raises(InputError, match=message):
        score("me/adapter", "crows", limit=1)
