"""A function for each measure. Each is a `run` with its own settings, and exports a table."""

import json
import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from wordprobe import layout
from wordprobe.api.models import ModelChoice, ModelLike
from wordprobe.api.running import Finished, Request, export_probes, measure_id, running
from wordprobe.api.text import StrPath, Text, TextChoice, budget
from wordprobe.corpora.records import SPLITS
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Origin
from wordprobe.keys import BASE, OWN_CORPUS, Decoding, Features, Gaps, Protocol, Recipe
from wordprobe.layout import CARD_FILE, WEIGHTS_FILE
from wordprobe.measures.attention.view import head_rows
from wordprobe.measures.gaps.view import describe_floors, gap_table
from wordprobe.measures.induce.results import InducedResult
from wordprobe.measures.induce.view import induced_table, segmented_lines
from wordprobe.measures.knockout.results import KnockoutResult
from wordprobe.measures.knockout.view import window_table
from wordprobe.measures.steering.view import (
    describe_sample,
    steering_doubts,
    steering_table,
    verdict,
)
from wordprobe.measures.tags.view import tag_table
from wordprobe.models.settings import PAPER_MODEL, Precision, TokenChoice, Tokenization
from wordprobe.progress import counted, notice
from wordprobe.project.reading import cell_frame
from wordprobe.report.caveats import MANY_UNKNOWN, corpus_doubts, facts_of_test, feeding_doubts
from wordprobe.report.files import as_text
from wordprobe.report.shared import TAG_FLOOR_TERMS, unseen_by_decoder
from wordprobe.scores.results import AttentionResult, FloorResult, GapResult, ProbeResult
from wordprobe.scores.scores import Scores
from wordprobe.scores.words import f1_replicates
from wordprobe.settings import validated
from wordprobe.storage import Frame, Stored, as_csv, frame, number_as_text, write_text
from wordprobe.views.listing import make_findings

S = TypeVar("S", bound=Stored)


