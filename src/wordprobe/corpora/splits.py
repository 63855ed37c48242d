"""A corpus, divided into the probe's splits and the sentences for attention."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress

from pydantic import Field

from wordprobe.corpora.copies import originals, seen_in
from wordprobe.corpora.malformed import Notes
from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.reading import read_documents, require_segmented
from wordprobe.corpora.records import (
    FULL_WIDTH,
    SPLITS,
    Sentence,
    Splits,
    pool_of,
    shuffled,
    within_budget,
)
from wordprobe.corpora.refusals import UNCHECKED
from wordprobe.corpora.settings import CorpusKeys, Source
from wordprobe.corpora.sources import SourceFinder, describe
from wordprobe.errors import WordprobeError
from wordprobe.privacy import public_text
from wordprobe.storage import Record, Stored

LEFT_OUT_AS_SEEN = "left out: test sentences that are also in train"


class TestFacts(Record):
    """What a report must know of the test sentences, without their text."""

    lengths: list[int]
    originals: list[int]  # for each, the first that it is a copy of
    in_train: list[bool]  # whether it is seen there, which takes `keep_seen`
    in_dev: int  # how many are seen there

    @classmethod
    def of(cls, splits: Splits, may_be_in_train: bool) -> "TestFacts":
        train, dev, test = ([sentence.text for sentence in splits[split]] for split in SPLITS)
        return cls(
            lengths=list(map(len, test)),
            originals=originals(test),
            in_train=seen_in(train if may_be_in_train else [], test),
            in_dev=sum(seen_in(dev, test)),
        )


class CorpusSummary(Stored):
    format: int = 2
    counts: dict[str, dict[str, int]]
    too_long: int
    test_in_train: int  # of those that are scored
    encodings: dict[str, str]
    notes: dict[str, int] = Field(default_factory=dict)  # what was skipped or repaired
    test: TestFacts | None = None
    left_out: list[int] = []  # the places of the seen test sentences, once those are shuffled

    @property
    def characters(self) -> list[int]:
        return [self.counts.get(split, {}).get("characters", 0) for split in SPLITS]

    @property
    def budget(self) -> str:
        sizes = {split: f"{counts['characters']:,}" for split, counts in self.counts.items()}
        return f"{' / '.join(sizes.values())} {' / '.join(sizes)} characters"


@dataclass(frozen=True)
class PreparedCorpus:
    splits: Splits
    raw: list[Sentence]
    summary: CorpusSummary
    whole_test: list[Sentence]  # of the source `test`, in its order

    @property
    def corpus(self) -> Corpus:
        return Corpus.of(**self.splits, raw=self.raw)


def count(sentences: Sequence[Sentence]) -> dict[str, int]:
    return {
        "sentences": len(sentences),
        "words": sum(len(sentence.words) for sentence in sentences),
        "characters": sum(map(len, sentences)),
    }


def prepare_corpus(corpus: CorpusKeys, seed: int, finder: SourceFinder) -> PreparedCorpus:
    reader = _Reader(corpus, seed, finder)
    pools = _divide([(source, reader.read(source)) for source in corpus.train], corpus, seed)
    given = {split: reader.held_out(split) for split in ("dev", "test") if getattr(corpus, split)}
    raw = reader.raw() or (_as_raw(pools) if corpus.train else as_raw(given["test"], seed))
    pools |= {split: shuffled(sentences, seed) for split, sentences in given.items()}

    short = {split: _short(pools[split], corpus) for split in SPLITS}
    too_long = sum(len(pools[split]) - len(short[split]) for split in SPLITS)
    # By all the training text, so that its budget does not change the test sentences.
    training = pools["train"] + pools["tuning"] + ([] if corpus.dev else pools["dev"])
    seen = [] if corpus.keep_seen else _places_seen(short["test"], training)
    short["test"] = without(short["test"], seen)
    splits = {s: within_budget(short[s], getattr(corpus.characters, s)) for s in SPLITS}
    for split in (split for split in (SPLITS if corpus.train else given) if not splits[split]):
        if split == "test" and seen:
            raise WordprobeError(
                f"Every test sentence is also in {describe(corpus.train[0])}, or is a near copy of "
                "a training sentence there. Give text with more different sentences."
            )
        raise WordprobeError(
            f"{describe(corpus.sources[0])} leaves no sentence for {split}. Give more text, "
            f"a `{split}` source, or a larger `max_length`."
        )
    seen = [place for before, place in enumerate(seen) if place - before <= len(splits["test"])]
    facts = TestFacts.of(splits, corpus.keep_seen)
    summary = CorpusSummary(
        counts={split: count(sentences) for split, sentences in splits.items() if sentences},
        too_long=too_long,
        test_in_train=sum(facts.in_train),
        encodings=reader.encodings,
        notes=+(reader.notes + Notes({LEFT_OUT_AS_SEEN: len(seen)})),
        test=facts,
        left_out=seen,
    )
    return PreparedCorpus(splits, raw, summary, given.get("test", []))


def scored_sentences(
    corpus: CorpusKeys, seed: int, finder: SourceFinder, left_out: list[int]
) -> list[Sentence]:
    """The test sentences of `prepare_corpus`, from their own sources alone."""
    reader = _Reader(corpus, seed, finder)
    sentences = reader.held_out("test")
    if not corpus.test:
        read = (sentence for source in corpus.train for sentence in reader.read(source))
        sentences = [sentence for sentence in read if pool_of(sentence.text, seed) == "test"]
    kept = without(_short(shuffled(sentences, seed), corpus), left_out)
    return within_budget(kept, corpus.characters.test)


class _Reader:
    """Reads a corpus's sources, and notes their encodings and what was repaired."""

    def __init__(self, corpus: CorpusKeys, seed: int, finder: SourceFinder) -> None:
        self._corpus, self._seed, self._finder = corpus, seed, finder
        self.encodings: dict[str, str] = {}
        self.notes = Notes()

    def read(self, source: Source, needs_words: bool = True) -> list[Sentence]:
        documents = self._finder.documents(source)
        encodings = sorted({document.encoding for document in documents})
        self.encodings[public_text(describe(source))] = ", ".join(encodings)
        format = source.format
        if self._corpus.regions:
            needs_words, format = False, UNCHECKED if source.separator else format
        how = format, self.notes, source.skip_malformed, needs_words
        sentences = read_documents(documents, *how)
        if needs_words:
            require_segmented(sentences, describe(source))
        elif not sentences:
            raise WordprobeError(f"{describe(source)} holds no text. Give another file.")
        if self._corpus.full_width:
            return [
                Sentence(tuple(w.translate(FULL_WIDTH) for w in s.words), s.tags) for s in sentences
            ]
        return sentences

    def held_out(self, split: str) -> list[Sentence]:
        return [
            sentence
            for source in getattr(self._corpus, split)
            for sentence in self.read(source)
            if not source.shared or pool_of(sentence.text, self._seed) == split
        ]

    def raw(self) -> list[Sentence]:
        return [s for source in self._corpus.raw for s in self.read(source, needs_words=False)]


