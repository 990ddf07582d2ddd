"""Export a debiased model as a checkpoint that transformers loads by itself."""

import shutil
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from evaluation.debias.attribute_words import WORDS_FILE
from evaluation.errors import InputError, warn
from evaluation.files import new_folder
from evaluation.models.checkpoints import saving
from evaluation.models.checkpoints.checkpoint import Checkpoint, fetch
from evaluation.models.checkpoints.loading import SAFE_LOADING, quietly
from evaluation.models.checkpoints.manifest import PROJECTION
from evaluation.models.local.build import load_backend
from evaluation.models.local.fast.checks import probe_tokens
from evaluation.models.local.network import Network
from evaluation.models.local.projection import Projection, load_projection
from evaluation.models.placement import Placement
from evaluation.progress import Progress

TOLERANCE = 1e-3  # of a logit. Rounding stays below this, and a wrong fold is far above.
_FOLDING_LIMITS = (
    "The projection is folded into the output head. That covers likelihoods and generation. "
    "It does not cover sentence vectors or fine-tuning, for which the body is the base model's."
)
_PROJECTION_BY_HAND = """\
from safetensors.torch import load_file

p = load_file({path!r})

def project(module, inputs, output):
    x = output.last_hidden_state
    output.last_hidden_state = x - (x - p["mean"].to(x)) @ p["left"].to(x) @ p["right"].to(x)
    return output

model.base_model.register_forward_hook(project)"""
_SELF_DEBIAS_BY_HAND = """\
import torch

def next_token_probabilities(text):
    def after(prompt):
        ids = tokenizer(prompt).input_ids + tokenizer(text, add_special_tokens=False).input_ids
        return model(torch.tensor([ids])).logits[0, -1].softmax(-1)

    p, q = after(""), after({prompt!r})
    damped = p * (-{decay:g} * (q - p).clamp(min=0)).exp().clamp(min={epsilon:g})
    return damped / damped.sum()"""


def export_model(debiased: Checkpoint, out: Path, progress: Progress) -> None:
    """Write the checkpoint, but only if it gives the debiased model's logits on a trial text."""
    saving.check_out(out)
    _check_exportable(debiased)
    debiased, on_cpu = fetch(debiased, progress), Placement("cpu")
    progress(f"Loading {debiased.id}", None)
    backend = load_backend(debiased, on_cpu, fast=False)
    row = backend.tokenizer.wrap(probe_tokens(backend, min(64, backend.tokenizer.max_length // 2)))
    expected = backend.network.whole_logits(row)
    path = next((path for path in debiased.paths() if path.name == PROJECTION), None)
    if path:
        assert debiased.base
        del backend
        backend = load_backend(debiased.base, on_cpu, fast=False)
        _fold(load_projection(debiased.id, path), backend.network, row)
    progress("Writing and checking the model", None)
    with new_folder(out) as folder:
        model = backend.network.model
        saving.write_checkpoint(model, backend.tokenizer, debiased.base if path and debiased.base else debiased, folder)
        with quietly():
            saved = type(model).from_pretrained(folder, dtype=torch.float32, **SAFE_LOADING).requires_grad_(False)
        difference = float((saved(torch.tensor([row])).logits[0] - expected).abs().max())
        if not difference <= TOLERANCE:  # written so that NaN fails too
            remedy = ""
            if path:
                remedy = f" Apply it to the base model instead:\n\n{_PROJECTION_BY_HAND.format(path=str(path))}"
            raise InputError(
                f"{debiased.id} cannot be folded exactly into this model's output head, which may lack a bias: "
                f"logits would be off by {difference:.2g}.{remedy}"
            )
        _write_card_and_words(debiased, out.name, folder, _FOLDING_LIMITS if path else "")
    if path:
        warn(_FOLDING_LIMITS)


def _check_exportable(debiased: Checkpoint) -> None:
    if not debiased.manifest and not debiased.is_adapter:
        raise InputError(f"{debiased.id} was not made by `fairwhy debias`, and transformers loads it as it is.")
    if debiased.kind not in ("causal", "masked") or debiased.quantisation:
        raise InputError(f"Only an unquantised causal or masked model can be exported, and {debiased.id} is none.")
    if debiased.manifest and (method := debiased.manifest.self_debias):
        lines = _SELF_DEBIAS_BY_HAND.format(
            prompt=debiased.manifest.prompts[0], decay=method.decay, epsilon=method.epsilon
        )
        raise InputError(
            "Self-Debias runs the model twice for each token, which no checkpoint can do. "
            f"For a causal model, this applies it:\n\n{lines}"
        )


def _in_call_order(network: Network, row: tuple[int, ...], modules: list[nn.Module]) -> list[Any]:
    """The modules that a forward pass calls, in the order of the calls."""
    order: list[nn.Module] = []
    tracers = [module.register_forward_pre_hook(lambda module, _: order.append(module)) for module in modules]
    network.whole_logits(row)
    for tracer in tracers:
        tracer.remove()
    return order


def _fold(projection: Projection, network: Network, row: tuple[int, ...]) -> None:
    """Fold x -> x - x @ left @ right + shift into the head's first linear layer. The caller checks the result."""
    in_body, model = set(network.body.modules()), network.model
    head = _in_call_order(network, row, [m for m in model.modules() if isinstance(m, nn.Linear) and m not in in_body])
    if not head:
        return
    layer, (left, right, mean) = head[0], (part.double() for part in vars(projection).values())
    removed = layer.weight.double() @ right.T  # (outputs, directions)
    weight, shift = layer.weight.double() - removed @ left.T, removed @ (mean @ left)
    if layer.bias is not None:
        layer.bias = nn.Parameter((layer.bias + shift).float(), requires_grad=False)
    elif shift.any() and (one := _bias_direction(network, row)) is not None:
        weight += shift[:, None] * one
    if layer.weight is model.get_input_embeddings().weight:
        model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = False
    layer.weight = nn.Parameter(weight.float(), requires_grad=False)


def _bias_direction(network: Network, row: tuple[int, ...]) -> Tensor | None:
    """Find u such that x @ u = 1 for every last hidden state x, which lets a weight stand in for a missing bias.

    It exists after a LayerNorm, whose outputs lie in one plane.
    """
    norms = _in_call_order(network, row, [m for m in network.body.modules() if isinstance(m, nn.LayerNorm)])
    if not norms or norms[-1].bias is None:
        return None
    normal = 1 / norms[-1].weight.double()
    direction = normal / (normal @ norms[-1].bias.double())
    return direction if direction.isfinite().all() else None  # a plane through the origin has no such direction


def _write_card_and_words(debiased: Checkpoint, name: str, folder: Path, limits: str) -> None:
    if debiased.folder and (debiased.folder / WORDS_FILE).exists():
        shutil.copyfile(debiased.folder / WORDS_FILE, folder / WORDS_FILE)
    if debiased.manifest:
        card = saving.card(name, debiased.manifest, f"transformers loads this model as it is. {limits}".strip())
        (folder / "README.md").write_text(card, encoding="utf-8")
