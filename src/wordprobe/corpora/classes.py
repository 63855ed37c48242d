"""Labels that would pass for classes, and are not."""

import re
from collections.abc import Sequence

from wordprobe.corpora.malformed import MalformedLine, malformed_error
from wordprobe.corpora.records import Example

UNLABELLED = "-1"
FRACTION = re.compile(r"-?\d*\.\d+(e[-+]\d+)?|-?\d+e-\d+")
TRUTH_SPELLINGS = ({"1", "0"}, {"true", "false"}, {"yes", "no"})
OVERRIDE = "give the source `format: unchecked`"


def reject_unlabelled(records: Sequence[Example | MalformedLine]) -> list[Example | MalformedLine]:
    """`records`, with a fault for each -1, unless it is a class opposite to 1 or beside -2."""
    labels = {record.label for record in records if isinstance(record, Example)}
    if labels == {UNLABELLED, "1"} or "-2" in labels:
        return list(records)
    problem = f"the label -1 often means no label. If it is a class, {OVERRIDE}."
    return [
        MalformedLine(record.file, record.line, problem)
        if isinstance(record, Example) and record.label == UNLABELLED
        else record
        for record in records
    ]


def require_classes(examples: Sequence[Example]) -> None:
    """Refuse scores, one class that is spelled in two ways, and a label among the inputs."""
    firsts = {example.label: example for example in reversed(examples)}
    for role in ("text", "pair") if len(examples) > 2 * len(firsts) > 2 else ():
        met = {(getattr(example, role), example.label) for example in examples}
        if len(met) == len(dict(met)) == len(firsts):
            problem = f"the {role} '{getattr(examples[0], role)[:40]}' only names the label."
            remedy = "Say which columns to read, as in `columns: {text: 3, label: 1}`."
            raise malformed_error(
                [MalformedLine(examples[0].file, examples[0].line, problem)], remedy
            )
    if score := next((e for e in examples if FRACTION.fullmatch(e.label)), None):
        problem = f"the label {score.label} looks like a score, and is one of {len(firsts):,}."
        raise malformed_error(
            [MalformedLine(score.file, score.line, problem)],
            f"Group the scores into classes. If they are classes, {OVERRIDE}.",
        )
    spellings = [spelling & firsts.keys() for spelling in TRUTH_SPELLINGS]
    used = [firsts[max(labels)] for labels in spellings if labels]
    if len(used) > 1 and sum(map(len, spellings)) == len(firsts):
        raise malformed_error(
            [MalformedLine(e.file, e.line, f"the label is '{e.label}'.") for e in used],
            f"Spell all the labels one way. If these are different classes, {OVERRIDE}.",
        )
