"""Reading and counting a corpus, or a task's file."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeGuard, get_args

from wordprobe.corpora.binary_tables import frame_lines
from wordprobe.corpora.malformed import Notes
from wordprobe.corpora.reading import (
    format_used,
    is_unchecked,
    name_of,
    read_sentences,
    require_segmented,
    tell_notes,
)
from wordprobe.corpora.records import (
    SPLITS,
    Example,
    Sentence,
    checked_sentences,
    listed,
    within_budget,
)
from wordprobe.corpora.refusals import UNCHECKED
from wordprobe.corpora.settings import (
    TASK_KINDS,
    Columns,
    Source,
    TaskData,
    name_or_number,
    reading_keys,
)
from wordprobe.corpora.sources import SourceFinder, describe
from wordprobe.corpora.splits import count
from wordprobe.corpora.tasks import read_examples
from wordprobe.corpora.text import Document, read_document, require_text
from wordprobe.errors import WordprobeError
from wordprobe.keys import OWN_CORPUS
from wordprobe.settings import validated

StrPath = str | Path
Text = StrPath | Iterable[str | Sequence[str]]  # a file, a folder, a DataFrame, or sentences
Column = str | int  # its name, or its number from 1
TaskKind = Literal["classification", "qa", "pos", "entities", "chunks", "words"]
SENTENCES_SHOWN = 3
WORDS_SHOWN = 30


def is_path(given: object) -> TypeGuard[StrPath]:
    return isinstance(given, str | os.PathLike)


def word_lists(sentences: Any, name: str = "sentences") -> list[list[str]]:
    """Of sentences that are each a list of words, or a string with spaces between them."""
    found = []
    for number, sentence in enumerate(listed(sentences, name)):
        place = f"{name}[{number}]"
        words = sentence.split() if isinstance(sentence, str) else listed(sentence, place)
        if not all(isinstance(word, str) for word in words):
            raise WordprobeError(f"{place} must be a list of words, each a string.")
        found.append(checked_sentences(words, place))
    return found


def document_of(text: Text, encoding: str | None, name: str = "corpus") -> Document:
    """A list is read just as the file that holds its items as lines, and a DataFrame as a table."""
    if is_path(text):
        return read_document(Path(text), encoding)
    items = [] if _is_frame(text) else listed(text, name)
    if _is_frame(text):
        lines = frame_lines(text, label_of(text, name))
    elif all(isinstance(item, str) for item in items):
        lines = checked_sentences(items, name)
    else:
        lines = [json.dumps({"words": w}, ensure_ascii=False) for w in word_lists(items, name)]
    document = Document(label_of(text, name), "utf_8", lines)
    require_text(document)
    return document


def _is_frame(text: object) -> bool:
    return hasattr(text, "to_json") and hasattr(text, "columns")


def label_of(text: Text, name: str) -> str:
    return f"the {'table' if _is_frame(text) else 'list'} `{name}`"


@dataclass(frozen=True)
class TextChoice:
    """The keyword arguments that say how each text is read."""

    format: str | None = None
    encoding: str | None = None
    max_chars: int | None = None
    column: Column | None = None
    separator: str | None = None

    @property
    def budgets(self) -> dict[str, int | None]:
        return dict.fromkeys(SPLITS, budget(self.max_chars))

    @property
    def source_keys(self) -> dict[str, Any]:
        return reading_keys(self.format, self.encoding, self.column, self.separator)

    def source(self, text: Text, finder: SourceFinder, name: str = "corpus") -> Source:
        """What is in memory is handed to `finder`."""
        path = str(text) if is_path(text) else label_of(text, name)
        if not is_path(text):
            finder.given[path] = document_of(text, self.encoding, name)
        return validated(Source, {"path": path} | self.source_keys)

    def documents(self, text: Text, name: str = "corpus") -> list[Document]:
        finder = SourceFinder()
        return finder.documents(self.source(text, finder, name))

    def sentences(self, documents: list[Document]) -> list[Sentence]:
        sentences = read_sentences(documents, self.format)
        require_segmented(sentences, name_of(documents))
        return sentences


def corpus_keys(
    name: str, given: Mapping[str, Any], choice: TextChoice, finder: SourceFinder
) -> dict[str, Any]:
    """A corpus's keys of params.yaml, from keys whose sources are texts.

    A text that cannot be read again, such as a list or a pipe, is handed to `finder`.
    """
    keys = {"characters": choice.budgets} | {k: v for k, v in given.items() if v is not None}
    for part in (part for part in (*SPLITS, "raw") if part in keys):
        text, label = keys[part], part if name == OWN_CORPUS else f"{name}.{part}"
        file = Path(text).expanduser() if is_path(text) else None
        if file and not file.exists():
            raise WordprobeError(f"{text} is missing. Check the path.")
        path = str(file.absolute()) if file else label_of(text, label)
        if not (file and (file.is_file() or file.is_dir())):
            finder.given[path] = document_of(text, choice.encoding, label)
        # Raw text may be unsegmented, so its layout is always detected.
        as_raw = TextChoice(UNCHECKED * is_unchecked(choice.format), choice.encoding)
        keys[part] = {"path": path} | (as_raw if part == "raw" else choice).source_keys
    return keys


def budget(max_chars: int | None) -> int | None:
    if max_chars is not None and max_chars < 1:
        raise WordprobeError("--max-chars must be 1 or more.")
    return max_chars


def corpus_sentences(
    file: Text,
    *,
    format: str | None = None,
    encoding: str | None = None,
    column: Column | None = None,
    separator: str | None = None,
) -> list[list[str]]:
    """A segmented corpus in any format: its sentences in order, each as a list of words."""
    choice = TextChoice(format, encoding, None, column, separator)
    return [list(sentence.words) for sentence in choice.sentences(choice.documents(file))]


def corpus_stats(
    file: Text,
    *,
    task: TaskKind | None = None,
    format: str | None = None,
    encoding: str | None = None,
    column: Column | None = None,
    separator: str | None = None,
    pair_column: Column | None = None,
    label_column: Column | None = None,
    max_chars: int | None = None,
) -> dict[str, Any]:
    """A file's counts, the format and the encoding used, and its first sentences as read.

    With a `task`, it is read as that task's file: its `examples`, `labels` and `first_examples`.
    """
    choice, finder = TextChoice(format, encoding, max_chars, column, separator), SourceFinder()
    source = choice.source(file, finder)
    named = {"text": column, "pair": pair_column, "label": label_column}
    columns = validated(
        Columns, {role: name_or_number(c) for role, c in named.items() if c is not None}
    )
    source = source.model_copy(update={"columns": columns})
    if task:
        return _task_stats(task, source, finder)
    documents = finder.documents(source)
    sentences = within_budget(choice.sentences(documents), budget(max_chars))
    return {
        **count(sentences),
        "word_types": len({word for sentence in sentences for word in sentence.words}),
        "longest_sentence": max(map(len, sentences)),
        "format": ", ".join(dict.fromkeys(format_used(document, format) for document in documents)),
        "encoding": ", ".join(dict.fromkeys(document.encoding for document in documents)),
        "first_sentences": [_shown(sentence) for sentence in sentences[:SENTENCES_SHOWN]],
    }


def _shown(sentence: Sentence) -> str:
    return " ".join(sentence.words[:WORDS_SHOWN]) + (" ..." if sentence.words[WORDS_SHOWN:] else "")


def _task_stats(task: TaskKind, source: Source, finder: SourceFinder) -> dict[str, Any]:
    if task not in get_args(TaskKind):
        raise WordprobeError(f"'{task}' is no task. Choose from {', '.join(get_args(TaskKind))}.")
    kind, notes = task if task in TASK_KINDS else "tagging", Notes()
    data = validated(
        TaskData, {"train": [source]} | ({"labels": task} if kind == "tagging" else {})
    )
    examples = read_examples(kind, data, finder, notes)
    tell_notes(describe(source), notes)
    if kind == "tagging":
        labels = Counter(span.label for example in examples for span in example.spans)
    else:
        labels = Counter(example.label for example in examples if example.label)
    return {
        "examples": len(examples),
        "labels": dict(labels.most_common()),
        "first_examples": [_as_row(example) for example in examples[:SENTENCES_SHOWN]],
    }


def _as_row(example: Example) -> dict[str, Any]:
    spans = [[example.text[span.start : span.end], span.label] for span in example.spans]
    row = {"text": example.text, "pair": example.pair, "label": example.label, "spans": spans}
    return {name: value for name, value in row.items() if value}
