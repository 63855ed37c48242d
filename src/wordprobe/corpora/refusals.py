"""How a doubt is put to the user: the line, what was seen, the remedy and the override."""

from dataclasses import dataclass

from wordprobe.corpora.markup_checks import Doubt
from wordprobe.corpora.text import Document
from wordprobe.errors import WordprobeError

# Stating a format says how to read, not that all is text, so the doubts have their own switch.
UNCHECKED = "unchecked"
ALWAYS_READ = "A list of lists of words always works, in Python or as JSON."


@dataclass(frozen=True)
class FormatChoice:
    """A file, the format that the user stated if any, and the one detected."""

    document: Document
    stated: str | None
    detected: str

    def error(self, doubt: Doubt, can_override: bool = True) -> WordprobeError:
        used = self.stated or self.detected
        remedy = doubt.remedy
        if used != self.detected:
            remedy += f" Or try the format `{self.detected}`."
        elif remedy == Doubt._field_defaults["remedy"]:
            remedy += f" If it is a layout that is not read: {ALWAYS_READ}"
        if not self.document.is_json and any(
            "\t" in t or "," in t for t in self.document.sample[:1]
        ):
            remedy += " If it is a table, name its sentences with --column."
        if not self.document.encoding.lower().startswith("utf"):
            # The wrong encoding turns text into marks, so it is the first thing to rule out.
            remedy = (
                f"If the file is not in {self.document.encoding}, state its encoding with "
                f"`--encoding`, or `encoding` in params.yaml. Otherwise: {remedy}"
            )
        if can_override:
            value = f"{self.stated}:{UNCHECKED}" if self.stated else UNCHECKED
            remedy += (
                f" To accept the file as it reads, give `--format {value}`, or "
                f"`format: {value}` in params.yaml."
            )
        return self.document.error(doubt.sentence.line, f"read as `{used}`, {doubt.seen}. {remedy}")
