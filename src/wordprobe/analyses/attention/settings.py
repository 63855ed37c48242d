"""The key `attention` of params.yaml."""

from typing import Literal

from pydantic import PositiveInt

from wordprobe.settings import Settings

Protocol = Literal["published", "equations"]


class Attention(Settings):
    protocol: Protocol = "published"
    characters: PositiveInt | None = None