def measure_attention(
    file: Text,
    out: StrPath | None = None,
    *,
    protocol: Protocol = "published",
    model: ModelLike = PAPER_MODEL,
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    column: str | int | None = None,
    separator: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    precision: Precision | None = None,
    tokenizer: str | Path | None = None,
    overwrite: bool = False,
) -> Frame:
    """Every pattern in every head. Writes `heads.csv`, which it returns, and `attention.json`."""
    request = Request(
        command="attention",
        measures=["attention"],
        models=[model],
        corpora={OWN_CORPUS: {"test": file}},
        model_choice=ModelChoice(
            device, trust_remote_code, tokens, start_token, start_with, precision, tokenizer
        ),
        text_choice=TextChoice(format, encoding, None, column, separator),
        seed=seed,
        settings={"attention": {"protocol": protocol, "characters": budget(max_chars)}},
    )
    with running(request, out, overwrite, ["attention.json", "heads.csv"]) as done:
        result = _exported(done, "attention", AttentionResult, "attention.json")
        notes = counted(result.notes)
        notice(f"Read {result.sentences:,} sentences, {result.characters:,} characters{notes}.")
        return _saved(frame(head_rows(result)), result.tokenization, done.folder / "heads.csv")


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
    column: str | int | None = None,
    separator: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    precision: Precision | None = None,
    tokenizer: str | Path | None = None,
    readout: Literal["tags", "gap"] = "tags",
    overwrite: bool = False,
) -> Frame:
    """Fit a probe per layer. Writes `scores.csv`, which it returns, the baselines and the probes.

    Without `test`, a fifth of `train` is set aside for it, and without `dev`, a tenth to choose
    the best layer. The readout `gap` trains the boundary probe, in place of the tag probe.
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
    settings = {"features": features, "probe": {"recipe": recipe, "decoding": decoding}}
    corpus: dict[str, Any] = {"train": train, "dev": dev, "test": test}
    if readout == "gap":
        settings["gaps"] = {"characters": None, "curve": {"sizes": [], "ngram_sizes": []}}
    if readout == "gap" and max_chars is None:  # which holds these two in memory
        corpus["characters"] = dict.fromkeys(("train", "dev"), Gaps().characters)
    request = Request(
        command=f"probe --readout {readout}",
        measures=["gaps"] if readout == "gap" else ["probe", "floors"],
        models=[model],
        corpora={OWN_CORPUS: corpus},
        model_choice=ModelChoice(
            device, trust_remote_code, tokens, start_token, start_with, precision, tokenizer
        ),
        text_choice=TextChoice(format, encoding, max_chars, column, separator),
        seed=seed,
        settings=settings,
    )
    scores = "gaps.json" if readout == "gap" else "scores.json"
    exports = [WEIGHTS_FILE, CARD_FILE, "probe_inputs.json", scores, "scores.csv"]
    with running(request, out, overwrite, exports) as done:
        write_text(done.folder / "probe_inputs.json", json.dumps(_probe_inputs(done), indent=2))
        _warn_of(corpus_doubts(done.report.study, OWN_CORPUS))
        return _export_gaps(done) if readout == "gap" else _export_tags(done)


def _probe_inputs(done: Finished) -> dict[str, Any]:
    """A short account of the files and the model. The run's lineage has the whole."""
    study, checkpoint = done.report.study, done.checkpoints[BASE]
    keys, summary = study.params.corpus[OWN_CORPUS], done.corpora[OWN_CORPUS].summary
    sources = {split: source for split in SPLITS for source in getattr(keys, split)}
    paths = {
        split: source.path if source.path not in done.finder.given else ""
        for split, source in sources.items()
    }
    text = {
        "files": {
            s: {"path": paths[s], "sha256": done.finder.checksum(sources[s])} for s in sources
        },
        **{"format": keys.train[0].format, "encoding": keys.train[0].encoding},
        **{"max_chars": keys.characters.test, "seed": study.params.seed, "seen": summary.left_out},
        **{"budget": summary.budget, "doubts": corpus_doubts(study, OWN_CORPUS)},
    }
    model = {"name": study.params.model.name, "revision": checkpoint.revision}
    return {"format": 1, "text": text, "model": model | {"sha256": checkpoint.hashes}}


def _export_tags(done: Finished) -> Frame:
    study = done.report.study
    result = study.result(Origin("probe", model=BASE, corpus=OWN_CORPUS), ProbeResult)
    floors = study.result(Origin("floors", corpus=OWN_CORPUS), FloorResult)
    export_probes(done)
    shutil.copyfile(done.root / layout.SCORES, done.folder / "scores.json")
    scored = {TAG_FLOOR_TERMS[kind].name: f1.value or 0 for kind, f1 in floors.f1.items()}
    if result.tokenizer_floor:
        scored["tokenizer"] = f1_replicates([result.tokenizer_floor], result.test_set)[0]
    notice("Baselines: " + ", ".join(f"{name} {f1:.2f}" for name, f1 in scored.items()) + ".")
    if result.causal:
        notice("This model is a decoder: it cannot see the next character.")
    table = tag_table(result).assign(floor=max(scored.values()))
    return _saved(table, result.tokenization, done.folder / "scores.csv")


def _export_gaps(done: Finished) -> Frame:
    result = _exported(done, "gaps", GapResult, "gaps.json")
    export_probes(done)
    notice(describe_floors(result))
    if result.causal:
        notice(f"Note: {unseen_by_decoder(result)}.")
    table = gap_table(result).assign(floor=max(s.f1 for s in result.full.floors.values()))
    return _saved(table, result.tokenization, done.folder / "scores.csv")


