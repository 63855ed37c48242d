"""What a kind of task must provide, and the batching that all kinds share."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from wordprobe.analyses.tuning.settings import Training
from wordprobe.corpora.records import Example
from wordprobe.models.alignment import Aligner
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.settings import Precision
from wordprobe.models.stock import pad
from wordprobe.tuning.heads import with_new_head

IGNORED = -100  # transformers' mark for a token without a label

Item = dict[str, Any]  # one input to the model: lists run over tokens, and integers stand alone
Batch = dict[str, Tensor]
# For each item, what `Objective.read` made of the model's output.
Predict = Callable[[list[Item]], list[Any]]
# For each metric and dev example, a numerator and a denominator.
DevCounts = dict[str, list[tuple[float, float]]]


def labelled_tokens(batch: Batch) -> int:
    return int((batch["labels"] != IGNORED).sum())


class Objective(ABC):
    auto_class: ClassVar[Any]
    metric: ClassVar[str]
    baseline: ClassVar[str]

    def __init__(self, aligner: Aligner, train: Sequence[Example], settings: Training) -> None:
        self.aligner, self.train, self.settings = aligner, train, settings
        self.labels = self.find_labels()
        self.notes: Counter[str] = Counter()

    def find_labels(self) -> list[str]:
        return []

    def load_model(
        self,
        checkpoint: Checkpoint,
        precision: Precision = "float32",
        device: torch.device | None = None,
    ) -> Any:
        """The encoder under a new head, even if the checkpoint came with a head of its own."""
        labels = self.labels or ["start", "end"]
        return with_new_head(
            checkpoint, self.auto_class, labels, self.aligner.padding, precision, device
        )

    @abstractmethod
    def items(self, examples: Sequence[Example]) -> list[Item]:
        """The labelled inputs that `examples` give."""

    def prepare(self, items: list[Item], random: np.random.Generator) -> list[Item]:
        """Whatever is drawn anew for each training batch."""
        return items

    def partial_loss(self, output: Any, part: Batch, batch: Batch) -> Tensor:
        """What `part` adds to the mean loss of the `batch` that it was cut from."""
        return output.loss * len(part["input_ids"]) / len(batch["input_ids"])

    @abstractmethod
    def read(self, output: Any) -> Any:
        """The predictions in a batch's output, one per row."""

    @abstractmethod
    def evaluate(self, predict: Predict, dev: Sequence[Example]) -> tuple[DevCounts, DevCounts]:
        """The model's scores, and the trivial baseline's."""

    def best_constant(self, dev: Sequence[Example]) -> list[tuple[float, float]] | None:
        """The main metric's counts for the one answer that does best on dev, if there is any."""
        return None

    def collate(self, items: Sequence[Item]) -> Batch:
        fillers = {"input_ids": self.aligner.padding, "token_type_ids": 0, "labels": IGNORED}
        batch = {"attention_mask": pad([[1] * len(item["input_ids"]) for item in items], 0)}
        longest = batch["attention_mask"].shape[1]
        for key in {key for item in items for key in item}:
            values = [item.get(key, [0]) for item in items]  # a single text has no type ids
            per_token = isinstance(values[0], list)
            batch[key] = pad(values, fillers[key], longest) if per_token else torch.tensor(values)
        return batch

    def truncated_pair(self, first: list[int], second: list[int]) -> tuple[list[int], list[int]]:
        """Cut the longer text first, so that a short one stays whole."""
        room = self.aligner.pair_room(self.settings.max_tokens)
        self.notes["truncated"] += len(first) + len(second) > room
        first = first[: max(room - len(second), room // 2)]
        return first, second[: room - len(first)]
