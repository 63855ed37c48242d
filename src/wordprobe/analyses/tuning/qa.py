"""Span question answering over sliding windows, scored by exact match and character F1."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForQuestionAnswering

from wordprobe.analyses.tuning.objective import Item, Objective, Predict, Scores
from wordprobe.corpora.records import Example
from wordprobe.encoder.alignment import Tokens

MAX_ANSWER_TOKENS = 50


@dataclass(frozen=True)
class Window:
    """`inputs` hold the passage's tokens `covers`, each `shift` places from its own index."""

    inputs: Item
    passage: Tokens
    covers: range
    shift: int


class QuestionAnswering(Objective):
    auto_class = AutoModelForQuestionAnswering
    metric = "f1"
    baseline = "the passage's first sentence"

    def windows(self, example: Example) -> list[Window]:
        """Windows overlap by half, so an answer of up to half a window is whole in one."""
        aligner = self.aligner
        room = aligner.pair_room(self.settings.max_tokens)
        question, passage = aligner.tokens(example.pair).ids, aligner.tokens(example.text)
        self.notes["questions truncated"] += len(question) > room // 2
        question = question[: room // 2]
        room -= len(question)
        windows, total = [], len(passage.ids)
        for start in range(0, max(total - room, 0) + room // 2, room // 2):
            covers = range(start, min(start + room, total))
            inputs = aligner.pair(question, passage.ids[start : covers.stop])
            windows.append(
                Window(inputs, passage, covers, aligner.pair_starts(question)[1] - start)
            )
        return windows

    def items(self, examples: Sequence[Example]) -> list[Item]:
        items = []
        for example in examples:
            answer, found = example.spans[0], False
            for window in self.windows(example):
                first, last = window.passage.of_character[[answer.start, answer.end - 1]].tolist()
                inside = first in window.covers and last in window.covers
                found |= inside
                # A window without the answer points at its first token, as in BERT.
                start, end = (first + window.shift, last + window.shift) if inside else (0, 0)
                items.append(window.inputs | {"start_positions": start, "end_positions": end})
            self.notes["answers that fit no window"] += not found
        return items

    def read(self, output: Any) -> Any:
        return torch.stack([output.start_logits, output.end_logits], 1).float().cpu()

    def evaluate(self, predict: Predict, dev: Sequence[Example]) -> tuple[Scores, Scores]:
        windows = [self.windows(example) for example in dev]
        logits = iter(predict([window.inputs for own in windows for window in own]))
        answers = []
        for example, own in zip(dev, windows, strict=True):
            _, start, end = max(_best_span(window, next(logits)) for window in own)
            answers.append(example.text[start:end])
        return _scores(dev, answers), _scores(dev, [re.split("[。！？]", e.text)[0] for e in dev])


def _best_span(window: Window, logits: Tensor) -> tuple[float, int, int]:
    covers = window.covers
    starts, ends = logits[:, covers.start + window.shift : covers.stop + window.shift]
    allowed = torch.ones(len(covers), len(covers), dtype=torch.bool).triu().tril(MAX_ANSWER_TOKENS)
    scores = (starts[:, None] + ends).masked_fill(~allowed, -torch.inf)
    first, last = divmod(int(scores.argmax()), len(covers))
    return float(scores.max()), *window.passage.characters(covers[first], covers[last])


def _scores(dev: Sequence[Example], answers: list[str]) -> Scores:
    """Against the best of the gold answers, on letters and digits, whatever their case."""
    scores: Scores = {"f1": [], "em": []}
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
