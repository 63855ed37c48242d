"""What the one-off commands share: taking text, and opening a model."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from wordprobe.api.kept_model import kept_encoder
from wordprobe.api.outputs import Owner
from wordprobe.corpora.reading import read_sentences, require_segmented
from wordprobe.corpora.records import Sentence
from wordprobe.corpora.text import read_document
from wordprobe.errors import WordprobeError
from wordprobe.models.settings import (
    PAPER_MODEL,
    PAPER_REVISION,
    Compute,
    Loading,
    Precision,
    TokenChoice,
)
from wordprobe.params import validated
from wordprobe.storage import digest

if TYPE_CHECKING:
    from wordprobe.models.model import Model

StrPath = str | Path
SURROGATE = re.compile(r"[\ud800-\udfff]")


def read_corpus(file: StrPath, format: str | None, encoding: str | None) -> list[Sentence]:
    sentences = read_sentences(read_document(Path(file), encoding), format)
    require_segmented(sentences, str(file))
    return sentences


def owner(command: str, encoder: "Model", corpus: Iterable[Sentence] = ()) -> Owner:
    words = [sentence.words for sentence in corpus]
    return Owner(command=command, model=digest(encoder.checkpoint.hashes), corpus=digest(words))


def checked_sentences(sentences: Iterable[str]) -> list[str]:
    """A caller's sentences as a list. A bare string is one sentence."""
    if isinstance(sentences, str):
        sentences = [sentences]
    if not isinstance(sentences, Iterable):
        raise WordprobeError("Give `sentences` as a list of strings.")
    listed = list(sentences)
    for number, sentence in enumerate(listed):
        if not isinstance(sentence, str):
            raise WordprobeError(
                f"sentences[{number}] has the type {type(sentence).__name__}. Give each sentence "
                'as a string, such as "".join(words).'
            )
        if SURROGATE.search(sentence):
            raise WordprobeError(
                f"sentences[{number}] holds bytes that were not decoded. Read its file with the "
                "right encoding."
            )
    return listed


def budget(max_chars: int | None) -> int | None:
    if max_chars is not None and max_chars < 1:
        raise WordprobeError("--max-chars must be 1 or more.")
    return max_chars


def open_model(
    model: StrPath,
    device: str,
    trust_remote_code: bool,
    revision: str | None = None,
    tokens: TokenChoice = "auto",
    start_token: bool = False,
    precision: Precision = "float32",
) -> "Model":
    """The model as an encoder, which is that of the last call if nothing has changed."""
    from wordprobe.models.checkpoints import find_checkpoint

    compute = validated(Compute, {"device": device})
    revision = revision or (PAPER_REVISION if model == PAPER_MODEL else None)
    loading = validated(
        Loading,
        {
            "trust_remote_code": trust_remote_code,
            "precision": precision,
            "tokens": tokens,
            "start_token": start_token,
        },
    )
    return kept_encoder(find_checkpoint(str(model), revision, loading), compute)
