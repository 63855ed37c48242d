"""Tokens against words: where a tokenizer hides a word's boundary, and where it splits a word."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.records import Sentence
from wordprobe.jobs import Job
from wordprobe.models.alignment import Aligner
from wordprobe.scores.gaps import GoldGaps
from wordprobe.scores.scores import Scores


def compute(model: None, corpus: Corpus, settings: None, context: Job) -> Scores:
    return compare(context.aligner(), corpus.test)


def compare(aligner: Aligner, sentences: Sequence[Sentence]) -> Scores:
    texts, gaps = [sentence.text for sentence in sentences], GoldGaps(sentences)
    gold, cuts, is_edge = gaps.gold, gaps.cuts, aligner.unit_starts(texts)[gaps.after]
    word_of_edge = gold.words.starts.searchsorted(gaps.after[is_edge & ~cuts]) - 1
    split_words = gold.words.starts[np.unique(word_of_edge)]
    kinds = {
        "edge_and_boundary": is_edge & cuts,
        "edge_inside_word": is_edge & ~cuts,
        "boundary_inside_unit": ~is_edge & cuts,
        "neither": ~is_edge & ~cuts,
    }
    ratios = {
        "hidden_boundaries": (gaps.per_sentence(~is_edge & cuts), gaps.per_sentence(cuts)),
        "split_words": (gold.per_sentence(split_words), gold.per_sentence(gold.words.starts)),
        **gold.ratios(gaps.words(is_edge)),
        **{name: (gaps.per_sentence(kind), gold.lengths - 1) for name, kind in kinds.items()},
    }
    result = Scores.on(sentences, "Tokens against words")
    for column, (sums, counts) in ratios.items():
        result.add("all", column, sums, counts)
    return result.model_copy(update={"tokenization": aligner.tokenization(texts)})


def crossing_units(aligner: Aligner, sentences: Sequence[Sentence]) -> Counter[tuple[str, ...]]:
    """How often each unit that hides a boundary occurs, as its parts in different words."""
    return Counter(parts for s in sentences for parts in _units(aligner, s) if len(parts) > 1)


def _units(aligner: Aligner, sentence: Sentence) -> Iterator[tuple[str, ...]]:
    text, cuts = sentence.text, {word.start for word in sentence.word_spans()}
    starts = np.flatnonzero(aligner.tokens(text).starts_unit).tolist()
    for start, end in pairwise([*starts, len(text)]):
        edges = [start, *(at for at in range(start + 1, end) if at in cuts), end]
        yield tuple(text[left:right] for left, right in pairwise(edges))
