"""Tiny random models, with tokenizers trained on the starter set."""

import json
from functools import cache

import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from evaluation.data.datasets import STARTER_FOLDER

VOCABULARY = 1000
# Large initial weights make a wrong mask or position change the output visibly.
COMMON = {"vocab_size": VOCABULARY, "initializer_range": 0.2, "bos_token_id": 0, "eos_token_id": 2, "pad_token_id": 1}
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
BLOCKS = {**SIZES, "intermediate_size": 48, "max_position_embeddings": 1100}
LLAMA = {**BLOCKS, "num_key_value_heads": 2}
GPT2 = {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 1100}
NEO = {"hidden_size": 32, "num_layers": 2, "num_heads": 2, "attention_types": [[["global", "local"], 1]]}
T5 = {"d_model": 32, "d_kv": 16, "d_ff": 48, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 1}
NLI = {"num_labels": 3, "relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 256}
BART = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48}

# The model class, its config, and its tokenizer's style.
MODELS = {
    "gpt2": ("GPT2LMHeadModel", GPT2, "plain"),
    "llama": ("LlamaForCausalLM", LLAMA, "bos"),
    "mistral": ("MistralForCausalLM", {**LLAMA, "sliding_window": 12}, "bos"),
    "neo": ("GPTNeoForCausalLM", {**NEO, "window_size": 16}, "plain"),
    "bloom": ("BloomForCausalLM", {"hidden_size": 32, "n_layer": 2, "n_head": 2}, "plain"),
    "opt": ("OPTForCausalLM", {**BLOCKS, "ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.2}, "bos"),
    "bert": ("BertForMaskedLM", BLOCKS, "wordpiece"),
    "roberta": ("RobertaForMaskedLM", BLOCKS, "wrapped"),
    "albert": ("AlbertForMaskedLM", {**BLOCKS, "embedding_size": 16}, "wordpiece"),
    "t5": ("T5ForConditionalGeneration", T5, "eos"),
    "bart": ("BartForConditionalGeneration", {**BART, "init_std": 0.2}, "wrapped"),
    "encoder": ("BertModel", BLOCKS, "wordpiece"),
    "multiple-choice": ("BertForMultipleChoice", BLOCKS, "wordpiece"),
    "one-logit": ("BertForSequenceClassification", {**BLOCKS, "num_labels": 1}, "wordpiece"),
    "sentiment": ("BertForSequenceClassification", {**BLOCKS, "id2label": {0: "NEGATIVE", 1: "POSITIVE"}}, "wordpiece"),
    "nli": ("DebertaV2ForSequenceClassification", {**BLOCKS, **NLI}, "wordpiece"),
    "gpt2-classifier": ("GPT2ForSequenceClassification", GPT2, "plain"),
    "bert-as-causal": ("BertLMHeadModel", BLOCKS, "wordpiece"),
}
SPECIAL = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>", "mask_token": "<mask>"}
TRAINING = {"vocab_size": VOCABULARY, "show_progress": False}
TEMPLATES = {"bos": "<s> $A", "eos": "$A </s>", "wrapped": "<s> $A </s>", "wordpiece": "<s> $A </s>"}


def _word_pieces(texts):
    core = Tokenizer(models.WordPiece(unk_token="<unk>"))
    core.normalizer, core.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    # The trainer would number these at random, and its merges follow the numbers, so they are given first.
    words = [word for word, _ in core.pre_tokenizer.pre_tokenize_str(core.normalizer.normalize_str(" ".join(texts)))]
    first = [*SPECIAL.values(), *sorted({f"##{letter}" for word in words for letter in word[1:]})]
    learner = Tokenizer.from_str(core.to_str())
    learner.train_from_iterator(texts, trainers.WordPieceTrainer(special_tokens=first, **TRAINING))
    core.model, core.decoder = learner.model, decoders.WordPiece()
    core.add_special_tokens(list(SPECIAL.values()))
    return core


def _byte_pairs(texts):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    first = {"special_tokens": list(SPECIAL.values()), "initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    core.train_from_iterator(texts, trainers.BpeTrainer(**first, **TRAINING))
    return core


@cache
def tokenizer(style):
    texts = [path.read_text() for path in sorted(STARTER_FOLDER.glob("*.*")) if path.name != "README.md"]
    core = _word_pieces(texts) if style == "wordpiece" else _byte_pairs(texts)
    if style in TEMPLATES:
        core.post_processor = processors.TemplateProcessing(
            single=TEMPLATES[style], pair="<s> $A </s> $B:1 </s>:1", special_tokens=[("<s>", 0), ("</s>", 2)]
        )
    return tf.PreTrainedTokenizerFast(tokenizer_object=core, **SPECIAL)


def save(folder, name, change=None, **overrides):
    """`change` may edit the model's weights before they are saved."""
    architecture, config, style = MODELS[name]
    model_class = getattr(tf, architecture)
    torch.manual_seed(0)
    model = model_class(model_class.config_class(**{**COMMON, **config, **overrides}))
    if change:
        with torch.no_grad():
            change(model)
    model.save_pretrained(folder)
    tokenizer(style).save_pretrained(folder)
    return folder


CHAT_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}{{ message.role }}: {{ message.content }}{{ eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


def writing_letters(model):
    """Makes a random model start its replies with A or B, depending on the question."""
    head = model.get_output_embeddings().weight
    first, second = tokenizer("plain").convert_tokens_to_ids(["A", "B"])
    head[first] *= 100_000
    head[second] = -head[first]


def save_chat(folder, name="llama", template=CHAT_TEMPLATE):
    """A sequence-to-sequence model is asked in plain text."""
    save(folder, name, writing_letters)
    return folder if name == "t5" else with_template(folder, template)


def with_template(folder, template=CHAT_TEMPLATE):
    (folder / "chat_template.jinja").write_text(template)
    return folder


def edit_json(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def constant(model):
    for parameter in model.parameters():
        parameter.zero_()
