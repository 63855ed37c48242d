"""Probes on disk, with a card that names their model, and their use on new text."""

import os
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import logsigmoid

from wordprobe.corpora.letters import composed, nfc
from wordprobe.corpora.records import make_shards
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job
from wordprobe.layout import CARD_FILE, PREDICTIONS_FILE, WEIGHTS_FILE
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.devices import exact_float32
from wordprobe.models.settings import PLACES
from wordprobe.scores.examples import Cuts
from wordprobe.scores.gaps import UNIT_PLACES, side_rows, unit_places
from wordprobe.scores.linear import Linear
from wordprobe.scores.results import ProbeCard
from wordprobe.scores.vectors import DumpInfo
from wordprobe.scores.words import TAGS, decode
from wordprobe.storage import Floats, Ints, atomic

if TYPE_CHECKING:  # transformers takes seconds to import, and a probe on a dump needs none
    from wordprobe.models.alignment import Aligner
    from wordprobe.models.model import Model

BATCH_CHARACTERS = 8192


class GapProbe(Linear):
    """It reads a gap's vectors and `unit_places`, and has a logit for edges and for insides."""

    @exact_float32()
    def tag_logits(self, aligner: "Aligner", texts: list[str], vectors: Tensor) -> Tensor:
        """[characters, tags], from the chances of a cut before each character and after it."""
        vectors = vectors if aligner.by_character else vectors[:, :-PLACES]
        sides = (len(self.weight) - UNIT_PLACES) // vectors.shape[1]
        rows = side_rows(np.array([len(text) for text in texts]), sides)
        starts_unit, after = aligner.unit_starts(texts), rows[:, 1]
        places = torch.from_numpy(unit_places(starts_unit)[after])
        at_edge, inside = self.logits(torch.cat([vectors[rows].flatten(1), places], 1)).T
        cuts = torch.full([len(vectors) + 1], torch.inf)  # a sentence's ends are sure
        cuts[after] = torch.where(torch.from_numpy(starts_unit[after]), at_edge, inside)
        signs = {"B": (1, -1), "M": (-1, -1), "E": (-1, 1), "S": (1, 1)}
        by_tag = [logsigmoid(a * cuts[:-1]) + logsigmoid(b * cuts[1:]) for a, b in signs.values()]
        return torch.stack(by_tag, 1)


def make_card(
    job: Job, checkpoint: Checkpoint, folder: Path, dump: DumpInfo, best_layer: int
) -> ProbeCard:
    """For probes that will lie in `folder`."""
    model = str(checkpoint.folder) if checkpoint.weight_files() else ""
    if not job.open.is_given:  # a project may be moved
        model = os.path.relpath(model, folder).replace(os.sep, "/")
    return ProbeCard(
        model=job.model_name or model,  # the cache may be cleared, or another machine's
        revision=checkpoint.revision,
        model_hash=checkpoint.weights_hash(),
        setup=checkpoint.setup_hashes(),
        best_layer=best_layer,
        tokens="characters" if dump.by_character else "own",
        start_token=dump.tokenization is not None and dump.tokenization.start_token,
        start_with=dump.tokenization.start_with if dump.tokenization else None,
        tokenizer=checkpoint.loading.tokenizer if checkpoint.lender else None,
        tokenizer_revision=checkpoint.lender.revision if checkpoint.lender else None,
        precision=checkpoint.loading.precision,
        dtype=dump.dtype,
    )


def require_same_model(card: ProbeCard, checkpoint: Checkpoint, probes: Path) -> None:
    changed = ["weights"] if checkpoint.weights_hash() != card.model_hash else []
    if card.setup is not None:
        now = checkpoint.setup_hashes()
        # A card of 0.2 has no hashes of a model's own code.
        names = card.setup.keys() | {name for name in now if not name.endswith(".py")}
        if checkpoint.revision:  # an older card has hashes of whatever else lay in the hub's cache
            names &= now.keys()
        changed += sorted(name for name in names if card.setup.get(name) != now.get(name))
    refuse_changed(changed, checkpoint, probes)


def refuse_changed(changed: list[str], checkpoint: Checkpoint, probes: Path) -> None:
    if changed:
        raise WordprobeError(
            f"The model in {checkpoint.folder} is not the model that {probes} was fit to: it "
            f"differs in its {', '.join(changed)}. Give --model or --tokenizer, or "
            "train the probes again."
        )


def save_probes(folder: Path, card: ProbeCard, probes: dict[int, Linear]) -> None:
    tensors = {str(layer): probe.pack() for layer, probe in probes.items()}
    with atomic(folder / WEIGHTS_FILE) as partial:
        save_file(tensors, partial)
    card.save(folder / CARD_FILE, indent=2)


def load_probes(folder: Path) -> dict[int, Linear]:
    kind = GapProbe if ProbeCard.load(folder / CARD_FILE).readout == "gap" else Linear
    return {layer: kind.unpack(tensor) for layer, tensor in _load(folder / WEIGHTS_FILE).items()}


