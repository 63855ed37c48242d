"""What knockout leaves behind."""

from collections.abc import Iterable

from wordprobe.corpora.records import Sentence
from wordprobe.models.settings import Tokenization
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.ngrams import MIN_SHARE_SEEN, UNLIKE_TEXT, Bigrams
from wordprobe.storage import Record, Stored

MIN_RAW_CHARACTERS = 50_000
LITTLE_RAW_TEXT = f"under {MIN_RAW_CHARACTERS:,} characters of raw text, too few to match pairs on"
MIN_MATCHED = 25  # with less, the bootstrap often finds an excess in a random model
EMPTY = Estimate(value=None)


def why_no_excess(bigrams: Bigrams, test: Iterable[Sentence]) -> str:
    if bigrams.size < MIN_RAW_CHARACTERS:
        return LITTLE_RAW_TEXT
    return UNLIKE_TEXT if bigrams.share_seen(test) < MIN_SHARE_SEEN else ""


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
    matched: float = 0  # the excess's weights, summed: about half the pairs that have a match
    no_excess: str = ""  # why the raw text cannot match pairs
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
            f"{left_out:,} left out for punctuation, or a masked, unknown or missing neighbour; "
            f"the excess rests on a weight of {self.matched:,.0f}"
        )
