"""Frozen vectors, a shard at a time: from a dump on disk, or straight from the model."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from wordprobe import layout
from wordprobe.corpora.records import Splits, make_shards
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job
from wordprobe.keys import Features
from wordprobe.models.settings import Tokenization
from wordprobe.models.shards import Shard, run_shards
from wordprobe.scores.examples import examples_like
from wordprobe.storage import Stored, require_space

if TYPE_CHECKING:
    from wordprobe.models.model import Model

INFO_FILE, EXAMPLES = "dump.json", "examples"


class DumpInfo(Stored):
    layers: list[int]
    depth: int
    width: int
    dtype: str
    stored: bool
    by_character: bool
    causal: bool
    shards: dict[str, list[int]]  # the number of sentences in each shard of each split
    unknown: list[int]  # [UNK] characters in each test sentence
    tokenization: Tokenization | None = None  # of the test sentences
    examples: list[list[str]] = []  # sentences of our own, in one more shard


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
            raise WordprobeError(
                f"{path} is missing or damaged. Compute the hidden states again."
            ) from error


class LiveVectors:
    """The very vectors that a dump would hold, computed each time that they are asked for."""

    def __init__(self, model: "Model", splits: Splits, info: DumpInfo) -> None:
        self._model = model
        self._shards = _split_shards(splits)
        self.info = info

    def shard(self, split: str, index: int, layers: Sequence[int]) -> list[Tensor]:
        shard = self._shards[split][index]
        return list(_encode(list(layers), self.info.dtype, self._model, shard).values())


def layer_blocks(vectors: Vectors, split: str, layer: int) -> Iterator[Tensor]:
    for index in range(len(vectors.info.shards[split])):
        yield vectors.shard(split, index, [layer])[0]


def write_dump(model: "Model", splits: Splits, settings: Features, folder: Path) -> None:
    """Shards that `folder` holds already are kept, so a dump that was killed can go on."""
    aligner = model.aligner
    shards = _split_shards(splits)
    alike = examples_like(sentence for part in splits.values() for sentence in part)
    examples = [sentence for sentence in alike if not aligner.tokens(sentence.text).unknown]
    test_texts = [sentence.text for sentence in splits["test"]]
    info = DumpInfo(
        layers=model.layers(settings.layers),
        depth=model.depth,
        width=model.width,
        dtype=settings.dtype,
        stored=settings.store,
        by_character=aligner.by_character,
        causal=model.causal,
        shards={split: [len(shard) for shard in parts] for split, parts in shards.items()},
        unknown=[aligner.tokens(text).unknown for text in test_texts],
        tokenization=aligner.tokenization(test_texts),
        examples=[list(sentence.words) for sentence in examples],
    )
    if settings.store:
        shards[EXAMPLES] = [examples] if examples else []
        files = {
            folder / _shard_file(split, index): shard
            for split, parts in shards.items()
            for index, shard in enumerate(parts)
        }
        pending = [shard for path, shard in files.items() if not path.exists()]
        characters = sum(len(sentence) for shard in pending for sentence in shard)
        size = characters * len(info.layers) * info.width * getattr(torch, info.dtype).itemsize
        require_space(folder, size, "lower the corpus's `characters`, or set `features.layers`")
        run_shards(partial(_encode, info.layers, info.dtype), model, files, "Features")
    info.save(folder / INFO_FILE)


def _split_shards(splits: Splits) -> dict[str, list[Shard]]:
    return {split: list(make_shards(sentences)) for split, sentences in splits.items()}


def _encode(layers: list[int], dtype: str, model: "Model", shard: Shard) -> dict[str, Tensor]:
    texts = [sentence.text for sentence in shard]
    vectors = model.as_stored(texts, layers, getattr(torch, dtype), may_stay=True)
    return dict(zip(map(str, layers), vectors, strict=True))


def _shard_file(split: str, index: int) -> str:
    return f"{split}-{index:05}.safetensors"


def write_dumps(job: Job, features: Features) -> Path:
    """A dump for each of the model's seeds or draws, among the unfinished work."""
    for index, checkpoint in enumerate(job.runs()):
        model = job.open_model(checkpoint)
        write_dump(model, job.corpus.splits, features, layout.run(job.shared_work, index))
        del model  # or two would be held at once
    return job.shared_work
