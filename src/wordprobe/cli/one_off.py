"""Commands that need no project."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import wordprobe
from wordprobe.cli.show import say, show_comparison, show_table, show_values
from wordprobe.config import Decoding, Protocol, Recipe
from wordprobe.corpora.reading import FORMATS
from wordprobe.corpora.text import decode, read_bounded
from wordprobe.encoder.snapshot import PAPER_MODEL
from wordprobe.errors import WordprobeError

Corpus = Annotated[Path, Argument(help="A segmented corpus.")]
Out = Annotated[Path, Option(help="The folder for the results.")]
Model = Annotated[str, Option(help="A name on the Hugging Face hub, or a folder.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Trust = Annotated[bool, Option("--trust-remote-code", help="Let the model run its own code.")]
Format = Annotated[str | None, Option(help=f"{', '.join(FORMATS)}. Usually detected.")]
Encoding = Annotated[str | None, Option(help="Such as utf-8, gbk or cp950. Usually detected.")]
MaxChars = Annotated[int | None, Option(help="Use about this many characters of each file.")]
Seed = Annotated[int, Option(min=0, help="For samples, training and intervals.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def stats(
    file: Corpus,
    json: Json = False,
    format: Format = None,
    encoding: Encoding = None,
    max_chars: MaxChars = None,
) -> None:
    """Count a corpus's sentences, words and characters."""
    counts = wordprobe.corpus_stats(file, format=format, encoding=encoding, max_chars=max_chars)
    show_values(counts, json)


def score(
    gold: Corpus,
    predicted: Annotated[Path, Argument(help="The same text, as a system segmented it.")],
    vocabulary: Annotated[Path | None, Option(help="Known words, for OOV recall.")] = None,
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


def attention(
    file: Corpus,
    out: Out,
    protocol: Annotated[
        Protocol, Option(help="Follow the paper's numbers, or its equations.")
    ] = "published",
    model: Model = PAPER_MODEL,
    device: Device = "auto",
    format: Format = None,
    encoding: Encoding = None,
    max_chars: MaxChars = None,
    seed: Seed = 0,
    trust_remote_code: Trust = False,
) -> None:
    """Measure nine attention patterns in every head."""
    heads = wordprobe.measure_attention(
        file,
        out,
        protocol=protocol,
        model=model,
        device=device,
        format=format,
        encoding=encoding,
        max_chars=max_chars,
        seed=seed,
        trust_remote_code=trust_remote_code,
    )
    measured = heads.dropna(subset="percent")
    best = measured.loc[measured.groupby("pattern", sort=False)["percent"].idxmax()]
    best["head"] = best.pop("layer").astype(str) + "-" + best["head"].astype(str)
    best = best.drop(columns="uniform")
    show_table(best.columns, best.itertuples(index=False))
    say(f"These are the best heads. All are in {out / 'heads.csv'}.")


def probe(
    train: Annotated[Path, Option(help="A segmented corpus to fit to.")],
    test: Annotated[Path, Option(help="One to score on.")],
    out: Out,
    dev: Annotated[
        Path | None, Option(help="One to choose the best layer on; else a tenth of --train.")
    ] = None,
    layers: Annotated[
        str | None, Option(help="Such as 4,7; else all. 0 is the embeddings.")
    ] = None,
    recipe: Annotated[
        Recipe, Option(help="Solve it, or run the paper's three epochs.")
    ] = "converged",
    decoding: Annotated[
        Decoding, Option(help="Put every character in a word, or keep well-formed words only.")
    ] = "boundary",
    model: Model = PAPER_MODEL,
    device: Device = "auto",
    dtype: Annotated[
        Literal["float16", "float32"], Option(help="How vectors are stored.")
    ] = "float16",
    format: Format = None,
    encoding: Encoding = None,
    max_chars: MaxChars = None,
    seed: Seed = 0,
    trust_remote_code: Trust = False,
) -> None:
    """Fit a linear word segmenter to each layer."""
    if layers is not None and not re.fullmatch(r"\s*\d+\s*(,\s*\d+\s*)*", layers):
        raise WordprobeError("Give --layers as numbers with commas, such as 4,7.")
    scores = wordprobe.train_probes(
        train,
        test,
        out,
        dev=dev,
        layers=[int(layer) for layer in layers.split(",")] if layers else None,
        recipe=recipe,
        decoding=decoding,
        model=model,
        device=device,
        dtype=dtype,
        format=format,
        encoding=encoding,
        max_chars=max_chars,
        seed=seed,
        trust_remote_code=trust_remote_code,
    )
    scores["best"] = scores["best"].map({True: "best on dev", False: ""})
    show_table([*scores.columns[:-1], ""], scores.itertuples(index=False))


def segment(
    probe: Annotated[Path, Option(help="A folder of probes.")],
    layer: Annotated[int | None, Option(help="The best on dev unless given.")] = None,
    model: Annotated[str | None, Option(help="The probe's model, if it has moved.")] = None,
    device: Device = "auto",
    encoding: Encoding = None,
    trust_remote_code: Trust = False,
) -> None:
    """Segment standard input, line by line, into UTF-8."""
    name = "standard input"
    text, _ = decode(read_bounded(sys.stdin.buffer, name), name, encoding)
    lines = text.removeprefix("\ufeff").splitlines(keepends=True)
    for line in wordprobe.segment(
        lines, probe, layer=layer, model=model, device=device, trust_remote_code=trust_remote_code
    ):
        sys.stdout.buffer.write(line.encode())


def view(
    sentence: Annotated[str, Argument(help="Words parted by spaces.")],
    head: Annotated[str, Option(help="LAYER-HEAD, such as 3-10.")],
    out: Annotated[Path, Option(help="The folder for the picture.")] = Path("views"),
    model: Model = PAPER_MODEL,
    device: Device = "auto",
    trust_remote_code: Trust = False,
) -> None:
    """Draw one head's attention on a sentence, with its word boundaries."""
    from wordprobe.api.outputs import output_folder

    svg = wordprobe.view_head(
        sentence, head, model=model, device=device, trust_remote_code=trust_remote_code
    )
    name = f"head_{head}.svg"
    with output_folder(out, [name]) as scratch:
        (scratch / name).write_bytes(svg.encode())
    say(f"Wrote {out / name}. Open it in a browser.")


def compare(
    studies: Annotated[list[str], Argument(help="DVC experiments, `workspace`, or folders.")],
    json: Json = False,
) -> None:
    """Set two or more studies side by side, by relative depth."""
    table = wordprobe.compare(studies)
    if json:
        print(table.to_json(orient="records", indent=2))
    else:
        show_comparison(table)


COMMANDS: list[Callable[..., None]] = [stats, score, attention, probe, segment, view, compare]
