"""Test sentences that can bear no verdict: too few, or seen in training."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from wordprobe import layout
from wordprobe.corpora.pools import identity
from wordprobe.corpora.splits import CorpusSummary
from wordprobe.study.cells import NO_CHANGE, Cell, Origin
from wordprobe.study.study import Study

MIN_SENTENCES = 30  # with fewer, a bootstrap interval is far too narrow
MAX_SEEN_SHARE = 0.1  # the standard splits repeat a few headings and bylines
TOO_FEW = f"under {MIN_SENTENCES} different test sentences, too few for an interval"
SEEN = f"over {MAX_SEEN_SHARE:.0%} of the test sentences are in the probe's training set"
DOUBTS = (TOO_FEW, SEEN)


@lru_cache(maxsize=64)
def texts_of_test(study: Study, corpus: str) -> list[str]:
    """Each test sentence, as `identity` gives it."""
    from wordprobe.corpora.prepared import load_sentences  # slow to import

    return [identity(s.text) for s in load_sentences(layout.probe_splits(corpus) / "test.parquet")]


@lru_cache(maxsize=64)
def seen_by_task(study: Study, task: str, corpus: str) -> list[bool]:
    """For each test sentence, whether the task's training set holds its text."""
    from wordprobe.corpora.prepared import load_examples

    examples = load_examples(layout.task_examples(task, "train"))
    seen = {identity(text) for example in examples for text in (example.text, example.pair)}
    return [text in seen for text in texts_of_test(study, corpus)]


@lru_cache(maxsize=64)
def corpus_doubts(study: Study, corpus: str) -> tuple[str, ...]:
    return doubts_about(texts_of_test(study, corpus), _test_in_train(study, corpus))


def doubts_about(texts: list[str], in_train: int) -> tuple[str, ...]:
    holds = {
        TOO_FEW: len(set(texts)) < MIN_SENTENCES,
        SEEN: in_train > MAX_SEEN_SHARE * len(texts),
    }
    return tuple(doubt for doubt in DOUBTS if holds[doubt])


def with_doubts(study: Study, cells: Iterable[Cell]) -> Iterator[Cell]:
    """Each cell with the doubts about its corpora, which replace a claim of no change."""
    for cell in cells:
        corpora = dict.fromkeys(origin.corpus for origin in cell.origins if origin.corpus)
        if doubts := [doubt for corpus in corpora for doubt in corpus_doubts(study, corpus)]:
            kept = [note for note in cell.notes if note != NO_CHANGE]
            cell = replace(cell, notes=tuple(dict.fromkeys(kept + doubts)))
        yield cell


def is_doubted(cell: Cell) -> bool:
    return any(doubt in cell.notes for doubt in DOUBTS)


def overlap_caveats(study: Study, corpora: Iterable[str]) -> Iterator[str]:
    for corpus in corpora:
        if seen := _test_in_train(study, corpus):
            total = len(texts_of_test(study, corpus))
            yield f"{corpus}: {seen:,} of {total:,} test sentences are in the probe's training set"


def _test_in_train(study: Study, corpus: str) -> int:
    return study.result(Origin("corpus", corpus=corpus), CorpusSummary).test_in_train
