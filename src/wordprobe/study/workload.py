"""What `plan` knows of the work ahead: the sizes of data and model, and this machine's speed."""

import time
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from wordprobe.config import Params
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.splits import PreparedCorpus, prepare_corpus
from wordprobe.encoder.checkpoints import Checkpoint, find_model
from wordprobe.encoder.preflight import find_at_hand, try_model
from wordprobe.encoder.settings import Loading

EFFICIENCY = 0.8  # of the forward pass, against bare matrix products

if TYPE_CHECKING:
    from wordprobe.study.analysis import ModelMaker


class Cost(NamedTuple):
    seconds: float = 0
    bytes: float = 0
    passing_bytes: float = 0  # freed when the stage ends


class Workload:
    def __init__(
        self,
        params: Params,
        loading: Loading,
        finder: SourceFinder,
        makers: Mapping[str, "ModelMaker"],
    ) -> None:
        self.params, self.finder, self._source = params, finder, params.model
        self._loading, self._makers = loading, makers
        self._corpora: dict[str, PreparedCorpus] = {}

    def of_further_model(self, name: str, loading: Loading) -> "Workload":
        other = Workload(self.params, loading, self.finder, self._makers)
        other._source, other._corpora = self.params.source_of(name), self._corpora
        return other

    def corpus(self, name: str) -> PreparedCorpus:
        if name not in self._corpora:
            settings = self.params.corpus[name]
            self._corpora[name] = prepare_corpus(settings, self.params.seed, self.finder)
        return self._corpora[name]

    def checkpoints(self, model: str) -> int:
        return self._makers[model].checkpoints(self.params, model) if model in self._makers else 1

    def steps(self, model: str) -> int:
        """How many checkpoints are kept on the way to each of the model's."""
        return (
            len(list(self._makers[model].steps(self.params, model))) if model in self._makers else 0
        )

    def forward_seconds(self, tokens: float) -> float:
        # A layer has 12 width² weights, and each costs a multiplication and an addition.
        operations = 24 * self.config.num_hidden_layers * self.config.hidden_size**2
        return float(tokens * operations / (EFFICIENCY * self._operations_per_second))

    @cached_property
    def checkpoint(self) -> Checkpoint:
        wanted = (self._source, self._loading, self.finder.home)
        checkpoint = find_at_hand(*wanted)
        if checkpoint is None:  # so the project's check could not try it
            checkpoint = find_model(*wanted)
            try_model(checkpoint)
        return checkpoint

    @cached_property
    def config(self) -> Any:
        return self.checkpoint.config()

    @property
    def model_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.checkpoint.files())

    @cached_property
    def _operations_per_second(self) -> float:
        import torch

        from wordprobe.encoder.devices import choose_device

        precision = self._loading.precision
        device = choose_device(self.params.compute.device, precision)
        size = 1536 if device.type == "cpu" else 4096
        square = torch.rand(size, size, device=device, dtype=getattr(torch, precision))
        times = []
        for _ in range(6):
            start = time.perf_counter()
            (square @ square)[0, 0].item()
            times.append(time.perf_counter() - start)
        return 2 * size**3 / min(times)
