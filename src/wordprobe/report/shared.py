"""The cells and words that several views have in common."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from itertools import groupby

from wordprobe.corpora.splits import CorpusSummary
from wordprobe.jobs import Origin
from wordprobe.report.caveats import (
    LITTLE_TRAINING,
    MIN_TRAINING,
    NO_EMBEDDINGS,
    doubts_in,
    is_doubted,
)
from wordprobe.report.exhibits import Term
from wordprobe.report.study import Budget, Cell, CellIndex, Study
from wordprobe.scores.intervals import EMPTY, Estimate
from wordprobe.scores.results import GapResult, ProbeResult
from wordprobe.scores.scores import Unit

NEGLIGIBLE_BITS = 0.001  # where n-grams never err, two fits differ only in where they stopped
CORPORA_IN_ANSWER = 3  # the numbers of any more are in the evidence
RIVALS = ("n-grams and its tokens", "its layer 0")
DECODER = "a decoder cannot see the next character"
DECODER_SEES_ONE, DECODER_SEES_TWO = (
    f"after a boundary position, a decoder has seen {seen} and the rest of that token; n-grams "
    "see two characters, and an encoder the whole sentence"
    for seen in ("one character", "two characters")
)
TAG_FLOOR_TERMS = {
    "commonest": Term("commonest tag", "each character gets its commonest tag in training"),
    "ngram": Term(
        "n-gram tagger", "tags a character from those within two places, and their pairs"
    ),
    "layer0": Term("embeddings", "the probe on layer 0"),
    "tokenizer": Term("place in token", "the probe on a character's place in its token alone"),
    "random": Term("random weights", "the probe on the same network, untrained"),
}
BITS = "the cross-entropy per boundary position; lower is better"
MEASURE_TERMS = {
    "f1": Term("word F1", "of the boundary probe on the hidden states alone"),
    "bits": Term("bits", BITS),
    "f1_with_ngrams": Term(
        "F1 with n-grams", "word F1 if the probe also gets the n-gram baseline's prediction"
    ),
    "bits_with_ngrams": Term(
        "bits with n-grams",
        "the cross-entropy per boundary position from hidden states, n-grams and tokens "
        "together; lower is better",
    ),
    "bits_beyond_ngrams": Term(
        "bits saved", "what the hidden states add to n-grams and the tokenizer; higher is better"
    ),
    "bits_beyond_embeddings": Term(
        "bits saved over layer 0", "what this layer adds to the embeddings"
    ),
    "floor_bits": Term("bits without hidden states", "from n-grams and the tokenizer alone"),
    "ngram_f1": Term("n-grams' F1"),
    "ngram_bits": Term("n-grams' bits"),
}
IN_BITS = {
    "bits": Unit.BITS_PER_GAP,
    "bits_with_ngrams": Unit.BITS_PER_GAP,
    "ngram_bits": Unit.BITS_PER_GAP,
    "floor_bits": Unit.BITS_PER_GAP,
    "bits_beyond_ngrams": Unit.CHANGE_IN_BITS,
    "bits_beyond_embeddings": Unit.CHANGE_IN_BITS,
}


def probes_of(study: Study, model: str) -> dict[Origin, ProbeResult]:
    results = study.results("probe", ProbeResult)
    return {origin: result for origin, result in results.items() if origin.model == model}


def readout_notes(result: ProbeResult) -> tuple[str, ...]:
    return (DECODER,) if result.causal else ()


def stage_cell(
    origin: Origin, table: str, row: str, column: str, measure: str, estimate: Estimate = EMPTY
) -> Cell:
    return Cell(
        table=table,
        row=row,
        column=column,
        measure=measure,
        model=origin.model,
        corpus=origin.corpus,
        estimate=estimate,
        origins=(origin,),
    )


def part_cell(
    origin: Origin, table: str, row: int | str, column: str, estimate: Estimate = EMPTY
) -> Cell:
    """In a table with a part for each model and corpus. A row that is a number is a layer."""
    layer = row if isinstance(row, int) else None
    measure = f"{table}/{row}/{column}" if layer is None else f"{table}/{column}"
    cell = stage_cell(origin, table, str(row), column, measure, estimate)
    return replace(cell, part=model_and_corpus(origin), layer=layer)


def model_and_corpus(origin: Origin) -> str:
    return f"{origin.model}/{origin.corpus}"


def column_cells(study: Study, model: str, corpus: str) -> Iterator[Cell]:
    """The model's number from each measure that has a column, under that measure's name."""
    for name, view in study.views.items():
        if view.column and study.has(origin := Origin(name, model=model, corpus=corpus)):
            cell = view.column.cell(study, origin)
            yield replace(cell, column=name, column_label=view.column.term.name, is_headline=False)


def best_f1_cell(study: Study, origin: Origin, table: str, row: str, column: str) -> Cell:
    """A model's F1 at the layer that is best on dev, for the table of whatever made the model."""
    result = study.result(origin, ProbeResult)
    cell = stage_cell(origin, table, row, column, "best_f1", result.best["f1"])
    notes = study.caveats(origin.model) + readout_notes(result)
    return replace(cell, best_layers=tuple(result.best_layers), notes=notes)


