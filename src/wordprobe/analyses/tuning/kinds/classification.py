"""A label for a text, for a pair of texts, or for a text with two marked spans."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from transformers import AutoModelForSequenceClassification

from wordprobe.analyses.tuning.objective import DevCounts, Item, Objective, Predict
from wordprobe.corpora.records import Example

MARKS = (("_", "_"), ("[", "]"))  # round the noun and the pronoun, as in CLUE's baseline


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
