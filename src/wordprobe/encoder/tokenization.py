"""How a text was fed to a model, as results record it."""

from typing import Literal

from wordprobe.storage import Record

WARNING_PERCENT = 10


class Tokenization(Record):
    tokens: Literal["characters", "own"]  # what `auto` came to
    start_token: bool  # whether one was added to those that the tokenizer gives
    unknown_percent: float  # of the characters

    @property
    def is_unreadable(self) -> bool:
        return self.unknown_percent >= WARNING_PERCENT

    def columns(self) -> dict[str, str | float]:
        """What a table of scores says about it, in every row."""
        return {"tokens": self.tokens, "unknown_percent": self.unknown_percent}

    def describe(self) -> str:
        start = ", after a start token" if self.start_token else ""
        text = f"Tokens: {self.tokens}{start}; {self.unknown_percent:.1f}% of characters unknown."
        if self.is_unreadable:
            text += " The model's vocabulary cannot read this text, so its scores say little."
        return text
