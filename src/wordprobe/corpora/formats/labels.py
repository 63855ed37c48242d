"""The values and the usual column names of a task table."""

import re
import unicodedata

from wordprobe.corpora.settings import Columns

USUAL_NAMES = {
    "text": (
        "text",
        "sentence",
        "sentence1",
        "text_a",
        "premise",
        "abst",
        "review",
        "tokens",
        "words",
        "data",
    ),
    "pair": ("pair", "text_pair", "sentence2", "text2", "text_b", "hypothesis", "keyword"),
    "label": ("label",),
}
DECIMAL = re.compile(r"-?\d+([.,]\d+(e[-+]\d+)?|e[-+]\d+)")


def plain_label(label: object) -> str:
    """One spelling for a label: `1`, `"1"` and `1.0` are the same, as are `true` and `TRUE`."""
    text = unicodedata.normalize("NFKC", str(label)).strip().casefold()
    return f"{float(text.replace(',', '.')):.12g}" if DECIMAL.fullmatch(text) else text


def column_names(role: str, columns: Columns) -> tuple[str, ...]:
    stated = getattr(columns, role)
    return USUAL_NAMES[role] if stated is None else (str(stated).casefold(),)