def compare_tokens(
    file: Text,
    out: StrPath | None = None,
    *,
    model: ModelLike = PAPER_MODEL,
    format: str | None = None,
    encoding: str | None = None,
    column: str | int | None = None,
    separator: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    tokenizer: str | Path | None = None,
    overwrite: bool = False,
) -> Frame:
    """A tokenizer against the words. Writes `tokens.csv`, which it returns, and `crossing.csv`."""
    from wordprobe.measures.tokens.compute import crossing_units
    from wordprobe.models.alignment import Aligner

    request = Request(
        command="tokens",
        measures=["tokens"],
        models=[model],
        corpora={OWN_CORPUS: {"test": file}},
        model_choice=ModelChoice("auto", trust_remote_code, tokens, False, tokenizer=tokenizer),
        text_choice=TextChoice(format, encoding, max_chars, column, separator),
        seed=seed,
    )
    with running(request, out, overwrite, ["crossing.csv", "tokens.csv"]) as done:
        result, sentences = (
            _exported(done, "tokens", Scores),
            done.corpora[OWN_CORPUS].splits["test"],
        )
        common = crossing_units(Aligner(done.checkpoints[BASE]), sentences)
        rows = [(as_text("".join(p)), as_text(" ".join(p)), n) for p, n in common.most_common()]
        crossing = frame(rows, columns=["unit", "parts", "count"])
        crossing.to_csv(done.folder / "crossing.csv", index=False, encoding="utf-8-sig")
        if listed := ", ".join(f"{'|'.join(parts)} ({n:,})" for parts, n in common.most_common(10)):
            notice(f"The commonest tokens that cross a boundary: {listed}.")
        found = {score.column: result.estimate("all", score.column) for score in result.scores}
        row = {column: estimate.value for column, estimate in found.items()}
        row |= {f"{c}_{end}": getattr(found[c], end) for c in found for end in ("low", "high")}
        return _saved(frame([row], dtype=float), result.tokenization, done.folder / "tokens.csv")


def steer(
    train: Text,
    test: Text | None = None,
    out: StrPath | None = None,
    *,
    model: ModelLike = PAPER_MODEL,
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    column: str | int | None = None,
    separator: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    precision: Precision | None = None,
    tokenizer: str | Path | None = None,
    overwrite: bool = False,
) -> Frame:
    """Do the model's predictions follow word ends? Writes `steering.csv`, which it returns.

    Without `test`, a fifth of `train` is set aside for it.
    """
    request = Request(
        command="steer",
        measures=["steering"],
        models=[model],
        corpora={OWN_CORPUS: {"train": train, "test": test}},
        model_choice=ModelChoice(
            device, trust_remote_code, tokens, start_token, start_with, precision, tokenizer
        ),
        text_choice=TextChoice(format, encoding, max_chars, column, separator),
        seed=seed,
        settings={"steering": {"characters": {"train": None, "test": None}}},
    )
    with running(request, out, overwrite, ["steering.json", "steering.csv"]) as done:
        result = _exported(done, "steering", Scores, "steering.json")
        doubts = corpus_doubts(done.report.study, OWN_CORPUS)
        notice(f"Measured {describe_sample(result)}.")
        _warn_of([d for d in steering_doubts(result, doubts) if d != MANY_UNKNOWN])
        table = steering_table(result)
        table["verdict"] = [""] * (len(table) - 1) + [verdict(result, doubts)]
        return _saved(table, result.tokenization, done.folder / "steering.csv")


