"""What knockout stores."""

from wordprobe.models.settings import Tokenization
from wordprobe.scores.intervals import EMPTY, Estimate
from wordprobe.storage import Record, Stored


class Window(Record):
    """Rises in loss, in bits, when these layers are cut."""

    first_layer: int
    last_layer: int
    within: Estimate = EMPTY
    across: Estimate = EMPTY

    @property
    def numbers(self) -> str:
        return " to ".join(map(str, dict.fromkeys([self.first_layer, self.last_layer])))


class KnockoutResult(Stored):
    """Format 1 also has an excess, which a model that knows no word can earn. It is not read."""

    format: int = 2
    different_sentences: int
    characters: int
    tokenization: Tokenization
    windows: list[Window]
    intact: Estimate = EMPTY  # bits for each masked character
    masked: int = 0
    pairs_within: int = 0
    pairs_across: int = 0
    refusal: str | None = None  # why the model has no values

    @property
    def budget(self) -> str:
        return f"{self.masked:,} of {self.characters:,} test characters masked"

    @property
    def pairs(self) -> str:
        left_out = 2 * self.masked - self.pairs_within - self.pairs_across
        return (
            f"{self.pairs_within:,} pairs within a word and {self.pairs_across:,} across; "
            f"{left_out:,} left out for punctuation, or a masked, unknown or missing neighbour"
        )
