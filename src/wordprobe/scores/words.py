"""Words as tags, and their scores against a gold segmentation, as SIGHAN counts them."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from wordprobe.corpora.records import Sentence
from wordprobe.errors import WordprobeError
from wordprobe.keys import Decoding
from wordprobe.scores.intervals import Estimate, percent_replicates
from wordprobe.storage import Floats, Ints, Record, digest

TAGS = "BMES"
B, M, E, S = range(4)
# Per sentence, a numerator and a denominator.
Ratio = tuple[NDArray[np.number], NDArray[np.number]]
LONG_WORD = 4
FEW_WORDS = 10


@dataclass(frozen=True)
class Words:
    """Words as ranges of characters, which are numbered through the whole corpus."""

    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, sentences: Sequence[Sentence]) -> "Words":
        lengths = np.fromiter(map(len, chain.from_iterable(s.words for s in sentences)), np.int64)
        ends = lengths.cumsum()
        return cls(ends - lengths, ends)

    def tags(self) -> Ints:
        tags = np.full(self.ends[-1], M)
        tags[self.starts] = B
        tags[self.ends - 1] = E
        tags[self.starts[self.ends - self.starts == 1]] = S
        return tags

    def among(self, other: "Words") -> NDArray[np.bool_]:
        end_from = np.zeros(self.ends.max(initial=0), dtype=np.int64)
        reached = other.starts < len(end_from)
        end_from[other.starts[reached]] = other.ends[reached]
        return end_from[self.starts] == self.ends


def decode(tags: Ints, sentence_starts: Ints, decoding: Decoding) -> Words:
    """The words that `tags` mark.

    `boundary` cuts before B or S and after E or S. `strict` keeps only S and B M... E.
    """
    cuts = (tags == B) | (tags == S)
    cuts[1:] |= (tags[:-1] == E) | (tags[:-1] == S)
    cuts[sentence_starts] = True
    starts = np.flatnonzero(cuts)
    ends = np.append(starts[1:], len(tags))
    if decoding == "boundary":
        return Words(starts, ends)
    well_formed = (tags[starts] == S) | ((tags[starts] == B) & (tags[ends - 1] == E))
    return Words(starts[well_formed], ends[well_formed])


def is_punctuation(text: str) -> NDArray[np.bool_]:
    """For each character, whether Unicode counts it as punctuation."""
    return np.array([unicodedata.category(character)[0] == "P" for character in text], dtype=bool)


def open_gaps(text: str) -> NDArray[np.bool_]:
    """For each gap between two characters, whether neither is punctuation."""
    marks = is_punctuation(text)
    return ~marks[:-1] & ~marks[1:]


class Gold:
    def __init__(self, sentences: Sequence[Sentence]) -> None:
        self.sentences = sentences
        self.words = Words.of(sentences)
        self.lengths = np.array([len(sentence) for sentence in sentences])
        self.starts = self.lengths.cumsum() - self.lengths

    @cached_property
    def tags(self) -> Ints:
        return self.words.tags()

    @cached_property
    def identity(self) -> str:
        return digest([sentence.words for sentence in self.sentences])

    def decode(self, tags: Ints, decoding: Decoding) -> Words:
        return decode(tags, self.starts, decoding)

    def sentence_of(self, characters: Ints) -> Ints:
        return self.starts.searchsorted(characters, side="right") - 1

    def per_sentence(self, characters: Ints) -> Ints:
        """How many of `characters` lie in each sentence."""
        return np.bincount(self.sentence_of(characters), minlength=len(self.starts))

    def by_sentence(self, words: Words) -> list[list[str]]:
        text = "".join(sentence.text for sentence in self.sentences)
        listed: list[list[str]] = [[] for _ in self.sentences]
        owners = self.sentence_of(words.starts)
        for owner, start, end in zip(owners, words.starts, words.ends, strict=True):
            listed[owner].append(text[start:end])
        return listed

    def ratios(self, predicted: Words) -> dict[str, Ratio]:
        correct = self.per_sentence(self.words.starts[self.words.among(predicted)])
        gold, guessed = self.per_sentence(self.words.starts), self.per_sentence(predicted.starts)
        return {
            "precision": (correct, guessed),
            "recall": (correct, gold),
            "f1": (2 * correct, gold + guessed),
        }

    def f1(self, tags: Ints, decoding: Decoding) -> float:
        doubled, total = self.ratios(self.decode(tags, decoding))["f1"]
        return float(100 * doubled.sum() / total.sum())

    def accuracy(self, tags: Ints, wanted: Ints) -> Ratio:
        return self.per_sentence(np.flatnonzero(tags == wanted)), self.lengths

    def recalls(self, predicted: Words, vocabulary: Collection[str]) -> dict[str, Ratio]:
        """Recall on words outside and inside `vocabulary`, and by word length."""
        known = np.array([word in vocabulary for s in self.sentences for word in s.words])
        lengths = np.minimum(self.words.ends - self.words.starts, LONG_WORD)
        groups = {"oov_recall": ~known, "iv_recall": known}
        groups |= {f"recall_length_{size}": lengths == size for size in range(1, LONG_WORD)}
        groups[f"recall_length_{LONG_WORD}_up"] = lengths == LONG_WORD
        found, starts = self.words.among(predicted), self.words.starts
        ratios: dict[str, Ratio] = {
            name: (self.per_sentence(starts[group & found]), self.per_sentence(starts[group]))
            for name, group in groups.items()
        }
        return ratios | {"oov_rate": (self.per_sentence(starts[~known]), self.per_sentence(starts))}

    def confusion(self, tags: Ints) -> dict[str, Ratio]:
        """How tags are confused: `B_as_S` is the share of gold B tags predicted to be S."""
        return {
            f"{TAGS[gold]}_as_{TAGS[guess]}": (
                self.per_sentence(np.flatnonzero((self.tags == gold) & (tags == guess))),
                self.per_sentence(np.flatnonzero(self.tags == gold)),
            )
            for gold in range(len(TAGS))
            for guess in range(len(TAGS))
        }


def require_trainable(train: Gold, name: str = "The training set") -> None:
    """Refuse a training set that lacks one of the four tags, and say which words it lacks."""
    lengths = train.words.ends - train.words.starts
    if lengths.max() < 3:
        lacking = "two or more characters" if lengths.max() == 1 else "three or more characters"
    elif lengths.min() > 1:
        lacking = "one character"
    else:
        return
    unseen = " or ".join(tag for index, tag in enumerate(TAGS) if index not in train.tags)
    cause = "is too small to fit: it has" if len(lengths) < FEW_WORDS else "has"
    raise WordprobeError(
        f"{name} {cause} no word of {lacking}, so a probe cannot learn the tag {unseen}. "
        "Give text that has such words."
    )


def replicates(runs: Sequence[dict[str, Ratio]], identity: str) -> dict[str, Floats]:
    """Each ratio's replicates, averaged over `runs`.

    The draws follow from the sentences' identity, so all scores on one test set are paired.
    """
    names = list(runs[0])
    stacked = np.array([[run[name] for name in names] for run in runs])  # run, name, part, sentence
    numerators, denominators = stacked.transpose(2, 3, 0, 1)
    percent = percent_replicates(numerators, denominators, int(identity, 16)).mean(1)
    return dict(zip(names, percent.T, strict=True))


def estimates(runs: Sequence[dict[str, Ratio]], identity: str) -> dict[str, Estimate]:
    return {name: Estimate.of(rows) for name, rows in replicates(runs, identity).items()}


class F1Counts(Record):
    """F1's numerator and denominator in each test sentence: enough for a paired interval."""

    twice_correct: list[int]
    gold_and_predicted: list[int]

    @classmethod
    def of(cls, ratio: Ratio) -> "F1Counts":
        return cls(twice_correct=ratio[0].tolist(), gold_and_predicted=ratio[1].tolist())

    @property
    def f1(self) -> float:
        return 100 * sum(self.twice_correct) / sum(self.gold_and_predicted)


def f1_replicates(runs: Sequence[F1Counts], test_set: str) -> Floats:
    ratios: list[dict[str, Ratio]] = [
        {"f1": (np.array(run.twice_correct), np.array(run.gold_and_predicted))} for run in runs
    ]
    return replicates(ratios, test_set)["f1"]
