"""Frozen vectors, a shard at a time: from a dump on disk, or straight from the encoder."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from wordprobe.analyses.probe.dumps import DumpInfo
from wordprobe.analyses.probe.settings import Features
from wordprobe.corpora.records import Splits
from wordprobe.errors import WordprobeError
from wordprobe.models.shards import Shard, make_shards, run_shards
from wordprobe.storage import require_space

if TYPE_CHECKING:  # transformers takes seconds to import, and a probe on a dump needs none
    from wordprobe.models.model import Model

INFO_FILE = "dump.json"


class Vectors(Protocol):
    info: DumpInfo

    def shard(self, split: str, index: int, layers: Sequence[int]) -> list[Tensor]:
        """For each layer, [characters, width]."""


class Dump:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.info = DumpInfo.load(folder / INFO_FILE)

    def shard(self, split: str, index: int, layers: Sequence[int]) -> list[Tensor]:
        path = self._folder / _shard_file(split, index)
        try:
            with safe_open(path, "pt") as file:
                return [file.get_tensor(str(layer)) for layer in layers]
        except (OSError, SafetensorError) as error:
            raise WordprobeError(f"{path} is missing or damaged. Make the dump again.") from error


class LiveVectors:
    """The very vectors that a dump would hold, computed each time that they are asked for."""

    def __init__(self, encoder: "Model", splits: Splits, info: DumpInfo) -> None:
        self._encoder = encoder
        self._shards = _split_shards(splits)
        self.info = info

    def shard(self, split: str, index: int, layers: Sequence[int]) -> list[Tensor]:
        shard = self._shards[split][index]
        return list(_encode(list(layers), self.info.dtype, self._encoder, shard).values())


def layer_blocks(vectors: Vectors, split: str, layer: int) -> Iterator[Tensor]:
    for index in range(len(vectors.info.shards[split])):
        yield vectors.shard(split, index, [layer])[0]


def write_dump(encoder: "Model", splits: Splits, settings: Features, folder: Path) -> None:
    """Shards that `folder` holds already are kept, so a dump that was killed can go on."""
    aligner = encoder.aligner
    shards = _split_shards(splits)
    test_texts = [sentence.text for sentence in splits["test"]]
    info = DumpInfo(
        layers=encoder.layers(settings.layers),
        depth=encoder.depth,
        width=encoder.width,
        dtype=settings.dtype,
        stored=settings.store,
        by_character=aligner.by_character,
        causal=encoder.causal,
        shards={split: [len(shard) for shard in parts] for split, parts in shards.items()},
        unknown=[aligner.tokens(text).unknown for text in test_texts],
        tokenization=aligner.tokenization(test_texts),
    )
    if settings.store:
        files = {
            folder / _shard_file(split, index): shard
            for split, parts in shards.items()
            for index, shard in enumerate(parts)
        }
        pending = [shard for path, shard in files.items() if not path.exists()]
        characters = sum(len(sentence) for shard in pending for sentence in shard)
        size = characters * len(info.layers) * info.width * getattr(torch, info.dtype).itemsize
        require_space(folder, size, "lower the corpus's `characters`, or set `features.layers`")
        run_shards(partial(_encode, info.layers, info.dtype), encoder, files, "Features")
    info.save(folder / INFO_FILE)


def _split_shards(splits: Splits) -> dict[str, list[Shard]]:
    return {split: list(make_shards(sentences)) for split, sentences in splits.items()}


def _encode(layers: list[int], dtype: str, encoder: "Model", shard: Shard) -> dict[str, Tensor]:
    texts = [sentence.text for sentence in shard]
    vectors = encoder.vectors(texts, layers, getattr(torch, dtype), may_stay=True)
    return dict(zip(map(str, layers), vectors, strict=True))


def _shard_file(split: str, index: int) -> str:
    return f"{split}-{index:05}.safetensors"
