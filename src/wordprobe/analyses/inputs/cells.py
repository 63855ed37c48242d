"""Table 2, and the test sentences that also stand in a training set."""

from collections.abc import Iterator

from wordprobe.analyses.inputs.doubts import seen_by_task
from wordprobe.corpora.splits import CorpusSummary
from wordprobe.scores.intervals import Estimate
from wordprobe.study.budgets import Budget
from wordprobe.study.cells import Cell, Origin, Unit
from wordprobe.study.references import beside_the_paper
from wordprobe.study.study import Study


def make_cells(study: Study) -> Iterator[Cell]:
    for origin, summary in study.results("corpus", CorpusSummary).items():
        yield from beside_the_paper(study, _counts(origin, summary))
        yield _overlap_cell("probes", summary.test_in_train, origin)
    yield from _task_overlaps(study)


def corpus_budget(study: Study, origin: Origin) -> Budget:
    """The budget of a stage that works on the splits of its corpus."""
    summary = study.result(Origin("corpus", corpus=origin.corpus), CorpusSummary)
    return Budget(
        f"{origin.corpus}: {summary.budget}", summary.characters[0], "training characters"
    )


def _counts(origin: Origin, summary: CorpusSummary) -> Iterator[Cell]:
    for split, counts in summary.counts.items():
        for name, count in counts.items():
            yield Cell(
                table="data",
                row=f"{origin.corpus}/{split}",
                column=name,
                measure=f"{split}_{name}",
                unit=Unit.COUNT,
                corpus=origin.corpus,
                estimate=Estimate(value=count),
                origins=(origin,),
            )


def _task_overlaps(study: Study) -> Iterator[Cell]:
    for task in study.origins("task"):
        for corpus in study.origins("corpus"):
            seen = sum(seen_by_task(study, task.task, corpus.corpus))
            yield _overlap_cell(task.task, seen, task, corpus)


def _overlap_cell(row: str, count: int, *origins: Origin) -> Cell:
    corpus = origins[-1].corpus
    return Cell(
        table="overlap",
        row=row,
        column=corpus,
        measure="test_sentences_in_train",
        unit=Unit.COUNT,
        corpus=corpus,
        estimate=Estimate(value=count),
        origins=origins,
    )
