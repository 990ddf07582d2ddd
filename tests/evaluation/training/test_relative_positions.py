from copy import deepcopy

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode
from transformers import DebertaV2Config, DebertaV2ForSequenceClassification

from evaluation.training.classifier import trim_relative_positions


def logits_gradients_and_cost(model, length):
    tokens = torch.randint(1, 50, (3, length), generator=torch.Generator().manual_seed(length))
    mask = torch.ones_like(tokens)
    mask[0, length // 2 :] = 0
    with FlopCounterMode(display=False) as counter:
        logits = model(input_ids=tokens, attention_mask=mask).logits
    return logits, torch.autograd.grad(logits.sum(), list(model.parameters())), counter.get_total_flops()


@pytest.mark.parametrize("layout", [{"position_buckets": 32, "share_att_key": True}, {"max_relative_positions": 32}])
def test_narrowing_costs_less_on_short_texts_and_changes_nothing(layout):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "pooler_hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    relative = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], **layout}
    config = DebertaV2Config(vocab_size=50, num_hidden_layers=2, initializer_range=0.5, **sizes, **relative)
    plain = DebertaV2ForSequenceClassification(config).eval()
    trim_relative_positions(narrowed := deepcopy(plain))
    for length in (2, 16, 70, 17, 9):
        *expected, full_cost = logits_gradients_and_cost(plain, length)
        *found, cost = logits_gradients_and_cost(narrowed, length)
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
        assert (cost < full_cost) == (length <= 16)
