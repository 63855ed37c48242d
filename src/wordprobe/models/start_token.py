"""The token that begins a decoder's text: the start of a document, and never of a chat's turn."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wordprobe.storage import Stored

if TYPE_CHECKING:
    from wordprobe.models.checkpoints import Checkpoint

START_FILE = "wordprobe.json"
# What pretraining puts between documents, in the vocabularies that have such a token.
DOCUMENT_MARKS = (
    *("<|begin_of_text|>", "<|startoftext|>", "<|endoftext|>", "<|end_of_text|>"),
    *("<bos>", "<s>", "<eos>", "</s>"),
)
TURN_MARK = re.compile(
    r"im_(start|end|sep)|turn|header|role|user|human|assistant|system|\binst\b"
    r"|\beo[tmah](\b|_id)|^<\|(start|end|return|call)\|>$",
    re.IGNORECASE,
)


class InheritedStart(Stored):
    """Kept beside a checkpoint whose parent begins its text otherwise than its own files say."""

    start_with: str


def is_turn_mark(token: str) -> bool:
    return bool(TURN_MARK.search(token))


def document_start(checkpoint: "Checkpoint", tokenizer: Any, config: Any) -> str | None:
    """The parent's token, or the one that begins a document, or that ends the one before."""
    special = {
        n: token.content for n, token in tokenizer.added_tokens_decoder.items() if token.special
    }
    # Chat tuning changes which token a tokenizer calls its first or its last.
    candidates = [tokenizer.bos_token, special.get(getattr(config, "bos_token_id", None))]
    marks = [mark for mark in DOCUMENT_MARKS if mark in special.values()]
    candidates += [tokenizer.eos_token] if tokenizer.eos_token in marks else marks
    candidates.append(tokenizer.eos_token)
    own = (token for token in candidates if token and not is_turn_mark(token))
    for token in (inherited_start(checkpoint), *own):
        if token and token_id(token, tokenizer, config) is not None:
            return token
    return None


def inherited_start(checkpoint: "Checkpoint") -> str | None:
    """The token that is kept beside the checkpoint, or else that of an adapter's base."""
    if (checkpoint.folder / START_FILE).is_file():
        return InheritedStart.load(checkpoint.folder / START_FILE).start_with
    base = checkpoint.base
    if base and checkpoint.tokenizer_folder == base.tokenizer_folder:
        return inherited_start(base)
    return document_start(base, base.tokenizer(), base.config()) if base else None


def keep_start(folder: Path, token: str) -> None:
    """Make `token` the start token of the checkpoint that was just written in `folder`."""
    InheritedStart(start_with=token).save(folder / START_FILE)


def token_id(token: str, tokenizer: Any, config: Any) -> int | None:
    """None unless the vocabulary has the token, and the model has an embedding for it."""
    number = tokenizer.convert_tokens_to_ids(token)
    is_known = number is not None and tokenizer.convert_ids_to_tokens(number) == token
    return number if is_known and number < config.vocab_size else None
