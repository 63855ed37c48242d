"""A trained probe at work: on new text, and on the test sentences that it gets wrong."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from wordprobe import layout
from wordprobe.api.models import ModelLike, checkpoint_of, open_model
from wordprobe.api.text import StrPath, Text, TextChoice, is_path, word_lists
from wordprobe.corpora.letters import nfc
from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.records import checked_sentences, require_list
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.splits import CorpusSummary, scored_sentences
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Origin
from wordprobe.keys import BASE, Decoding, Params
from wordprobe.layout import CARD_FILE, PREDICTIONS_FILE, WEIGHTS_FILE
from wordprobe.measures.gaps.examples import draw_cuts
from wordprobe.migrations import LOOSE_FILES, moved_checkpoint, result_files, unrecorded_start_token
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.settings import Compute, Loading, TokenChoice
from wordprobe.progress import notice
from wordprobe.project.reading import Run
from wordprobe.report.figures import Drawing, Svg
from wordprobe.runs.folder import MANIFEST, require_as_written
from wordprobe.runs.hashes import output_hash
from wordprobe.runs.params import load_params
from wordprobe.runs.provenance import Provenance
from wordprobe.runs.stamps import make_stamp
from wordprobe.scores.examples import Cuts
from wordprobe.scores.gaps import GoldGaps
from wordprobe.scores.results import GapResult, ProbeCard, ProbeResult
from wordprobe.scores.words import TAGS, F1Counts, Gold, Words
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
# Another device rounds otherwise, which can turn a near tie between two tags.
MOST_SENTENCES_TURNED = 0.01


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
                f"{folder} holds no probes: its command fits none, or its release kept no gap "
                "probes. `wordprobe probe` trains them."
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
    Text is fed as in training, so `tokens`, `start_token` and `start_with` only confirm that.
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
    """One sentence as its tokens cut it, and as each layer's probe does, as SVG.

    A list of words, or spaces in the string, give the right cuts; the model does not see them.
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
    gives. White space parts words, and has no row. The other arguments are as in `segment`.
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
    """A row for each gap and layer, with the probe's `probability` that a word ends there.

    The gap is that after `sentences[sentence][position]`. White space is not fed. `token_edge`
    says whether the tokenizer cuts there. Without `layers`, all that have a probe are given.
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


def probe_errors(
    probe: StrPath,
    *,
    layer: int | None = None,
    include_correct: bool = False,
    test: Text | None = None,
    model: ModelLike | None = None,
    tokenizer: StrPath | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
) -> Frame:
    """The test sentences that a probe gets wrong, each with its `gold` and `predicted` words.

    `missed` are the gold words that it did not find, and `spurious` its words that are not gold.
    A gap probe's stored predictions are read; for tags, the sentences are tagged again. Both are
    checked against the stored scores. `test` and `model` say where the test sentences' file and
    the model are, if they have moved.
    """
    import torch

    from wordprobe.scores.saved import line_logits, load_predictions

    trained = TrainedProbe.load(Path(probe), layer)
    scored = scored_on(trained.folder, test)
    if trained.card.readout == "gap":
        logits = load_predictions(trained.folder)[trained.layer].numpy()
        predicted = GoldGaps(scored.test.sentences).words(logits > 0)
    else:
        opened = trained.open_model(model, tokenizer, device, trust_remote_code)
        texts = [sentence.text for sentence in scored.test.sentences]
        dtype = getattr(torch, trained.card.dtype)
        tagged = line_logits(opened, trained.layer, trained.linear, texts, dtype)
        tags = torch.cat([logits.argmax(1) for _, logits in tagged]).numpy()
        predicted = scored.test.decode(tags, scored.decoding)
    found = F1Counts.of(scored.test.ratios(predicted)["f1"])
    _require_stored_scores(found, scored.counts[trained.layer], trained.folder)

    table = frame(_columns(scored.test, predicted))
    if include_correct:
        return table
    return table[table["missed"].map(len) > 0].reset_index(drop=True)


def _columns(test: Gold, predicted: Words) -> dict[str, Any]:
    gold, by_sentence = test.words, test.by_sentence
    return {
        "sentence": range(len(test.sentences)),
        "text": [sentence.text for sentence in test.sentences],
        "gold": by_sentence(gold),
        "predicted": by_sentence(predicted),
        "missed": by_sentence(_without(gold, predicted)),
        "spurious": by_sentence(_without(predicted, gold)),
    }


def _without(words: Words, others: Words) -> Words:
    kept = ~words.among(others)
    return Words(words.starts[kept], words.ends[kept])


def _require_stored_scores(found: F1Counts, stored: F1Counts, folder: Path) -> None:
    differs = np.not_equal(found.twice_correct, stored.twice_correct)
    differs |= np.not_equal(found.gold_and_predicted, stored.gold_and_predicted)
    if not differs.any():
        return
    difference = (
        f"{folder} now scores {differs.sum():,} of {len(differs):,} test sentences otherwise than "
        f"it did: F1 is {found.f1:.3f}, and was {stored.f1:.3f}."
    )
    if differs.mean() > MOST_SENTENCES_TURNED:
        raise WordprobeError(
            f"{difference} Use the device that it was trained on, or train the probes again."
        )
    notice(f"Warning: {difference} Rounding on another device can do that.")


@dataclass(frozen=True)
class Scored:
    test: Gold
    decoding: Decoding
    counts: dict[int, F1Counts]  # by layer

    @classmethod
    def of(cls, test: Gold, result: ProbeResult | GapResult, run: int = 0) -> "Scored":
        if isinstance(result, ProbeResult):
            return cls(test, result.decoding, result.runs[run].counts)
        layers = result.full.layers.items()
        return cls(test, "boundary", {layer: scores.alone.counts for layer, scores in layers})


def scored_on(folder: Path, test: Text | None) -> Scored:
    """For the folder of a command, or one of a project's probes. Changed files are refused."""
    if any((folder / name).exists() for name in (MANIFEST, layout.RUN.name, *LOOSE_FILES)):
        require_as_written(folder, CARD_FILE, WEIGHTS_FILE, PREDICTIONS_FILE)
        kind = "gaps" if ProbeCard.load(folder / CARD_FILE).readout == "gap" else "probe"
        return _of_command(Run.open(folder), kind, BASE, None, test)
    folder = folder.resolve()
    root = next((root for root in folder.parents if (root / layout.PARAMS).exists()), None)
    if root is None:
        raise WordprobeError(
            f"{folder} is in no run or project, so its test sentences are unknown. Give the folder "
            "where the probes were made."
        )
    origin, number = _place_of(root, folder.relative_to(root))
    if root.name == layout.RUN.name:
        return _of_command(Run.open(root), origin.kind, origin.model, origin.corpus, test)
    if test is not None:
        raise WordprobeError("`test` is only for the folder of a command. Leave it out.")
    return _of_project(root, origin, number)


