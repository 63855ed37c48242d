"""Segmenting new text with a probe."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from wordprobe.analyses.probe.linear import Linear
from wordprobe.encoder.model import Encoder
from wordprobe.segmentation.tags import decode

BATCH_CHARACTERS = 8192


def segment_lines(
    encoder: Encoder, layer: int, probe: Linear, lines: Iterable[str]
) -> Iterator[str]:
    """Each line with a space put between words. White space that it had stays, as a boundary.

    Lines are encoded in batches. An empty string ends a batch, so that none waits for slow input.
    """
    for batch in _batches(lines):
        texts = ["".join(line.split()) for line in batch]
        if not any(texts):
            yield from batch
            continue
        vectors = encoder.vectors([text for text in texts if text], [layer], torch.float32)[0]
        tags = probe.logits(vectors).argmax(1).split([len(text) for text in texts])
        yield from map(_with_spaces, batch, tags)


def _batches(lines: Iterable[str]) -> Iterator[list[str]]:
    batch, size = [], 0
    for line in lines:
        batch.append(line)
        size += len(line)
        if not line or size >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _with_spaces(line: str, tags: Tensor) -> str:
    places = [match.start() for match in re.finditer(r"\S", line)]
    characters = list(line)
    if places:
        for start in decode(tags.numpy(), np.array([0]), "boundary").starts[1:]:
            if places[start] == places[start - 1] + 1:
                characters[places[start]] = " " + characters[places[start]]
    return "".join(characters)
