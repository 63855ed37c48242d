"""Segmenting new text with a probe."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from wordprobe.analyses.probe.linear import Linear
from wordprobe.encoder.model import Encoder
from wordprobe.encoder.shards import make_shards
from wordprobe.segmentation.tags import decode


def segment_lines(
    encoder: Encoder, layer: int, probe: Linear, lines: Iterable[str]
) -> Iterator[str]:
    """Each line with a space put between words. White space that it had stays, as a boundary."""
    for shard in make_shards(lines):
        texts = ["".join(line.split()) for line in shard]
        vectors = encoder.vectors([text for text in texts if text], [layer], torch.float32)[0]
        tags = probe.logits(vectors).argmax(1).split([len(text) for text in texts])
        yield from map(_with_spaces, shard, tags)


def _with_spaces(line: str, tags: Tensor) -> str:
    places = [match.start() for match in re.finditer(r"\S", line)]
    characters = list(line)
    if places:
        for start in decode(tags.numpy(), np.array([0]), "boundary").starts[1:]:
            if places[start] == places[start - 1] + 1:
                characters[places[start]] = " " + characters[places[start]]
    return "".join(characters)
