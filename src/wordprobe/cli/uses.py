"""Commands that ask whether a model uses words, on any file."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

import wordprobe
from wordprobe.cli.options import (
    Corpus,
    Device,
    Encoding,
    Format,
    MaxChars,
    Model,
    Out,
    Overwrite,
    Seed,
    Tokens,
    Trust,
)
from wordprobe.cli.show import say, show_table
from wordprobe.models.settings import PAPER_MODEL


def knockout(
    file: Corpus,
    out: Out,
    raw: Annotated[
        Path | None,
        Option(help="Text to count bigrams in; else what --max-chars leaves of the file."),
    ] = None,
    model: Model = PAPER_MODEL,
    device: Device = "auto",
    format: Format = None,
    encoding: Encoding = None,
    max_chars: MaxChars = None,
    seed: Seed = 0,
    trust_remote_code: Trust = False,
    tokens: Tokens = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Cut the attention between neighbours, and measure the model's own loss."""
    windows = wordprobe.knock_out(
        file,
        out,
        raw=raw,
        model=model,
        device=device,
        format=format,
        encoding=encoding,
        max_chars=max_chars,
        seed=seed,
        trust_remote_code=trust_remote_code,
        tokens=tokens,
        overwrite=overwrite,
    )
    shown = windows.loc[:, :"shuffled"]
    show_table(shown.columns, shown.itertuples(index=False))
    say(
        "Rises in bits for each masked character. low and high bound the 95% interval of the "
        f"excess within words. More is in {out / 'knockout.csv'}."
    )


def induce(
    file: Corpus,
    out: Out,
    dev: Annotated[
        Path | None, Option(help="A segmented corpus to choose the thresholds on.")
    ] = None,
    threshold: Annotated[
        float | None,
        Option(help="Join from this distance up; for a decoder, cut above these bits of entropy."),
    ] = None,
    raw: Annotated[
        Path | None, Option(help="Text for the floor's bigrams; else all of the file.")
    ] = None,
    model: Model = PAPER_MODEL,
    device: Device = "auto",
    format: Format = None,
    encoding: Encoding = None,
    max_chars: MaxChars = None,
    seed: Seed = 0,
    trust_remote_code: Trust = False,
    tokens: Tokens = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Segment with no probe: by perturbed masking, or by a decoder's entropy."""
    scores = wordprobe.induce_words(
        file,
        out,
        dev=dev,
        threshold=threshold,
        raw=raw,
        model=model,
        device=device,
        format=format,
        encoding=encoding,
        max_chars=max_chars,
        seed=seed,
        trust_remote_code=trust_remote_code,
        tokens=tokens,
        overwrite=overwrite,
    )
    shown = scores.loc[:, :"auc"]
    show_table(shown.columns, shown.itertuples(index=False))
    say(f"low and high bound F1's 95% interval. The model's words are in {out / 'words.txt'}.")


COMMANDS: list[Callable[..., None]] = [knockout, induce]
