"""Span question answering over sliding windows, scored by exact match and character F1."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForQuestionAnswering

from wordprobe.analyses.tuning.objective import DevCounts, Item, Objective, Predict
from wordprobe.corpora.records import Example
from wordprobe.models.alignment import Tokens

MAX_ANSWER_TOKENS = 50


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
        return _scores(dev, answers), _scores(dev, [re.split("[。！？]", e.text)[0] for e in dev])


def _best_span(excerpt: Excerpt, logits: Tensor) -> tuple[float, int, int]:
    covers = excerpt.covers
    starts, ends = logits[:, covers.start + excerpt.shift : covers.stop + excerpt.shift]
    allowed = torch.ones(len(covers), len(covers), dtype=torch.bool).triu().tril(MAX_ANSWER_TOKENS)
    scores = (starts[:, None] + ends).masked_fill(~allowed, -torch.inf)
    first, last = divmod(int(scores.argmax()), len(covers))
    return float(scores.max()), *excerpt.passage.characters(covers[first], covers[last])


def _scores(dev: Sequence[Example], answers: list[str]) -> DevCounts:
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
