"""How a text was fed to a model, as results record it."""

from typing import Literal

from wordprobe.storage import Record

WARNING_PERCENT = 10
PLACES = 4  # of a character: alone in its token, or first, inside or last


class Tokenization(Record):
    tokens: Literal["characters", "own"]  # what `auto` came to
    start_token: bool  # whether one was added to those that the tokenizer gives
    unknown_percent: float  # of the characters
    ids: str = ""  # a hash of the text's tokens, which differs if the tokenizer's settings do

    def columns(self) -> dict[str, str | float]:
        """What a table of scores says about it, in every row."""
        return {"tokens": self.tokens, "unknown_percent": self.unknown_percent}

    @property
    def choice(self) -> str:
        return f"tokens: {self.tokens}" + (" after a start token" if self.start_token else "")

    @property
    def unknown(self) -> str:
        share = f"{self.unknown_percent:.1f}% of characters unknown"
        if self.unknown_percent >= WARNING_PERCENT:
            return f"{share}, so the model's vocabulary cannot read this text well"
        return share

    def describe(self) -> str:
        return f"{self.choice.capitalize()}; {self.unknown}."
