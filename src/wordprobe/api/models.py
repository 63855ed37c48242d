"""Opening a model, which is kept between calls, and looking at it on single sentences."""

import re
import threading
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordprobe.api.text import StrPath, is_path
from wordprobe.corpora.records import Sentence, checked_sentences
from wordprobe.errors import WordprobeError
from wordprobe.measures.attention.view import draw_heads
from wordprobe.models.checkpoints import Checkpoint, find_checkpoint, find_tokenizer
from wordprobe.models.settings import (
    PAPER_MODEL,
    PAPER_REVISION,
    Compute,
    Loading,
    Precision,
    TokenChoice,
)
from wordprobe.project.starting import from_anywhere
from wordprobe.report.figures import Drawing, Svg
from wordprobe.settings import validated

if TYPE_CHECKING:
    from wordprobe.models.model import Model

ModelLike = StrPath | tuple[Any, Any]  # a name, a folder, or a network and its tokenizer


class _Request(NamedTuple):
    """All that decides which vectors a model gives, apart from how it is fed."""

    folder: Path
    revision: str | None
    files: dict[str, tuple[int, ...]]
    reading: dict[str, Any]
    compute: Compute


@dataclass(frozen=True)
class _Kept:
    request: _Request
    model: "Model"
    feedings: set[
        tuple[TokenChoice, bool, str | None]
    ]  # choices known to feed text as this model does


class _Slot(threading.local):
    """Room for one model. Threads share none, because reading attention alters a network."""

    kept: _Kept | None = None


_slot = _Slot()


@dataclass(frozen=True)
class ModelChoice:
    """The keyword arguments that say how a model is read, and where it runs."""

    device: str = "auto"
    trust_remote_code: bool = False
    tokens: TokenChoice = "auto"
    start_token: bool = True
    start_with: str | None = None
    precision: Precision | None = None
    tokenizer: str | Path | None = None

    def loading(self, model: ModelLike) -> Loading:
        """Unless a precision is given, files are read in float32, and a network keeps its own."""
        keys = {key: value for key, value in asdict(self).items() if key != "device"}
        precision = self.precision
        if precision is None and not is_path(model):
            from wordprobe.models.in_memory import own_precision

            precision = own_precision(model)
        lender = from_anywhere(self.tokenizer) if self.tokenizer and is_path(model) else None
        if self.tokenizer and not lender:
            raise WordprobeError(
                "A network in memory comes with its tokenizer. Give it in the pair."
            )
        return validated(Loading, keys | {"precision": precision or "float32", "tokenizer": lender})

    def open(self, model: ModelLike) -> "Model":
        return open_model(model, **asdict(self))


def checkpoint_of(
    model: ModelLike,
    loading: Loading,
    revision: str | None = None,
    tokenizer_alone: bool = False,
    revisions: dict[str, str] | None = None,
) -> Checkpoint:
    if not is_path(model):
        from wordprobe.models.in_memory import InMemory

        return InMemory.of(model, loading)
    revision = revision or (PAPER_REVISION if model == PAPER_MODEL else None)
    if tokenizer_alone:
        checkpoint = find_tokenizer(str(model), revision, loading)
    else:
        checkpoint = find_checkpoint(str(model), revision, loading, revisions)
    return replace(checkpoint, folder=checkpoint.folder.resolve())  # it outlives a `cd`


def open_model(
    model: ModelLike,
    device: str = "auto",
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    precision: Precision | None = None,
    tokenizer: str | Path | None = None,
    revision: str | None = None,
    revisions: dict[str, str] | None = None,
) -> "Model":
    """The model of the last call if it is what a new one would be, or else one in its place."""
    from wordprobe.models.model import Model

    compute = validated(Compute, {"device": device})
    choice = ModelChoice(
        device, trust_remote_code, tokens, start_token, start_with, precision, tokenizer
    )
    loading = choice.loading(model)
    reading = loading.model_dump(include={"trust_remote_code", "precision", "tokenizer"})
    checkpoint: Any = checkpoint_of(model, loading, revision, revisions=revisions)
    if not is_path(model):  # which is never kept, since its owner may change it
        if checkpoint.is_spread and device != "auto":
            raise WordprobeError("The network lies on several devices. Leave `device` out.")
        return Model(checkpoint, compute, checkpoint.network.device if device == "auto" else None)
    files = {name: _state(path) for name, path in checkpoint.named_files().items()}
    request = _Request(checkpoint.folder, checkpoint.revision, files, reading, compute)
    kept = _slot.kept if _slot.kept and _slot.kept.request == request else None
    if kept and (tokens, start_token, start_with) in kept.feedings:
        return kept.model
    opened = Model(checkpoint, compute)  # which loads no weights until it is used
    fed = opened.aligner.feeding
    if kept and fed in kept.feedings:
        kept.feedings.add((tokens, start_token, start_with))
        return kept.model
    _slot.kept = _Kept(request, opened, {(tokens, start_token, start_with), fed})
    return opened


def release_model() -> None:
    """Free the memory of the model that is kept between calls."""
    if _slot.kept:
        import torch

        _slot.kept = None
        torch.cuda.empty_cache()


def _state(path: Path) -> tuple[int, ...]:
    """What any write to a file changes. A copy can restore the mtime, but not the ctime."""
    if not path.exists():  # a broken link, which the loader will name
        return ()
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def encode(
    sentences: Iterable[str],
    *,
    model: ModelLike = PAPER_MODEL,
    layers: Iterable[int] | None = None,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    precision: Precision | None = None,
    tokenizer: str | Path | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
) -> list[NDArray[np.float32]]:
    """For each sentence an array [layers, characters, width], with a row for every character.

    `layers` come in the order given; without it all do, from the embeddings up. A character has
    the hidden state of the last token that covers it, or else that of the character before.
    """
    given = checked_sentences(sentences)
    choice = ModelChoice(
        device, trust_remote_code, tokens, start_token, start_with, precision, tokenizer
    )
    return choice.open(model).encode(given, layers)


def view_head(
    sentence: str,
    head: str,
    *,
    model: ModelLike = PAPER_MODEL,
    device: str = "auto",
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    precision: Precision | None = None,
    tokenizer: str | Path | None = None,
) -> str:
    """The paper's Figure 3 as SVG, for a head such as `3-10` and words separated by spaces.

    A notebook shows it as a picture.
    """
    place = re.fullmatch(r"(\d+)-(\d+)", head)
    if place is None or not sentence.split():
        raise WordprobeError("Give a sentence, and a head as LAYER-HEAD, such as 3-10.")
    from wordprobe.measures.attention.compute import view

    opened = open_model(
        model, device, trust_remote_code, tokens, start_token, start_with, precision, tokenizer
    )
    shown = view(opened, Sentence(tuple(sentence.split())), (int(place[1]), int(place[2])))
    return Svg(Drawing(partial(draw_heads, [("", shown)])).as_svg())
