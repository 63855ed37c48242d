"""Passes over masked text, intact and with a layer edited. Each is read at every character."""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor

from wordprobe.analyses.erasure.erasers import Edit
from wordprobe.models.interventions import Start
from wordprobe.models.masking import Batch, Cloze, Query, clozes, read_queries
from wordprobe.models.model import Model
from wordprobe.models.shards import Shard

INTACT = "intact"
IS_MASKED = "is_masked"


def vectors_name(erased: int | str, layer: int) -> str:
    return f"vectors/{erased}/{layer}"


def bits_name(erased: int | str, is_control: bool = False) -> str:
    return f"control_bits/{erased}" if is_control else f"bits/{erased}"


def intact_vectors(
    layers: Sequence[int], seed: int, encoder: Model, shard: Shard
) -> dict[str, Tensor]:
    def read(batch: Batch) -> dict[str, Tensor]:
        starts = batch.starts(layers).values()
        return {vectors_name(INTACT, start.layer): start.states[batch.rows] for start in starts}

    return read_queries(
        encoder, _at_every_character(list(clozes(encoder.aligner, shard, seed))), read
    )


def edited_passes(
    edits: Mapping[int, Edit],
    controls: Mapping[int, Edit],
    seed: int,
    encoder: Model,
    shard: Shard,
) -> dict[str, Tensor]:
    """The vectors from each edited layer up, and each pass's bits: zero unless masked."""
    head, posed = encoder.head, list(clozes(encoder.aligner, shard, seed))

    def read(batch: Batch) -> Iterator[tuple[str, Tensor]]:
        chosen = [posed[index] for index in batch.indices]
        is_masked = batch.joined(cloze.is_masked for cloze in chosen)
        targets = batch.joined(cloze.targets for cloze in chosen)

        def bits(last: Tensor) -> Tensor:
            zeros = last.new_zeros(len(last), dtype=torch.float32)
            return zeros.masked_scatter(is_masked, head.bits(last[is_masked], targets))

        def edited(layer: int, edit: Edit) -> Start:
            states = starts[layer].states
            return Start(layer, states.index_put((batch.rows,), edit(states[batch.rows])))

        yield IS_MASKED, is_masked
        starts = batch.starts(range(min(edits), encoder.depth + 1))
        for layer, start in starts.items():
            yield vectors_name(INTACT, layer), start.states[batch.rows]
        yield bits_name(INTACT), bits(batch.last(starts[encoder.depth]))
        for erased, edit in edits.items():
            for layer, states in batch.layers(edited(erased, edit)):
                yield vectors_name(erased, layer), states[batch.rows]
            yield bits_name(erased), bits(states[batch.rows])
        for erased, control in controls.items():
            yield bits_name(erased, is_control=True), bits(batch.last(edited(erased, control)))

    return read_queries(encoder, _at_every_character(posed), lambda batch: dict(read(batch)))


def _at_every_character(posed: Sequence[Cloze]) -> list[Query]:
    return [Query(cloze.query.ids, cloze.piece.of_character) for cloze in posed]
