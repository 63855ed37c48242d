"""Span question answering, in SQuAD's JSON or with a question in each row of a table."""

import json
from collections.abc import Iterator
from typing import Any

from wordprobe.corpora.formats.delimited import Header, Row, header_by_name
from wordprobe.corpora.formats.json_objects import TOO_DEEP, Fields
from wordprobe.corpora.formats.rows import read_rows
from wordprobe.corpora.formats.tables import no_column
from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.records import Example, Span, locate
from wordprobe.corpora.settings import Columns
from wordprobe.corpora.text import Document
from wordprobe.errors import WordprobeError

USUAL_COLUMNS = {"text": "context", "pair": "question", "label": "answers"}
WRONG_SHAPE = (KeyError, TypeError, ValueError, OverflowError)


def read_squad(document: Document, notes: Notes) -> list[Example | MalformedLine]:
    has_key = {
        key: any(f'"{key}"' in line for line in document.lines) for key in ("qas", "context")
    }
    is_stated = document.columns != Columns()
    if has_key["qas"] and is_stated:
        raise document.error(1, "SQuAD's JSON has no columns. Leave `columns` out.")
    if not has_key["qas"] and (has_key["context"] or is_stated or not document.is_json):
        return list(_rows(document, notes))
    try:
        return list(_questions(json.loads("\n".join(document.lines)), document.name, notes))
    except json.JSONDecodeError as error:
        raise document.error(error.lineno, f"{error.msg}. Mend the JSON.") from None
    except RecursionError:
        raise WordprobeError(f"{document.name}: {TOO_DEEP}") from None
    except WRONG_SHAPE as error:
        raise WordprobeError(
            f"{document.name} is not in SQuAD's form ({error!r}). It needs data, paragraphs, "
            "context, qas, question, answers, text and answer_start."
        ) from None


def _questions(content: Any, name: str, notes: Notes) -> Iterator[Example | MalformedLine]:
    paragraphs = (paragraph for item in content["data"] for paragraph in item["paragraphs"])
    asked = ((str(p["context"]), question) for p in paragraphs for question in p["qas"])
    for number, (passage, question) in enumerate(asked, 1):
        try:
            text = str(question["question"])
            answers = tuple(_answers(passage, question["answers"], notes))
        except WRONG_SHAPE:
            problem = "needs question and answers, each with text and answer_start."
            yield MalformedLine(name, None, f"question {number:,} {problem}")
            continue
        if answers:
            yield Example(passage, text, spans=answers, file=name)
        else:
            notes["skipped: no answer in the passage"] += 1


def _rows(document: Document, notes: Notes) -> Iterator[Example | MalformedLine]:
    names = {
        role: str(getattr(document.columns, role) or usual).casefold()
        for role, usual in USUAL_COLUMNS.items()
    }

    def find_header(rows: list[Row]) -> Header:
        return header_by_name(document, rows, set(names.values())) or Header(None, [])

    for row in read_rows(document, notes, find_header):
        if isinstance(row, MalformedLine):
            yield row
        elif lacking := [role for role, name in names.items() if name not in row.values]:
            yield document.malformed(
                row.line, no_column(USUAL_COLUMNS[lacking[0]], lacking[0], row)
            )
        else:
            passage, question, given = (row.values[name] for name in names.values())
            try:
                answers = tuple(_answers(str(passage), _listed(given, row), notes))
            except WRONG_SHAPE:
                yield document.malformed(row.line, "the answers need text and answer_start.")
                continue
            if answers and question:
                yield Example(passage, str(question), "", answers, document.name, row.line)
            else:
                notes["skipped: no answer in the passage"] += 1


def _listed(answers: Any, row: Fields) -> Any:
    """`datasets` has a list for each field, where SQuAD has a list of answers."""
    if isinstance(answers, str) and not answers.startswith("{"):
        start = row.values.get("answer_start") or 0
        return [{"text": answers, "answer_start": start}] if answers else []
    if isinstance(answers, list) and all(isinstance(answer, str) for answer in answers):
        return [{"text": text, "answer_start": 0} for text in answers]
    if isinstance(answers, dict) and isinstance(answers["text"], list):
        pairs = zip(answers["text"], answers["answer_start"], strict=True)
        return [{"text": text, "answer_start": start} for text, start in pairs]
    return [answers] if isinstance(answers, dict) else answers


def _answers(passage: str, answers: Any, notes: Notes) -> Iterator[Span]:
    for answer in answers:
        text, stated = str(answer["text"]), int(answer["answer_start"])
        start = locate(passage, text, stated)
        if start is None:
            notes["answers dropped: not in the passage"] += 1
        else:
            notes["answer offsets repaired"] += start != stated
            yield Span(start, start + len(text), text)
