"""Results become cells: one for every number in any table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import mean, stdev

import numpy as np

from wordprobe import layout
from wordprobe.analyses.attention.patterns import (
    BOUNDARY_PATTERNS,
    OFFSETS,
    PATTERNS,
    excess_name,
    matched_name,
    offset_name,
)
from wordprobe.analyses.attention.results import AttentionResult, Head
from wordprobe.analyses.probe.results import ProbeResult
from wordprobe.corpora.pools import overlap
from wordprobe.corpora.prepared import load_examples, load_sentences
from wordprobe.intervals import Estimate
from wordprobe.report.references import paper_delta, paper_value
from wordprobe.report.study import Origin, Study
from wordprobe.segmentation.counts import f1_replicates

NOT_LEARNED = "task not learned"
NO_CHANGE = "no detectable change"


@dataclass(frozen=True)
class Cell:
    table: str
    row: str
    column: str
    estimate: Estimate
    origins: tuple[Origin, ...]
    layer: str = ""  # where the value was found; one for each seed, if there are several
    head: str = ""
    note: str = ""
    paper: float | None = None

    @property
    def id(self) -> str:
        return f"{self.table}/{self.row}/{self.column}"


def make_cells(study: Study) -> list[Cell]:
    cells = list(_data_cells(study))
    for corpus, attention in study.attention.items():
        cells += _attention_cells(corpus, attention)
    for corpus, probe in study.probes["base"].items():
        cells += _probe_cells(corpus, probe)
    cells += [*_floor_cells(study), *_model_cells(study), *_delta_cells(study), *_task_cells(study)]
    if study.is_papers_model:
        return [replace(cell, paper=_paper(study, cell)) for cell in cells]
    return cells


def _paper(study: Study, cell: Cell) -> float | None:
    if cell.table != "reprobe" or cell.row == "base":
        return paper_value(cell.id)
    row = study.params.task[cell.row].paper_row or cell.row
    if cell.column == "delta":
        return paper_delta(row, list(study.probes[cell.row]))
    return paper_value(f"reprobe/{row}/{cell.column}")


def _data_cells(study: Study) -> Iterator[Cell]:
    tests = {}
    for corpus, summary in study.corpora.items():
        origin = ("corpus", corpus)
        for split, counts in summary.counts.items():
            for name, count in counts.items():
                yield Cell("data", f"{corpus}/{split}", name, Estimate(value=count), (origin,))
        yield Cell("overlap", "probes", corpus, Estimate(value=summary.test_in_train), (origin,))
        tests[corpus] = [
            s.text for s in load_sentences(layout.probe_splits(corpus) / "test.parquet")
        ]
    for task in study.task_data:
        examples = load_examples(layout.task_examples(task, "train"))
        seen = {text for example in examples for text in (example.text, example.pair)}
        for corpus, test in tests.items():
            shared = Estimate(value=overlap(seen, test))
            yield Cell("overlap", task, corpus, shared, (("task", task), ("corpus", corpus)))


def _attention_cells(corpus: str, result: AttentionResult) -> Iterator[Cell]:
    origins = (("attention", corpus),)

    def at(table: str, row: object, column: str, statistic: str, head: Head | None) -> Cell:
        if head is None:
            note = "this model or text cannot have the pattern"
            return Cell(table, f"{corpus}/{row}", column, Estimate(value=None), origins, note=note)
        estimate, (layer, number) = result.at(statistic, head), map(str, head)
        return Cell(table, f"{corpus}/{row}", column, estimate, origins, layer, number)

    for layer in range(1, len(result.heads["curr"]) + 1):
        for pattern in PATTERNS:
            yield at("attention", layer, pattern, pattern, result.best_head(pattern, layer))
    for pattern in PATTERNS:
        row, head = f"{corpus}/{pattern}", result.best_head(pattern)
        yield at("heads", pattern, "best", pattern, head)
        yield Cell("heads", row, "uniform", result.uniform[pattern], origins)
        yield Cell("heads", row, "coverage", Estimate(value=result.coverage[pattern]), origins)
        if pattern in BOUNDARY_PATTERNS:
            word_head = result.best_head(excess_name(pattern))
            yield at("wordheads", pattern, "attention", pattern, word_head)
            for column, name in (("matched", matched_name), ("excess", excess_name)):
                yield at("heads", pattern, column, name(pattern), head)
                yield at("wordheads", pattern, column, name(pattern), word_head)
    for unit in ("word", "character"):
        for offset in OFFSETS:
            statistic = offset_name(unit, offset)
            yield at("offsets", unit, str(offset), statistic, result.best_head(statistic))


def _probe_cells(corpus: str, result: ProbeResult) -> Iterator[Cell]:
    origins, best_layer = (("probe", "base", corpus),), _best_layers(result)
    tables = {"control_accuracy": "selectivity", "selectivity": "selectivity"}
    tables |= {"bits": "mdl", "compression": "mdl"}
    note = "a decoder cannot see the next character" if result.causal else ""
    for layer, scores in result.layers.items():
        yield Cell("probe", corpus, str(layer), scores["f1"], origins, note=note)
        for name in filter(scores.__contains__, tables):
            yield Cell(tables[name], f"{corpus}/{layer}", name, scores[name], origins)
    for name, estimate in result.best.items():
        if "_as_" in name:
            gold, predicted = name.split("_as_")
            yield Cell("confusion", f"{corpus}/{gold}", predicted, estimate, origins, best_layer)
        else:
            yield Cell("errors", corpus, name, estimate, origins, best_layer)


def _floor_cells(study: Study) -> Iterator[Cell]:
    for corpus, floors in study.floors.items():
        for kind, estimate in floors.f1.items():
            yield Cell("floor", corpus, kind, estimate, (("floors", corpus),))
    for corpus, probe in study.probes["base"].items():
        origin = ("probe", "base", corpus)
        if 0 in probe.layers:
            yield Cell("floor", corpus, "layer0", probe.layers[0]["f1"], (origin,))
        if probe.tokenizer_floor:
            floor = Estimate.of(f1_replicates([probe.tokenizer_floor], probe.test_set))
            yield Cell("floor", corpus, "tokenizer", floor, (origin,))
        if corpus in study.floors:
            ngram = f1_replicates([study.floors[corpus].counts["ngram"]], probe.test_set)
            margin = Estimate.of(probe.best_replicates() - ngram)
            origins = (origin, ("floors", corpus))
            yield Cell("margin", corpus, "ngram", margin, origins, _best_layers(probe))


def _model_cells(study: Study) -> Iterator[Cell]:
    """Every model's F1 by layer, and at its best layer."""
    for model, results in study.probes.items():
        for corpus, result in results.items():
            origins = (("probe", model, corpus),)
            table = "ablation" if model in study.params.controls else "reprobe"
            place = ("floor", corpus, model) if model == "random" else (table, model, corpus)
            note = _learned_note(study, model)
            yield Cell(*place, result.best["f1"], origins, _best_layers(result), note=note)
            for layer, scores in result.layers.items():
                yield Cell(
                    "layers", f"{model}/{corpus}", str(layer), scores["f1"], origins, note=note
                )


