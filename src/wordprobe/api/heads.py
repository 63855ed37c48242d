"""Attention on any file, and one head on any sentence."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wordprobe.analyses.attention.settings import Attention, Protocol
from wordprobe.api.inputs import StrPath, budget, open_model, owner, read_corpus
from wordprobe.api.svg import Svg
from wordprobe.corpora.records import Sentence, shuffled
from wordprobe.errors import WordprobeError
from wordprobe.models.settings import PAPER_MODEL, TokenChoice
from wordprobe.params import validated
from wordprobe.progress import counted, notice

if TYPE_CHECKING:
    import pandas

    from wordprobe.analyses.attention.results import AttentionResult


def measure_attention(
    file: StrPath,
    out: StrPath,
    *,
    protocol: Protocol = "published",
    model: StrPath = PAPER_MODEL,
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    overwrite: bool = False,
) -> "pandas.DataFrame":
    """Every pattern in every head. Writes `heads.csv`, which it returns, and `attention.json`."""
    settings = validated(Attention, {"protocol": protocol, "characters": budget(max_chars)})
    corpus = read_corpus(file, format, encoding)
    sentences = shuffled(corpus, seed)

    import pandas

    from wordprobe.analyses.attention.statistics import attention_statistics
    from wordprobe.api.outputs import ATTENTION_FILE, output_folder
    from wordprobe.api.resuming import unfinished_folder

    encoder = open_model(model, device, trust_remote_code, tokens=tokens)
    whose = owner("attention", encoder, corpus)
    with output_folder(Path(out), [ATTENTION_FILE, "heads.csv"], whose, overwrite) as scratch:
        inputs = [[sentence.words for sentence in sentences], settings.model_dump()]
        with unfinished_folder(Path(out), encoder, __name__, inputs) as work:
            result = attention_statistics(encoder, sentences, settings, seed, work)
        assert result.tokenization
        table = pandas.DataFrame(_head_rows(result)).assign(**result.tokenization.columns())
        table.to_csv(scratch / "heads.csv", index=False, float_format="%.4f")
        result.save(scratch / ATTENTION_FILE)
    notes = counted(result.notes)
    notice(f"Read {result.sentences:,} sentences, {result.characters:,} characters{notes}.")
    notice(result.tokenization.describe())
    return table


def _head_rows(result: "AttentionResult") -> Iterator[dict[str, Any]]:
    from wordprobe.analyses.attention.patterns import PATTERNS, matched_name

    for name in PATTERNS:
        matched = result.heads.get(matched_name(name))
        for layer, estimates in enumerate(result.heads[name], 1):
            for head, estimate in enumerate(estimates, 1):
                yield {
                    "pattern": name,
                    "layer": layer,
                    "head": head,
                    "percent": estimate.value,
                    "low": estimate.low,
                    "high": estimate.high,
                    "matched": matched[layer - 1][head - 1].value if matched else None,
                    "uniform": result.uniform[name].value,
                    "coverage": result.coverage[name],
                }


def view_head(
    sentence: str,
    head: str,
    *,
    model: StrPath = PAPER_MODEL,
    device: str = "auto",
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
) -> str:
    """The paper's Figure 3 as SVG, for a head such as `3-10` and words parted by spaces.

    A notebook shows it as a picture.
    """
    place = re.fullmatch(r"(\d+)-(\d+)", head)
    if place is None or not sentence.split():
        raise WordprobeError("Give a sentence, and a head as LAYER-HEAD, such as 3-10.")

    from wordprobe.analyses.attention.cases import view
    from wordprobe.analyses.attention.drawing import draw_heads
    from wordprobe.study.figures import Drawing

    encoder = open_model(model, device, trust_remote_code, tokens=tokens)
    words = Sentence(tuple(sentence.split()))
    shown = view(encoder, words, (int(place[1]), int(place[2])))
    return Svg(Drawing(partial(draw_heads, [("", shown)])).as_svg())
