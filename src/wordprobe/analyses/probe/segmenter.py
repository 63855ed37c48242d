"""Segmenting new text with a probe."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wordprobe.analyses.probe.linear import Linear
from wordprobe.models.model import Model
from wordprobe.scores.words import TAGS, decode

BATCH_CHARACTERS = 8192


def segment_lines(encoder: Model, layer: int, probe: Linear, lines: Iterable[str]) -> Iterator[str]:
    """Each line with a space put between words. White space that it had stays, as a boundary.

    Lines are encoded in batches. An empty string ends a batch, so that none waits for slow input.
    """
    for line, logits in line_logits(encoder, layer, probe, lines):
        yield _with_spaces(line, logits.argmax(1))


def line_logits(
    encoder: Model,
    layer: int,
    probe: Linear,
    lines: Iterable[str],
    dtype: torch.dtype = torch.float32,
) -> Iterator[tuple[str, Tensor]]:
    """Each line with [characters, tags] for all but its white space, which the model never sees."""
    for batch in _batches(lines):
        texts = ["".join(line.split()) for line in batch]
        logits = torch.empty(0, len(TAGS))
        if any(texts):
            vectors = encoder.vectors([text for text in texts if text], [layer], dtype)[0]
            logits = probe.logits(vectors)
        yield from zip(batch, logits.split([len(text) for text in texts]), strict=True)


def tagged_places(line: str) -> list[int]:
    """Where in `line` the characters are that get a tag."""
    return [place for place, character in enumerate(line) if not character.isspace()]


def word_starts(places: list[int], tags: Tensor) -> NDArray[np.bool_]:
    """For each tagged character, whether a word starts there: by the tags, or after white space."""
    if not places:
        return np.zeros(0, dtype=bool)
    starts = np.diff(places, prepend=places[0]) > 1
    starts[decode(tags.numpy(), np.array([0]), "boundary").starts] = True
    return starts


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
    places, characters = tagged_places(line), list(line)
    for start in np.flatnonzero(word_starts(places, tags))[1:]:
        if places[start] == places[start - 1] + 1:
            characters[places[start]] = " " + characters[places[start]]
    return "".join(characters)
