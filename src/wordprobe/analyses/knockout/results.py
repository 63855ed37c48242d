"""What knockout leaves behind."""

from wordprobe.encoder.tokenization import Tokenization
from wordprobe.intervals import Estimate
from wordprobe.storage import Record, Stored

MIN_RAW_CHARACTERS = 50_000
LITTLE_RAW_TEXT = f"under {MIN_RAW_CHARACTERS:,} characters of raw text, too few to match pairs on"
EMPTY = Estimate(value=None)


class Window(Record):
    """Rises in loss, in bits, when these layers are cut."""

    first_layer: int
    last_layer: int
    within: Estimate = EMPTY
    across: Estimate = EMPTY
    excess: Estimate = EMPTY
    shuffled: Estimate = EMPTY  # the excess with each sentence's word lengths shuffled
    joint_excess: Estimate = EMPTY  # with an interval that holds for all windows at once

    @property
    def numbers(self) -> str:
        return " to ".join(map(str, dict.fromkeys([self.first_layer, self.last_layer])))

    @property
    def layers(self) -> str:
        return f"layer{'' if self.first_layer == self.last_layer else 's'} {self.numbers}"


class KnockoutResult(Stored):
    different_sentences: int
    characters: int
    raw_characters: int
    tokenization: Tokenization
    windows: list[Window]
    intact: Estimate = EMPTY  # bits for each masked character
    masked: int = 0
    pairs_within: int = 0
    pairs_across: int = 0
    refusal: str | None = None  # why the model has no values

    @property
    def budget(self) -> str:
        return (
            f"{self.masked:,} of {self.characters:,} test characters masked, bigrams from "
            f"{self.raw_characters:,} raw characters"
        )

    @property
    def pairs(self) -> str:
        left_out = 2 * self.masked - self.pairs_within - self.pairs_across
        return (
            f"{self.pairs_within:,} pairs within a word and {self.pairs_across:,} across; "
            f"{left_out:,} left out for punctuation, or a masked, unknown or missing neighbour"
        )
