"""A corpus, divided into the probe's splits and the sentences for attention."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress

from pydantic import Field

from wordprobe.corpora.copies import seen_in
from wordprobe.corpora.faults import Notes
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
from wordprobe.corpora.settings import CorpusKeys, Source
from wordprobe.corpora.sources import SourceFinder, describe
from wordprobe.errors import WordprobeError
from wordprobe.privacy import public_text
from wordprobe.storage import Stored

LEFT_OUT_AS_SEEN = "left out: test sentences that are also in train"


class CorpusSummary(Stored):
    counts: dict[str, dict[str, int]]
    too_long: int
    test_in_train: int  # of those that are scored
    encodings: dict[str, str]
    notes: dict[str, int] = Field(default_factory=dict)  # what was skipped or repaired

    @property
    def characters(self) -> list[int]:
        return [self.counts[split]["characters"] for split in SPLITS]

    @property
    def budget(self) -> str:
        sizes = " / ".join(f"{size:,}" for size in self.characters)
        return f"{sizes} train / dev / test characters"


@dataclass(frozen=True)
class PreparedCorpus:
    splits: Splits
    raw: list[Sentence]
    summary: CorpusSummary
    seen: list[int]  # the places, among the shuffled test sentences, of those that were left out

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
    encodings: dict[str, str] = {}
    notes = Notes()

    def read(source: Source) -> list[Sentence]:
        documents = finder.documents(source)
        encodings[public_text(describe(source))] = ", ".join(
            sorted({d.encoding for d in documents})
        )
        sentences = read_documents(documents, source.format, notes, source.skip_malformed)
        require_segmented(sentences, describe(source))
        if corpus.full_width:
            return [
                Sentence(tuple(w.translate(FULL_WIDTH) for w in s.words), s.tags) for s in sentences
            ]
        return sentences

    pools = _divide([(source, read(source)) for source in corpus.train], corpus, seed)
    raw = _as_raw(pools)
    for split, sources in (("dev", corpus.dev), ("test", corpus.test)):
        if sources:
            kept = [
                sentence
                for source in sources
                for sentence in read(source)
                if not source.shared or pool_of(sentence.text, seed) == split
            ]
            pools[split] = shuffled(kept, seed)

    short = {
        split: [s for s in pools[split] if len(s) <= (corpus.max_length or len(s))]
        for split in SPLITS
    }
    too_long = sum(len(pools[split]) - len(short[split]) for split in SPLITS)
    # By all the training text, so that its budget does not change the test sentences.
    training = pools["train"] + pools["tuning"] + ([] if corpus.dev else pools["dev"])
    seen = [] if corpus.keep_seen else _places_seen(short["test"], training)
    short["test"] = without(short["test"], seen)
    splits = {s: within_budget(short[s], getattr(corpus.characters, s)) for s in SPLITS}
    for split in (split for split in SPLITS if not splits[split]):
        if split == "test" and seen:
            raise WordprobeError(
                f"Every test sentence is also in {describe(corpus.train[0])}, or is a near copy of "
                "a training sentence there. Give text with more different sentences."
            )
        raise WordprobeError(
            f"{describe(corpus.train[0])} leaves no sentence for {split}. Give more text, "
            f"a `{split}` source, or a larger `max_length`."
        )
    seen = [place for before, place in enumerate(seen) if place - before <= len(splits["test"])]
    summary = CorpusSummary(
        counts={split: count(sentences) for split, sentences in splits.items()},
        too_long=too_long,
        test_in_train=len(_places_seen(splits["test"], splits["train"])) if corpus.keep_seen else 0,
        encodings=encodings,
        notes=+(notes + Notes({LEFT_OUT_AS_SEEN: len(seen)})),
    )
    return PreparedCorpus(splits, raw, summary, seen)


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
