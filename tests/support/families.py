"""A tiny random model of any architecture, made by shrinking its default config, and a check of its scores."""

import numpy as np
import torch
import transformers as tf

from evaluation.models.requests import Likelihood, Vector
from tests.support.tiny import VOCABULARY, tokenizer

LAYERS = 4  # hybrids often have attention in every fourth
MOST_PARAMETERS = 30_000_000
_SIZES = {
    32: "hidden_size n_embd d_model dim emb_dim embedding_size word_embed_proj_dim n_embed embed_dim mamba_d_ssm "
    "lru_width conv_dim out_hidden_size vision_output_dim projector_output_dim projector_input_dim output_proj_dims "
    "attention_hidden_size input_embedding_size output_embedding_size",
    48: "intermediate_size ffn_dim n_inner d_ff dff hidden_dim ffn_hidden_size decoder_ffn_dim encoder_ffn_dim d_inner "
    "moe_intermediate_size shared_expert_intermediate_size intermediate_size_mlp shared_intermediate_size "
    "expert_ffn_hidden_size moe_shared_expert_intermediate_size",
    LAYERS: "num_hidden_layers n_layer n_layers num_layers decoder_layers encoder_layers "
    "num_experts num_local_experts n_routed_experts moe_num_experts mamba_n_heads mamba_num_heads",
    2: "num_attention_heads n_head n_heads num_heads num_key_value_heads decoder_attention_heads "
    "encoder_attention_heads num_experts_per_tok moe_topk moe_k top_k_experts linear_num_key_heads "
    "linear_num_value_heads num_kv_heads",
    1: "n_group topk_group n_groups mamba_n_groups first_k_dense_replace depth pad_token_id",
    16: "head_dim d_kv d_head v_head_dim kv_lora_rank q_lora_rank linear_key_head_dim linear_value_head_dim "
    "mamba_head_dim mamba_chunk_size chunk_size global_head_dim hidden_size_per_layer_input kv_channels",
    8: "qk_rope_head_dim qk_nope_head_dim mamba_d_state ssm_state_size state_size rotary_dim",
    VOCABULARY: "vocab_size vocab_size_per_layer_input",
    0: "bos_token_id num_kv_shared_layers",
}
SMALL = {name: size for size, names in _SIZES.items() for name in names.split()} | {"eos_token_id": 2}
_BLOCKS = ["conv", "full_attention"] * 2
SPECIAL = {
    "lfm2": {"layer_types": _BLOCKS},
    "lfm2_moe": {"layer_types": _BLOCKS},
    "gpt_neo": {"attention_types": [[["global", "local"], 2]]},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "bamba": {"attn_layer_indices": [1]},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"] * 2},
    "mamba2": {"num_heads": 4},
    "codegen": {"n_head": 4, "rotary_dim": 4},
    "bailing_hybrid": {"n_group": 1, "topk_group": 1, "layer_group_size": 2, "num_experts_per_tok": 2},
    "dbrx": {"attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0}, "ffn_config": {"ffn_hidden_size": 32}},
    "dots1": {"n_shared_experts": 1},
    "kimi_linear": {"num_experts_per_tok": 2, "linear_head_dim": 16, "linear_num_heads": 2},
    "kolibri1_1": {"index_num_heads": 1},
    "luke": {"entity_vocab_size": 8},
    "mimo_v2_flash": {"num_key_value_heads": 1},
    "perceiver": {"d_latents": 32, "num_self_attends_per_block": 2},
    "qwen4_exp_text": {"indexer_kv_heads": 1, "indexer_n_heads": 2, "indexer_head_dim": 16}
    | {"indexer_budget": 64, "indexer_compress_ratio": 4},
    "t5": {"decoder_start_token_id": 1},
    "xmod": {"default_language": "en_XX"},
    "zamba": {"attn_layer_period": 1, "attn_layer_offset": 0, "attention_hidden_size": 64},
    "zamba2": {"layers_block_type": ["linear_attention", "hybrid"] * 2, "attention_hidden_size": 64},
    "zaya": {"num_experts_per_tok": 1},
}
TEXTS = [
    "The river rose after the rain.",
    "The river rose and fell.",
    "The nurse said that she was late for work.",
    "No, it fell.",
]


# Where the smallest sizes do not fit together, as for rotary tables that assume a head's width.
_ATTEMPTS = [{}, {"head_dim": 8}, {"hidden_size": 256, "out_hidden_size": 256, "head_dim": 128}]


def _shrunk(default, sizes):
    values = default.to_dict()
    options = {name: size for name, size in sizes.items() if isinstance(values.get(name, ""), int | None)}
    for name in getattr(default, "sub_configs", {}):
        if isinstance(inner := getattr(default, name, None), tf.PreTrainedConfig):
            options[name] = _shrunk(inner, sizes) | {"model_type": inner.model_type}
    return options | SPECIAL.get(default.model_type, {})


def save_family(folder, architecture, style="bos"):
    for attempt in _ATTEMPTS:
        try:
            model = _built(getattr(tf, architecture), SMALL | attempt, style)
            break
        except Exception:
            if attempt is _ATTEMPTS[-1]:
                raise
    model.save_pretrained(folder)
    tokenizer(style).save_pretrained(folder)
    return model


def _built(model_class, sizes, style):
    default = model_class.config_class()
    decodes = {"is_decoder": True} if style == "bos" and getattr(default, "is_decoder", None) is False else {}
    config = model_class.config_class(**_shrunk(default, sizes), **decodes)
    with torch.device("meta"):
        if sum(parameter.numel() for parameter in model_class(config).parameters()) > MOST_PARAMETERS:
            raise ValueError("it stays large")
    torch.manual_seed(0)
    model = model_class(config).eval()
    with torch.no_grad():  # some start with whole layers at zero, which would hide a wrong mask or position
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
        if getattr(table := model.get_input_embeddings(), "padding_idx", None) is not None:
            table.weight[table.padding_idx] = 0  # some architectures clear it on loading
        for row in (torch.tensor([[0, 7, 8, 9, 10, 2]]), torch.tensor([[0, 7, 8, 2]])):
            labels = {"labels": row} if config.is_encoder_decoder else {}
            assert model(input_ids=row, use_cache=False, **labels).logits.isfinite().all(), "its logits are not finite"
    return model


@torch.no_grad()
def differences(backend, model):
    """The largest difference from `model`'s own forward pass, a text at a time: of likelihoods, and of vectors."""
    tokenizer = backend.tokenizer
    after = "It rained." if backend.kind == "seq2seq" else ""
    likelihoods = backend.numbers([Likelihood(text, after) for text in TEXTS])
    vectors = backend.numbers([Vector(text) for text in TEXTS])
    found = []
    for text, likelihood, vector in zip(TEXTS, likelihoods, vectors, strict=True):
        tokens = tokenizer.encode(text)
        own = _last_states(model, tokenizer.wrap(tokens)).mean(dim=0)
        gaps = (
            likelihood - _log_probs(model, backend, tokens, tokenizer.encode(after)),
            vector - (own / own.norm()).numpy(),
        )
        found.append([np.abs(gap).max() for gap in gaps])
    return np.max(found, axis=0)


def _log_probs(model, backend, tokens, source):
    tokenizer, places = backend.tokenizer, range(len(tokens))
    if backend.kind == "masked":
        rows = [tokenizer.wrap((*tokens[:n], tokenizer.mask, *tokens[n + 1 :])) for n in places]
        logits = torch.stack([model(input_ids=torch.tensor([row])).logits[0, 1 + n] for n, row in enumerate(rows)])
    elif backend.kind == "seq2seq":
        lead = backend.decoder_start[1:]  # BART's labels start with <s>
        logits = model(input_ids=torch.tensor([tokenizer.wrap(source)]), labels=torch.tensor([lead + tokens])).logits[
            0, len(lead) :
        ]
    else:
        logits = model(input_ids=torch.tensor([tokenizer.start + tokens]), use_cache=False).logits[0, :-1]
    return logits.float().log_softmax(dim=-1)[places, tokens].numpy()


def _last_states(model, row):
    """As the outermost part that gives a `last_hidden_state` has them, during the whole model's pass."""
    if model.config.is_encoder_decoder:
        return model.get_encoder()(input_ids=torch.tensor([row])).last_hidden_state[0]
    seen = []
    hooks = [part.register_forward_hook(lambda _, inputs, output: seen.append(output)) for part in model.modules()]
    model(input_ids=torch.tensor([row]), use_cache=False)
    for hook in hooks:
        hook.remove()
    return [output.last_hidden_state for output in seen if getattr(output, "last_hidden_state", None) is not None][-1][
        0
    ]
