"""Span question answering, in SQuAD's JSON."""

import json
from collections.abc import Iterator
from typing import Any

from wordprobe.corpora.formats.json_objects import TOO_DEEP
from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.records import Example, Span, locate
from wordprobe.corpora.text import Document
from wordprobe.errors import WordprobeError

WRONG_SHAPE = (KeyError, TypeError, ValueError, OverflowError)


def read_squad(document: Document, notes: Notes) -> list[Example | MalformedLine]:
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


def _answers(passage: str, answers: Any, notes: Notes) -> Iterator[Span]:
    for answer in answers:
        text, stated = str(answer["text"]), int(answer["answer_start"])
        start = locate(passage, text, stated)
        if start is None:
            notes["answers dropped: not in the passage"] += 1
        else:
            notes["answer offsets repaired"] += start != stated
            yield Span(start, start + len(text), text)
