"""Probes on disk, and segmenting new text with them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from wordprobe.encoder.model import Encoder
from wordprobe.errors import WordprobeError
from wordprobe.probing.linear import Linear
from wordprobe.probing.tags import decode
from wordprobe.storage import Stored, atomic, digest, file_hash

CARD_FILE = "probe.json"
WEIGHTS_FILE = "probes.safetensors"


class ProbeCard(Stored):
    model: str  # a name on the hub, or a folder, which may be relative to this card's
    revision: str | None = None
    model_hash: str
    best_layer: int


def weights_hash(folder: Path) -> str:
    return digest([file_hash(path) for path in sorted(folder.glob("model*.safetensors"))])


def save_probes(folder: Path, card: ProbeCard, probes: dict[int, Linear]) -> None:
    tensors = {str(layer): torch.cat([p.weight, p.bias[None]]) for layer, p in probes.items()}
    with atomic(folder / WEIGHTS_FILE) as partial:
        save_file(tensors, partial)
    card.save(folder / CARD_FILE, indent=2)


def load_probes(folder: Path) -> dict[int, Linear]:
    try:
        tensors = load_file(folder / WEIGHTS_FILE)
    except (OSError, SafetensorError) as error:
        problem = "is missing or damaged. Train the probes again."
        raise WordprobeError(f"{folder / WEIGHTS_FILE} {problem}") from error
    return {int(layer): Linear(tensor[:-1], tensor[-1]) for layer, tensor in tensors.items()}


def segment_lines(
    encoder: Encoder, layer: int, probe: Linear, lines: Sequence[str]
) -> Iterator[str]:
    """Each line with a space put between words. White space that it had stays, as a boundary."""
    texts = ["".join(line.split()) for line in lines]
    vectors = encoder.vectors([text for text in texts if text], [layer], torch.float32)[0]
    all_tags = probe.logits(vectors).argmax(1).split([len(text) for text in texts])
    for line, tags in zip(lines, all_tags, strict=True):
        places = [match.start() for match in re.finditer(r"\S", line)]
        characters = list(line)
        if places:
            for start in decode(tags.numpy(), np.array([0]), "boundary").starts[1:]:
                if places[start] == places[start - 1] + 1:
                    characters[places[start]] = " " + characters[places[start]]
        yield "".join(characters)
