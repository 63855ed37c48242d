"""BERT's own objectives: masked LM, by character or by whole word, and the next sentence."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import AutoModelForPreTraining

from wordprobe.corpora.records import Example, chance
from wordprobe.errors import WordprobeError
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.settings import Precision
from wordprobe.tuning.heads import with_pretraining_heads
from wordprobe.tuning.objectives import (
    IGNORED,
    Batch,
    DevCounts,
    Item,
    Objective,
    Predict,
    labelled_tokens,
)

CHOSEN, MASKED, REPLACED = 0.15, 0.8, 0.1
IS_NEXT, IS_RANDOM = 0, 1
SENTENCE_END = re.compile(r"[。！？]+[”’』」）]*")


class Pretraining(Objective):
    auto_class = AutoModelForPreTraining
    metric = "masked_accuracy"
    baseline = "the commonest token, and always 'is next'"

    def load_model(
        self,
        checkpoint: Checkpoint,
        precision: Precision = "float32",
        device: torch.device | None = None,
    ) -> Any:
        return with_pretraining_heads(checkpoint, precision, device)

    def items(self, examples: Sequence[Example]) -> list[Item]:
        """Adjacent sentences of a paragraph; for half, the second is from another paragraph."""
        paragraphs = [list(self._sentences(example)) for example in examples]
        items = []
        for index, (example, sentences) in enumerate(zip(examples, paragraphs, strict=True)):
            self.notes["skipped: a paragraph of one sentence"] += len(sentences) < 2
            for place in range(1, len(sentences)):
                second, label = sentences[place], IS_NEXT
                if len(paragraphs) > 1 and chance("is random", example.text, place) < 0.5:
                    away = 1 + int(chance("paragraph", example.text, place) * (len(paragraphs) - 1))
                    other = paragraphs[(index + away) % len(paragraphs)]
                    second = other[int(chance("sentence", example.text, place) * len(other))]
                    label = IS_RANDOM
                items.append(
                    self._pair(sentences[place - 1], second) | {"next_sentence_label": label}
                )
        return items

    def prepare(self, items: list[Item], random: np.random.Generator) -> list[Item]:
        while True:  # a batch with nothing chosen has no loss
            masked = [self._mask(item, random) for item in items]
            if any(label != IGNORED for item in masked for label in item["labels"]):
                return masked

    def partial_loss(self, output: Any, part: Batch, batch: Batch) -> Tensor:
        """The two losses are means over different things: masked tokens, and pairs."""
        tokens = output.prediction_logits.flatten(0, 1).float()
        masked = cross_entropy(tokens, part["labels"].flatten(), reduction="sum")
        pairs = output.seq_relationship_logits.float()
        follows = cross_entropy(pairs, part["next_sentence_label"], reduction="sum")
        return masked / labelled_tokens(batch) + follows / len(batch["input_ids"])

    def read(self, output: Any) -> Any:
        logits = (output.prediction_logits, output.seq_relationship_logits)
        return list(zip(*(head.argmax(-1).tolist() for head in logits), strict=True))

    def evaluate(self, predict: Predict, dev: Sequence[Example]) -> tuple[DevCounts, DevCounts]:
        items = self._dev_items(dev)
        tokens = Counter(token for e in self.train for token in self.aligner.tokens(e.text).ids)
        commonest = tokens.most_common(1)[0][0]
        trivial = [([commonest] * len(item["labels"]), IS_NEXT) for item in items]
        return _scores(items, predict(items)), _scores(items, trivial)

    def best_constant(self, dev: Sequence[Example]) -> list[tuple[float, float]]:
        masked = [[t for t in item["labels"] if t != IGNORED] for item in self._dev_items(dev)]
        best = Counter(token for tokens in masked for token in tokens).most_common(1)[0][0]
        return [(tokens.count(best), len(tokens)) for tokens in masked]

    def _dev_items(self, dev: Sequence[Example]) -> list[Item]:
        """Always with the same masks, so that any two scores are paired."""
        if not (items := self.items(dev)):
            raise WordprobeError("No dev paragraph has two sentences. Raise `dev_examples`.")
        return self.prepare(items, np.random.default_rng(0))

    def _sentences(self, example: Example) -> Iterator[list[list[int]]]:
        """Each sentence as its units of masking, and each unit as its token ids."""
        tokens = self.aligner.tokens(example.text)
        ends = {match.end() for match in SENTENCE_END.finditer(example.text)} | {len(example.text)}
        sentence: list[list[int]] = []
        taken = 0
        for span in example.spans:
            stop = tokens.of_character[span.end - 1] + 1
            if word := tokens.ids[taken:stop]:
                sentence += [word] if self.settings.masking == "word" else [[t] for t in word]
            taken = stop
            if span.end in ends and sentence:
                yield sentence
                sentence = []

    def _pair(self, *sentences: list[list[int]]) -> Item:
        first, second = self.truncated_pair(*([t for unit in s for t in unit] for s in sentences))
        inputs = self.aligner.pair(first, second)
        units = np.full(len(inputs["input_ids"]), -1)
        starts = self.aligner.pair_starts(first)
        for sentence, ids, start in zip(sentences, (first, second), starts, strict=True):
            numbers = np.repeat(np.arange(len(sentence)), [len(unit) for unit in sentence])
            units[start : start + len(ids)] = start + numbers[: len(ids)]
        return {**inputs, "units": units}

    def _mask(self, item: Item, random: np.random.Generator) -> Item:
        """Choose 15% of the units. Of their tokens, mask 80%, replace 10% and keep 10%."""
        item = dict(item)
        ids, units = np.array(item["input_ids"]), item.pop("units")
        chosen = (units >= 0) & (random.random(len(ids)) < CHOSEN)[units]
        fate = random.random(len(ids))
        replacements = np.where(
            fate < MASKED,
            self.aligner.tokenizer.mask_token_id,
            random.choice(self._ordinary, len(ids)),
        )
        changed = np.where(chosen & (fate < MASKED + REPLACED), replacements, ids)
        return item | {
            "input_ids": changed.tolist(),
            "labels": np.where(chosen, ids, IGNORED).tolist(),
        }

    @cached_property
    def _ordinary(self) -> Any:
        tokenizer = self.aligner.tokenizer
        return np.setdiff1d(np.arange(len(tokenizer)), tokenizer.all_special_ids)


def _scores(items: list[Item], guesses: Sequence[tuple[list[int], int]]) -> DevCounts:
    scores: DevCounts = {"masked_accuracy": [], "next_sentence_accuracy": []}
    for item, (tokens, follows) in zip(items, guesses, strict=True):
        hits = [a == b for a, b in zip(item["labels"], tokens, strict=False) if a != IGNORED]
        scores["masked_accuracy"].append((sum(hits), len(hits)))
        scores["next_sentence_accuracy"].append((follows == item["next_sentence_label"], 1))
    return scores
