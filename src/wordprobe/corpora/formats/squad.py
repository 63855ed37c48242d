"""Span question answering, in SQuAD's JSON."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from wordprobe.corpora.records import Example, Span, locate
from wordprobe.corpora.text import Document
from wordprobe.errors import WordprobeError


def read_squad(document: Document, notes: Counter[str]) -> list[Example]:
    try:
        return list(_questions(json.loads("\n".join(document.lines)), document.name, notes))
    except json.JSONDecodeError as error:
        raise document.error(error.lineno, f"{error.msg}. Mend the JSON.") from None
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise WordprobeError(
            f"{document.name} is not in SQuAD's form ({error!r}). It needs data, paragraphs, "
            "context, qas, question, answers, text and answer_start."
        ) from None


def _questions(content: Any, name: str, notes: Counter[str]) -> Iterator[Example]:
    for paragraph in (paragraph for item in content["data"] for paragraph in item["paragraphs"]):
        passage = str(paragraph["context"])
        for question in paragraph["qas"]:
            answers = []
            for answer in question["answers"]:
                text, stated = str(answer["text"]), int(answer["answer_start"])
                start = locate(passage, text, stated)
                if start is None:
                    notes["answers dropped: not in the passage"] += 1
                else:
                    notes["answer offsets repaired"] += start != stated
                    answers.append(Span(start, start + len(text), text))
            if answers:
                yield Example(passage, str(question["question"]), spans=tuple(answers), origin=name)
            else:
                notes["skipped: no answer in the passage"] += 1
