"""What a study starts from. Table 2, and the test sentences that a training set holds."""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.corpora.splits import LEFT_OUT_AS_SEEN, CorpusSummary
from wordprobe.corpora.tasks import TaskSummary
from wordprobe.jobs import Origin
from wordprobe.progress import counted
from wordprobe.report.doubts import DOUBTS, seen_by_task
from wordprobe.report.exhibits import Table, Term, View
from wordprobe.report.study import Cell, Study, beside_the_paper
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.scores import Unit
from wordprobe.views.shared import stage_cell


def make_cells(study: Study) -> Iterator[Cell]:
    for origin, summary in study.results("corpus", CorpusSummary).items():
        yield from beside_the_paper(study, _counts(origin, summary))
        yield _overlap_cell(
            "probes", summary.test_in_train + summary.notes.get(LEFT_OUT_AS_SEEN, 0), origin
        )
    yield from _task_overlaps(study)


def _counts(origin: Origin, summary: CorpusSummary) -> Iterator[Cell]:
    for split, counts in summary.counts.items():
        for name, count in counts.items():
            row, measure = f"{origin.corpus}/{split}", f"{split}_{name}"
            cell = stage_cell(origin, "data", row, name, measure, Estimate(value=count))
            yield replace(cell, unit=Unit.COUNT)


def _task_overlaps(study: Study) -> Iterator[Cell]:
    for task in study.origins("task"):
        for corpus in study.origins("corpus"):
            seen = sum(seen_by_task(study, task.task, corpus.corpus))
            yield _overlap_cell(task.task, seen, task, corpus)


def _overlap_cell(row: str, count: int, *origins: Origin) -> Cell:
    corpus, found = origins[-1], Estimate(value=count)
    cell = stage_cell(corpus, "overlap", row, corpus.corpus, "test_sentences_in_train", found)
    return replace(cell, unit=Unit.COUNT, origins=origins)


def _notes(study: Study) -> Iterator[str]:
    for origin, corpus in study.results("corpus", CorpusSummary).items():
        sources = ", ".join(f"{name} as {encoding}" for name, encoding in corpus.encodings.items())
        notes = counted({"skipped: over max_length": corpus.too_long} | corpus.notes)
        yield f"{origin.corpus}: read {sources}{notes}."
    for origin, task in study.results("task", TaskSummary).items():
        sizes = f"{task.train:,} examples to train from and {task.dev:,} for dev"
        yield f"{origin.task}: {sizes}{counted(task.notes)}."


INPUTS = View(
    cells=make_cells,
    tables=(
        Table(
            "data",
            "Data",
            "corpus/split",
            "The probe learns from train, its layer is chosen on dev, and it is scored on test.",
            number=2,
        ),
        Table(
            "overlap",
            "Overlap",
            "training set of",
            "Test sentences that also stand in a training set, whole or nearly so. Those of the "
            "probes are left out of every score, unless the corpus has `keep_seen`.",
            {"probes": Term("the probes")},
        ),
    ),
    marks=dict.fromkeys(DOUBTS, "‡"),
    notes=_notes,
)