def _of_command(run: Run, kind: str, model: str, corpus: str | None, test: Text | None) -> Scored:
    """A command keeps no text, so its test sentences are read again from their source."""
    corpus = corpus or run.params.corpora[0]
    keys, finder, result = (
        run.params.corpus[corpus],
        SourceFinder(),
        run.result(kind, model, corpus),
    )
    assert isinstance(result, ProbeResult | GapResult)
    if test is None:
        _require_same_files(run, corpus)
    else:
        part = "test" if keys.test else "train"
        source = getattr(keys, part)[0]
        path = TextChoice(encoding=source.encoding).source(test, finder, "test").path
        source = source.model_copy(update={"path": path, "package": None})
        keys = keys.model_copy(update={part: (source,)})
    if run.loose:
        left_out = run.loose.text.get("seen", [])
    else:
        left_out = CorpusSummary.load(run.root / Origin("corpus", corpus=corpus).result).left_out
    sentences = scored_sentences(keys, run.params.seed, finder, left_out)
    if not sentences or Gold(sentences).identity != result.test_set:
        raise WordprobeError(
            f"{test if is_path(test) else 'That text'} does not give the test sentences that "
            f"{run.name} was scored on. Give that file as `test`, or train the probes again."
        )
    return Scored.of(Gold(sentences), result)


