"""Commands that read or write segmented text."""

import sys
from collections.abc import Callable
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

import wordprobe
from wordprobe.cli.options import Corpus, Device, Encoding, Format, Json, MaxChars, Tokens, Trust
from wordprobe.cli.show import say, show_values
from wordprobe.corpora.text import PAUSE, stream_lines


def stats(
    file: Corpus,
    json: Json = False,
    format: Format = None,
    encoding: Encoding = None,
    max_chars: MaxChars = None,
) -> None:
    """Count a corpus's sentences, words and characters, and show how it was read."""
    counts = wordprobe.corpus_stats(file, format=format, encoding=encoding, max_chars=max_chars)
    if json:
        show_values(counts, as_json=True)
        return
    first_sentences = counts.pop("first_sentences")
    show_values(counts, as_json=False)
    say("\n".join(["", "The first sentences, with a space between words:", *first_sentences]))


def score(
    gold: Corpus,
    predicted: Annotated[Path, Argument(help="The same text, as a system segmented it.")],
    vocabulary: Annotated[
        Path | None, Option(help="A word list or a dictionary, for OOV recall.")
    ] = None,
    json: Json = False,
    format: Format = None,
    encoding: Encoding = None,
    max_chars: MaxChars = None,
) -> None:
    """Score a segmentation: word precision, recall and F1."""
    scores = wordprobe.score_segmentation(
        gold,
        predicted,
        vocabulary=vocabulary,
        format=format,
        encoding=encoding,
        max_chars=max_chars,
    )
    show_values(scores, json)


def segment(
    probe: Annotated[Path, Option(help="A folder of probes.")],
    layer: Annotated[int | None, Option(help="The best on dev unless given.")] = None,
    model: Annotated[str | None, Option(help="The probe's model, if it has moved.")] = None,
    device: Device = "auto",
    encoding: Encoding = None,
    trust_remote_code: Trust = False,
    tokens: Tokens = "auto",
) -> None:
    """Segment standard input into UTF-8, each line as it comes."""
    lines = stream_lines(cast(BufferedIOBase, sys.stdin.buffer), "standard input", encoding)
    for line in wordprobe.segment(
        lines,
        probe,
        layer=layer,
        model=model,
        device=device,
        trust_remote_code=trust_remote_code,
        tokens=tokens,
    ):
        sys.stdout.buffer.write(line.encode())
        if line == PAUSE:
            sys.stdout.buffer.flush()


COMMANDS: list[Callable[..., None]] = [stats, score, segment]
