"""What a probe gets wrong: by sentence, by word, and by kind of word."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from wordprobe.api.models import ModelLike
from wordprobe.api.probes import TrainedProbe
from wordprobe.api.scored import Readout, Scored, probes_in, scored_on
from wordprobe.api.text import StrPath, Text, TextChoice
from wordprobe.corpora.copies import count_different
from wordprobe.corpora.frequencies import count_words
from wordprobe.corpora.records import SPLITS
from wordprobe.corpora.text import Document
from wordprobe.errors import WordprobeError
from wordprobe.progress import notice
from wordprobe.report.caveats import MIN_SENTENCES
from wordprobe.scores.gaps import Flags, GoldGaps
from wordprobe.scores.intervals import EMPTY, Estimate, percent_replicates
from wordprobe.scores.results import GapResult
from wordprobe.scores.words import LONG_WORD, F1Counts, Gold, Words
from wordprobe.storage import Frame, frame

# Another device rounds otherwise, which can turn a near tie between two tags.
MOST_SENTENCES_TURNED = 0.01
WORD_COLUMNS = {
    **{"sentence": "int64", "position": "int64", "word": "str", "tag": "str", "length": "int64"},
    **{"count": "Int64", "found": "bool", "predicted": "str"},
}
GROUPINGS = ("length", "tag", "count")
NO_TRAINING_TEXT = "The probe's training text is gone or has changed, so {}."


@dataclass(frozen=True)
class _Finding:
    """Where a probe's test sentences and its model are, if they have moved."""

    test: Text | None
    model: ModelLike | None
    tokenizer: StrPath | None
    device: str
    trust_remote_code: bool

    def predictions(self, folder: Path, layer: int | None) -> tuple[Scored, Words]:
        """The words that a probe found in its test sentences, checked against its scores."""
        import torch

        from wordprobe.scores.saved import line_logits, load_predictions

        trained = TrainedProbe.load(folder, layer)
        scored = scored_on(folder, self.test)
        if trained.card.readout == "gap":
            logits = load_predictions(folder)[trained.layer].numpy()
            predicted = GoldGaps(scored.test.sentences).words(logits > 0)
        else:
            how = self.model, self.tokenizer, self.device, self.trust_remote_code
            texts = [sentence.text for sentence in scored.test.sentences]
            dtype = getattr(torch, trained.card.dtype)
            tagged = line_logits(
                trained.open_model(*how), trained.layer, trained.linear, texts, dtype
            )
            tags = torch.cat([logits.argmax(1) for _, logits in tagged]).numpy()
            predicted = scored.test.decode(tags, scored.decoding)
        found = F1Counts.of(scored.test.ratios(predicted)["f1"])
        _require_stored_scores(found, scored.counts[trained.layer], folder)
        return scored, predicted


def probe_errors(
    probe: StrPath,
    *,
    layer: int | None = None,
    include_correct: bool = False,
    test: Text | None = None,
    model: ModelLike | None = None,
    tokenizer: StrPath | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
) -> Frame:
    """The test sentences that a probe gets wrong, each with its `gold` and `predicted` words.

    `missed` are the gold words that it did not find, and `spurious` its words that are not gold.
    A boundary probe's stored predictions are read, and a tag probe is run again. Both are
    checked against the stored scores. `test` and `model` say where the test sentences' file and
    the model are, if they have moved.
    """
    finding = _Finding(test, model, tokenizer, device, trust_remote_code)
    scored, predicted = finding.predictions(Path(probe), layer)
    table = frame(_columns(scored.test, predicted))
    if include_correct:
        return table
    return table[table["missed"].map(len) > 0].reset_index(drop=True)


