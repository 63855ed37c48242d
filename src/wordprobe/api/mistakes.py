"""The test sentences that a probe gets wrong."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wordprobe.api.inputs import StrPath
from wordprobe.errors import WordprobeError
from wordprobe.progress import notice
from wordprobe.scores.words import F1Counts, Gold, Words

if TYPE_CHECKING:
    import pandas

# Another device rounds otherwise, which can turn a near tie between two tags.
MOST_SENTENCES_TURNED = 0.01


def probe_errors(
    probe: StrPath,
    *,
    layer: int | None = None,
    include_correct: bool = False,
    test: StrPath | None = None,
    model: StrPath | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
) -> "pandas.DataFrame":
    """The test sentences that a probe gets wrong, each with its `gold` and `predicted` words.

    `missed` are the gold words that it did not find, and `spurious` its words that are not gold.
    The sentences are tagged again, and checked against the stored scores. `test` and `model` say
    where the test sentences' file and the model are, if they have moved.
    """
    import pandas
    import torch

    from wordprobe.analyses.probe.segmenter import line_logits
    from wordprobe.api.scored import scored_on
    from wordprobe.api.trained import TrainedProbe

    trained = TrainedProbe.load(Path(probe), layer)
    scored = scored_on(trained.folder, None if test is None else Path(test))
    encoder = trained.open_model(model, device, trust_remote_code, trained.card.precision)
    texts = [sentence.text for sentence in scored.test.sentences]
    dtype = getattr(torch, trained.card.dtype)
    tagged = line_logits(encoder, trained.layer, trained.linear, texts, dtype)
    tags = torch.cat([logits.argmax(1) for _, logits in tagged]).numpy()
    predicted = scored.test.decode(tags, scored.decoding)
    found = F1Counts.of(scored.test.ratios(predicted)["f1"])
    _require_stored_scores(found, scored.run.counts[trained.layer], trained.folder)

    table = pandas.DataFrame(_columns(scored.test, predicted))
    if include_correct:
        return table
    return table[table["missed"].map(len) > 0].reset_index(drop=True)


def _columns(test: Gold, predicted: Words) -> dict[str, Any]:
    gold, text = test.words, "".join(sentence.text for sentence in test.sentences)

    def by_sentence(words: Words) -> list[list[str]]:
        listed: list[list[str]] = [[] for _ in test.sentences]
        owners = test.starts.searchsorted(words.starts, side="right") - 1
        for owner, start, end in zip(owners, words.starts, words.ends, strict=True):
            listed[owner].append(text[start:end])
        return listed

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
        f"it did: F1 is {_f1(found):.3f}, and was {_f1(stored):.3f}."
    )
    if differs.mean() > MOST_SENTENCES_TURNED:
        raise WordprobeError(
            f"{difference} Use the device that it was trained on, or train the probes again."
        )
    notice(f"Warning: {difference} Rounding on another device can do that.")


def _f1(counts: F1Counts) -> float:
    return 100 * sum(counts.twice_correct) / sum(counts.gold_and_predicted)
