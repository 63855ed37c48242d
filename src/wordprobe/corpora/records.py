"""What readers produce, and how it is dealt into seeded pools and samples.

A text's pool follows from a hash of the text alone, so no budget, list or other text can move
it, and equal texts always land together. A sample is a prefix of one seeded order, so a larger
budget extends a smaller one.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, Sized
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

from wordprobe.corpora.letters import composed, nfc
from wordprobe.errors import WordprobeError

SURROGATE = re.compile(r"[\ud800-\udfff]")
SHARD_CHARACTERS = 8192
Text = TypeVar("Text", bound=Sized)  # its length is in characters
FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
SPLITS = ("train", "dev", "test")
POOL_ENDS = {"test": 0.2, "dev": 0.3, "tuning": 0.55, "train": 1.0}
TASK_DEV_SHARE = 0.15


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

    def in_nfc(self) -> "Sentence":
        words = tuple(map(nfc, self.words))
        if words == self.words:
            return self
        edges = [0]
        for word in self.words:
            edges += [edges[-1] + edge for edge in composed(word)[1][1:]]
        entities = self.entities and _moved(self.entities, edges)
        return replace(self, words=words, phrases=_moved(self.phrases, edges), entities=entities)

    def word_spans(self) -> list[Span]:
        edges = pairwise(accumulate(map(len, self.words), initial=0))
        tags = self.tags or ("",) * len(self.words)
        return [Span(*edge, tag) for edge, tag in zip(edges, tags, strict=True)]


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

    def in_nfc(self) -> "Example":
        text, pair, label = map(nfc, (self.text, self.pair, self.label))
        spans = self.spans if text == self.text else _moved(self.spans, composed(self.text)[1])
        return replace(self, text=text, pair=pair, label=label, spans=spans)


def _moved(spans: Iterable[Span], edges: Sequence[int]) -> tuple[Span, ...]:
    return tuple(Span(edges[start], edges[end], nfc(label)) for start, end, label in spans)


def locate(text: str, wanted: str, stated: int) -> int | None:
    """Where `wanted` starts in `text`: the occurrence nearest to the stated offset."""
    starts = [i for i in range(len(text)) if wanted and text.startswith(wanted, i)]
    return min(starts, key=lambda start: abs(start - stated), default=None)


Item = TypeVar("Item", Sentence, Example)


def identity(text: str) -> str:
    """What makes two texts the same: neither spaces nor the width of characters count."""
    return "".join(text.split()).translate(FULL_WIDTH)


def chance(*key: object) -> float:
    """A number in [0, 1) that depends on `key` alone."""
    hashed = hashlib.sha256("\0".join(map(str, key)).encode()).digest()
    return int.from_bytes(hashed[:6]) / 2**48


def pool_of(text: str, seed: int) -> str:
    point = chance("pool", seed, identity(text))
    return next(name for name, end in POOL_ENDS.items() if point < end)


def is_task_dev(text: str, seed: int) -> bool:
    return chance("task dev", seed, identity(text)) < TASK_DEV_SHARE


def shuffled(items: Iterable[Item], seed: int) -> list[Item]:
    seen: Counter[str] = Counter()

    def place(item: Item) -> float:
        text = item.text
        seen[text] += 1  # so that a text's copies scatter
        return chance("order", seed, text, seen[text])

    return sorted(items, key=place)


def within_budget(sentences: Iterable[Sentence], characters: int | None) -> list[Sentence]:
    """The shortest prefix that holds `characters`. No sentence is cut."""
    if characters is None:
        return list(sentences)
    taken, total = [], 0
    for sentence in sentences:
        if total >= characters:
            break
        taken.append(sentence)
        total += len(sentence)
    return taken


def require_list(given: object, name: str = "sentences") -> None:
    """Going through a table would give its columns' names, and a set has no order."""
    is_table = getattr(given, "ndim", 1) != 1 or hasattr(given, "column_names")
    is_list = isinstance(given, Iterable) or hasattr(given, "__getitem__")
    if is_table or not is_list or isinstance(given, Mapping | Set | bytes):
        raise WordprobeError(
            f"`{name}` has the type {type(given).__name__}. Give a list of strings, or one column "
            "of a table."
        )


def listed(given: Any, name: str = "sentences") -> list[Any]:
    require_list(given, name)
    return given.to_pylist() if hasattr(given, "to_pylist") else list(given)


def checked_sentences(sentences: Iterable[str], name: str = "sentences") -> list[str]:
    """A caller's sentences as a list. A bare string is one sentence."""
    given = [sentences] if isinstance(sentences, str) else listed(sentences, name)
    for number, sentence in enumerate(given):
        if not isinstance(sentence, str):
            raise WordprobeError(
                f"{name}[{number}] has the type {type(sentence).__name__}. Give each sentence "
                'as a string, such as "".join(words).'
            )
        if SURROGATE.search(sentence):
            raise WordprobeError(
                f"{name}[{number}] holds bytes that were not decoded. Read its file with the "
                "right encoding."
            )
    return given


def make_shards(texts: Iterable[Text], passes: int = 1) -> Iterator[list[Text]]:
    """Shards of like cost: smaller, the more `passes` a job makes over each character."""
    shard, size = [], 0
    for text in texts:
        shard.append(text)
        size += len(text)
        if size * passes >= SHARD_CHARACTERS:
            yield shard
            shard, size = [], 0
    if shard:
        yield shard
