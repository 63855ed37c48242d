"""What a study starts from. Table 2, and the test sentences that a training set holds."""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.corpora.splits import LEFT_OUT_AS_SEEN, CorpusSummary
from wordprobe.corpora.tasks import TaskOverlap, TaskSummary
from wordprobe.jobs import Origin
from wordprobe.progress import counted
from wordprobe.report.caveats import DOUBTS
from wordprobe.report.exhibits import Table, Term, View
from wordprobe.report.shared import stage_cell
from wordprobe.report.study import Cell, Study, beside_the_paper
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.scores import Unit


def make_cells(study: Study) -> Iterator[Cell]:
    for origin, summary in study.results("corpus", CorpusSummary).items():
        yield from beside_the_paper(
            study, _counts(origin, study.corpus_name(origin.corpus), summary)
        )
        yield _overlap_cell(
            "probes", summary.test_in_train + summary.notes.get(LEFT_OUT_AS_SEEN, 0), origin
        )
    yield from _task_overlaps(study)


def _counts(origin: Origin, corpus: str, summary: CorpusSummary) -> Iterator[Cell]:
    for split, counts in summary.counts.items():
        for name, count in counts.items():
            row, measure = f"{origin.corpus}/{split}", f"{split}_{name}"
            cell = stage_cell(origin, "data", row, name, measure, Estimate(value=count))
            yield replace(cell, unit=Unit.COUNT, row_label=f"{corpus}, {split}")


def _task_overlaps(study: Study) -> Iterator[Cell]:
    for origin, overlap in study.results("overlap", TaskOverlap).items():
        yield _overlap_cell(origin.task, sum(overlap.seen), origin)


def _overlap_cell(row: str, count: int, origin: Origin) -> Cell:
    found = Estimate(value=count)
    cell = stage_cell(origin, "overlap", row, origin.corpus, "test_sentences_in_train", found)
    return replace(cell, unit=Unit.COUNT)


def _notes(study: Study) -> Iterator[str]:
    for origin, corpus in study.results("corpus", CorpusSummary).items():
        sources = ", ".join(f"{name} as {encoding}" for name, encoding in corpus.encodings.items())
        notes = counted({"skipped: over max_length": corpus.too_long} | corpus.notes)
        yield f"{study.corpus_name(origin.corpus)}: read {sources}{notes}."
    for origin, task in study.results("task", TaskSummary).items():
        sizes = f"{task.train:,} examples to train from and {task.dev:,} for dev"
        yield f"{origin.task}: {sizes}{counted(task.notes)}."


INPUTS = View(
    cells=make_cells,
    tables=(
        Table(
            "data",
            "Data",
            "corpus and split",
            "The probe learns from train, its layer is chosen on dev, and it is scored on test.",
            number=2,
        ),
        Table(
            "overlap",
            "Overlap",
            "training set of",
            "Test sentences that also occur in a training set, whole or nearly so. Those of the "
            "probes are left out of every score, unless the corpus has `keep_seen`.",
            {"probes": Term("the probes")},
        ),
    ),
    marks=dict.fromkeys(DOUBTS, "‡"),
    notes=_notes,
)
