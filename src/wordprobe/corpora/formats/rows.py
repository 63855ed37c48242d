"""Any table as rows: JSON in its usual shapes, or cells parted by commas, semicolons or tabs."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any

from wordprobe.corpora.formats.delimited import FindHeader, read_delimited
from wordprobe.corpora.formats.json_objects import Fields, read_objects
from wordprobe.corpora.formats.labels import plain_label
from wordprobe.corpora.malformed import MalformedLine, Notes
from wordprobe.corpora.text import Document

TOTAL = re.compile(r"((grand |sub)?totals?|sum|[合总總小共][计計]|[总總][数數和])\s*:?")
FIGURE = re.compile(r"[-+\d.,%e\s]*")
STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
NUMPY_ARRAY = re.compile(r"array\((\[.*?\])(?:,\s*dtype=\w+)?\)", re.DOTALL)
# Python parts the items by commas, and NumPy by white space.
PRINTED_STRINGS = re.compile(rf"\[\s*(?:{STRING}\s*(?:,\s*)?)*\]")


def read_rows(
    document: Document, notes: Notes, find_header: FindHeader
) -> Iterator[Fields | MalformedLine]:
    """A cell that was saved as a printed list or object holds that list or object."""
    rows = (
        read_objects(document) if document.is_json else read_delimited(document, notes, find_header)
    )
    for row in rows:
        if isinstance(row, Fields):
            row = row._replace(values={name: _parsed(cell) for name, cell in row.values.items()})
        yield row


def reads_as_total(row: Fields) -> bool:
    """Whether the row holds a word such as `Total` or `合计`, and otherwise only figures."""
    words = {cell for cell in map(str, row.values.values()) if not FIGURE.fullmatch(cell)}
    return bool(words) and all(len(w) < 20 and TOTAL.fullmatch(plain_label(w)) for w in words)


def _parsed(cell: Any) -> Any:
    text = cell.strip() if isinstance(cell, str) else ""
    if PRINTED_STRINGS.fullmatch(text):
        items = [_literal(item) for item in re.findall(STRING, text)]
        return cell if None in items else items
    if text.startswith(("[{", "[[", "[(", "{")) and isinstance(
        found := _literal(text), list | dict
    ):
        return found
    return cell


def _literal(text: str) -> Any:
    """The value that `text` writes in JSON or in Python, with lists for tuples; or else None."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        try:
            return json.loads(json.dumps(ast.literal_eval(NUMPY_ARRAY.sub(r"\1", text))))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return None