def knock_out(
    file: Text,
    out: StrPath | None = None,
    *,
    model: ModelLike = PAPER_MODEL,
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    column: str | int | None = None,
    separator: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    precision: Precision | None = None,
    tokenizer: str | Path | None = None,
    overwrite: bool = False,
) -> Frame:
    """Block the attention between neighbours. Writes `knockout.csv`, which it returns."""
    request = Request(
        command="knockout",
        measures=["knockout"],
        models=[model],
        corpora={OWN_CORPUS: {"test": file}},
        model_choice=ModelChoice(
            device, trust_remote_code, tokens, start_token, start_with, precision, tokenizer
        ),
        text_choice=TextChoice(format, encoding, max_chars, column, separator),
        seed=seed,
        settings={"knockout": {"characters": None}},
    )
    with running(request, out, overwrite, ["knockout.json", "knockout.csv"]) as done:
        result = _exported(done, "knockout", KnockoutResult, "knockout.json")
        notice(f"{result.budget}; {result.pairs}.")
        _warn_of(corpus_doubts(done.report.study, OWN_CORPUS))
        return _saved(window_table(result), result.tokenization, done.folder / "knockout.csv")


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
    column: str | int | None = None,
    separator: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    precision: Precision | None = None,
    tokenizer: str | Path | None = None,
    overwrite: bool = False,
) -> Frame:
    """Segment with no probe. Writes `scores.csv`, which it returns, and the words.

    Without `threshold`, bert-base-chinese has its published one, and for any other model one is
    chosen on `dev`. The baseline counts bigrams in `raw`, or in what `max_chars` leaves of `file`.
    """
    if threshold is not None and not math.isfinite(threshold):
        raise WordprobeError("--threshold must be a finite number.")
    settings = {"characters": None, "threshold": None if threshold is None else float(threshold)}
    request = Request(
        command="induce",
        measures=["induce"],
        models=[model],
        corpora={OWN_CORPUS: {"test": file, "dev": dev, "raw": raw}},
        model_choice=ModelChoice(
            device, trust_remote_code, tokens, start_token, start_with, precision, tokenizer
        ),
        text_choice=TextChoice(format, encoding, max_chars, column, separator),
        seed=seed,
        settings={"induce": settings},
        keeps_passes=True,
    )
    with running(request, out, overwrite, ["words.txt", "induced.json", "scores.csv"]) as done:
        result, corpus = (
            _exported(done, "induce", InducedResult, "induced.json"),
            done.corpora[OWN_CORPUS],
        )
        test = corpus.splits["test"]
        lines = dict(zip(map(id, test), segmented_lines(test, result.word_lengths), strict=True))
        write_text(
            done.folder / "words.txt", "".join(lines.get(id(s), "") for s in corpus.whole_test)
        )
        notice(f"{result.budget}{counted(result.notes)}. {result.thresholds()}")
        if result.floor_caveat:
            notice(f"Warning: no baseline `bigrams`: {result.floor_caveat}. Give --raw.")
        if seen := facts_of_test(done.report.study, OWN_CORPUS).in_dev:
            notice(f"Warning: {seen:,} of the {len(test):,} test sentences are also in --dev.")
        _warn_of(corpus_doubts(done.report.study, OWN_CORPUS))
        return _saved(induced_table(result), result.tokenization, done.folder / "scores.csv")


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
    column: str | int | None = None,
    separator: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    precision: Precision | None = None,
    tokenizer: str | Path | None = None,
    overwrite: bool = False,
) -> Frame:
    """Run any measure, given by its name or its path, just as a study on this corpus would.

    `settings` are its keys of params.yaml. Writes `cells.csv`, which it returns as `read_cells`
    would. `file` is split into train, dev and test, unless the last two are given.
    """
    kind = measure_id(measure)
    key = "probe" if kind == "floors" else kind  # which has the floors' one setting
    request = Request(
        command=f"measure {kind}",
        measures=[measure],
        models=[model],
        corpora={OWN_CORPUS: {"train": file, "dev": dev, "test": test}},
        model_choice=ModelChoice(
            device, trust_remote_code, tokens, start_token, start_with, precision, tokenizer
        ),
        text_choice=TextChoice(format, encoding, max_chars, column, separator),
        seed=seed,
        settings={key: settings} if settings else {},
    )
    with running(request, out, overwrite, ["cells.csv"]) as done:
        write_text(done.folder / "cells.csv", as_csv(done.report.rows))
        export_probes(done)
        for finding in make_findings(done.report.study, done.report.cells):
            notice(f"{finding.question} {finding.answer}")
        return cell_frame(done.report.rows)


def _exported(done: Finished, kind: str, stored: type[S], name: str | None = None) -> S:
    """The measure's result. With a `name`, the folder gets a copy of its file."""
    origin = Origin(kind, model=BASE, corpus=OWN_CORPUS)
    if name:
        shutil.copyfile(done.root / origin.result, done.folder / name)
    return done.report.study.result(origin, stored)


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
