"""Test sentences that can bear no verdict: too few, repeated, seen before, or unreadable."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from wordprobe.corpora.splits import CorpusSummary, TestFacts
from wordprobe.corpora.tasks import TaskOverlap
from wordprobe.jobs import Origin
from wordprobe.models.settings import WARNING_PERCENT, Tokenization
from wordprobe.report.study import NO_CHANGE, NOT_MEASURED, Cell, Study

MIN_SENTENCES = 30  # with fewer, a bootstrap interval is far too narrow
MAX_SEEN_SHARE = 0.1  # the standard splits repeat a few headings and bylines
TOO_FEW = f"under {MIN_SENTENCES} different test sentences, too few for an interval"
SEEN = f"over {MAX_SEEN_SHARE:.0%} of the test sentences are in the probe's training set"
IN_DEV = f"over {MAX_SEEN_SHARE:.0%} of the test sentences are in dev, on which choices are made"
MAX_REPETITION = 1.5  # a factor on the variance, which makes an interval a fifth too narrow
REPEATED = "many test sentences are repeats, which makes the intervals too narrow"
MIN_TRAINING = 500  # characters; on 150, one random network in six beats the n-grams
LITTLE_TRAINING = (
    f"under {MIN_TRAINING} training characters without repeats, on which chance can beat n-grams"
)
MIN_WEIGHT = 100  # of steering's direction
LITTLE_WEIGHT = (
    "steering needs more training text, so raise `--max-chars` or the corpus's `characters.train`"
)
MANY_UNKNOWN = f"{WARNING_PERCENT}% or more of the characters are unknown to the model"
NO_EMBEDDINGS = "layer 0 was not probed, which the best layer must beat"
DOUBTS = (
    *(TOO_FEW, SEEN, IN_DEV, REPEATED),
    *(LITTLE_TRAINING, LITTLE_WEIGHT, MANY_UNKNOWN, NO_EMBEDDINGS),
)


def facts_of_test(study: Study, corpus: str) -> TestFacts:
    facts = study.result(Origin("corpus", corpus=corpus), CorpusSummary).test
    assert facts
    return facts


def seen_by_task(study: Study, task: str, corpus: str) -> list[bool]:
    """For each test sentence, whether it is seen in the task's training set."""
    return study.result(Origin("overlap", task=task, corpus=corpus), TaskOverlap).seen


def corpus_doubts(study: Study, corpus: str) -> tuple[str, ...]:
    if corpus not in study.doubts:
        study.doubts[corpus] = doubts_about(facts_of_test(study, corpus))
    return study.doubts[corpus]


def doubts_about(test: TestFacts) -> tuple[str, ...]:
    characters = Counter[int]()  # of each sentence together with its copies
    for original, length in zip(test.originals, test.lengths, strict=True):
        characters[original] += length
    # Copies of a sentence are one draw of their joint weight, not so many independent ones.
    as_one, apart = (sum(n**2 for n in sizes) for sizes in (characters.values(), test.lengths))
    holds = {
        TOO_FEW: len(characters) < MIN_SENTENCES,
        SEEN: sum(test.in_train) > MAX_SEEN_SHARE * len(test.lengths),
        IN_DEV: test.in_dev > MAX_SEEN_SHARE * len(test.lengths),
        REPEATED: as_one > MAX_REPETITION * apart,
    }
    return tuple(doubt for doubt in holds if holds[doubt])


def feeding_doubts(fed: Tokenization | None) -> tuple[str, ...]:
    return (MANY_UNKNOWN,) if fed and fed.unknown_percent >= WARNING_PERCENT else ()


def with_doubts(
    study: Study, cells: Iterable[Cell], only: Collection[str] = DOUBTS
) -> Iterator[Cell]:
    """Each cell with the doubts about its text, which replace a claim of no change."""
    for cell in cells:
        corpora = dict.fromkeys(origin.corpus for origin in cell.origins if origin.corpus)
        found = [doubt for corpus in corpora for doubt in corpus_doubts(study, corpus)]
        for origin in (o for o in cell.origins if o.model == cell.model and o.corpus):
            found += feeding_doubts(study.tokenization(origin))
        if doubts := [doubt for doubt in found if doubt in only]:
            kept = [note for note in cell.notes if note != NO_CHANGE]
            cell = replace(cell, notes=tuple(dict.fromkeys(kept + doubts)))
        yield cell


def doubts_in(notes: Iterable[str]) -> tuple[str, ...]:
    """The notes that deny a verdict, each once and in the order given."""
    return tuple(dict.fromkeys(note for note in notes if note in DOUBTS))


def is_doubted(cell: Cell) -> bool:
    return bool(doubts_in(cell.notes))


def overlap_caveats(study: Study, corpora: Iterable[str]) -> Iterator[str]:
    for corpus in corpora:
        if any(seen := facts_of_test(study, corpus).in_train):
            counted = f"{sum(seen):,} of {len(seen):,} test sentences"
            yield f"{study.corpus_name(corpus)}: {counted} are in the probe's training set"


def sample_notes(refusal: str | None, different_sentences: int) -> tuple[str, ...]:
    """Why a cell is empty, or cannot bear a verdict."""
    if refusal:
        return (f"{NOT_MEASURED}, because {refusal}",)
    return (TOO_FEW,) if different_sentences < MIN_SENTENCES else ()
