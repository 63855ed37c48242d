"""What a kind of task must provide, and the kinds that have labels."""

import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from transformers import (
    AutoModelForQuestionAnswering,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
)

from wordprobe.corpora.records import Example, Span
from wordprobe.keys import Training
from wordprobe.models.alignment import Aligner, Piece, Tokens
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.settings import Precision
from wordprobe.models.stock import pad
from wordprobe.tuning.heads import with_new_head

IGNORED = -100  # transformers' mark for a token without a label
Item = dict[str, Any]  # one input to the model: lists run over tokens, and integers stand alone
Batch = dict[str, Tensor]
# For each item, what `Objective.read` made of the model's output.
Predict = Callable[[list[Item]], list[Any]]
# For each metric and dev example, a numerator and a denominator.
DevCounts = dict[str, list[tuple[float, float]]]
MARKS = (("_", "_"), ("[", "]"))  # round the noun and the pronoun, as in CLUE's baseline
OUTSIDE = "O"
# A tag's first letter, by whether it begins and whether it ends a span.
PLACE = {(True, True): "S", (True, False): "B", (False, True): "E", (False, False): "M"}
MAX_ANSWER_TOKENS = 50


def labelled_tokens(batch: Batch) -> int:
    return int((batch["labels"] != IGNORED).sum())


