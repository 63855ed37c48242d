"""A trained probe at work on new text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from wordprobe.api.models import ModelLike, checkpoint_of, open_model
from wordprobe.api.text import StrPath, is_path, word_lists
from wordprobe.corpora.letters import nfc
from wordprobe.corpora.records import checked_sentences, require_list
from wordprobe.errors import WordprobeError
from wordprobe.layout import CARD_FILE, WEIGHTS_FILE
from wordprobe.measures.gaps.examples import draw_cuts
from wordprobe.migrations import moved_checkpoint, unrecorded_start_token
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.settings import Compute, Loading, TokenChoice
from wordprobe.progress import notice
from wordprobe.report.figures import Drawing, Svg
from wordprobe.runs.folder import MANIFEST, require_as_written
from wordprobe.scores.examples import Cuts
from wordprobe.scores.results import ProbeCard
from wordprobe.scores.words import TAGS
from wordprobe.settings import validated
from wordprobe.storage import Frame, frame

if TYPE_CHECKING:
    from wordprobe.models.model import Model
    from wordprobe.scores.linear import Linear

# Hashing the weights takes longer than tagging a sentence. A model is reused only while its
# files are unchanged, so once for each card is enough.
_matched_cards: "WeakKeyDictionary[Model, list[ProbeCard]]" = WeakKeyDictionary()
TAG_COLUMNS = {
    "sentence": "int64",
    "position": "int64",
    "character": "str",
    "word": "int64",
    "tag": "str",
    **dict.fromkeys(TAGS, "float64"),
}
GAP_COLUMNS = {
    **dict.fromkeys(("sentence", "position", "layer"), "int64"),
    **{"probability": "float64", "token_edge": "bool"},
}
LONGEST_VIEWED = 100


@dataclass(frozen=True)
class TrainedProbe:
    folder: Path
    card: ProbeCard
    layer: int
    linear: "Linear"

    @classmethod
    def load(cls, folder: Path, layer: int | None) -> "TrainedProbe":
        """The probe of `layer`, or of the layer that is best on dev."""
        from wordprobe.scores.saved import load_probes

        if (folder / MANIFEST).exists() and not (folder / CARD_FILE).exists():
            raise WordprobeError(
                f"{folder} holds no probes: its command fits none, or its release kept no "
                "boundary probes. `wordprobe probe` trains them."
            )
        require_as_written(folder, WEIGHTS_FILE)
        card, probes = ProbeCard.load(folder / CARD_FILE), load_probes(folder)
        layer = card.best_layer if layer is None else layer
        if layer not in probes:
            raise WordprobeError(
                f"{folder} has no probe for layer {layer}. Choose from {sorted(probes)}."
            )
        return cls(folder, card, layer, probes[layer])

    def open_model(
        self,
        model: ModelLike | None,
        tokenizer: StrPath | None,
        device: str,
        trust_remote_code: bool,
    ) -> "Model":
        """The probe's model, run as in training. `model` and `tokenizer` are for moved ones."""
        from wordprobe.models.devices import choose_device, lacks_bfloat16

        card = self.card
        if model is None and not card.model:
            raise WordprobeError(f"{self.folder} was fit to a model in memory. Give it as `model`.")
        model = self._recorded_model if model is None else model
        start_with = card.start_with
        if card.start_token and not start_with:
            reading = Loading(trust_remote_code=trust_remote_code)
            checkpoint = checkpoint_of(model, reading, card.revision)
            start_with = unrecorded_start_token(checkpoint.tokenizer(), checkpoint.config())
        precision, named = card.precision, validated(Compute, {"device": device}).device
        if precision == "bfloat16" and lacks_bfloat16(choose_device(named)):
            notice("This CPU has no bfloat16, in which the probe was trained. Using float32.")
            precision = "float32"
        lender = tokenizer or (card.tokenizer if is_path(model) else None)
        pinned = card.revision, self._revisions
        feeding = card.tokens, card.start_token, start_with
        opened = open_model(model, device, trust_remote_code, *feeding, precision, lender, *pinned)
        matched = _matched_cards.setdefault(opened, [])
        if card not in matched:
            self._require_same(opened.checkpoint, is_path(model))
            matched.append(card)
        return opened

    @property
    def _revisions(self) -> dict[str, str]:
        name, revision = self.card.tokenizer, self.card.tokenizer_revision
        return {name: revision} if name and revision else {}

    @property
    def _recorded_model(self) -> StrPath:
        if self.card.revision:
            return self.card.model
        folder = self.folder / self.card.model
        moved = moved_checkpoint(folder)
        if moved is None or (
            folder.is_dir() and Checkpoint(folder).weights_hash() == self.card.model_hash
        ):
            return folder
        return moved

    def _require_same(self, checkpoint: Checkpoint, is_in_files: bool) -> None:
        from wordprobe.models.in_memory import identity
        from wordprobe.scores.saved import refuse_changed, require_same_model

        card = self.card
        if is_in_files == bool(card.model):
            return require_same_model(card, checkpoint, self.folder)
        # One has files and the other has none, so they are compared as networks.
        wanted = {"weights": card.model_hash} | (card.setup or {})
        if card.model:
            loading = checkpoint.loading.model_copy(update={"tokenizer": card.tokenizer})
            recorded = checkpoint_of(
                self._recorded_model, loading, card.revision, revisions=self._revisions
            )
            require_same_model(card, recorded, self.folder)
            wanted = identity(recorded)
        changed = [part for part, hashed in identity(checkpoint).items() if hashed != wanted[part]]
        refuse_changed(changed, checkpoint, self.folder)


