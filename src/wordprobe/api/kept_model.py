"""The last model that was used, kept so that the next call need not load it again."""

import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wordprobe.models.settings import Compute, Loading, TokenChoice

if TYPE_CHECKING:
    from wordprobe.models.checkpoints import Checkpoint
    from wordprobe.models.model import Model


class _Request(NamedTuple):
    """All that decides which vectors an encoder gives, apart from the choice of tokens."""

    folder: Path
    revision: str | None
    files: dict[str, tuple[int, ...]]
    loading: Loading
    compute: Compute


@dataclass(frozen=True)
class _Kept:
    request: _Request
    encoder: "Model"
    token_choices: set[TokenChoice]  # those known to feed text as this encoder does


class _Slot(threading.local):
    """Room for one model. Threads share none, because reading attention alters a network."""

    kept: _Kept | None = None


_slot = _Slot()


def kept_encoder(checkpoint: "Checkpoint", compute: Compute) -> "Model":
    """The kept encoder if it is what a new one would be. Otherwise a new one, in its place."""
    from wordprobe.models.model import Model

    checkpoint = replace(checkpoint, folder=checkpoint.folder.resolve())  # it outlives a `cd`
    request, tokens = _request(checkpoint, compute), checkpoint.loading.tokens
    kept = _slot.kept if _slot.kept and _slot.kept.request == request else None
    if kept and tokens in kept.token_choices:
        return kept.encoder
    encoder = Model(checkpoint, compute)  # which loads no weights until it is used
    fed: TokenChoice = "characters" if encoder.aligner.by_character else "own"
    if kept and fed in kept.token_choices:
        kept.token_choices.add(tokens)
        return kept.encoder
    _slot.kept = _Kept(request, encoder, {tokens, fed})
    return encoder


def release_model() -> None:
    """Free the memory of the model that is kept between calls."""
    if _slot.kept:
        import torch

        _slot.kept = None
        torch.cuda.empty_cache()


def _request(checkpoint: "Checkpoint", compute: Compute) -> _Request:
    files = {name: _state(path) for name, path in checkpoint.named_files().items()}
    loading = checkpoint.loading.model_copy(update={"tokens": "auto"})
    return _Request(checkpoint.folder, checkpoint.revision, files, loading, compute)


def _state(path: Path) -> tuple[int, ...]:
    """What any write to a file changes. A copy can restore the mtime, but not the ctime."""
    if not path.exists():  # a broken link, which the loader will name
        return ()
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
