"""Reading a model's tokenizer, also from a bare vocab.txt."""

import json
from pathlib import Path
from typing import Any

import transformers
from transformers.models.auto.tokenization_auto import (
    TOKENIZER_MAPPING_NAMES,
    tokenizer_class_from_name,
)

from wordprobe.models.refusals import reading, unsupported

WORD_LIST = "vocab.txt"
OTHER_VOCABULARIES = ("vocab.json", "*.model", "*.tiktoken")
BERT_TOKENS = {"[CLS]", "[SEP]", "[UNK]"}
USE_BERTS = 'put "tokenizer_class": "BertTokenizer" in its tokenizer_config.json'


def has_vocabulary(folder: Path) -> bool:
    return _has_any(folder, "tokenizer.json", WORD_LIST, *OTHER_VOCABULARIES)


def read_tokenizer(folder: Path, config: Any, trusted: bool) -> Any:
    with reading(folder):
        if _class_name(folder, config).startswith("RoFormerTokenizer"):
            raise unsupported(
                folder,
                "RoFormer's tokenizer first cuts the text into words with jieba, so a probe would "
                "measure jieba",
                f"To feed it single characters, {USE_BERTS}.",
            )
        if _is_berts(folder, config):
            guess = guessed_lower_case(folder, config)
            options: Any = {} if guess is None else {"do_lower_case": guess}
            tokenizer = transformers.BertTokenizer.from_pretrained(folder, **options)
        else:
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, config=config, trust_remote_code=trusted
            )
    if len(tokenizer) <= len(tokenizer.all_special_ids) or not has_vocabulary(folder):
        remedy = "Add the tokenizer.json or vocab.txt that it was trained with."
        raise unsupported(folder, "it has no tokenizer", remedy)
    if not tokenizer.is_fast:
        reason = f"its {type(tokenizer).__name__} gives no character offsets"
        raise unsupported(folder, reason, f"If it has BERT's kind of vocab.txt, {USE_BERTS}.")
    model = tokenizer.backend_tokenizer.model
    if (unknown := getattr(model, "unk_token", None)) and model.token_to_id(unknown) is None:
        remedy = (
            f"{WORD_LIST} must have one token on each line, and nothing else. If its special "
            "tokens have other names, give them in tokenizer_config.json."
        )
        raise unsupported(folder, f"its vocabulary lacks {unknown}", remedy)
    if tokenizer.vocab_size > config.vocab_size:
        reason = f"its tokenizer has {tokenizer.vocab_size:,} tokens, for {config.vocab_size:,} "
        remedy = "Give it the tokenizer that it was trained with."
        raise unsupported(folder, f"{reason}embeddings", remedy)
    return tokenizer


def guessed_lower_case(folder: Path, config: Any) -> bool | None:
    """Whether to lower-case, going by the vocabulary. None if the files settle that themselves."""
    is_stated = (folder / "tokenizer.json").exists() or "do_lower_case" in _settings(folder)
    if is_stated or not _is_berts(folder, config):
        return None
    return all(word.islower() for word in _words(folder) if word.isascii() and word.isalpha())


def _is_berts(folder: Path, config: Any) -> bool:
    """Chinese ALBERT, RoBERTa and GPT-2 use BERT's tokenizer, whatever their type suggests."""
    if not (folder / WORD_LIST).exists() or _has_any(folder, *OTHER_VOCABULARIES):
        return False
    if "auto_map" in _settings(folder) or not BERT_TOKENS.issubset(_words(folder)):
        return False
    named: Any = tokenizer_class_from_name(_class_name(folder, config))
    if named is None or named is transformers.BertTokenizer:
        return True
    if _stated_class(folder, config) and (folder / "tokenizer.json").exists():
        return False
    return WORD_LIST not in named.vocab_files_names.values()


def _stated_class(folder: Path, config: Any) -> str | None:
    return _settings(folder).get("tokenizer_class") or getattr(config, "tokenizer_class", None)


def _class_name(folder: Path, config: Any) -> str:
    name = _stated_class(folder, config) or TOKENIZER_MAPPING_NAMES.get(config.model_type)
    return name or "BertTokenizer"


def _settings(folder: Path) -> dict[str, Any]:
    path = folder / "tokenizer_config.json"
    return json.loads(path.read_bytes()) if path.exists() else {}


def _words(folder: Path) -> list[str]:
    return (folder / WORD_LIST).read_text(encoding="utf-8").split("\n")


def _has_any(folder: Path, *patterns: str) -> bool:
    return any(any(folder.glob(pattern)) for pattern in patterns)