def segment(
    lines: Iterable[str],
    probe: StrPath,
    *,
    layer: int | None = None,
    model: ModelLike | None = None,
    tokenizer: StrPath | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
) -> Iterator[str]:
    """Each of `lines` with spaces put between its words, and nothing else changed.

    `layer` defaults to the best on dev. `model` says where the probe's model is, if it has moved.
    Text is tokenized as in training, so `tokens`, `start_token` and `start_with` only confirm that.
    """
    from wordprobe.scores.saved import segment_lines

    require_list(lines, "lines")
    trained = TrainedProbe.load(Path(probe), layer)
    opened = trained.open_model(model, tokenizer, device, trust_remote_code)
    trained_on, has_start_token, trained_after = opened.aligner.feeding
    if has_start_token and not start_token:
        raise WordprobeError(
            f"{trained.folder} was fit after a start token. Leave out --no-start-token."
        )
    if start_with not in (None, trained_after):
        raise WordprobeError(
            f"{trained.folder} was fit with {trained_after or 'no start token'} before the text, "
            f"and not {start_with}. Leave out --start-with."
        )
    if tokens not in ("auto", trained_on):
        raise WordprobeError(
            f"{trained.folder} was fit with the tokens `{trained_on}`, not `{tokens}`. "
            "Leave out --tokens."
        )
    given = [lines] if isinstance(lines, str) else lines
    if not isinstance(given, Iterator):  # a stream is answered as it comes
        given = checked_sentences(given, "lines")
    return segment_lines(opened, trained.layer, trained.linear, given)


def view_layers(
    sentence: str | Sequence[str],
    probes: StrPath,
    *,
    layers: Iterable[int] | None = None,
    model: ModelLike | None = None,
    tokenizer: StrPath | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
) -> Svg:
    """One sentence as its tokens split it and as each layer's probe segments it, as SVG.

    A list of words, or spaces in the string, give the gold words; the model does not see them.
    A notebook shows it as a picture, and its `save` writes it to a file.
    """
    return layers_picture(
        cut_by_layer(sentence, probes, layers, model, tokenizer, device, trust_remote_code)
    )


def layers_picture(cuts: Cuts) -> Svg:
    if len(text := "".join(cuts.tokens)) > LONGEST_VIEWED:
        raise WordprobeError(f"A picture holds {LONGEST_VIEWED} characters. Split '{text[:20]}…'.")
    return Svg(Drawing(partial(draw_cuts, [cuts])).as_svg())