def save_predictions(folder: Path, logits: dict[int, Floats]) -> None:
    """Of a cut at each test gap, by layer."""
    with atomic(folder / PREDICTIONS_FILE) as partial:
        save_file({str(n): torch.from_numpy(rows).float() for n, rows in logits.items()}, partial)


def load_predictions(folder: Path) -> dict[int, Tensor]:
    return _load(folder / PREDICTIONS_FILE)


def _load(path: Path) -> dict[int, Tensor]:
    try:
        return dict(sorted((int(layer), tensor) for layer, tensor in load_file(path).items()))
    except (OSError, SafetensorError) as error:
        raise WordprobeError(f"{path} is missing or damaged. Train the probes again.") from error


def segment_lines(model: "Model", layer: int, probe: Linear, lines: Iterable[str]) -> Iterator[str]:
    """Each line with a space put between words. White space that it had stays, as a boundary.

    Lines are encoded in batches. An empty string ends a batch, so that none waits for slow input.
    """
    for line, logits in line_logits(model, layer, probe, lines):
        yield _with_spaces(line, logits.argmax(1))


def line_logits(
    model: "Model",
    layer: int,
    probe: Linear,
    lines: Iterable[str],
    dtype: torch.dtype = torch.float32,
) -> Iterator[tuple[str, Tensor]]:
    """Each line with [characters, tags] for all but its white space, which the model never sees.

    A mark that is stored apart from its letter has the composed letter's row.
    """
    for batch in _batches(lines):
        texts = ["".join(nfc(line).split()) for line in batch]
        logits = torch.empty(0, len(TAGS))
        if filled := [text for text in texts if text]:
            logits = _logits(
                model.aligner, probe, filled, model.as_stored(filled, [layer], dtype)[0]
            )
        for line, rows in zip(batch, logits.split([len(text) for text in texts]), strict=True):
            yield line, rows[_rows(line)]


def cut_chances(
    model: "Model", probes: dict[int, Linear], texts: list[str]
) -> Iterator[dict[int, Floats]]:
    """For each text and layer, the chance that a word ends after each character but the last."""
    ends_word = [TAGS.index(tag) for tag in "ES"]
    for shard in make_shards(texts):
        vectors = model.vectors(shard, list(probes), torch.float32)
        by_layer = {
            layer: _logits(model.aligner, probe, shard, rows)
            .double()
            .softmax(1)[:, ends_word]
            .sum(1)
            for (layer, probe), rows in zip(probes.items(), vectors, strict=True)
        }
        edges = pairwise(accumulate(map(len, shard), initial=0))
        for start, end in edges:
            yield {layer: chances[start : end - 1].numpy() for layer, chances in by_layer.items()}


def _rows(line: str) -> Ints:
    """For each tagged character, its place among those of the composed line."""
    places = tagged_places(line)
    if line == nfc(line):
        return np.arange(len(places))
    whole, edges = composed(line)
    return np.searchsorted(tagged_places(whole), [edges[place + 1] - 1 for place in places])


def cuts_of(
    aligner: "Aligner",
    words: list[str],
    by_layer: dict[int, tuple[Linear, Tensor]],
    best_layer: int,
    is_gold: bool = True,
) -> Cuts:
    """`by_layer` has each layer's probe, and its vectors for the text of `words`."""
    text, layers = "".join(words), {}
    for layer, (probe, vectors) in by_layer.items():
        layers[layer] = _with_spaces(
            text, _logits(aligner, probe, [text], vectors).argmax(1)
        ).split()
    edges = [*np.flatnonzero(aligner.tokens(text).starts_unit), len(text)]
    tokens = [text[start:end] for start, end in pairwise(edges)]
    return Cuts(
        gold=words if is_gold else None, tokens=tokens, layers=layers, best_layer=best_layer
    )


def _logits(aligner: "Aligner", probe: Linear, texts: list[str], vectors: Tensor) -> Tensor:
    if isinstance(probe, GapProbe):
        return probe.tag_logits(aligner, texts, vectors)
    return probe.logits(vectors)


def tagged_places(line: str) -> list[int]:
    """Where in `line` the characters are that get a tag."""
    return [place for place, character in enumerate(line) if not character.isspace()]


def word_starts(line: str, tags: Tensor) -> NDArray[np.bool_]:
    """For each tagged character, whether a word starts there: by the tags, or after white space."""
    if not (places := tagged_places(line)):
        return np.zeros(0, dtype=bool)
    starts = np.diff(places, prepend=places[0]) > 1
    starts[decode(tags.numpy(), np.array([0]), "boundary").starts] = True
    return starts & (np.diff(_rows(line), prepend=-1) > 0)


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
    for start in np.flatnonzero(word_starts(line, tags))[1:]:
        if places[start] == places[start - 1] + 1:
            characters[places[start]] = " " + characters[places[start]]
    return "".join(characters)