class Objective(ABC):
    auto_class: ClassVar[Any]
    metric: ClassVar[str]
    baseline: ClassVar[str]

    def __init__(self, aligner: Aligner, train: Sequence[Example], settings: Training) -> None:
        self.aligner, self.train, self.settings = aligner, train, settings
        self.labels = self.find_labels()
        self.notes: Counter[str] = Counter()

    def find_labels(self) -> list[str]:
        return []

    def load_model(
        self,
        checkpoint: Checkpoint,
        precision: Precision = "float32",
        device: torch.device | None = None,
    ) -> Any:
        """The encoder under a new head, even if the checkpoint came with a head of its own."""
        labels = self.labels or ["start", "end"]
        return with_new_head(
            checkpoint, self.auto_class, labels, self.aligner.padding, precision, device
        )

    @abstractmethod
    def items(self, examples: Sequence[Example]) -> list[Item]:
        """The labelled inputs that `examples` give."""

    def prepare(self, items: list[Item], random: np.random.Generator) -> list[Item]:
        """Whatever is drawn anew for each training batch."""
        return items

    def partial_loss(self, output: Any, part: Batch, batch: Batch) -> Tensor:
        """What `part` adds to the mean loss of the `batch` that it was cut from."""
        return output.loss * len(part["input_ids"]) / len(batch["input_ids"])

    @abstractmethod
    def read(self, output: Any) -> Any:
        """The predictions in a batch's output, one per row."""

    @abstractmethod
    def evaluate(self, predict: Predict, dev: Sequence[Example]) -> tuple[DevCounts, DevCounts]:
        """The model's scores, and the trivial baseline's."""

    def best_constant(self, dev: Sequence[Example]) -> list[tuple[float, float]] | None:
        """The main metric's counts for the one answer that does best on dev, if there is any."""
        return None

    def collate(self, items: Sequence[Item]) -> Batch:
        fillers = {"input_ids": self.aligner.padding, "token_type_ids": 0, "labels": IGNORED}
        batch = {"attention_mask": pad([[1] * len(item["input_ids"]) for item in items], 0)}
        longest = batch["attention_mask"].shape[1]
        for key in {key for item in items for key in item}:
            values = [item.get(key, [0]) for item in items]  # a single text has no type ids
            per_token = isinstance(values[0], list)
            batch[key] = pad(values, fillers[key], longest) if per_token else torch.tensor(values)
        return batch

    def truncated_pair(self, first: list[int], second: list[int]) -> tuple[list[int], list[int]]:
        """Cut the longer text first, so that a short one stays whole."""
        room = self.aligner.pair_room(self.settings.max_tokens)
        self.notes["truncated"] += len(first) + len(second) > room
        first = first[: max(room - len(second), room // 2)]
        return first, second[: room - len(first)]


def marked_text(example: Example) -> str:
    characters = list(example.text)
    for span, (opening, closing) in zip(example.spans, MARKS, strict=False):
        characters[span.start] = opening + characters[span.start]
        characters[span.end - 1] += closing
    return "".join(characters)


class Classification(Objective):
    auto_class = AutoModelForSequenceClassification
    metric = "accuracy"
    baseline = "the commonest label"

    def find_labels(self) -> list[str]:
        return sorted({example.label for example in self.train})

    def items(self, examples: Sequence[Example]) -> list[Item]:
        return [self._inputs(e) | {"labels": self.labels.index(e.label)} for e in examples]

    def read(self, output: Any) -> Any:
        return [self.labels[number] for number in output.logits.argmax(-1).tolist()]

    def evaluate(self, predict: Predict, dev: Sequence[Example]) -> tuple[DevCounts, DevCounts]:
        def accuracy(labels: list[str]) -> DevCounts:
            pairs = zip(dev, labels, strict=True)
            return {"accuracy": [(example.label == guess, 1) for example, guess in pairs]}

        commonest = Counter(example.label for example in self.train).most_common(1)[0][0]
        return accuracy(predict([self._inputs(e) for e in dev])), accuracy([commonest] * len(dev))

    def best_constant(self, dev: Sequence[Example]) -> list[tuple[float, float]]:
        best = Counter(example.label for example in dev).most_common(1)[0][0]
        return [(example.label == best, 1) for example in dev]

    def _inputs(self, example: Example) -> Item:
        aligner = self.aligner
        tokens = aligner.text_tokens(marked_text(example))
        if example.pair:
            second = aligner.text_tokens(example.pair).ids
            return aligner.pair(*self.truncated_pair(tokens.ids, second))
        room = aligner.room(self.settings.max_tokens)
        self.notes["truncated"] += len(tokens.ids) > room
        start = 0
        if example.spans:  # cut from the front if the end would take a marked span with it
            last_mark = max(span.end for span in example.spans) + 2 * len(example.spans) - 1
            start = max(0, tokens.of_character[last_mark] + 1 - room)
        return {"input_ids": aligner.framed(tokens.ids[start : start + room])}


def character_tags(example: Example) -> list[str]:
    tags = [OUTSIDE] * len(example.text)
    for start, end, label in example.spans:
        tags[start:end] = [f"{PLACE[i == start, i == end - 1]}-{label}" for i in range(start, end)]
    return tags


def tagged_spans(tags: Sequence[str]) -> set[Span]:
    """The well-formed spans: S, or B M... E of one type."""
    spans, start = set(), None
    for index, tag in enumerate(tags):
        if tag[0] in "BS":
            start = index
        elif start is not None and (tag == OUTSIDE or tag[2:] != tags[start][2:]):
            start = None
        if start is not None and tag[0] in "ES":
            spans.add(Span(start, index + 1, tag[2:]))
            start = None
    return spans


class Tagging(Objective):
    auto_class = AutoModelForTokenClassification
    metric = "f1"
    baseline = "each character's commonest tag"

    def find_labels(self) -> list[str]:
        types = sorted({span.label for example in self.train for span in example.spans})
        return [OUTSIDE, *(f"{place}-{name}" for name in types for place in "BMES")]

    def items(self, examples: Sequence[Example]) -> list[Item]:
        numbers = {label: number for number, label in enumerate(self.labels)}
        items = []
        for example in examples:
            tags = character_tags(example)
            for piece in self._pieces(example):
                labels = [IGNORED] * len(piece.ids)
                for token, first, last in _token_ranges(piece):
                    place = PLACE[tags[first][0] in "BS", tags[last][0] in "ES"]
                    labels[token] = (
                        0 if tags[first] == OUTSIDE else numbers[place + tags[first][1:]]
                    )
                items.append({"input_ids": piece.ids, "labels": labels})
        return items

    def partial_loss(self, output: Any, part: Batch, batch: Batch) -> Tensor:
        return output.loss * labelled_tokens(part) / labelled_tokens(batch)

    def read(self, output: Any) -> Any:
        return output.logits.argmax(-1).tolist()

    def evaluate(self, predict: Predict, dev: Sequence[Example]) -> tuple[DevCounts, DevCounts]:
        by_example = [self._pieces(example) for example in dev]
        outputs = iter(predict([{"input_ids": p.ids} for pieces in by_example for p in pieces]))
        predicted = [
            [tag for piece in pieces for tag in self._spread(piece, next(outputs))]
            for pieces in by_example
        ]
        seen: dict[str, Counter[str]] = defaultdict(Counter)
        for example in self.train:
            for character, tag in zip(example.text, character_tags(example), strict=True):
                seen[character][tag] += 1
        commonest = {character: tags.most_common(1)[0][0] for character, tags in seen.items()}
        trivial = [[commonest.get(character, OUTSIDE) for character in e.text] for e in dev]
        return _span_f1(dev, predicted), _span_f1(dev, trivial)

    def _pieces(self, example: Example) -> list[Piece]:
        return self.aligner.pieces(self.aligner.tokens(example.text), self.settings.max_tokens)

    def _spread(self, piece: Piece, numbers: list[int]) -> list[str]:
        """Tokens' tags, given back to their characters."""
        tags = []
        for token, first, last in _token_ranges(piece):
            tag = self.labels[numbers[token]]
            for index in range(first, last + 1):
                place = PLACE[tag[0] in "BS" and index == first, tag[0] in "ES" and index == last]
                tags.append(tag if tag == OUTSIDE else place + tag[1:])
        return tags


def _token_ranges(piece: Piece) -> list[tuple[int, int, int]]:
    """Each token that covers characters, with the first and the last of them."""
    tokens, firsts, counts = np.unique(piece.of_character, return_index=True, return_counts=True)
    return list(zip(tokens, piece.start + firsts, piece.start + firsts + counts - 1, strict=True))


def _span_f1(dev: Sequence[Example], tags: list[list[str]]) -> DevCounts:
    pairs = [(set(e.spans), tagged_spans(guess)) for e, guess in zip(dev, tags, strict=True)]
    return {"f1": [(2 * len(gold & found), len(gold) + len(found)) for gold, found in pairs]}


@dataclass(frozen=True)
class Excerpt:
    """`inputs` hold the passage's tokens `covers`, each `shift` places from its own index."""

    inputs: Item
    passage: Tokens
    covers: range
    shift: int


class QuestionAnswering(Objective):
    auto_class = AutoModelForQuestionAnswering
    metric = "f1"
    baseline = "the passage's first sentence"

    def excerpts(self, example: Example) -> list[Excerpt]:
        """The passage in parts that overlap by half, so that a short answer is whole in one."""
        aligner = self.aligner
        room = aligner.pair_room(self.settings.max_tokens)
        question, passage = aligner.tokens(example.pair).ids, aligner.tokens(example.text)
        self.notes["questions truncated"] += len(question) > room // 2
        question = question[: room // 2]
        room -= len(question)
        excerpts, total = [], len(passage.ids)
        for start in range(0, max(total - room, 0) + room // 2, room // 2):
            covers = range(start, min(start + room, total))
            inputs = aligner.pair(question, passage.ids[start : covers.stop])
            excerpts.append(
                Excerpt(inputs, passage, covers, aligner.pair_starts(question)[1] - start)
            )
        return excerpts

    def items(self, examples: Sequence[Example]) -> list[Item]:
        items = []
        for example in examples:
            answer, found = example.spans[0], False
            for excerpt in self.excerpts(example):
                first, last = excerpt.passage.of_character[[answer.start, answer.end - 1]].tolist()
                inside = first in excerpt.covers and last in excerpt.covers
                found |= inside
                # An excerpt without the answer points at its first token, as in BERT.
                start, end = (first + excerpt.shift, last + excerpt.shift) if inside else (0, 0)
                items.append(excerpt.inputs | {"start_positions": start, "end_positions": end})
            self.notes["answers that fit no window"] += not found
        return items

    def read(self, output: Any) -> Any:
        return torch.stack([output.start_logits, output.end_logits], 1).float().cpu()

    def evaluate(self, predict: Predict, dev: Sequence[Example]) -> tuple[DevCounts, DevCounts]:
        by_example = [self.excerpts(example) for example in dev]
        logits = iter(predict([excerpt.inputs for excerpts in by_example for excerpt in excerpts]))
        answers = []
        for example, excerpts in zip(dev, by_example, strict=True):
            _, start, end = max(_best_span(excerpt, next(logits)) for excerpt in excerpts)
            answers.append(example.text[start:end])
        return _answer_scores(dev, answers), _answer_scores(
            dev, [re.split("[。！？]", e.text)[0] for e in dev]
        )


def _best_span(excerpt: Excerpt, logits: Tensor) -> tuple[float, int, int]:
    covers = excerpt.covers
    starts, ends = logits[:, covers.start + excerpt.shift : covers.stop + excerpt.shift]
    allowed = torch.ones(len(covers), len(covers), dtype=torch.bool).triu().tril(MAX_ANSWER_TOKENS)
    scores = (starts[:, None] + ends).masked_fill(~allowed, -torch.inf)
    first, last = divmod(int(scores.argmax()), len(covers))
    return float(scores.max()), *excerpt.passage.characters(covers[first], covers[last])


def _answer_scores(dev: Sequence[Example], answers: list[str]) -> DevCounts:
    """Against the best of the gold answers, on letters and digits, whatever their case."""
    scores: DevCounts = {"f1": [], "em": []}
    for example, answer in zip(dev, answers, strict=True):
        guess, *golds = (
            re.sub(r"[\W_]", "", text.casefold())
            for text in (answer, *(span.label for span in example.spans))
        )
        scores["f1"].append((max(_character_f1(guess, gold) for gold in golds), 1))
        scores["em"].append((guess in golds, 1))
    return scores


def _character_f1(guess: str, gold: str) -> float:
    if guess == gold:
        return 1
    return 2 * (Counter(guess) & Counter(gold)).total() / (len(guess) + len(gold))
