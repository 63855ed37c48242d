"""Labels that would pass for classes, and are not."""

import re
from collections.abc import Sequence

from wordprobe.corpora.faults import Fault, Notes, fault_error
from wordprobe.corpora.records import Example

MOST_FRACTIONAL_CLASSES = 11  # ratings from 0 to 5, by halves
NUMBER = re.compile(r"-?\d*\.?\d+(e[-+]\d+)?")
TRUTH_SPELLINGS = ({"1", "0"}, {"true", "false"}, {"yes", "no"})


def check_classes(examples: Sequence[Example], notes: Notes) -> None:
    """Refuse labels that cannot be classes, and count those that may not be."""
    in_order = sorted(examples, key=lambda example: (example.file, example.line or 0))
    _require_one_spelling(in_order)
    _check_scores(in_order, notes)
    labels = [example.label for example in examples]
    # Beside 0, it may mean negative or unlabelled, and only the user knows which.
    if "0" in labels:
        notes["labelled -1, kept as a class though it may mean no label"] += labels.count("-1")


def _require_one_spelling(examples: Sequence[Example]) -> None:
    labels = {example.label for example in examples}
    used = [spelling for spelling in TRUTH_SPELLINGS if spelling & labels]
    if len(used) < 2 or not labels <= {"-1"}.union(*used):
        return
    firsts = [next(e for e in examples if e.label in spelling) for spelling in used]
    raise fault_error(
        [Fault(e.file, e.line, f"the label is '{e.label}'.") for e in firsts],
        "Two spellings of a class would count as two classes. Write all the labels one way.",
    )


def _check_scores(examples: Sequence[Example], notes: Notes) -> None:
    fractional = [e for e in examples if "." in e.label and NUMBER.fullmatch(e.label)]
    numbers = {example.label for example in examples if NUMBER.fullmatch(example.label)}
    if fractional and len(numbers) > MOST_FRACTIONAL_CLASSES:
        first = fractional[0]
        problem = (
            f"the label {first.label} is one of {len(numbers):,} numbers, which look like scores."
        )
        raise fault_error(
            [Fault(first.file, first.line, problem)],
            "Group them into classes. If they are classes, put a letter before each.",
        )
    notes["labels with a fraction, read as classes"] += len(fractional)
