"""Check for markup on only some lines or some words, which is too rare to show as a regularity.

Real text may quote any of it, so a little is counted, and only more is refused.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from wordprobe.corpora.letters import has_script, share
from wordprobe.corpora.malformed import Notes
from wordprobe.corpora.markup_checks import Doubt, is_running_text
from wordprobe.corpora.records import Sentence

LEAST_SENTENCES = 3
LEAST_SHARE = 0.01
LEAST_ASCII_SHARE = 0.1
MANY_KINDS = 30

LETTER = r"[^\W\d\x00-\u05ff]"  # past the alphabets, whose words hold apostrophes
# A segmenter leaves these standing alone. `@`, `#` and `[]` do join words in social media.
SYMBOL = r"""(?:[{}<>|=*^\\"'▁\x1b]|@@|##)"""
TAG_ON_WORD = re.compile(rf"{LETTER}[/_#@:\](\[]+[A-Za-z][A-Za-z-]*\d?[\])]?(?!\S)")
MARKUP_LINE = re.compile(
    r"<[/!?]?[A-Za-z][^<>]*>|<([A-Za-z]+)[^<>]*>.*</\1>|# ?[a-z_ ]+=.*|-DOCSTART-.*"
)
ASCII_MARK = re.compile(r"[!-/:-@\[-`{-~▁]")


class _Notation(NamedTuple):
    name: str
    pattern: re.Pattern[str]
    least_kinds: int = 1  # different matches, since a few, such as `元/kg`, are text


IN_ANY_TEXT = (
    _Notation("XML", re.compile(r"</?[A-Za-z]\w*( \w+=[^<>]{1,200}| ?/)?>|&([a-z]{2,4}|#\d+);")),
    _Notation("a note in double braces", re.compile(r"\{\{")),
    _Notation("a comment", re.compile(r"^# [^#]*$")),
)
IN_WORDS = (
    _Notation("a symbol on a word", re.compile(f"{LETTER}{SYMBOL}|{SYMBOL}{LETTER}")),
    _Notation("a tag on a word", TAG_ON_WORD, least_kinds=8),
)


def check_rare_markup(sentences: Sequence[Sentence], notes: Notes) -> Doubt | None:
    """Return the first sign of markup. What is too little to refuse goes into `notes`."""
    lines = [(s, " ".join(s.words)) for s in sentences if ASCII_MARK.search(s.text)]
    for sentence, line in lines:
        if MARKUP_LINE.fullmatch(line) or _is_tagged(sentence):
            return Doubt(sentence, f"{line[:40]!r} is unlike the text")
    least = max(LEAST_SENTENCES, LEAST_SHARE * len(sentences))
    for notation in IN_ANY_TEXT if is_running_text(sentences) else IN_ANY_TEXT + IN_WORDS:
        if doubt := _check_notation(notation, lines, least, notes):
            return doubt
    return _check_ascii_lines(sentences, notes)


def _is_tagged(sentence: Sentence) -> bool:
    return len(sentence.words) > 2 and share(map(TAG_ON_WORD.search, sentence.words)) > 0.5


def _check_notation(
    notation: _Notation, lines: list[tuple[Sentence, str]], least: float, notes: Notes
) -> Doubt | None:
    marked = [
        (sentence, match) for sentence, line in lines if (match := notation.pattern.search(line))
    ]
    if not marked:
        return None
    sentence, first = marked[0]
    kinds = {kind[0] for _, match in marked for kind in notation.pattern.finditer(match.string)}
    if len(kinds) >= MANY_KINDS or (len(marked) >= least and len(kinds) >= notation.least_kinds):
        start = max(first.string.rfind(" ", 0, first.start()) + 1, first.start() - 10)
        shown = first.string[start : start + 40]
        return Doubt(sentence, f"{len(marked):,} sentences hold {notation.name}, as in {shown!r}")
    _note(f"that may hold {notation.name}", sentence, len(marked), notes)
    return None


def _check_ascii_lines(sentences: Sequence[Sentence], notes: Notes) -> Doubt | None:
    """Lines of ids, times or tags, between sentences in a script without capitals."""
    in_ascii = [s for s in sentences if s.text.isascii() and any(map(str.isalnum, s.text))]
    if not in_ascii or share(has_script(s.text) for s in sentences) < 0.1:
        return None
    first = in_ascii[0]
    if len(in_ascii) >= max(LEAST_SENTENCES, LEAST_ASCII_SHARE * len(sentences)):
        shown = " ".join(first.words)[:40]
        return Doubt(first, f"{len(in_ascii):,} sentences are all in ASCII, such as {shown!r}")
    _note("all in ASCII", first, len(in_ascii), notes)
    return None


def _note(what: str, first: Sentence, count: int, notes: Notes) -> None:
    notes[f"sentences {what}, read as text, the first on line {first.line}"] += count
