"""Penn and Sinica trees, flattened into words, tags and chunks.

A chunk is a run of adjacent words with the same lowest phrase above them, typed by that
phrase's label. That is simpler than the rule of Lyu et al. (2016), whom the paper follows.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from wordprobe.corpora.records import Sentence, Span
from wordprobe.corpora.text import Document

MAX_DEPTH = 1000
PENN_START = re.compile(r"\s*\(\s*(\(|[A-Za-z][^\s()]*\s*\()")
SINICA_LINE = re.compile(r"#\S*\[\d*\]\s*(?P<tree>.*\))\s*#\s*(?P<mark>.*?)(\(\w*\))?\s*")


@dataclass(eq=False)
class _Node:
    label: str = ""


class _Leaf(NamedTuple):
    word: str
    tag: str
    phrase: _Node | None


def looks_like_penn(sample: list[str]) -> bool:
    trees = [line for line in sample if not line.lstrip().startswith("<")]
    if not trees:
        return sample[0].lstrip().upper().startswith("<DOC")
    return bool(PENN_START.match(trees[0]) and re.search(r"\([A-Z]+ [^\s()]+\)", " ".join(trees)))


def read_penn(document: Document) -> Iterator[Sentence]:
    stack: list[_Node] = []
    leaves: list[_Leaf] = []
    start, previous = 0, ""
    for number, line in document.numbered():
        if not stack and line.lstrip().startswith("<"):
            continue
        for token in re.findall(r"[()]|[^\s()]+", line):
            if token == "(":
                start = start if stack else number
                _push(stack, _Node(), document, number)
            elif not stack:
                raise document.error(number, f"'{token[:40]}' is outside any tree. Mend the tree.")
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
        raise document.error(start, "this tree is never closed. Add the missing bracket.")


def looks_like_sinica(sample: list[str]) -> bool:
    return SINICA_LINE.fullmatch(sample[0]) is not None


def read_sinica(document: Document) -> Iterator[Sentence]:
    for number, line in document.numbered():
        match = SINICA_LINE.fullmatch(line)
        if match is None:
            raise document.error(number, "expected a Sinica tree: #id[n] TREE#punctuation.")
        stack: list[_Node] = []
        leaves = []
        for item, after in re.findall(r"([^()|]*)([()|])", "".join(match["tree"].split())):
            tag, word = f":{item}".split(":")[-2:]  # role:tag:word, or role:label for a phrase
            if after == "(":
                _push(stack, _Node(word), document, number)
            elif not stack:
                raise document.error(number, "the brackets do not match. Mend the tree.")
            elif word:
                leaves.append(_Leaf(word, tag, stack[-1]))
            if after == ")":
                stack.pop()
        if stack or not leaves:
            raise document.error(number, "this tree is empty or never closed. Mend it.")
        leaves += [_Leaf(mark, "PU", None) for mark in match["mark"].split()]
        yield _flatten(leaves, number)


def _push(stack: list[_Node], node: _Node, document: Document, line: int) -> None:
    if len(stack) == MAX_DEPTH:
        raise document.error(line, f"a tree deeper than {MAX_DEPTH:,}. Check its brackets.")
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
