"""Commands that study a model on any file, with no project."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import wordprobe
from wordprobe.analyses.attention.settings import Protocol
from wordprobe.analyses.probe.settings import Recipe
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
from wordprobe.errors import WordprobeError
from wordprobe.models.settings import PAPER_MODEL
from wordprobe.scores.words import Decoding

SAID_ONCE = ["tokens", "unknown_percent"]  # the same in every row, and given in a notice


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
    tokens: Tokens = "auto",
    overwrite: Overwrite = False,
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
        tokens=tokens,
        overwrite=overwrite,
    )
    measured = heads.dropna(subset="percent")
    best = measured.loc[measured.groupby("pattern", sort=False)["percent"].idxmax()]
    best["head"] = best.pop("layer").astype(str) + "-" + best["head"].astype(str)
    best = best.drop(columns=["uniform", *SAID_ONCE])
    show_table(best.columns, best.itertuples(index=False))
    say(f"These are the best heads. All are in {out / 'heads.csv'}.")


def probe(
    out: Out,
    file: Annotated[
        Path | None, Argument(help="A segmented corpus, to be split into train, dev and test.")
    ] = None,
    train: Annotated[Path | None, Option(help="In place of FILE: a corpus to fit to.")] = None,
    test: Annotated[Path | None, Option(help="With --train: one to score on.")] = None,
    dev: Annotated[
        Path | None, Option(help="One to choose the best layer on; else a tenth is set aside.")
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
    tokens: Tokens = "auto",
    readout: Annotated[
        Literal["tags", "gap"], Option(help="Tag each character, or judge each gap between two.")
    ] = "tags",
    overwrite: Overwrite = False,
) -> None:
    """Fit a linear word segmenter to each layer."""
    if layers is not None and not re.fullmatch(r"\s*\d+\s*(,\s*\d+\s*)*", layers):
        raise WordprobeError("Give --layers as numbers with commas, such as 4,7.")
    scores = wordprobe.train_probes(
        _training_file(file, train, test),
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
        tokens=tokens,
        overwrite=overwrite,
        readout=readout,
    )
    scores = scores.drop(columns=SAID_ONCE)
    if readout == "gap":  # bits need a third decimal, and the intervals are in the file
        scores = scores.drop(columns=["low", "high", "beyond_low", "beyond_high"])
        for column in scores.filter(like="bits"):
            scores[column] = scores[column].map("{:.3f}".format)
    scores["best"] = scores["best"].map({True: "best on dev", False: ""})
    show_table([*scores.columns[:-1], ""], scores.itertuples(index=False))


def _training_file(file: Path | None, train: Path | None, test: Path | None) -> Path:
    if file and not train and not test:
        return file
    if train and test and not file:
        return train
    raise WordprobeError("Give either one FILE, which is then split, or both --train and --test.")


def view(
    sentence: Annotated[str, Argument(help="Words parted by spaces.")],
    head: Annotated[str, Option(help="LAYER-HEAD, such as 3-10.")],
    out: Annotated[Path, Option(help="The folder for the picture.")] = Path("views"),
    model: Model = PAPER_MODEL,
    device: Device = "auto",
    trust_remote_code: Trust = False,
    tokens: Tokens = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Draw one head's attention on a sentence, with its word boundaries."""
    from wordprobe.api.inputs import open_model, owner
    from wordprobe.api.outputs import output_folder

    svg = wordprobe.view_head(
        sentence,
        head,
        model=model,
        device=device,
        trust_remote_code=trust_remote_code,
        tokens=tokens,
    )
    name = f"head_{head}.svg"
    whose = owner("view", open_model(model, device, trust_remote_code, tokens=tokens))
    with output_folder(out, [name], whose, overwrite, adds=True) as scratch:
        (scratch / name).write_bytes(svg.encode())
    say(f"Wrote {out / name}. Open it in a browser.")


COMMANDS: list[Callable[..., None]] = [attention, probe, view]
