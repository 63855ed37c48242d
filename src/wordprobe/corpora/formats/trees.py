"""Penn and Sinica trees, flattened into words, tags and chunks.

A chunk is a run of adjacent words with the same lowest phrase above them, typed by that
phrase's label. That is simpler than the rule of Lyu et al. (2016), whom the paper follows.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.records import Sentence, Span
from wordprobe.corpora.text import Document, NumberedLine

MAX_DEPTH = 1000
PENN_START = re.compile(r"\s*\(\s*(\(|[A-Za-z][^\s()]*\s*\()")
PENN_ROOT = re.compile(r"\s*\(\s*(\(|$|(ROOT|TOP)\b)")
AT_MARGIN = re.compile(r"\(")
SINICA_LINE = re.compile(r"#\S*\[\d*\]\s*(?P<tree>.*\))\s*#\s*(?P<mark>.*?)(\(\w*\))?\s*")


@dataclass(eq=False)
class _Node:
    label: str = ""


class _Leaf(NamedTuple):
    word: str
    tag: str
    phrase: _Node | None


class _Malformed(Exception):
    """The line and the problem of a tree that cannot be read."""


def looks_like_penn(document: Document) -> bool:
    trees = [line for line in document.sample if not line.lstrip().startswith("<")]
    if not trees:
        return document.sample[0].lstrip().upper().startswith("<DOC")
    return bool(PENN_START.match(trees[0]) and re.search(r"\([A-Z]+ [^\s()]+\)", " ".join(trees)))


def read_penn(document: Document, notes: Notes) -> Iterator[Sentence | MalformedLine]:
    """Each stretch between markup or roots is read alone, so a fault spoils no other tree."""
    for is_markup, lines in groupby(document.numbered(), key=lambda item: _is_markup(item[1])):
        for stretch in () if is_markup else _cut_before(PENN_ROOT, list(lines)):
            records = _penn_records(document, stretch)
            if (
                records
                and isinstance(records[0], MalformedLine)
                and not PENN_ROOT.match(stretch[0][1])
            ):
                # With labelled roots, only the margin shows where a tree starts.
                parts = _cut_before(AT_MARGIN, stretch)
                records = [record for part in parts for record in _penn_records(document, part)]
            yield from records


def _is_markup(line: str) -> bool:
    return line.lstrip().startswith("<") and line.count(")") <= line.count("(")


def _cut_before(start: re.Pattern[str], lines: list[NumberedLine]) -> list[list[NumberedLine]]:
    parts: list[list[NumberedLine]] = []
    for number, line in lines:
        if not parts or start.match(line):
            parts.append([])
        parts[-1].append((number, line))
    return parts


def _penn_records(document: Document, lines: list[NumberedLine]) -> list[Sentence | MalformedLine]:
    try:
        return list(_penn_trees(lines))
    except _Malformed as malformed:
        return [document.malformed(*malformed.args)]


def _penn_trees(lines: list[NumberedLine]) -> Iterator[Sentence]:
    stack: list[_Node] = []
    leaves: list[_Leaf] = []
    start, previous = 0, ""
    for number, line in lines:
        for token in re.findall(r"[()]|[^\s()]+", line):
            if token == "(":
                start = start if stack else number
                _push(stack, _Node(), number)
            elif not stack:
                raise _Malformed(number, f"'{token[:40]}' is outside any tree.")
            elif token == ")":
                stack.pop()
                if not stack and leaves:
                    yield _flatten(leaves, start)
                    leaves = []
            elif previous == "(":
                stack[-1].label = token if token[0] == "-" else re.split("[-=]", token)[0]
            elif stack[-1].label != "-NONE-":
                leaves.append(_Leaf(token, stack[-1].label, stack[-2] if stack[1:] else None))
            previous = token
    if stack:
        raise _Malformed(start, "this tree is never closed.")


def looks_like_sinica(document: Document) -> bool:
    return any(SINICA_LINE.fullmatch(line.strip()) for line in document.sample[:3])


def read_sinica(document: Document, notes: Notes) -> Iterator[Sentence | MalformedLine]:
    for number, line in document.numbered():
        try:
            yield _sinica_tree(number, line.strip())
        except _Malformed as malformed:
            yield document.malformed(*malformed.args)


def _sinica_tree(number: int, line: str) -> Sentence:
    match = SINICA_LINE.fullmatch(line)
    if match is None:
        raise _Malformed(number, "expected a Sinica tree: #id[n] TREE#punctuation.")
    stack: list[_Node] = []
    leaves = []
    for item, after in re.findall(r"([^()|]*)([()|])", "".join(match["tree"].split())):
        tag, word = f":{item}".split(":")[-2:]  # role:tag:word, or role:label for a phrase
        if after == "(":
            _push(stack, _Node(word), number)
        elif not stack:
            raise _Malformed(number, "the brackets do not match.")
        elif word:
            leaves.append(_Leaf(word, tag, stack[-1]))
        if after == ")":
            stack.pop()
    if stack or not leaves:
        raise _Malformed(number, "this tree is empty or never closed.")
    leaves += [_Leaf(mark, "PU", None) for mark in match["mark"].split()]
    return _flatten(leaves, number)


def _push(stack: list[_Node], node: _Node, line: int) -> None:
    if len(stack) == MAX_DEPTH:
        raise _Malformed(line, f"a tree deeper than {MAX_DEPTH:,}. Check its brackets.")
    stack.append(node)


def _flatten(leaves: list[_Leaf], line: int) -> Sentence:
    chunks, start = [], 0
    for phrase, run in groupby(leaves, key=lambda leaf: leaf.phrase):
        end = start + sum(len(leaf.word) for leaf in run)
        if phrase and phrase.label:
            chunks.append(Span(start, end, phrase.label))
        start = end
    words, tags, _ = zip(*leaves, strict=True)
    return Sentence(words, tags, tuple(chunks), line)
