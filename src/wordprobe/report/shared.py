"""The cells and words that several views have in common."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from wordprobe.corpora.splits import CorpusSummary
from wordprobe.jobs import Origin
from wordprobe.report.caveats import (
    DOUBTS,
    LITTLE_TRAINING,
    MIN_TRAINING,
    NO_EMBEDDINGS,
    is_doubted,
)
from wordprobe.report.exhibits import Term
from wordprobe.report.study import Budget, Cell, CellIndex, Study
from wordprobe.scores.intervals import EMPTY, Estimate
from wordprobe.scores.results import GapResult, ProbeResult
from wordprobe.scores.scores import Unit

NEGLIGIBLE_BITS = 0.001  # where n-grams never err, two fits differ only in where they stopped
RIVALS = ("n-grams and its tokens", "its layer 0")
DECODER = "a decoder cannot see the next character"
DECODER_SEES_ONE, DECODER_SEES_TWO = (
    f"after a gap, a decoder has seen {seen} and the rest of that token; n-grams see two "
    "characters, and an encoder the whole sentence"
    for seen in ("one character", "two characters")
)
TAG_FLOOR_TERMS = {
    "commonest": Term("commonest tag", "each character gets its commonest tag in training"),
    "ngram": Term(
        "n-gram tagger", "tags a character from those within two places, and their pairs"
    ),
    "layer0": Term("embeddings", "the probe on layer 0"),
    "tokenizer": Term("tokenizer", "the probe on a character's place in its token alone"),
    "random": Term("random weights", "the probe on the same network, untrained"),
}
BITS = "the cross-entropy per test gap; fewer is better"
MEASURE_TERMS = {
    "f1": Term("gap F1", "word F1 from the vectors alone"),
    "bits": Term("bits", BITS),
    "f1_with_ngrams": Term("F1 with n-grams", "word F1 if the probe also has the n-grams' guess"),
    "bits_with_ngrams": Term(
        "bits with n-grams", "the cross-entropy per gap then; fewer is better"
    ),
    "bits_beyond_ngrams": Term("bits saved", "what the vectors add to n-grams and the tokenizer"),
    "bits_beyond_embeddings": Term(
        "beyond layer 0", "the bits with n-grams there, less those here"
    ),
    "floor_bits": Term("without vectors", "the bits from n-grams and tokenizer alone"),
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


def unit_of(measure: str) -> Unit:
    return IN_BITS.get(measure, Unit.PERCENT)


def corpus_budget(study: Study, origin: Origin) -> Budget:
    """The budget of a stage that works on the splits of its corpus."""
    summary = study.result(Origin("corpus", corpus=origin.corpus), CorpusSummary)
    return Budget(summary.budget, summary.characters[0], "training characters")


def no_verdict(cell: Cell) -> str:
    return f"No verdict: {next(note for note in cell.notes if note in DOUBTS)}."


class Shortfall(NamedTuple):
    """The test by which a model's vectors are not shown to know words."""

    rival: str  # one of `RIVALS`
    explanation: str  # with the numbers that decided


def shortfall(result: GapResult) -> Shortfall | None:
    """The first rival that the layer which is best on dev does not beat, if there is one.

    Even random embeddings tell one token or position from another, so layer 0 is a rival too.
    """
    measures = result.measures(result.full, result.best_layer)
    gain = Estimate.of(measures["bits_beyond_ngrams"])
    if not saves_bits(gain):
        return Shortfall(
            RIVALS[0],
            f"Its hidden states add nothing detectable to {RIVALS[0]}: they save {_bits(gain)}.",
        )
    # On little text, rescaling can spoil the n-grams, and then even noise wins some of it back.
    bits, plain = measures["bits_with_ngrams"][0], result.bits(result.full.floors["ngrams"])[0]
    if bits >= plain:
        return Shortfall(
            RIVALS[0],
            f"With its hidden states the probe needs {bits:.3f} bits per gap, and n-grams alone "
            f"need only {plain:.3f}.",
        )
    if 0 not in result.full.layers:
        return None
    if not saves_bits(beyond := Estimate.of(measures["bits_beyond_embeddings"])):
        best = f"its best layer, {result.best_layer}, saves {_bits(beyond)} over layer 0"
        return Shortfall(
            RIVALS[1],
            f"It beats the n-gram baseline by {gain.value:.3f} bits per gap, but later layers add "
            "nothing detectable to its embeddings: "
            f"{best if result.best_layer else 'layer 0 is its best, so they save 0 bits'}.",
        )
    return None


def _bits(gain: Estimate) -> str:
    return f"{gain.value:+.3f} bits per gap ({gain.low:+.3f} to {gain.high:+.3f})"


def vectors_add(result: GapResult) -> bool:
    """Whether they are shown to know more than n-grams, the tokenizer and layer 0."""
    return not gap_doubts(result) and not shortfall(result)


def saves_bits(gain: Estimate) -> bool:
    return (gain.low or 0) > NEGLIGIBLE_BITS


def gap_doubts(result: GapResult) -> tuple[str, ...]:
    if result.full.characters < MIN_TRAINING:
        return (LITTLE_TRAINING,)
    return () if 0 in result.full.layers else (NO_EMBEDDINGS,)


def unseen_by_decoder(result: GapResult) -> str:
    return DECODER_SEES_TWO if result.look_ahead else DECODER_SEES_ONE


def layers_listed(layers: list[int]) -> str:
    distinct = sorted(set(layers))
    return f"layer{'s' if len(distinct) > 1 else ''} {', '.join(map(str, distinct))}"
