"""The measures on any file, with no project. Each runs the job that a study's stage runs."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from wordprobe import layout
from wordprobe.api.models import ModelLike, checkpoint_of, name_of, open_model
from wordprobe.api.outputs import (
    ATTENTION_FILE,
    CORPUS,
    GAPS_FILE,
    INPUTS_FILE,
    SCORES_FILE,
    Manifest,
    Owner,
    ProbeInputs,
    describe_text,
    job_in,
    output_folder,
    owner,
)
from wordprobe.api.text import StrPath, Text, as_sources, budget, document_of, read_corpus
from wordprobe.corpora.copies import seen_in
from wordprobe.corpora.faults import Notes
from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.reading import is_unchecked, read_documents, tell_notes
from wordprobe.corpora.records import SPLITS, Sentence, shuffled, within_budget
from wordprobe.corpora.refusals import UNCHECKED
from wordprobe.corpora.settings import CorpusKeys
from wordprobe.corpora.splits import as_raw, prepare_corpus
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job, Origin
from wordprobe.keys import (
    BASE,
    Attention,
    Curve,
    Decoding,
    Features,
    Gaps,
    Induce,
    Knockout,
    Probe,
    Protocol,
    Recipe,
    Steering,
    SteeringSizes,
)
from wordprobe.layout import CARD_FILE, PREDICTIONS_FILE, WEIGHTS_FILE
from wordprobe.models.settings import PAPER_MODEL, Loading, TokenChoice, Tokenization
from wordprobe.progress import counted, notice
from wordprobe.project.kinds import job_settings, run_job
from wordprobe.project.params import parse_params, validated
from wordprobe.project.reading import cell_frame
from wordprobe.report.doubts import doubts_about, feeding_doubts
from wordprobe.report.files import as_text, cell_row
from wordprobe.report.study import Study
from wordprobe.scores.results import ProbeCard, StudyScores
from wordprobe.scores.words import Gold, f1_replicates, require_trainable
from wordprobe.storage import Frame, as_csv, digest, frame, link_or_copy, number_as_text, write_text
from wordprobe.views.attention import head_rows
from wordprobe.views.gaps import describe_floors, gap_table
from wordprobe.views.induce import induced_table, segmented_lines
from wordprobe.views.knockout import window_table
from wordprobe.views.listing import BUDGETS, make_cells
from wordprobe.views.shared import TAG_FLOOR_TERMS, is_steered, steering_doubts, unseen_by_decoder
from wordprobe.views.steering import describe_sample, steering_table
from wordprobe.views.tags import tag_table

# Where params.yaml has the settings of each measure that `run_measure` takes by name.
SETTINGS_AT = {
    **{kind: [kind] for kind in ("attention", "probe", "gaps", "steering", "knockout")},
    **{kind: [kind, CORPUS] for kind in ("erasure", "induce")},
    "floors": ["probe"],
}
# What else the params.yaml of a study on one corpus must have.
ONE_CORPUS: dict[str, Any] = {
    **{key: [] for key in ("tasks", "reprobe", "controls")},
    **{key: {} for key in ("task", "attention", "features", "probe")},
    **{"corpora": [CORPUS], "ablation": {"corpus": CORPUS}, "repeats": 1, "precision": "float32"},
}


def measure_attention(
    file: Text,
    out: StrPath | None = None,
    *,
    protocol: Protocol = "published",
    model: ModelLike = PAPER_MODEL,
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    overwrite: bool = False,
) -> Frame:
    """Every pattern in every head. Writes `heads.csv`, which it returns, and `attention.json`."""
    settings = validated(Attention, {"protocol": protocol, "characters": budget(max_chars)})
    sentences = read_corpus(file, format, encoding)
    from wordprobe.measures.attention import compute

    opened = open_model(model, device, trust_remote_code, tokens, start_token, start_with)
    whose = owner("attention", opened.checkpoint, sentences)
    corpus, inputs = (
        Corpus.of(raw=as_raw(sentences, seed)),
        [whose.corpus, settings.model_dump(), seed],
    )
    with output_folder(out, [ATTENTION_FILE, "heads.csv"], whose, overwrite) as scratch:
        with job_in(scratch, "attention", opened, corpus, inputs) as job:
            result = compute(job, seed=seed, attention=settings)
        result.save(scratch / ATTENTION_FILE)
        notes = counted(result.notes)
        notice(f"Read {result.sentences:,} sentences, {result.characters:,} characters{notes}.")
        return _saved(frame(head_rows(result)), result.tokenization, scratch / "heads.csv")


def train_probes(
    train: Text,
    test: Text | None = None,
    out: StrPath | None = None,
    *,
    dev: Text | None = None,
    layers: Sequence[int] | None = None,
    recipe: Recipe = "converged",
    decoding: Decoding = "boundary",
    model: ModelLike = PAPER_MODEL,
    device: str = "auto",
    dtype: Literal["float16", "float32"] = "float16",
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    readout: Literal["tags", "gap"] = "tags",
    overwrite: bool = False,
) -> Frame:
    """Fit a probe per layer. Writes `scores.csv`, which it returns, the floors and the probes.

    Without `test`, a fifth of `train` is set aside for it, and without `dev`, a tenth to choose
    the best layer. The readout `gap` asks of each gap between characters whether to cut.
    Without `max_chars`, it uses 100,000 characters of train and of dev.
    `probe_inputs.json` records the hashes of the files and of the model.
    """
    if readout not in ("tags", "gap"):
        raise WordprobeError(f"'{readout}' is no readout. Choose tags or gap.")
    if readout == "gap" and (recipe, decoding) != ("converged", "boundary"):
        raise WordprobeError(
            "--readout gap has no other recipe or decoding. Leave those flags out."
        )
    features = validated(Features, {"layers": layers, "dtype": dtype})
    settings = validated(Probe, {"recipe": recipe, "decoding": decoding})
    keys, finder = as_sources((train, dev, test), format, encoding, max_chars)
    if readout == "gap" and max_chars is None:  # which holds these two in memory
        keys["characters"] |= dict.fromkeys(("train", "dev"), Gaps().characters)
    prepared = prepare_corpus(corpus := validated(CorpusKeys, keys), seed, finder)
    text = describe_text(corpus, seed, prepared, finder)
    require_trainable(Gold(prepared.splits["train"]), keys["train"]["path"])
    notice(f"{prepared.summary.budget}{counted(prepared.summary.notes)}.")
    _warn_of(text.doubts)

    opened = open_model(model, device, trust_remote_code, tokens, start_token, start_with)
    probed = ProbeInputs.of(text, name_of(model, opened.checkpoint), opened.checkpoint)
    kind, names = "probe", [WEIGHTS_FILE, CARD_FILE, INPUTS_FILE, SCORES_FILE, "scores.csv"]
    if readout == "gap":
        kind, names = (
            "gaps",
            [WEIGHTS_FILE, PREDICTIONS_FILE, CARD_FILE, INPUTS_FILE, GAPS_FILE, "scores.csv"],
        )
    words = [[sentence.words for sentence in prepared.splits[split]] for split in SPLITS]
    whose = probed.owner(f"probe --readout {readout}", words)
    presumed = None if out is None else _presumed_owner(Path(out), readout)
    inputs = [words, features.model_dump(), settings.model_dump(), seed]
    with (
        output_folder(out, names, whose, overwrite, presumed=presumed) as scratch,
        job_in(scratch, kind, opened, prepared.corpus, inputs) as job,
    ):
        probed.save(scratch / INPUTS_FILE, indent=2)
        if readout == "gap":
            return _probe_gaps(job, features, settings, probed, scratch)
        return _probe_tags(job, features, settings, probed, scratch)


def _probe_tags(
    job: Job, features: Features, probe: Probe, probed: ProbeInputs, scratch: Path
) -> Frame:
    from wordprobe.measures.floors import compute as measure_floors
    from wordprobe.measures.tags import compute

    floors = measure_floors(job, decoding=probe.decoding)
    result = compute(job, seed=probed.text.seed, features=features, probe=probe)
    keep_probes(job, layout.probes(BASE, CORPUS), probed.model.name, scratch)
    assert result.tokenization
    StudyScores(
        model=probed.model.name,
        probes={BASE: {CORPUS: result}},
        floors={CORPUS: floors},
        labels={CORPUS: f"{probed.text.budget}. {result.tokenization.describe()}"},
    ).save(scratch / SCORES_FILE)
    scored = {TAG_FLOOR_TERMS[kind].name: f1.value or 0 for kind, f1 in floors.f1.items()}
    if result.tokenizer_floor:
        scored["tokenizer"] = f1_replicates([result.tokenizer_floor], result.test_set)[0]
    notice("Floors: " + ", ".join(f"{name} {f1:.2f}" for name, f1 in scored.items()) + ".")
    if result.causal:
        notice("This model is a decoder: it cannot see the next character.")
    table = tag_table(result).assign(floor=max(scored.values()))
    return _saved(table, result.tokenization, scratch / "scores.csv")


def _probe_gaps(
    job: Job, features: Features, probe: Probe, probed: ProbeInputs, scratch: Path
) -> Frame:
    from wordprobe.measures.gaps import compute

    gaps = Gaps(characters=None, curve=Curve(sizes=(), ngram_sizes=()))
    result = compute(job, gaps=gaps, features=features, c=probe.c, c_choices=probe.c_choices)
    result.save(scratch / GAPS_FILE)
    keep_probes(job, layout.gap_probes(BASE, CORPUS), probed.model.name, scratch)
    notice(describe_floors(result))
    if result.causal:
        notice(f"Note: {unseen_by_decoder(result)}.")
    table = gap_table(result).assign(floor=max(s.f1 for s in result.full.floors.values()))
    return _saved(table, result.tokenization, scratch / "scores.csv")


def keep_probes(job: Job, folder: Path, name: str, scratch: Path) -> None:
    link_or_copy(job.root / folder, scratch)
    if job.checkpoint.revision:  # then it is found by its name on the hub, and not in the cache
        card = ProbeCard.load(scratch / CARD_FILE).model_copy(update={"model": name})
        card.save(scratch / CARD_FILE, indent=2)


def _presumed_owner(out: Path, readout: str) -> Owner | None:
    """A folder of 0.2 says whose it is if it has just the files that this readout wrote."""
    manifest = Manifest.of(out)
    results = [GAPS_FILE] if readout == "gap" else [WEIGHTS_FILE, CARD_FILE, SCORES_FILE]
    if manifest.sha256.keys() == {
        *results,
        INPUTS_FILE,
        "scores.csv",
    } and INPUTS_FILE in manifest.intact(out):
        return ProbeInputs.load(out / INPUTS_FILE).owner(f"probe --readout {readout}")
    return None


def compare_tokens(
    file: Text,
    out: StrPath | None = None,
    *,
    model: ModelLike = PAPER_MODEL,
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    overwrite: bool = False,
) -> Frame:
    """A tokenizer against the words. Writes `tokens.csv`, which it returns, and `crossing.csv`."""
    from wordprobe.measures.tokens import compare, crossing_units
    from wordprobe.models.alignment import Aligner

    whole = read_corpus(file, format, encoding)
    sentences = within_budget(shuffled(whole, seed), budget(max_chars))
    loading = {"trust_remote_code": trust_remote_code, "tokens": tokens, "start_token": False}
    checkpoint = checkpoint_of(model, validated(Loading, loading), tokenizer_alone=True)
    aligner, corpus = Aligner(checkpoint), digest([sentence.words for sentence in whole])
    whose = Owner(command="tokens", model=digest(checkpoint.setup_hashes()), corpus=corpus)
    with output_folder(out, ["crossing.csv", "tokens.csv"], whose, overwrite) as scratch:
        result, common = compare(aligner, sentences), crossing_units(aligner, sentences)
        rows = [(as_text("".join(p)), as_text(" ".join(p)), n) for p, n in common.most_common()]
        crossing = frame(rows, columns=["unit", "parts", "count"])
        crossing.to_csv(scratch / "crossing.csv", index=False, encoding="utf-8-sig")
        if listed := ", ".join(f"{'|'.join(parts)} ({n:,})" for parts, n in common.most_common(10)):
            notice(f"The commonest tokens that cross a boundary: {listed}.")
        found = {score.column: result.estimate("all", score.column) for score in result.scores}
        row = {column: estimate.value for column, estimate in found.items()}
        row |= {f"{c}_{end}": getattr(found[c], end) for c in found for end in ("low", "high")}
        return _saved(frame([row], dtype=float), result.tokenization, scratch / "tokens.csv")


def steer(
    train: Text,
    test: Text | None = None,
    out: StrPath | None = None,
    *,
    model: ModelLike = PAPER_MODEL,
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    overwrite: bool = False,
) -> Frame:
    """Do the model's predictions follow word ends? Writes `steering.csv`, which it returns.

    Without `test`, a fifth of `train` is set aside for it.
    """
    keys, finder = as_sources((train, None, test), format, encoding, max_chars)
    prepared = prepare_corpus(corpus := validated(CorpusKeys, keys), seed, finder)
    from wordprobe.measures.steering import compute

    opened = open_model(model, device, trust_remote_code, tokens, start_token, start_with)
    whose = ProbeInputs.of(describe_text(corpus, seed, prepared, finder), "", opened.checkpoint)
    words = [[sentence.words for sentence in prepared.splits[split]] for split in SPLITS]
    whole = Steering(characters=SteeringSizes(train=None, test=None))
    names = ["steering.json", "steering.csv"]
    with output_folder(out, names, whose.owner("steer", words), overwrite) as scratch:
        with job_in(scratch, "steering", opened, prepared.corpus, [words, seed]) as job:
            result = compute(job, seed=seed, steering=whole)
        result.save(scratch / "steering.json")
        notice(f"Measured {describe_sample(result)}{counted(prepared.summary.notes)}.")
        doubts = dict.fromkeys(whose.text.doubts + steering_doubts(result))
        _warn_of(list(doubts))
        is_sound = not doubts and not feeding_doubts(result.tokenization)
        verdict = "yes" if is_steered(result.estimate("all", "effect")) else "not shown"
        table = steering_table(result)
        table["verdict"] = [""] * (len(table) - 1) + [verdict if is_sound else "no verdict"]
        return _saved(table, result.tokenization, scratch / "steering.csv")


def knock_out(
    file: Text,
    out: StrPath | None = None,
    *,
    model: ModelLike = PAPER_MODEL,
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    overwrite: bool = False,
) -> Frame:
    """Cut the attention between neighbours. Writes `knockout.csv`, which it returns."""
    sentences = read_corpus(file, format, encoding)
    test = within_budget(shuffled(sentences, seed), budget(max_chars))
    corpus = Corpus.of(test=test)
    from wordprobe.measures.knockout import compute

    opened = open_model(model, device, trust_remote_code, tokens, start_token, start_with)
    whose, texts = owner("knockout", opened.checkpoint, sentences), [s.text for s in test]
    with output_folder(out, ["knockout.json", "knockout.csv"], whose, overwrite) as scratch:
        with job_in(scratch, "knockout", opened, corpus, [seed, texts], is_kept=True) as job:
            result = compute(job, seed=seed, knockout=Knockout(characters=None))
        result.save(scratch / "knockout.json")
        notice(f"{result.budget}; {result.pairs}.")
        _warn_of(doubts_about(texts))
        return _saved(window_table(result), result.tokenization, scratch / "knockout.csv")


def induce_words(
    file: Text,
    out: StrPath | None = None,
    *,
    dev: Text | None = None,
    threshold: float | None = None,
    raw: Text | None = None,
    model: ModelLike = PAPER_MODEL,
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    overwrite: bool = False,
) -> Frame:
    """Segment with no probe. Writes `scores.csv`, which it returns, and the words.

    Without `threshold`, bert-base-chinese has its published one, and for any other model one is
    chosen on `dev`. The floor's bigrams are from `raw`, or from what `max_chars` leaves of `file`.
    """
    if threshold is not None and not math.isfinite(threshold):
        raise WordprobeError("--threshold must be a finite number.")
    sentences = read_corpus(file, format, encoding)
    test, held_out = (
        within_budget(shuffled(read, seed), budget(max_chars))
        for read in (sentences, [] if dev is None else read_corpus(dev, format, encoding, "dev"))
    )
    text = sentences if raw is None else _read_raw(raw, format, encoding)
    corpus = Corpus.of(test=test, dev=held_out, raw=text)
    from wordprobe.measures.induce import find_words

    texts = [[sentence.text for sentence in split] for split in (test, held_out)]
    opened = open_model(model, device, trust_remote_code, tokens, start_token, start_with)
    whose = owner("induce", opened.checkpoint, sentences)
    names = ["words.txt", "induced.json", "scores.csv"]
    settings = Induce(characters=None, threshold=None if threshold is None else float(threshold))
    with output_folder(out, names, whose, overwrite) as scratch:
        with job_in(scratch, "induce", opened, corpus, texts, is_kept=True) as job:
            result, words = find_words(job, settings)
        assert words
        lines = dict(zip(map(id, test), segmented_lines(test, words), strict=True))
        write_text(scratch / "words.txt", "".join(lines.get(id(s), "") for s in sentences))
        result.save(scratch / "induced.json")
        notice(f"{result.budget}{counted(result.notes)}. {result.thresholds()}")
        if result.floor_caveat:
            notice(f"Warning: no floor `bigrams`: {result.floor_caveat}. Give --raw.")
        if seen := sum(seen_in(texts[1], texts[0])):
            notice(f"Warning: {seen:,} of the {len(test):,} test sentences are also in --dev.")
        _warn_of(doubts_about(texts[0]))
        return _saved(induced_table(result), result.tokenization, scratch / "scores.csv")


def run_measure(
    measure: StrPath,
    file: Text,
    out: StrPath | None = None,
    *,
    test: Text | None = None,
    dev: Text | None = None,
    settings: dict[str, Any] | None = None,
    model: ModelLike = PAPER_MODEL,
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    overwrite: bool = False,
) -> Frame:
    """Any measure, by its name or its Python file, just as a study on this corpus would run it.

    `settings` are its keys of params.yaml. Writes `cells.csv`, which it returns as `read_cells`
    would. `file` is split into train, dev and test, unless the last two are given.
    """
    kind, settings = str(measure), dict(settings or {})
    if kind.endswith(".py") and Path(kind).is_file():
        kind, settings = Path(kind).stem, settings | {"code": kind}
    elif kind not in SETTINGS_AT:
        raise WordprobeError(
            f"'{kind}' is no Python file, and not one of {', '.join(SETTINGS_AT)}."
        )
    for key in reversed(["measures", kind] if "code" in settings else SETTINGS_AT[kind]):
        settings = {key: settings}
    keys, finder = as_sources((file, dev, test), format, encoding, max_chars)
    opened = open_model(model, device, trust_remote_code, tokens, start_token, start_with)
    values = {"seed": seed, "model": {"name": name_of(model, opened.checkpoint)}}
    params = parse_params(ONE_CORPUS | values | {"corpus": {CORPUS: keys}} | settings)
    prepared = prepare_corpus(params.corpus[CORPUS], seed, finder)
    parts = [prepared.splits[split] for split in SPLITS]
    whose = owner(f"measure {kind}", opened.checkpoint, prepared.raw)
    inputs = [[[s.words for s in part] for part in (*parts, prepared.raw)], settings, seed]
    origins = [Origin("corpus", corpus=CORPUS)]
    origins.append(Origin(kind, model="" if kind == "floors" else BASE, corpus=CORPUS))
    with (
        output_folder(out, ["cells.csv"], whose, overwrite) as scratch,
        job_in(scratch, kind, opened, prepared.corpus, inputs) as job,
    ):
        job.origin = origins[1]
        prepared.summary.save(job.root / origins[0].result)
        run_job(job, job_settings(job.origin, params))
        study = Study(params, origins, job.root, BUDGETS, {CORPUS: prepared.corpus})
        rows = [cell_row(study, c, "") for c in make_cells(study) if job.origin in c.origins]
        write_text(scratch / "cells.csv", as_csv(rows))
    return cell_frame(rows)


def _read_raw(file: Text, format: str | None, encoding: str | None) -> list[Sentence]:
    """The text of a file that may be segmented or not. Its layout is always detected."""
    document, notes = document_of(file, encoding, "raw"), Notes()
    checking = UNCHECKED if is_unchecked(format) else None
    sentences = read_documents([document], checking, notes, needs_words=False)
    tell_notes(document, notes)
    if not sentences:
        raise WordprobeError(f"{document.name} holds no text. Give --raw another file.")
    return sentences


def _saved(table: Frame, fed: Tokenization | None, path: Path) -> Frame:
    assert fed
    table = table.assign(**fed.columns())
    table.to_csv(path, index=False, float_format=number_as_text)
    notice(fed.describe())
    _warn_of(feeding_doubts(fed))
    return table


def _warn_of(doubts: Sequence[str]) -> None:
    if doubts:
        notice(f"Warning: these scores can bear no verdict: {'; '.join(doubts)}.")
