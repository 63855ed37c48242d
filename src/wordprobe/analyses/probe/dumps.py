"""What a dump of vectors says about itself."""

from wordprobe.models.settings import Tokenization
from wordprobe.storage import Stored


class DumpInfo(Stored):
    layers: list[int]
    depth: int
    width: int
    dtype: str
    stored: bool
    by_character: bool
    causal: bool
    shards: dict[str, list[int]]  # the number of sentences in each shard of each split
    unknown: list[int]  # [UNK] characters in each test sentence
    tokenization: Tokenization | None = None  # of the test sentences