def word_errors(
    probe: StrPath,
    test: Text | None = None,
    frequencies: Text | Mapping[str, int] | None = None,
    of: str | None = None,
    *,
    corpus: str | None = None,
    readout: Readout | None = None,
    layer: int | None = None,
    model: ModelLike | None = None,
    tokenizer: StrPath | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
) -> Frame:
    """A row for each gold word of the test sentences, and whether the probe `found` it.

    `probe` is a run, or a folder of probes. `of` is the id of one of the run's models, and
    `readout` chooses the boundary probe (`gap`, unless given) or the tag probe (`tags`).
    `position` counts words, and `predicted` has the probe's words that overlap this one. `count`
    is how often the word stands in the probe's training text, or in `frequencies`, which is a text
    or a word list. The other arguments are as in `probe_errors`.
    """
    folders = probes_in(Path(probe), of, corpus, readout)
    if len(folders) > 1:
        raise WordprobeError(f"{probe} has several corpora. Name one: {', '.join(folders)}.")
    finding = _Finding(test, model, tokenizer, device, trust_remote_code)
    scored, predicted = finding.predictions(next(iter(folders.values())), layer)
    return _word_table(scored, predicted, _documents(frequencies))


def word_recall(
    run: StrPath,
    by: Sequence[str] = GROUPINGS,
    *,
    of: str | None = None,
    corpus: str | None = None,
    readout: Readout | None = None,
    frequencies: Text | Mapping[str, int] | None = None,
    layer: int | None = None,
    test: Text | None = None,
    model: ModelLike | None = None,
    tokenizer: StrPath | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
) -> Frame:
    """A probe's recall of gold words by `length`, `tag` and `count`, beside the n-gram baseline's.

    Each recall is in percent. It has a 95% interval, as the paired `difference` does, if its words
    stand in 30 different sentences. The arguments are as in `word_errors`.
    """
    by = [by] if isinstance(by, str) else list(dict.fromkeys(by))
    if unknown := set(by) - set(GROUPINGS):
        raise WordprobeError(f"Words have no '{min(unknown)}'. Choose from {', '.join(GROUPINGS)}.")
    finding = _Finding(test, model, tokenizer, device, trust_remote_code)
    documents, rows = _documents(frequencies), []
    for name, folder in probes_in(Path(run), of, corpus, readout).items():
        scored, predicted = finding.predictions(folder, layer)
        words, baseline = _word_table(scored, predicted, documents), _baseline_words(scored)
        if "tag" in by and words["tag"].isna().all():
            notice(f"{name} has no parts of speech, so there is no recall by tag.")
        is_found = [scored.test.words.among(found) for found in (predicted, baseline) if found]
        rows += [
            {"corpus": name, "by": grouping, "group": group}
            | _recalls(scored.test, chosen, is_found)
            for grouping in ("all", *by)
            for group, chosen in _groups(words, grouping)
        ]
    return frame(rows)


def _documents(frequencies: Any) -> list[Document]:
    is_series = getattr(getattr(frequencies, "dtype", None), "kind", "O") in "iuf"
    if isinstance(frequencies, Mapping) or is_series:
        frequencies = frame(list(frequencies.items()), columns=["word", "count"])
    return [] if frequencies is None else TextChoice().documents(frequencies, "frequencies")


def _word_table(scored: Scored, predicted: Words, frequencies: list[Document]) -> Frame:
    test, gold = scored.test, scored.test.words
    words = [word for sentence in test.sentences for word in sentence.words]
    counts: Counter[str] | None = None
    if frequencies:
        counts = count_words(frequencies, set(words))
    elif scored.splits:
        counts = Counter(word for sentence in scored.splits["train"] for word in sentence.words)
    else:
        notice(NO_TRAINING_TEXT.format("`count` is empty. Name a text as `frequencies`"))
    guesses = [word for sentence in test.by_sentence(predicted) for word in sentence]
    overlaps = zip(
        predicted.ends.searchsorted(gold.starts, side="right"),
        predicted.starts.searchsorted(gold.ends),
        strict=True,
    )
    columns = {
        "sentence": test.sentence_of(gold.starts),
        "position": [place for s in test.sentences for place in range(len(s.words))],
        "word": words,
        "tag": [tag or None for s in test.sentences for tag in s.tags or [""] * len(s.words)],
        "length": gold.ends - gold.starts,
        "count": [None if counts is None else counts[word] for word in words],
        "found": gold.among(predicted),
        "predicted": [" ".join(guesses[first:last]) for first, last in overlaps],
    }
    return frame(columns).astype(WORD_COLUMNS)


