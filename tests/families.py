"""Tiny random models of many architectures, each with one of the toy tokenizers."""

import json
import shutil

import torch
import transformers
from safetensors.torch import load_file

SIZES = {
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "hidden_size": 32,
    "intermediate_size": 48,
    "max_position_embeddings": 80,
    "initializer_range": 0.1,
}
GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
EXPERTS = GROUPED | {"num_experts_per_tok": 2}
HYBRID = {"layer_types": ["linear_attention", "full_attention"]}
HYBRID |= {f"linear_{part}_head_dim": 8 for part in ("key", "value")}
T5 = {"d_kv": 8, "d_ff": 48, "num_decoder_layers": 1, "decoder_start_token_id": 1}
BART = {
    "decoder_layers": 1,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
}

# By model type: whose toy tokenizer it has, and what it sets beyond SIZES.
ENCODERS = {
    "albert": ("bert", {"embedding_size": 16}),
    "bert": ("bert", {}),
    "deberta": ("bert", {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}),
    "deberta-v2": ("xlmr", {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}),
    "distilbert": ("bert", {"hidden_dim": 48}),
    "electra": ("bert", {"embedding_size": 16}),
    "ernie": ("bert", {"use_task_id": True}),
    "megatron-bert": ("bert", {}),
    "modernbert": ("bert", {"local_attention": 8, "cls_token_id": 2, "sep_token_id": 3}),
    "mpnet": ("xlmr", {}),
    "roberta": ("bert", {}),
    "roformer": ("bert", {"embedding_size": 32}),
    "xlm-roberta": ("xlmr", {}),
}
ENCODER_DECODERS = {"bart": ("xlmr", BART), "mt5": ("xlmr", T5), "t5": ("xlmr", T5)}
DECODERS = {
    "bloom": ("gpt2", {}),
    "falcon": ("gpt2", {}),
    "gemma2": ("gpt2", GROUPED | {"sliding_window": 4, "attn_logit_softcapping": 0.1}),
    "gemma3_text": ("gpt2", GROUPED | {"sliding_window": 4}),
    "gpt2": ("gpt2", {}),
    "gpt_neox": ("gpt2", {}),
    "llama": ("gpt2", GROUPED),
    "mistral": ("gpt2", GROUPED | {"sliding_window": 4}),
    "mixtral": ("gpt2", EXPERTS | {"num_local_experts": 4}),
    "opt": ("gpt2", {"ffn_dim": 48, "word_embed_proj_dim": 32}),
    "qwen2": ("gpt2", GROUPED),
    "qwen3": ("gpt2", GROUPED),
    "qwen3_moe": ("gpt2", EXPERTS | {"num_experts": 4, "moe_intermediate_size": 16}),
}
OTHERS = {
    "canine": ("bert", {"num_hash_buckets": 80}),
    "convbert": ("bert", {"embedding_size": 32}),
    "gpt_oss": ("gpt2", EXPERTS | {"num_local_experts": 4}),
    "qwen3_5_text": ("gpt2", GROUPED | HYBRID),
    "xlnet": ("xlmr", {"d_inner": 48, "d_head": 8}),
}
FAMILIES = ENCODERS | ENCODER_DECODERS | DECODERS | OTHERS


def save_family(family, models, folder, auto_class=transformers.AutoModel, **changes):
    """`models` is the fixture of that name."""
    kind, settings = FAMILIES[family]
    tokenizer = transformers.AutoTokenizer.from_pretrained(models[kind])
    vocabulary = {
        "vocab_size": len(tokenizer),
        "pad_token_id": tokenizer.pad_token_id,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    settings = SIZES | vocabulary | settings | changes
    if family in ("xlnet", "t5", "mt5"):  # their positions have no limit
        del settings["max_position_embeddings"]
    torch.manual_seed(0)
    auto_class.from_config(transformers.AutoConfig.for_model(family, **settings)).save_pretrained(
        folder
    )
    tokenizer.save_pretrained(folder)
    return folder


def edit_json(path, **changes):
    """A change to None removes the key."""
    content = json.loads(path.read_text()) | changes
    removed = {key for key, value in changes.items() if value is None}
    path.write_text(json.dumps({key: content[key] for key in content.keys() - removed}))


def save_as_pickle(source, folder, tokenizer=None):
    """Only config.json, pytorch_model.bin and vocab.txt, as most Chinese encoders are published."""
    folder.mkdir()
    shutil.copyfile(source / "config.json", folder / "config.json")
    torch.save(load_file(source / "model.safetensors"), folder / "pytorch_model.bin")
    numbers = (tokenizer or transformers.AutoTokenizer.from_pretrained(source)).get_vocab()
    words = "".join(f"{word}\n" for word in sorted(numbers, key=numbers.get))
    (folder / "vocab.txt").write_text(words, encoding="utf-8")
    return folder
