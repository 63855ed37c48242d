"""Induced words on any file, as a table and as text."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from wordprobe.analyses.induce.results import InducedResult
from wordprobe.corpora.records import Sentence
from wordprobe.scores.words import Words

if TYPE_CHECKING:
    import pandas


def score_table(result: InducedResult) -> "pandas.DataFrame":
    import pandas

    rows = []
    for method, found in result.segmentations.items():
        scores, threshold = found.scores, found.threshold
        rows.append(
            {"method": method}
            | {name: scores[name].value for name in ("precision", "recall", "f1")}
            | {"low": scores["f1"].low, "high": scores["f1"].high}
            | {"auc": scores["auc"].value if "auc" in scores else None}
            | {"threshold": threshold and threshold.value}
            | {"threshold_from": threshold and threshold.choice}
        )
    return pandas.DataFrame(rows).assign(characters=result.characters)


def segmented_lines(sentences: Sequence[Sentence], words: Words) -> Iterator[str]:
    ends, offset = set(words.ends.tolist()), 0
    for sentence in sentences:
        places = enumerate(sentence.text, offset + 1)
        yield "".join(character + " " * (end in ends) for end, character in places)[:-1] + "\n"
        offset += len(sentence)
