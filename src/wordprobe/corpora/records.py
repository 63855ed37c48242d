"""What readers produce: sentences for the probe, and examples for a task."""

from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}


class Span(NamedTuple):
    """The characters `start` to `end`, the end excluded."""

    start: int
    end: int
    label: str = ""


@dataclass(frozen=True, slots=True)
class Sentence:
    """One line of a corpus, with its parts of speech and phrases if the format has them."""

    words: tuple[str, ...]
    tags: tuple[str, ...] = ()
    phrases: tuple[Span, ...] = ()
    line: int = field(default=0, compare=False)
    entities: tuple[Span, ...] | None = None  # if the format marks them beside parts of speech

    @property
    def text(self) -> str:
        return "".join(self.words)

    def __len__(self) -> int:
        return len("".join(self.words))  # faster than adding up their lengths

    def holds(self, character: str) -> bool:
        labels = [span.label for span in self.phrases + (self.entities or ())]
        return character in "".join([*self.words, *self.tags, *labels])

    def word_spans(self) -> list[Span]:
        edges = pairwise(accumulate(map(len, self.words), initial=0))
        tags = self.tags or ("",) * len(self.words)
        return [Span(*edge, tag) for edge, tag in zip(edges, tags, strict=True)]


SPLITS = ("train", "dev", "test")
Splits = dict[str, list[Sentence]]


@dataclass(frozen=True, slots=True)
class Example:
    """One item of a task.

    Tagging and pretraining use `text` and `spans`. Classification uses `text`, `label` and
    perhaps `pair`, or two `spans` to mark. In QA, `text` is the passage, `pair` the question,
    and `spans` the answers, each labelled with its text.
    """

    text: str
    pair: str = ""
    label: str = ""
    spans: tuple[Span, ...] = ()
    file: str = field(default="", compare=False)
    line: int | None = field(default=None, compare=False)

    def holds(self, character: str) -> bool:
        return character in self.text + self.pair + self.label


def locate(text: str, wanted: str, stated: int) -> int | None:
    """Where `wanted` starts in `text`: the occurrence nearest to the stated offset."""
    starts = [i for i in range(len(text)) if wanted and text.startswith(wanted, i)]
    return min(starts, key=lambda start: abs(start - stated), default=None)
