"""Sentences whose words or regions are each to be scored, with their rows of a table."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from wordprobe.corpora.formats.json_objects import Fields
from wordprobe.corpora.formats.sentence_column import is_table, sentence_rows
from wordprobe.corpora.letters import nfc
from wordprobe.corpora.malformed import Notes, sound_records
from wordprobe.corpora.reading import read_documents
from wordprobe.corpora.records import Sentence
from wordprobe.corpora.settings import CorpusKeys, Source
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.text import Document
from wordprobe.errors import WordprobeError
from wordprobe.progress import notice

T = TypeVar("T")
UNSPACED_SCRIPTS = re.compile(
    "CJK|IDEOGRAPHIC|HIRAGANA|KATAKANA|BOPOMOFO|THAI|LAO|KHMER|MYANMAR|TIBETAN|YI "
)
KEEP_SPACES = "Part its words with a mark and keep its spaces, as in `The| children| left`"


@dataclass(frozen=True)
class Stimulus:
    place: str  # for messages
    pieces: tuple[str, ...]  # as they are fed: the context, and each word with the spaces before it
    row: dict[str, Any] = field(default_factory=dict)  # of its table, by the columns' own names
    column: str = ""  # that holds the sentence

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def words(self) -> list[str]:
        return [piece.strip() for piece in self.pieces[1:]]

    def label(self, column: str) -> str:
        """Its item or its condition."""
        if label := _cell(self.row, column, self.place).strip():
            return label
        raise WordprobeError(f"{self.place} has no {column}. Fill that column in every row.")


def stimulus_of(
    sentence: str | Sequence[str], separator: str | None, place: str, context: str = ""
) -> Stimulus:
    """With a separator, spaces are text. Without one they part the words, and are not fed."""
    if not separator or separator.isspace():
        words = sentence.split() if isinstance(sentence, str) else list(map(str.strip, sentence))
        _require_unspaced(words := list(filter(None, words)), place)
        return Stimulus(place, tuple(map(nfc, ["".join(context.split()), *words])))
    regions = sentence.split(separator) if isinstance(sentence, str) else list(sentence)
    regions = regions if "".join(regions).strip() else []  # else an empty one keeps its place
    if _is_spaced(regions) and len("".join(regions).split()) == 1:
        raise WordprobeError(
            f"{place} has no spaces, so its words would run together. {KEEP_SPACES}."
        )
    pieces, carried = [context.strip()], context[len(context.rstrip()) :]
    for region in regions:
        whole = carried + region
        pieces.append(whole.rstrip())
        carried = whole[len(pieces[-1]) :]
    if first := next((number for number, piece in enumerate(pieces) if number and piece), 0):
        if not pieces[0]:
            pieces[first] = pieces[first].lstrip()
        elif _is_spaced([*pieces[0].split(), *regions]) and not pieces[first][0].isspace():
            pieces[first] = f" {pieces[first]}"
    return Stimulus(place, tuple(nfc(re.sub(r"\s", " ", piece)) for piece in pieces))


def unframed(sentences: Sequence[T], separator: str | None) -> list[T | str]:
    """Without a separator that begins every sentence, or ends every one, as in `*猫*看*书*`.

    One that begins only some of them follows an empty region.
    """
    mark = (separator or "").strip()
    texts = [text.strip() for text in sentences if isinstance(text, str) and text.strip()]
    start = mark * all(text.startswith(mark) for text in texts)
    end = mark * all(text.endswith(mark) for text in texts)
    return [
        text.strip().removeprefix(start).removesuffix(end) if isinstance(text, str) else text
        for text in sentences
    ]


def warn_of_spaces(stimuli: Iterable[Stimulus]) -> None:
    """Spaces are fed as they are, and the table of words does not show them."""

    def is_odd(stimulus: Stimulus) -> bool:
        neighbours = re.findall(r"(?=(\S) (\S))", stimulus.text)
        seams = ((a[-1], b[0]) for a, b in pairwise(filter(None, stimulus.pieces[1:])))
        return (
            "  " in stimulus.text
            or any(_is_unspaced(a) and _is_unspaced(b) for a, b in neighbours)
            or (" " in stimulus.text and any(a.islower() and b.islower() for a, b in seams))
        )

    if odd := list(filter(is_odd, stimuli)):
        notice(
            f"Warning: {len(odd):,} sentences have a doubled, a missing or an unusual space, and "
            f"the model reads them so. The first is {odd[0].place}: {odd[0].text[:60]!r}."
        )


def _require_unspaced(words: list[str], place: str) -> None:
    if any(len(word.split()) > 1 for word in words):
        raise WordprobeError(f"{place} has a word with white space in it. Give a `separator`.")
    if mark := next((mark for mark in "|*" if mark in "".join(words)), None):
        raise WordprobeError(f"{place} has '{mark}' among its words. Give it as the `separator`.")
    if _is_spaced(words):
        raise WordprobeError(
            f"{place} is in a script that is written with spaces, which the model would not see. "
            f"{KEEP_SPACES}, and give that mark as the `separator`."
        )


def _is_spaced(words: Sequence[str]) -> bool:
    """Whether they are several words of a script such as Latin, and hardly any of another."""
    lettered = [word for word in words if any(map(str.isalpha, word))]
    unspaced = sum(any(map(_is_unspaced, word)) for word in lettered)
    return len(lettered) > 1 and 5 * unspaced < len(lettered)


@cache
def _is_unspaced(character: str) -> bool:
    return character.isalpha() and bool(UNSPACED_SCRIPTS.search(unicodedata.name(character, "CJK")))


def read_stimuli(corpus: CorpusKeys, finder: SourceFinder, context: str | None) -> list[Stimulus]:
    """All the sentences of the corpus's `test`, or else of its `train`, in their order."""
    return [
        stimulus
        for source in corpus.test or corpus.train
        for document in finder.documents(source)
        for stimulus in _of_document(document, source, context)
        if stimulus.words
    ]