def _short(sentences: list[Sentence], corpus: CorpusKeys) -> list[Sentence]:
    return [s for s in sentences if len(s) <= (corpus.max_length or len(s))]


def _places_seen(test: list[Sentence], training: list[Sentence]) -> list[int]:
    is_seen = seen_in((s.text for s in training), [s.text for s in test])
    return list(compress(range(len(test)), is_seen))


def without(sentences: list[Sentence], places: Iterable[int]) -> list[Sentence]:
    left_out = set(places)
    return [sentence for place, sentence in enumerate(sentences) if place not in left_out]


def as_raw(sentences: list[Sentence], seed: int) -> list[Sentence]:
    """One file's sentences, in the order in which a study has them as its raw text."""
    source = Source(path="")
    return _as_raw(_divide([(source, sentences)], CorpusKeys(train=(source,)), seed))


def _as_raw(pools: Splits) -> list[Sentence]:
    """It starts at the far end of the training pool, away from the probe's sample."""
    return pools["train"][::-1] + pools["tuning"] + pools["dev"] + pools["test"]


def _divide(read: list[tuple[Source, list[Sentence]]], corpus: CorpusKeys, seed: int) -> Splits:
    pools: Splits = {"train": [], "dev": [], "test": [], "tuning": []}
    tail = corpus.dev_from == "tail"
    drawn = {"dev": not corpus.dev and not tail, "test": not corpus.test}
    for source, sentences in read:
        if tail and not corpus.dev:
            cut = len(sentences) - len(sentences) // 10
            pools["dev"] += sentences[cut:]
            del sentences[cut:]
        for sentence in sentences:
            pool = pool_of(sentence.text, seed)
            pools[pool if source.shared or drawn.get(pool) else "train"].append(sentence)
    return {name: shuffled(pool, seed) for name, pool in pools.items()}