def _baseline_words(scored: Scored) -> Words | None:
    """The n-gram baseline of this probe, fit again to the same sentences."""
    from wordprobe.measures.floors.compute import ngram_tags
    from wordprobe.measures.gaps.fitting import marked_floor

    if scored.splits is None:
        notice(NO_TRAINING_TEXT.format("the n-gram baseline cannot be fit"))
        return None
    if isinstance(scored.result, GapResult):
        train, dev, test = (GoldGaps(scored.splits[split]) for split in SPLITS)
        return test.words(marked_floor(train, dev).logits(test) > 0)
    golds = [Gold(scored.splits[split]) for split in SPLITS]
    tags, _ = ngram_tags(golds[0], golds[1], golds[2], scored.decoding)
    return scored.test.decode(tags, scored.decoding)


def _groups(words: Frame, grouping: str) -> Iterator[tuple[str, Flags]]:
    """Each group's name, and which of the words are in it."""
    if grouping == "all":
        yield "all", np.ones(len(words), dtype=bool)
    elif grouping == "tag":  # the commonest first
        yield from ((t, (words["tag"] == t).to_numpy()) for t in words["tag"].value_counts().index)
    elif words[grouping].notna().all():
        values = words[grouping].to_numpy(int)
        tens = (10**power for power in range(1, len(str(values.max())) + 1))
        starts = [*range(1, LONG_WORD + 1)] if grouping == "length" else [0, 1, 2, *tens]
        for start, end in zip_longest(starts, starts[1:], fillvalue=inf):
            name = f"{start} or more" if end == inf else f"{start} to {end - 1}"
            if (chosen := (start <= values) & (values < end)).any():
                yield str(start) if end == start + 1 else name, chosen


def _recalls(test: Gold, chosen: Flags, is_found: list[Flags]) -> dict[str, Any]:
    """Of the probe, and of the baseline if `is_found` has a second list."""
    starts, total = test.words.starts, test.per_sentence(test.words.starts[chosen])
    probe, *baseline = (
        percent_replicates(test.per_sentence(starts[chosen & found]), total, int(test.identity, 16))
        for found in is_found
    )
    replicates = {"recall": probe}
    if baseline:
        replicates |= {"baseline": baseline[0], "difference": probe - baseline[0]}
    texts = (sentence.text for sentence, has in zip(test.sentences, total, strict=True) if has)
    has_interval = count_different(texts) >= MIN_SENTENCES
    row: dict[str, Any] = {"words": int(chosen.sum())}
    for name in ("recall", "baseline", "difference"):
        found = Estimate.of(replicates[name]) if name in replicates else EMPTY
        bounds = (found.low, found.high) if has_interval else (None, None)
        prefix = "" if name == "recall" else f"{name}_"
        keys = (name, f"{prefix}low", f"{prefix}high")
        row |= dict(zip(keys, np.array([found.value, *bounds], dtype=float), strict=True))
    return row


def _columns(test: Gold, predicted: Words) -> dict[str, Any]:
    gold, by_sentence = test.words, test.by_sentence
    return {
        "sentence": range(len(test.sentences)),
        "text": [sentence.text for sentence in test.sentences],
        "gold": by_sentence(gold),
        "predicted": by_sentence(predicted),
        "missed": by_sentence(_without(gold, predicted)),
        "spurious": by_sentence(_without(predicted, gold)),
    }


def _without(words: Words, others: Words) -> Words:
    kept = ~words.among(others)
    return Words(words.starts[kept], words.ends[kept])


def _require_stored_scores(found: F1Counts, stored: F1Counts, folder: Path) -> None:
    differs = np.not_equal(found.twice_correct, stored.twice_correct)
    differs |= np.not_equal(found.gold_and_predicted, stored.gold_and_predicted)
    if not differs.any():
        return
    difference = (
        f"{folder} now scores {differs.sum():,} of {len(differs):,} test sentences otherwise than "
        f"it did: F1 is {found.f1:.3f}, and was {stored.f1:.3f}."
    )
    if differs.mean() > MOST_SENTENCES_TURNED:
        raise WordprobeError(
            f"{difference} Use the device that it was trained on, or train the probes again."
        )
    notice(f"Warning: {difference} Rounding on another device can do that.")