def recipe_remark(study: Study, _cells: list[Cell]) -> Iterator[str]:
    probe = study.params.probe
    if probe.recipe == "paper":
        yield (
            "The probe follows the paper's recipe, which stops short of convergence, so scores "
            "depend on the number of updates."
        )
    elif probe.c_choices:
        yield f"Each layer's c is chosen on dev from {', '.join(map(str, probe.c_choices))}."
    if probe.decoding == "strict":
        yield "Only well-formed sequences of tags count as words."


def f1_from_counts(index: CellIndex, cell: Cell) -> str:
    runs = index.study.result(cell.origins[0], ProbeResult).runs
    counts = (run.counts[run.best_layer if cell.layer is None else cell.layer] for run in runs)
    shares = [f"2 × {sum(c.twice_correct) // 2:,} / {sum(c.gold_and_predicted):,}" for c in counts]
    mean = "the mean over seeds or draws of " if len(runs) > 1 else ""
    return (
        "F1 is twice the words that were found, over the true and the predicted words together: "
        f"{mean}{', '.join(shares)}"
    )


def answer_by_corpus(
    study: Study,
    cells: list[Cell],
    holds: Callable[[Cell], bool],
    *,
    yes: str,
    no: str,
    partly: str,
) -> str:
    """One answer from a cell for each corpus. `partly` takes the corpora on which it holds."""
    sound = [cell for cell in cells if not is_doubted(cell)]
    if not sound:
        return no_verdict(cells[0])
    shown = [study.corpus_name(cell.corpus) for cell in sound if holds(cell)]
    answer = yes if len(shown) == len(sound) else partly.format(", ".join(shown)) if shown else no
    doubted = ", ".join(study.corpus_name(cell.corpus) for cell in cells if is_doubted(cell))
    return f"{answer} No verdict on {doubted}." if doubted else answer


def on_each(study: Study, cells: Sequence[Cell], say: Callable[[Cell], str]) -> str:
    """A sentence about each of these cells, which names its corpus if the study has several."""
    if len(study.params.corpora) == 1:
        return "".join(f" {say(cell)}" for cell in cells)
    said = (f" On {study.corpus_name(c.corpus)}: {say(c)}" for c in cells[:CORPORA_IN_ANSWER])
    others = ", ".join(study.corpus_name(cell.corpus) for cell in cells[CORPORA_IN_ANSWER:])
    return "".join(said) + (f" The tables have the numbers for {others}." if others else "")


def unit_of(measure: str) -> Unit:
    return IN_BITS.get(measure, Unit.PERCENT)


def corpus_budget(study: Study, origin: Origin) -> Budget:
    """The budget of a stage that works on the splits of its corpus."""
    summary = study.result(Origin("corpus", corpus=origin.corpus), CorpusSummary)
    return Budget(summary.budget, summary.characters[0], "training characters")


def no_verdict(cell: Cell) -> str:
    return f"No verdict: {doubts_in(cell.notes)[0]}."


class Shortfall(Enum):
    """The test by which a model's hidden states are not shown to know words."""

    BASELINE = auto()
    PLAIN_NGRAMS = auto()
    EMBEDDINGS = auto()

    @property
    def rival(self) -> str:
        return RIVALS[self is Shortfall.EMBEDDINGS]


def shortfall(result: GapResult) -> Shortfall | None:
    """The first rival that the layer which is best on dev does not beat, if there is one.

    Even random embeddings tell one token or position from another, so layer 0 is a rival too.
    """
    measures = result.measures(result.full, result.best_layer)
    if not saves_bits(Estimate.of(measures["bits_beyond_ngrams"])):
        return Shortfall.BASELINE
    # On little text, rescaling can spoil the n-grams, and then even noise wins some of it back.
    if measures["bits_with_ngrams"][0] >= result.bits(result.full.floors["ngrams"])[0]:
        return Shortfall.PLAIN_NGRAMS
    if 0 in result.full.layers and not saves_bits(Estimate.of(measures["bits_beyond_embeddings"])):
        return Shortfall.EMBEDDINGS
    return None


def vectors_add(result: GapResult) -> bool:
    """Whether they are shown to know more than n-grams, the tokenizer and layer 0."""
    return not gap_doubts(result) and not shortfall(result)


def saves_bits(gain: Estimate) -> bool:
    return (gain.low or 0) > NEGLIGIBLE_BITS


def gap_doubts(result: GapResult) -> tuple[str, ...]:
    if result.full.characters - result.copied_characters < MIN_TRAINING:
        return (LITTLE_TRAINING,)
    return () if 0 in result.full.layers else (NO_EMBEDDINGS,)


def unseen_by_decoder(result: GapResult) -> str:
    return DECODER_SEES_TWO if result.look_ahead else DECODER_SEES_ONE


def layers_listed(layers: list[int]) -> str:
    """As in “layers 1, 3 to 11”."""
    distinct, parts = sorted(set(layers)), []
    for _, adjacent in groupby(enumerate(distinct), lambda pair: pair[1] - pair[0]):
        run = [str(layer) for _, layer in adjacent]
        parts += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    return f"layer{'s' if len(distinct) > 1 else ''} {', '.join(parts)}"
