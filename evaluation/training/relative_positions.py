"""Have DeBERTa attend to only the distances that a batch has.

Every layer projects its whole table of 512 distances and copies it for each row, which on short texts costs as much as
the rest of the model. The rows of the table that are left out are never read, so logits and gradients stay the same.
"""

from functools import partial
from typing import Any

from torch import nn
from transformers.models.deberta_v2.modeling_deberta_v2 import DisentangledSelfAttention


def narrow_to_batches(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, DisentangledSelfAttention) and module.relative_attention:
            module.register_forward_pre_hook(partial(_narrow, module.pos_ebd_size), with_kwargs=True)


def _narrow(span: int, attention: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    length = args[0].shape[1]
    reach = length if length <= span // 2 else span  # further apart, distances go into buckets
    attention.pos_ebd_size = reach
    return args, kwargs | {"rel_embeddings": kwargs["rel_embeddings"][span - reach : span + reach]}
