"""What `plan` knows of the work ahead: the sizes of data and model, and this machine's speed."""

import hashlib
import tempfile
import time
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from wordprobe.config import Params
from wordprobe.corpora.records import within_budget
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.splits import PreparedCorpus, prepare_corpus
from wordprobe.corpora.tasks import PreparedTask, prepare_task
from wordprobe.models.checkpoints import Checkpoint, find_at_hand, find_model
from wordprobe.models.model import try_model
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.settings import Loading
from wordprobe.study.stopwatch import seconds_each, seconds_of

if TYPE_CHECKING:
    from wordprobe.models.model import Model
    from wordprobe.study.analysis import ModelMaker

T = TypeVar("T")
FIRST_TRIAL = 500  # characters
TEXT_TRIAL = 300_000  # characters, for work that needs no model
HASH_TRIAL = 2**25  # bytes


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
        self._of_text: dict[Hashable, Any] = {}
        self._of_model: dict[Hashable, Any] = {}
        self.preparing_seconds: dict[tuple[str, str], float] = {}  # by kind of stage and name

    def of_further_model(self, name: str, loading: Loading) -> "Workload":
        other = Workload(self.params, loading, self.finder, self._makers)
        other._source, other._of_text = self.params.source_of(name), self._of_text
        other.preparing_seconds = self.preparing_seconds
        return other

    def once(self, key: Hashable, trial: Callable[[], T], needs_model: bool = True) -> T:
        """What `trial` gave the first time that it ran under this key, for this model."""
        known = self._of_model if needs_model else self._of_text
        if key not in known:
            known[key] = trial()
        return known[key]

    def corpus(self, name: str) -> PreparedCorpus:
        settings, seed = self.params.corpus[name], self.params.seed
        return self._prepared("corpus", name, lambda: prepare_corpus(settings, seed, self.finder))

    def task(self, name: str) -> PreparedTask:
        task, seed = self.params.task[name], self.params.seed
        return self._prepared(
            "task", name, lambda: prepare_task(task.kind, task.data, seed, self.finder)
        )

    def checkpoints(self, model: str) -> int:
        return self._makers[model].checkpoints(self.params, model) if model in self._makers else 1

    def steps(self, model: str) -> int:
        """How many checkpoints are kept on the way to each of the model's."""
        return (
            len(list(self._makers[model].steps(self.params, model))) if model in self._makers else 0
        )

    def passes(self, requirement: Callable[["Model"], object]) -> bool:
        """Whether the model can have a measure. If not, its stage ends at once."""
        try:
            requirement(self.encoder)
        except CannotMeasureError:
            return False
        return True

    def forward_seconds(self, corpus: str, characters: float) -> float:
        """To encode that many characters of a corpus, through all layers."""
        return characters * self.once(("forward", corpus), lambda: self._forward_rate(corpus))

    def reading_seconds(self, corpus: str, characters: float) -> float:
        """To load that many characters of a prepared corpus, or to save them."""
        rate = self.once(("reading", corpus), lambda: self._reading_rate(corpus), needs_model=False)
        return characters * rate

    def hashing_seconds(self, size: float) -> float:
        def rate() -> float:
            return seconds_of(lambda: hashlib.md5(bytes(HASH_TRIAL))) / HASH_TRIAL

        return size * self.once("hashing", rate, needs_model=False)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        wanted = (self._source, self._loading, self.finder.home)
        checkpoint = find_at_hand(*wanted)
        if checkpoint is None:  # so the project's check could not try it
            checkpoint = find_model(*wanted)
            try_model(checkpoint)
        return checkpoint

    @cached_property
    def encoder(self) -> "Model":
        """Loaded, and on this machine even if the study is for a cluster."""
        from wordprobe.models.model import Model

        compute = self.params.compute
        if compute.ray_address:
            compute = compute.model_copy(update={"ray_address": None, "device": "auto"})
        encoder = Model(self.checkpoint, compute)
        encoder.check()
        return encoder

    def unload(self) -> None:
        """Free the model's memory. It is loaded again if a further trial needs it."""
        vars(self).pop("encoder", None)

    @cached_property
    def config(self) -> Any:
        return self.checkpoint.config()

    @property
    def model_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.checkpoint.files())

    def _prepared(self, kind: str, name: str, prepare: Callable[[], T]) -> T:
        start = time.perf_counter()
        prepared = self.once((kind, name), prepare, needs_model=False)
        self.preparing_seconds.setdefault((kind, name), time.perf_counter() - start)
        return prepared

    def _forward_rate(self, corpus: str) -> float:
        import torch

        from wordprobe.models.shards import SHARD_CHARACTERS, make_shards

        encoder, prepared = self.encoder, self.corpus(corpus)

        def sample(size: int) -> list[list[str]]:
            return list(make_shards(s.text for s in within_budget(prepared.splits["train"], size)))

        def encode(size: int) -> int:
            shards = sample(size)
            for shard in shards:
                encoder.vectors(shard, encoder.layers(None), torch.float32)
            return sum(map(encoder.tokens_computed, shards))

        # A small trial has far more padding than a whole shard, so it is timed by the token.
        shard = sample(SHARD_CHARACTERS)[0]
        tokens_each = encoder.tokens_computed(shard) / sum(map(len, shard))
        return tokens_each * seconds_each(encode, FIRST_TRIAL, prepared.summary.characters[0])

    def _reading_rate(self, corpus: str) -> float:
        from wordprobe.corpora.prepared import load_sentences, write_sentences

        sample = within_budget(self.corpus(corpus).for_attention, TEXT_TRIAL)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "sample.parquet")
            write_sentences(path, sample)
            return seconds_of(lambda: list(load_sentences(path))) / sum(map(len, sample))
