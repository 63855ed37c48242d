"""Malformed records: listed together, or skipped and counted up to a stated share."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from wordprobe.corpora.records import Example, Sentence
from wordprobe.errors import WordprobeError

MAX_PROBLEMS_SHOWN = 15
MAX_LINES_SHOWN = 8
Item = TypeVar("Item", Sentence, Example)
T = TypeVar("T")
Notes = Counter[str]  # what was skipped or repaired, and how often


@dataclass(frozen=True)
class MalformedLine:
    """What a reader gives in place of a sentence or an example that is malformed."""

    file: str
    line: int | None
    problem: str
    decoded: Sentence | None = None  # how ill-formed tags read, if they are a tagger's output


def sound_records(
    records: Iterable[T | MalformedLine], skip_malformed: float, notes: Notes
) -> list[T]:
    """Return the well-formed records. Raise if the others exceed the share `skip_malformed`."""
    sound: list[T] = []
    malformed: list[MalformedLine] = []
    for record in records:
        if isinstance(record, MalformedLine):
            malformed.append(record)
        else:
            sound.append(record)
    if not malformed:
        return sound
    total = len(malformed) + len(sound)
    share = len(malformed) / total
    if share <= skip_malformed:
        notes["skipped: malformed"] += len(malformed)
        return sound
    summary = f"Malformed records: {len(malformed):,} of {total:,}"
    summary += f", which is over `skip_malformed: {skip_malformed}`." if skip_malformed else "."
    if share <= 0.5:
        enough = math.ceil(1000 * share) / 1000
        summary += (
            " Mend them. In params.yaml, a source can leave them out with "
            f"`skip_malformed: {enough}`."
        )
    else:
        summary += " Mend them, or check that the format is the right one."
    raise malformed_error(malformed, summary)


def malformed_error(malformed: Sequence[MalformedLine], remedy: str) -> WordprobeError:
    """List up to a screenful of problems, each with its lines, and then the remedy."""
    lines_with = defaultdict(list)
    for record in malformed:
        lines_with[record.file, record.problem].append(record.line)
    listed = [
        f"{file}{_name_lines([line for line in lines if line])}: {problem}"
        for (file, problem), lines in lines_with.items()
    ]
    if (hidden := len(listed) - MAX_PROBLEMS_SHOWN) > 0:
        listed[MAX_PROBLEMS_SHOWN:] = [f"... and {hidden:,} more."]
    message = ("\n" if len(listed) > 1 else " ").join([*listed, remedy])
    # A problem may quote the stand-in for an undecodable byte, which cannot be printed.
    return WordprobeError(message.encode(errors="replace").decode())


def _name_lines(lines: list[int]) -> str:
    names = [str(line) for line in lines[:MAX_LINES_SHOWN]]
    if len(lines) > MAX_LINES_SHOWN:
        names.append(f"{len(lines) - MAX_LINES_SHOWN:,} more")
    if len(names) > 1:
        return f", lines {', '.join(names[:-1])} and {names[-1]}"
    return f", line {names[0]}" if names else ""
