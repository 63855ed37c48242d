"""What the one-off commands share: reading a corpus, and opening a model."""

from pathlib import Path
from typing import TYPE_CHECKING

from wordprobe.corpora.reading import read_sentences, require_segmented
from wordprobe.corpora.records import Sentence
from wordprobe.corpora.text import read_document
from wordprobe.encoder.settings import Compute, Loading, TokenChoice
from wordprobe.encoder.snapshot import PAPER_MODEL, PAPER_REVISION
from wordprobe.errors import WordprobeError
from wordprobe.params import validated

if TYPE_CHECKING:
    from wordprobe.encoder.model import Encoder

StrPath = str | Path


def read_corpus(file: StrPath, format: str | None, encoding: str | None) -> list[Sentence]:
    sentences = read_sentences(read_document(Path(file), encoding), format)
    require_segmented(sentences, str(file))
    return sentences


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
) -> "Encoder":
    from wordprobe.encoder.checkpoints import find_checkpoint
    from wordprobe.encoder.model import Encoder

    compute = validated(Compute, {"device": device})
    revision = revision or (PAPER_REVISION if model == PAPER_MODEL else None)
    loading = validated(
        Loading,
        {"trust_remote_code": trust_remote_code, "tokens": tokens, "start_token": start_token},
    )
    return Encoder(find_checkpoint(str(model), revision, loading), compute)