def _delta_cells(study: Study) -> Iterator[Cell]:
    comparisons = [("reprobe", task, task, "base") for task in study.tasks]
    comparisons += [("ablation", name, name, "base") for name in study.removed if name != "random"]
    comparisons.append(("ablation", "best_vs_random", "ablate_best", "ablate_random"))
    comparisons += [("beyond", task, task, "segmentation") for task in ("pos", "chunking")]
    for table, row, model, reference in comparisons:
        own, others = study.probes.get(model, {}), study.probes.get(reference, {})
        pairs = {corpus: (own[corpus], others[corpus]) for corpus in own if corpus in others}
        if not pairs:
            continue
        origins = tuple(("probe", name, corpus) for corpus in pairs for name in (model, reference))
        changes = [a.best_replicates() - b.best_replicates() for a, b in pairs.values()]
        delta = Estimate.of(np.mean(changes, axis=0))
        notes = [_learned_note(study, model), "" if delta.sign else NO_CHANGE]
        yield Cell(table, row, "delta", delta, origins, note="; ".join(filter(None, notes)))
        by_run = list(zip(*(result.best_by_run() for result in own.values()), strict=True))
        if reference == "base" and len(by_run) > 1:
            yield Cell("spread", model, "delta", Estimate(value=stdev(map(mean, by_run))), origins)


def _task_cells(study: Study) -> Iterator[Cell]:
    for task, result in study.tasks.items():
        origins, note = (("finetune", task),), _learned_note(study, task)
        for metric, estimate in result.scores.items():
            yield Cell("task", task, metric, estimate, origins, note=note)
            yield Cell("baseline", task, metric, result.baseline_scores[metric], origins)
        yield Cell("task", task, "gain", result.gain, origins, note=note)
        if len(result.by_seed) > 1:
            yield Cell("spread", task, "task", Estimate(value=stdev(result.by_seed)), origins)


def _learned_note(study: Study, model: str) -> str:
    return NOT_LEARNED if model in study.tasks and not study.tasks[model].learned else ""


def _best_layers(result: ProbeResult) -> str:
    return " ".join(map(str, result.best_layers))
