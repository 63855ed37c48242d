"""A pass over a corpus, a shard at a time: in flat memory, resumable, here or on a cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from wordprobe.corpora.records import Sentence, Text
from wordprobe.models.devices import exact_float32
from wordprobe.progress import progress_bar
from wordprobe.storage import atomic

if TYPE_CHECKING:
    from wordprobe.models.model import Model

WRITERS = 4  # one cannot keep up with a GPU; each holds a shard in memory
Shard = list[Sentence]
Pass = Callable[["Model", Shard], dict[str, Tensor]]


@exact_float32()
def run_shards(
    job: Callable[["Model", list[Text]], dict[str, Tensor]],
    model: "Model",
    shards: dict[Path, list[Text]],
    description: str,
) -> None:
    """Save `job`'s result for each shard at its path. A shard that is there already is kept.

    Shards are written while the next ones are computed.
    """
    pending = {path: shard for path, shard in shards.items() if not path.exists()}
    total = sum(len(sentence) for shard in pending.values() for sentence in shard)
    writing: deque[Future[None]] = deque()
    with progress_bar(description, total) as advance, ThreadPoolExecutor(WRITERS) as writers:
        for path, tensors in _results(job, model, pending):
            while writing and (writing[0].done() or len(writing) == WRITERS):
                writing.popleft().result()
            writing.append(writers.submit(_write, tensors, path))
            del tensors  # so that it goes as soon as it is written
            advance(sum(map(len, pending[path])))
        for written in writing:
            written.result()


def _write(tensors: dict[str, Tensor], path: Path) -> None:
    with atomic(path) as partial:
        save_file({name: tensor.cpu() for name, tensor in tensors.items()}, partial)


def resumable(
    job: Pass, model: "Model", shards: Iterable[Shard], folder: Path, description: str
) -> Callable[[str], Tensor]:
    """Run `job` on the shards that `folder` lacks. Returns a reader of each result over all."""
    files = {folder / f"{index:05}.safetensors": shard for index, shard in enumerate(shards)}
    run_shards(job, model, files, description)

    def read(name: str) -> Tensor:
        parts = []
        for path in files:
            with safe_open(path, "pt") as file:
                parts.append(file.get_tensor(name))
        return torch.cat(parts)

    return read


def _results(
    job: Callable[["Model", list[Text]], dict[str, Tensor]],
    model: "Model",
    shards: dict[Path, list[Text]],
) -> Iterator[tuple[Path, dict[str, Tensor]]]:
    if model.compute.ray_address and shards:
        from wordprobe.models.cluster import run_on_cluster

        return run_on_cluster(job, model, shards)
    return ((path, job(model, shard)) for path, shard in shards.items())
