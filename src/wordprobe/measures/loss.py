"""A model's own loss, beside that of the model which it was made from."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wordprobe.corpora.copies import count_different
from wordprobe.corpora.records import Sentence, make_shards, within_budget
from wordprobe.jobs import Job
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.masking import Batch, Query, clozes, read_queries, require_maskable
from wordprobe.models.model import Model
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.shards import Shard, resumable
from wordprobe.scores.results import LossResult
from wordprobe.scores.words import Gold
from wordprobe.storage import Ints


def compute(job: Job, *, seed: int, characters: int | None) -> LossResult:
    test = within_budget(job.corpus.test, characters)
    result = LossResult(
        test_set=Gold(test).identity,
        different_sentences=count_different(sentence.text for sentence in test),
        characters=sum(map(len, test)),
    )

    def measure(checkpoint: Checkpoint, name: str) -> dict[str, Any]:
        model = job.open_model(checkpoint)
        require_loss(model)
        one_pass = partial(sentence_losses, seed)
        read = resumable(one_pass, model, make_shards(test), job.work / name, "Loss")
        sums = {name: read(name).tolist() for name in ("bits", "predictions")}
        return sums | {"causal": model.causal}

    try:
        if job.origin.model == "random":
            raise CannotMeasureError("the model's weights are random")
        base = measure(job.parent, "parent")
        runs = [measure(run, f"run{index}")["bits"] for index, run in enumerate(job.runs())]
    except CannotMeasureError as error:
        return job.refused(error, result)
    return result.model_copy(update=base | {"base_bits": base["bits"], "bits": runs})


def require_loss(model: Model) -> None:
    model.check_head()
    if not model.causal:
        require_maskable(model.aligner)


def sentence_losses(seed: int, model: Model, shard: Shard) -> dict[str, Tensor]:
    """For each sentence, its number of `predictions` and the sum of their `bits`."""
    head = model.head
    queries, targets, sentences = [], [], []
    for number, sentence in enumerate(shard):
        for query, wanted in _questions(model, sentence, seed):
            queries.append(query)
            targets.append(wanted)
            sentences += [number] * len(wanted)

    def read(batch: Batch) -> dict[str, Tensor]:
        wanted = batch.joined(targets[index] for index in batch.indices)
        return {"bits": head.bits(batch.last(), wanted)}

    bits, owners = read_queries(model, queries, read)["bits"], torch.tensor(sentences).long()
    return {
        "predictions": owners.bincount(minlength=len(shard)),
        "bits": torch.zeros(len(shard), dtype=torch.float64).index_add(0, owners, bits.double()),
    }


def _questions(model: Model, sentence: Sentence, seed: int) -> Iterator[tuple[Query, Ints]]:
    """Each input for the sentence, with the tokens that should be predicted."""
    aligner = model.aligner
    if model.causal:
        for piece in aligner.pieces(aligner.tokens(sentence.text)):
            predicted = np.arange(max(len(aligner.prefix), 1), len(piece.ids) - len(aligner.suffix))
            yield Query(piece.ids, predicted - 1), np.array(piece.ids)[predicted]
    else:
        yield from ((cloze.query, cloze.targets) for cloze in clozes(aligner, [sentence], seed))
