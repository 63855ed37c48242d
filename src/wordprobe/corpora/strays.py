"""Markup on only some lines or some words, which is too rare to show as a regularity.

Real text may quote any of it, so a little is counted, and only more is refused.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from wordprobe.corpora.doubts import Doubt
from wordprobe.corpora.faults import Notes
from wordprobe.corpora.letters import has_script
from wordprobe.corpora.records import Sentence

LEAST_SENTENCES = 3
LEAST_SHARE = 0.01
LEAST_FOREIGN_SHARE = 0.1
MANY_KINDS = 30

LETTER = r"[^\W\d_A-Za-z]"
MAY_BE_MARKED = re.compile(r'[<{@#▁&/_|\]("]')
TAG_LINE = re.compile(r"<[/!?]?[A-Za-z][^<>]*>|<([A-Za-z]+)[^<>]*>.*</\1>")


class _Notation(NamedTuple):
    name: str
    pattern: re.Pattern[str]
    least_kinds: int = 1  # different matches, since a few, such as `元/kg`, are text


NOTATIONS = (
    _Notation("an XML tag", re.compile(r"</[A-Za-z]\w*>|<[A-Za-z]\w*( \w+=[^<>]{1,200}| ?/)>")),
    _Notation("an XML tag", re.compile(r"<([a-z]{1,5}|[A-Z]{1,5})>")),
    _Notation("an XML escape", re.compile(r"&(amp|lt|gt|quot|apos|nbsp|#\d+);")),
    _Notation("a comment", re.compile(r"^# [^#]*$")),
    _Notation("a note in braces", re.compile(rf"\{{\{{\w+:|{LETTER}\{{\w+\}}")),
    _Notation("a subword mark", re.compile(rf"\w@@(?!\S)|(?<!\S)##{LETTER}|▁\w")),
    _Notation("a table's quotes", re.compile(r'^"[^\s"]+ .*[^\s"]"$')),
    _Notation(
        "a tag on a word",
        re.compile(rf"{LETTER}([/_#|\]][A-Za-z][A-Za-z-]*\d?|\([A-Za-z]+\))(?!\S)"),
        least_kinds=8,
    ),
)


def doubt_strays(sentences: Sequence[Sentence], notes: Notes) -> Doubt | None:
    """The first sign of markup among the text. What is too little to refuse goes into `notes`."""
    return _doubt_notations(sentences, notes) or _doubt_foreign_lines(sentences, notes)


def _doubt_notations(sentences: Sequence[Sentence], notes: Notes) -> Doubt | None:
    lines = [(s, " ".join(s.words)) for s in sentences if MAY_BE_MARKED.search(s.text)]
    for sentence, line in lines:
        if TAG_LINE.fullmatch(line):
            return Doubt(sentence, f"{line[:40]!r} is a line of XML tags")
    least = max(LEAST_SENTENCES, LEAST_SHARE * len(sentences))
    for name, pattern, least_kinds in NOTATIONS:
        marked = [(sentence, line) for sentence, line in lines if pattern.search(line)]
        if not marked:
            continue
        kinds = {match[0] for _, line in marked for match in pattern.finditer(line)}
        if (len(marked) >= least and len(kinds) >= least_kinds) or len(kinds) >= MANY_KINDS:
            sentence, line = marked[0]
            start = next(pattern.finditer(line)).start()
            shown = line[line.rfind(" ", 0, start) + 1 :][:40]
            return Doubt(sentence, f"{len(marked):,} sentences hold {name}, as in {shown!r}")
        notes[f"sentences with what may be {name}, read as text"] += len(marked)
    return None


def _doubt_foreign_lines(sentences: Sequence[Sentence], notes: Notes) -> Doubt | None:
    """Lines of ids, times or tags, between sentences in a script without capitals."""
    foreign = [s for s in sentences if s.words[0].isascii() and _is_foreign(s.text)]
    if not foreign or sum(has_script(s.text) for s in sentences) < 0.1 * len(sentences):
        return None
    if len(foreign) < max(LEAST_SENTENCES, LEAST_FOREIGN_SHARE * len(sentences)):
        notes["sentences all in ASCII, read as text"] += len(foreign)
        return None
    shown = " ".join(foreign[0].words)[:40]
    return Doubt(foreign[0], f"{len(foreign):,} sentences are all in ASCII, such as {shown!r}")


def _is_foreign(text: str) -> bool:
    return text.isascii() and (len(text) > 1 or text.isalnum())
