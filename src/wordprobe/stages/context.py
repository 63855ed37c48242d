"""What a stage is given. Its paths are relative to the working directory."""

from dataclasses import dataclass
from pathlib import Path

from wordprobe.config import Params
from wordprobe.corpora.sources import Library


@dataclass
class Context:
    params: Params
    library: Library
    work: Path  # survives a kill, and belongs to these very inputs, parameters and code
    device: str = "cpu"  # a stage that runs a model says where