def _of_document(document: Document, source: Source, context: str | None) -> Iterator[Stimulus]:
    rows, name = list[Fields](), ""
    if is_table(document):
        read, name = sentence_rows(document)
        rows = sound_records(read, source.skip_malformed, Notes())
    sentences: Sequence[tuple[Sentence | str | list[str], Fields | None]]
    if not source.separator:  # then any format may say what the words are
        found = read_documents([document], source.format, Notes(), source.skip_malformed, False)
        sentences = list(zip(found, _rows_of(found, rows), strict=True))
    elif rows:
        sentences = [(row.values.get(name) or "", row) for row in rows]
    else:
        sentences = [(line, Fields(number, {})) for number, line in document.numbered()]
    texts = unframed([sentence for sentence, _ in sentences], source.separator)
    for sentence, (_, row) in zip(texts, sentences, strict=True):
        cells = row.titled if row else {}
        place = f"{document.name}, line {getattr(row or sentence, 'line', 1)}"
        given = sentence.words if isinstance(sentence, Sentence) else sentence
        before = _cell(cells, context, place) if context else ""
        fed = stimulus_of(
            given if isinstance(given, list | tuple) else str(given),
            source.separator,
            place,
            before,
        )
        yield Stimulus(place, fed.pieces, cells, name)


def _rows_of(sentences: list[Sentence], rows: list[Fields]) -> list[Fields | None]:
    """A table's sentences stand on the lines of their rows, unless rows share a line."""
    by_line = {row.line: row for row in rows}
    if len(by_line) < len(rows):
        by_line = dict(enumerate(rows, 1))
    if len(sentences) > len(rows):  # a cell holds several
        return [None] * len(sentences)
    return [by_line.get(sentence.line or 0) for sentence in sentences]


def _cell(row: dict[str, Any], column: str, place: str) -> str:
    for name, value in row.items():
        if name.casefold() == column.casefold():
            is_whole = isinstance(value, float) and value.is_integer()  # as pandas keeps an id
            return "" if value is None else str(int(value) if is_whole else value)
    raise WordprobeError(
        f"{place}: there is no column '{column}', among: {', '.join(row) or 'none'}."
    )