def cut_by_layer(
    sentence: str | Sequence[str],
    probes: StrPath,
    layers: Iterable[int] | None,
    model: ModelLike | None,
    tokenizer: StrPath | None,
    device: str,
    trust_remote_code: bool,
) -> Cuts:
    import torch

    from wordprobe.models.model import checked_layers
    from wordprobe.scores.saved import cuts_of, load_probes

    (words,) = word_lists([sentence], "sentence")
    words = nfc(" ".join(words)).split()
    if not words:
        raise WordprobeError("Give a sentence with characters in it.")
    trained = TrainedProbe.load(Path(probes), None)
    opened = trained.open_model(model, tokenizer, device, trust_remote_code)
    linears = load_probes(Path(probes))
    if layers is not None and str(layers) != "all":
        linears = {n: TrainedProbe.load(Path(probes), n).linear for n in checked_layers(layers)}
    chosen = opened.layers(list(linears))
    vectors = opened.vectors(["".join(words)], chosen, torch.float32)
    by_layer = {n: (linears[n], rows) for n, rows in zip(chosen, vectors, strict=True)}
    is_gold = len(words) > 1 or not isinstance(sentence, str)
    return cuts_of(opened.aligner, words, by_layer, trained.layer, is_gold)


def tag_characters(
    sentences: Iterable[str],
    probe: StrPath,
    *,
    layer: int | None = None,
    model: ModelLike | None = None,
    tokenizer: StrPath | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
) -> Frame:
    """A row for each character, with the probe's `tag` and the probabilities `B`, `M`, `E`, `S`.

    The character is `sentences[sentence][position]`, and `word` numbers the words that `segment`
    gives. White space separates words, and has no row. The other arguments are as in `segment`.
    """
    from wordprobe.scores.saved import line_logits, tagged_places, word_starts

    given, trained = checked_sentences(sentences), TrainedProbe.load(Path(probe), layer)
    opened = trained.open_model(model, tokenizer, device, trust_remote_code)
    tagged, rows = line_logits(opened, trained.layer, trained.linear, given), []
    for number, (sentence, logits) in enumerate(tagged):
        places, tags = tagged_places(sentence), logits.argmax(1)
        words = word_starts(sentence, tags).cumsum() - 1
        for place, word, tag, probabilities in zip(
            places, words, tags.tolist(), logits.double().softmax(1).tolist(), strict=True
        ):
            rows.append((number, place, sentence[place], word, TAGS[tag], *probabilities))
    return frame(rows, columns=list(TAG_COLUMNS)).astype(TAG_COLUMNS)


def boundary_probabilities(
    sentences: Iterable[str],
    probe: StrPath,
    layers: Iterable[int] | None = None,
    *,
    model: ModelLike | None = None,
    tokenizer: StrPath | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
) -> Frame:
    """A row for each position and layer, with the probe's `probability` that a word ends there.

    That is after `sentences[sentence][position]`. The model sees no white space. `token_edge`
    says whether a token ends there. Without `layers`, all that have a probe are given.
    """
    from wordprobe.models.model import checked_layers
    from wordprobe.scores.saved import cut_chances, load_probes, tagged_places

    given, folder = checked_sentences(sentences), Path(probe)
    opened = TrainedProbe.load(folder, None).open_model(model, tokenizer, device, trust_remote_code)
    chosen = load_probes(folder) if layers is None else checked_layers(layers)
    probes = {layer: TrainedProbe.load(folder, layer).linear for layer in sorted(set(chosen))}
    texts = {n: text for n, sentence in enumerate(given) if (text := "".join(sentence.split()))}
    rows = []
    for number, chances in zip(texts, cut_chances(opened, probes, [*texts.values()]), strict=True):
        edges = opened.aligner.tokens(texts[number]).starts_unit[1:]
        for gap, place in enumerate(tagged_places(given[number])[:-1]):
            rows += [(number, place, layer, chances[layer][gap], edges[gap]) for layer in probes]
    return frame(rows, columns=list(GAP_COLUMNS)).astype(GAP_COLUMNS)
