"""Reading a model's tokenizer as its files describe it, whatever transformers would build."""

import inspect
import json
import shutil
import sys
import unicodedata
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import transformers
from transformers.models.auto.tokenization_auto import (
    TOKENIZER_MAPPING_NAMES,
    tokenizer_class_from_name,
)

from wordprobe.models.hub import SPARE_FILE
from wordprobe.models.refusals import reading, unsupported

ANY_VOCABULARY = sys.maxsize  # the size that stands in where a tokenizer is read without a model
WORD_LIST, DESCRIPTION = "vocab.txt", "tokenizer.json"
OTHER_VOCABULARIES = ("vocab.json", "*.model", "*.tiktoken")
BERT_TOKENS = {"[CLS]", "[SEP]", "[UNK]"}
# The last token of the vocabulary that most Chinese encoders share, and its id.
LANDMARK = {"##😎": 21127}
ROLES = [f"{role}_token" for role in ("unk", "cls", "sep", "pad", "mask", "bos", "eos")]
# What tokenizer_config.json and BERT's normaliser each call a setting.
STATED_TWICE = {"do_lower_case": "lowercase", "tokenize_chinese_chars": "handle_chinese_chars"}
USE_BERTS = 'put "tokenizer_class": "BertTokenizer" in its tokenizer_config.json'
ITS_OWN = "Give it the tokenizer that it was trained with."


def has_vocabulary(folder: Path) -> bool:
    is_bytes = _settings(folder).get("tokenizer_class") == "ByT5Tokenizer"
    return is_bytes or _has_any(folder, DESCRIPTION, WORD_LIST, *OTHER_VOCABULARIES)


def read_tokenizer(folder: Path, config: Any, trusted: bool) -> Any:
    with reading(folder):
        if _class_name(folder, config).startswith("RoFormerTokenizer"):
            raise unsupported(
                folder,
                "RoFormer's tokenizer first splits the text into words with jieba, so a probe "
                "would measure jieba",
                f"To feed it single characters, {USE_BERTS}.",
            )
        is_there = has_vocabulary(folder) or "auto_map" in _settings(folder)
        tokenizer = _read(folder, config, trusted) if is_there else None
    if tokenizer is None or len(tokenizer) <= len(tokenizer.all_special_ids):
        remedy = (
            "Name the model whose tokenizer it was trained with, as --tokenizer or with the key "
            "`tokenizer`. Or add that tokenizer.json or vocab.txt."
        )
        raise unsupported(folder, "it has no tokenizer", remedy)
    model: Any = tokenizer.backend_tokenizer.model if tokenizer.is_fast else None
    if (unknown := getattr(model, "unk_token", None)) and model.token_to_id(unknown) is None:
        remedy = (
            f"{WORD_LIST} must have one token on each line, and nothing else. If its special "
            "tokens have other names, give them in tokenizer_config.json."
        )
        raise unsupported(folder, f"its vocabulary lacks {unknown}", remedy)
    if tokenizer.vocab_size > config.vocab_size:
        reason = f"its tokenizer has {tokenizer.vocab_size:,} tokens, for {config.vocab_size:,} "
        raise unsupported(folder, f"{reason}embeddings", ITS_OWN)
    if (tokenizer.mask_token_id or 0) >= config.vocab_size:
        tokenizer.mask_token = None
    if config.vocab_size != ANY_VOCABULARY:
        _require_every_line(folder, config.vocab_size)
    return tokenizer


def _read(folder: Path, config: Any, trusted: bool) -> Any:
    is_berts = _is_berts(folder, config)
    named: Any = tokenizer_class_from_name(_class_name(folder, config))
    named = transformers.BertTokenizer if is_berts or named is None else named
    has_code = "auto_map" in _settings(folder)
    is_described = issubclass(named, transformers.TokenizersBackend) and not has_code
    if is_described and (folder / DESCRIPTION).exists():
        return _as_described(folder, named)
    if is_berts:
        return named.from_pretrained(folder, **guessed_settings(folder, config))
    built = transformers.AutoTokenizer.from_pretrained(
        folder, config=config, trust_remote_code=trusted
    )
    pieces = folder / built.vocab_files_names.get("vocab_file", "")
    return _as_trained(built, pieces) if built.is_fast and pieces.suffix == ".model" else built


def _as_described(folder: Path, named: Any) -> Any:
    """tokenizer.json as it is. The `named` class only says which tokens have which roles."""
    tokenizer = transformers.TokenizersBackend.from_pretrained(folder)
    backend, stated = tokenizer.backend_tokenizer, _settings(folder)
    unknown = getattr(backend.model, "unk_token", None)
    with suppress(Exception):  # a Unigram model tells its unknown token only by using it
        (found,) = backend.model.tokenize("\U0010ffff")
        unknown = backend.id_to_token(found.id)
    usual = [inspect.signature(c.__init__).parameters for c in (named, transformers.BertTokenizer)]
    for role in (role for role in ROLES if getattr(tokenizer, role) is None and role not in stated):
        for token in (given[role].default for given in usual if role in given):
            if isinstance(token, str) and backend.token_to_id(token) is not None:
                setattr(tokenizer, role, token)
                break
    if unknown and backend.token_to_id(unknown) is not None:
        tokenizer.unk_token = unknown
    for key, name in STATED_TWICE.items():
        if key in stated and stated[key] != getattr(backend.normalizer, name, stated[key]):
            reason = f'"{key}" in its tokenizer_config.json contradicts "{name}" in {DESCRIPTION}'
            raise unsupported(folder, reason, "Set both to what the model was trained with.")
    return tokenizer


