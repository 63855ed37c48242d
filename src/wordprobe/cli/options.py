"""Arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wordprobe.corpora.reading import FORMATS
from wordprobe.models.settings import TokenChoice

Corpus = Annotated[Path, Argument(help="A segmented corpus.")]
Out = Annotated[Path, Option(help="The folder for the results.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace the results of another command, model or corpus.")
]
Model = Annotated[str, Option(help="A name on the Hugging Face hub, or a folder.")]
Tokens = Annotated[
    TokenChoice,
    Option(help="Feed characters, or the model's own tokens. auto goes by its kind."),
]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Trust = Annotated[bool, Option("--trust-remote-code", help="Let the model run its own code.")]
Format = Annotated[
    str | None,
    Option(
        help=f"{', '.join(FORMATS)}. Usually detected. `unchecked` accepts what looks like markup."
    ),
]
Encoding = Annotated[str | None, Option(help="Such as utf-8, gbk or cp950. Usually detected.")]
MaxChars = Annotated[int | None, Option(help="Use about this many characters of each file.")]
Seed = Annotated[int, Option(min=0, help="For samples, training and intervals.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
