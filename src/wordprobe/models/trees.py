"""A decoder's next-token logits along many branches of a text, which share their beginnings."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from wordprobe.errors import WordprobeError, explaining_memory
from wordprobe.models import soundness
from wordprobe.models.devices import exact_float32
from wordprobe.models.masking import Query, read_queries
from wordprobe.models.model import Model
from wordprobe.models.stock import pad


class Node:
    """A sequence of tokens, as its last one and the sequence before."""

    __slots__ = ("depth", "parent", "slots", "token", "vector")

    def __init__(self, token: int, parent: "Node | None") -> None:
        self.token, self.parent = token, parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.slots: list[int] = []  # of its tokens in the cache, once it has run
        self.vector: Tensor | None = None  # of the last layer, likewise

    def lineage(self) -> list["Node"]:
        nodes = [self]
        while parent := nodes[-1].parent:
            nodes.append(parent)
        return nodes[::-1]


def root_of(ids: list[int]) -> Node:
    return reduce(lambda parent, token: Node(token, parent), ids[1:], Node(ids[0], None))


class Trees(Protocol):
    def logits(self, nodes: Sequence[Sequence[Node]]) -> Tensor:
        """[nodes, vocabulary], for some nodes of each text."""


class RerunTrees:
    """Runs each sequence from its start. That is slow, and right for any decoder."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @torch.inference_mode()
    @exact_float32()
    def logits(self, nodes: Sequence[Sequence[Node]]) -> Tensor:
        vectors = self.vectors([node for own in nodes for node in own])
        dtype = getattr(torch, self._model.precision)
        return self._model.head.logits(vectors.to(self._model.device, dtype))

    def vectors(self, nodes: Sequence[Node]) -> Tensor:
        queries = [
            Query([n.token for n in node.lineage()], np.array([node.depth])) for node in nodes
        ]
        return read_queries(self._model, queries, lambda batch: {"last": batch.last()})["last"]


class CachedTrees:
    """Runs each node once. A text's nodes share one cache, in which a mask shows each its own."""

    def __init__(self, model: Model, texts: int) -> None:
        self._model, self._texts, self._cache, self._used = model, texts, DynamicCache(), 0

    @classmethod
    def of(cls, model: Model, texts: int) -> "CachedTrees | None":
        """None for a model that takes no such mask, or no such cache."""
        trial, root = cls(model, 1), root_of(soundness.trial_inputs(model.aligner)[1])
        branches = [Node(root.token, root), Node(root.lineage()[0].token, root)]
        try:
            with soundness.running(WordprobeError):
                trial.logits([[root]]), trial.logits([branches])
        except WordprobeError:
            return None
        return cls(model, texts) if trial.agrees(branches) else None

    @torch.inference_mode()
    @explaining_memory()
    @exact_float32()
    def logits(self, nodes: Sequence[Sequence[Node]]) -> Tensor:
        new = [list(self._place(own)) for own in nodes]
        if width := max(map(len, new)):
            self._run(new, width)
        vectors = [node.vector for own in nodes for node in own]
        return self._model.head.logits(torch.stack([v for v in vectors if v is not None]))

    def agrees(self, nodes: Sequence[Node]) -> bool:
        """Whether these nodes got the vectors of a plain pass. A sliding window can prevent it."""
        ran = {node: node.vector for node in nodes if node.vector is not None}
        if not ran:
            return True
        plain = RerunTrees(self._model).vectors(list(ran))
        return not soundness.differ(
            plain, torch.stack([*ran.values()]).cpu(), self._model.checkpoint
        )

    def _place(self, nodes: Sequence[Node]) -> Iterator[Node]:
        """Give a slot to each node that has not run, and to those before it that have not."""
        slot = self._used
        for wanted in nodes:
            is_next = wanted.parent and wanted.parent.slots
            for node in [wanted] if is_next else wanted.lineage():
                if not node.slots:
                    node.slots = [*(node.parent.slots if node.parent else ()), slot]
                    slot += 1
                    yield node

    def _run(self, new: list[list[Node]], width: int) -> None:
        allowed = np.zeros((self._texts, 1, width, self._used + width), dtype=bool)
        allowed[:, 0, range(width), range(self._used, self._used + width)] = True  # for padding too
        for row, own in enumerate(new):
            for column, node in enumerate(own):
                allowed[row, 0, column, node.slots] = True
        ids = pad([[node.token for node in own] for own in new], self._model.aligner.padding, width)
        positions = pad([[node.depth for node in own] for own in new], 0, width)
        vectors = self._model.continued(ids, positions, torch.from_numpy(allowed), self._cache)
        for own, rows in zip(new, vectors, strict=True):
            for node, vector in zip(own, rows, strict=False):
                node.vector = vector
        self._used += width