def _as_trained(built: Any, file: Path) -> Any:
    """A tokenizer that cuts text as sentencepiece does with `file`. A class may cut otherwise."""
    from sentencepiece import SentencePieceProcessor
    from transformers.convert_slow_tokenizer import import_protobuf

    try:
        pieces = SentencePieceProcessor(model_file=str(file))
    except RuntimeError:  # tiktoken's files have the same name
        return built
    if (marks := _settings(file.parent).get("add_prefix_space")) is not None:
        described = import_protobuf().ModelProto.FromString(file.read_bytes())
        described.normalizer_spec.add_dummy_prefix = marks
        pieces = SentencePieceProcessor(model_proto=described.SerializeToString())
    listed = pieces.id_to_piece(list(range(len(pieces))))
    # Some classes lower-case and strip accents first, as their makers did.
    plain = [p for p in listed if p.isalpha() and p == unicodedata.normalize("NFKD", p).lower()]
    text = "".join(plain[:: len(plain) // 200 + 1])
    trials = [text, f"１，{text[::-1]}"]
    wanted = [built.convert_tokens_to_ids(pieces.encode(t, out_type=str)) for t in trials]
    if built(trials, add_special_tokens=False).input_ids == wanted:
        return built
    with TemporaryDirectory() as scratch:
        Path(scratch, "tokenizer.model").write_bytes(pieces.serialized_model_proto())
        for path in file.parent.glob("*token*.json"):
            shutil.copy(path, scratch)
        exact = transformers.TokenizersBackend.from_pretrained(scratch, **built.special_tokens_map)
    exact.backend_tokenizer.post_processor = built.backend_tokenizer.post_processor
    if exact(trials, add_special_tokens=False).input_ids != wanted:
        reason = f"its {type(built).__name__} does not split text as {file.name} does"
        raise unsupported(file.parent, reason, f"Add a {DESCRIPTION} that does.")
    return exact


def _require_every_line(folder: Path, embeddings: int) -> None:
    """A token's id in vocab.txt is its line, so a lost line shifts all the ids after it."""
    if not (folder / WORD_LIST).exists() or _has_any(folder, DESCRIPTION, *OTHER_VOCABULARIES):
        return
    words = _words(folder)
    stated = LANDMARK | _settings(folder, "added_tokens.json")
    added = _settings(folder).get("added_tokens_decoder", {})
    stated |= {token["content"]: int(number) for number, token in added.items()}
    spare = embeddings - len(words)
    is_last_stated = stated.get(words[-1]) == len(words) - 1
    is_next_stated = any(
        n == len(words) for t, n in stated.items() if t not in LANDMARK and t not in words
    )
    is_declared = (folder / SPARE_FILE).exists() and str(spare).encode() in (
        folder / SPARE_FILE
    ).read_bytes().split()
    if spare > 0 and not (is_last_stated or is_next_stated or is_declared):
        raise unsupported(
            folder,
            f"its {WORD_LIST} has {len(words):,} lines, for {embeddings:,} embeddings. If lines "
            "were lost from it, every later token would get another's vector",
            f"Get a new copy. If the last {spare:,} embeddings are only spare, write {spare} in a "
            f"file {SPARE_FILE} in that folder.",
        )


def guessed_settings(folder: Path, config: Any) -> dict[str, bool]:
    """How to normalise, going by the vocabulary. Empty if the files settle that themselves."""
    is_stated = (folder / DESCRIPTION).exists() or "do_lower_case" in _settings(folder)
    if is_stated or not _is_berts(folder, config):
        return {}
    words = [word.removeprefix("##") for word in _words(folder)]
    is_lower = all(word.islower() for word in words if word.isascii() and word.isalpha())
    # Stripping accents also takes the voicing marks from kana, and the vowels from Thai.
    marks = (unicodedata.category(c) == "Mn" for c in unicodedata.normalize("NFD", "".join(words)))
    has_marks = any(marks) or not unicodedata.is_normalized("NFD", "".join(words))
    strips = _settings(folder).get("strip_accents")
    strips = is_lower and not has_marks if strips is None else strips
    return {"do_lower_case": is_lower, "strip_accents": strips}


def _is_berts(folder: Path, config: Any) -> bool:
    """Chinese ALBERT, RoBERTa and GPT-2 use BERT's tokenizer, whatever their type suggests."""
    if not (folder / WORD_LIST).exists() or _has_any(folder, *OTHER_VOCABULARIES):
        return False
    if "auto_map" in _settings(folder) or not BERT_TOKENS.issubset(_words(folder)):
        return False
    named: Any = tokenizer_class_from_name(_class_name(folder, config))
    if named is None or named is transformers.BertTokenizer:
        return True
    if _stated_class(folder, config) and (folder / DESCRIPTION).exists():
        return False
    return WORD_LIST not in named.vocab_files_names.values()


def _stated_class(folder: Path, config: Any) -> str | None:
    return _settings(folder).get("tokenizer_class") or getattr(config, "tokenizer_class", None)


def _class_name(folder: Path, config: Any) -> str:
    name = _stated_class(folder, config) or TOKENIZER_MAPPING_NAMES.get(config.model_type)
    return name or "BertTokenizer"


def _settings(folder: Path, name: str = "tokenizer_config.json") -> dict[str, Any]:
    path = folder / name
    return json.loads(path.read_bytes()) if path.exists() else {}


def _words(folder: Path) -> list[str]:
    return (folder / WORD_LIST).read_text(encoding="utf-8").removesuffix("\n").split("\n")


def _has_any(folder: Path, *patterns: str) -> bool:
    return any(any(folder.glob(pattern)) for pattern in patterns)