def _require_same_files(run: Run, corpus: str) -> None:
    """Refuse to read the test sentences from a file that has changed, or from none."""
    finder, sources = SourceFinder(), run.params.corpus[corpus].sources
    if run.loose and not run.loose.sources:
        raise WordprobeError(
            f"{run.name} is from an earlier release, which did not record its files. Give its test "
            "file as `test`, or train the probes again."
        )
    job = f"prepare_corpus@{corpus}"
    if "" in run.loose.sources if run.loose else job in run.traced.in_memory:
        raise WordprobeError(f"{run.name} was made from a list. Give its sentences as `test`.")
    recorded = (
        run.loose.sources if run.loose else ChainMap(*run.traced.stages[job].sources.values())
    )
    for source in sources:
        if finder.is_missing(source):
            raise WordprobeError(
                f"{source.path}, which {run.name} was made from, is gone. Give the file that holds "
                "the test sentences as `test`."
            )
        if finder.checksum(source) not in recorded.values():
            raise WordprobeError(
                f"{source.path} has changed since {run.name} was made from it. Restore it, or "
                "train the probes again."
            )


def _of_project(root: Path, origin: Origin, number: int) -> Scored:
    """`number` is that of the seed or draw."""
    model, corpus, of_gaps = origin.model, origin.corpus, origin.kind == "gaps"
    places = list(result_files(origin))
    stored, made = next(
        (pair for pair in places if all((root / p).exists() for p in pair)), places[0]
    )
    provenance = Provenance.load(root / made)
    recorded = provenance.inputs | provenance.outputs
    home = layout.gap_probes(model, corpus) if of_gaps else layout.probes(model, corpus)
    for path in (layout.probe_splits(corpus), stored, home):
        if not (root / path).exists() or output_hash(root / path) != recorded.get(path.as_posix()):
            raise WordprobeError(
                f"{root / path} is missing, or has changed since these probes were scored. "
                "Run `dvc checkout` or `dvc repro`."
            )
    _require_same_sources(root, load_params(root / layout.PARAMS), corpus)
    result = GapResult.load(root / stored) if of_gaps else ProbeResult.load(root / stored)
    return Scored.of(Gold(Corpus.load(root, corpus).test), result, number)


def _place_of(root: Path, folder: Path) -> tuple[Origin, int]:
    """The job that made the probes in a run's `folder`, and which seed or draw they are."""
    if folder == layout.gap_probes(folder.parent.name, folder.stem):
        return Origin("gaps", model=folder.parent.name, corpus=folder.stem), 0
    for home in (folder, folder.parent):
        model, corpus, runs = home.parent.name, home.name, layout.runs(root / home)
        if home == layout.probes(model, corpus) and root / folder in runs:
            return Origin("probe", model=model, corpus=corpus), runs.index(root / folder)
    raise WordprobeError(
        f"The test sentences of {folder} are unknown. Give the folder where the probes were made, "
        f"such as {layout.probes(BASE, 'pku')}."
    )


def _require_same_sources(root: Path, params: Params, corpus: str) -> None:
    if corpus not in params.corpus:  # then nothing says where its files are
        return
    for stamp, before in Provenance.load(
        root / Origin("corpus", corpus=corpus).provenance
    ).sources.items():
        for file, now in make_stamp(stamp, params, SourceFinder(root, root)).items():
            if now != before.get(file):
                raise WordprobeError(
                    f"{file} has changed since these probes were scored. Run `dvc repro`."
                )
