"""Test sentences that can bear no verdict: too few, repeated, seen before, or unreadable."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from wordprobe import layout
from wordprobe.corpora.prepared import Corpus, load_examples
from wordprobe.corpora.records import identity
from wordprobe.corpora.splits import CorpusSummary
from wordprobe.jobs import Origin
from wordprobe.models.settings import WARNING_PERCENT, Tokenization
from wordprobe.report.study import NO_CHANGE, Cell, Study

MIN_SENTENCES = 30  # with fewer, a bootstrap interval is far too narrow
MAX_SEEN_SHARE = 0.1  # the standard splits repeat a few headings and bylines
TOO_FEW = f"under {MIN_SENTENCES} different test sentences, too few for an interval"
SEEN = f"over {MAX_SEEN_SHARE:.0%} of the test sentences are in the probe's training set"
IN_DEV = f"over {MAX_SEEN_SHARE:.0%} of the test sentences are in dev, on which choices are made"
MAX_REPETITION = 1.5  # a factor on the variance, which makes an interval a fifth too narrow
REPEATED = "many test sentences are repeats, which makes the intervals too narrow"
MIN_TRAINING = 500  # characters; on 150, one random network in six beats the n-grams
LITTLE_TRAINING = f"under {MIN_TRAINING} training characters, on which chance can beat n-grams"
MIN_WEIGHT = 100  # of steering's direction
LITTLE_WEIGHT = "too few training units end a word in one place and not in another"
MANY_UNKNOWN = f"{WARNING_PERCENT}% or more of the characters are unknown to the model"
NO_EMBEDDINGS = "layer 0 was not probed, which a model that is fed its own tokens must beat"
DOUBTS = (
    *(TOO_FEW, SEEN, IN_DEV, REPEATED),
    *(LITTLE_TRAINING, LITTLE_WEIGHT, MANY_UNKNOWN, NO_EMBEDDINGS),
)


@lru_cache(maxsize=64)
def texts_of_test(study: Study, corpus: str) -> list[str]:
    """Each sentence, as `identity` gives it."""
    return [identity(sentence.text) for sentence in Corpus.load(study.root, corpus).test]


@lru_cache(maxsize=64)
def seen_by_probes(study: Study, corpus: str) -> list[bool]:
    """For each test sentence, whether the probes' training set holds its text."""
    train = Corpus.load(study.root, corpus).train if _test_in_train(study, corpus) else []
    seen = {identity(sentence.text) for sentence in train}
    return [text in seen for text in texts_of_test(study, corpus)]


@lru_cache(maxsize=64)
def seen_by_task(study: Study, task: str, corpus: str) -> list[bool]:
    """For each test sentence, whether the task's training set holds its text."""

    examples = load_examples(study.root / layout.task_examples(task, "train"))
    seen = {identity(text) for example in examples for text in (example.text, example.pair)}
    return [text in seen for text in texts_of_test(study, corpus)]


@lru_cache(maxsize=64)
def corpus_doubts(study: Study, corpus: str) -> tuple[str, ...]:
    texts, in_train = texts_of_test(study, corpus), _test_in_train(study, corpus)
    return doubts_about(texts, in_train, (s.text for s in Corpus.load(study.root, corpus).dev))


def doubts_about(test: list[str], in_train: int = 0, dev: Iterable[str] = ()) -> tuple[str, ...]:
    copies, dev_texts = Counter(map(identity, test)), set(map(identity, dev))
    # Copies of a sentence are one draw of their joint weight, not so many independent ones.
    as_one = sum((count * len(text)) ** 2 for text, count in copies.items())
    apart = sum(count * len(text) ** 2 for text, count in copies.items())
    holds = {
        TOO_FEW: len(copies) < MIN_SENTENCES,
        SEEN: in_train > MAX_SEEN_SHARE * len(test),
        IN_DEV: sum(copies[text] for text in dev_texts) > MAX_SEEN_SHARE * len(test),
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


def is_doubted(cell: Cell) -> bool:
    return any(doubt in cell.notes for doubt in DOUBTS)


def overlap_caveats(study: Study, corpora: Iterable[str]) -> Iterator[str]:
    for corpus in corpora:
        if seen := _test_in_train(study, corpus):
            total = len(texts_of_test(study, corpus))
            yield f"{corpus}: {seen:,} of {total:,} test sentences are in the probe's training set"


def _test_in_train(study: Study, corpus: str) -> int:
    return study.result(Origin("corpus", corpus=corpus), CorpusSummary).test_in_train


def sample_notes(refusal: str | None, different_sentences: int) -> tuple[str, ...]:
    """Why a cell is empty, or cannot bear a verdict."""
    if refusal:
        return (f"not measured, because {refusal}",)
    return (TOO_FEW,) if different_sentences < MIN_SENTENCES else ()
