"""What the induction of words stores."""

from typing import Literal

from pydantic import Field

from wordprobe.models.settings import Tokenization
from wordprobe.scores.intervals import Estimate
from wordprobe.storage import Record, Stored

Method = Literal["masking", "entropy"]
Choice = Literal["given", "published", "dev", "matched"]
INDUCED_SCORES = ("precision", "recall", "f1", "auc")
MASKING_PASSES = 40  # about as many tokens are read for each character of news text
CHOICES: dict[Choice, str] = {
    "given": "as given",
    "published": "as Li et al. (2022) publish it for this model",
    "dev": "chosen on dev, which uses labels",
    "matched": "set to find as many boundaries as the model does",
}


class Threshold(Record):
    value: float
    choice: Choice


class Segmentation(Record):
    threshold: Threshold | None
    scores: dict[str, Estimate]  # by the names in `MEASURES`, in percent


class InducedResult(Stored):
    different_sentences: int
    characters: int
    dev_characters: int
    raw_characters: int
    tokenization: Tokenization
    method: Method | None
    refusal: str | None = None  # why the model has no method
    # By the model's method, and by the floors `bigrams`, `tokenizer` and `characters`.
    segmentations: dict[str, Segmentation]
    above_bigrams: Estimate  # in word F1, paired
    above_tokenizer: Estimate | None = None  # for a model that is fed its own tokens
    word_lengths: list[int] = []  # of the model's words, through all the test sentences
    floor_caveat: str = ""  # why the bigrams are no fair floor
    notes: dict[str, int] = Field(default_factory=dict)

    @property
    def budget(self) -> str:
        dev = f", {self.dev_characters:,} of dev" if self.dev_characters else ""
        return (
            f"{self.characters:,} test characters{dev}, bigrams from {self.raw_characters:,} raw "
            "characters"
        )

    def thresholds(self) -> str:
        said = (
            f"The threshold of {name} is {found.threshold.value:.3g}, "
            f"{CHOICES[found.threshold.choice]}."
            for name, found in self.segmentations.items()
            if found.threshold
        )
        return " ".join(said)
