"""Does the model encode word structure?"""

from collections.abc import Iterator

from wordprobe.analyses.floors.findings import answer_by_corpus
from wordprobe.analyses.gaps.cells import MATCHED_AT_ONCE, NEVER_MATCHED
from wordprobe.analyses.gaps.results import GapResult
from wordprobe.analyses.inputs.doubts import is_doubted, overlap_caveats
from wordprobe.config import BASE
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Finding
from wordprobe.study.figures import picture_name
from wordprobe.study.study import Study

NEGLIGIBLE_BITS = 0.001  # where n-grams never err, two fits differ only in where they stopped
METHOD = (
    "At each gap between two characters, a probe says cut or no cut. It is given the n-grams' "
    "guess, once with the two characters' vectors and once without. The bits that the vectors "
    "save are what the model knows beyond the n-grams."
)
RULE = (
    "Yes if the vectors save bits at the gaps between characters, beyond what n-grams and the "
    f"tokenizer give, with the whole paired 95% interval above {NEGLIGIBLE_BITS}. Together they "
    "must also need fewer bits than n-grams alone. The layer is chosen on dev."
)


def adds_bits(cell: Cell) -> bool:
    return (cell.estimate.low or 0) > NEGLIGIBLE_BITS


def make_findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    results = {o.corpus: r for o, r in study.results("gaps", GapResult).items() if o.model == BASE}
    if not results:
        return
    named = {(cell.corpus, cell.measure): cell for cell in cells if cell.model == BASE}
    gains = [named[corpus, "gapbest/bits_beyond_ngrams"] for corpus in results]
    labels = {"gapbest/bits_beyond_ngrams": "bits that the vectors save at a gap"}
    if len(results) == 1:
        labels |= {
            "gapbest/f1_with_ngrams": "word F1, vectors and n-grams",
            "gapfloor/ngrams/f1": "word F1, n-grams alone",
        }
    labels["gapfloor/tokenizer/f1"] = "word F1, the tokenizer alone"

    def holds(gain: Cell) -> bool:
        # On little text, rescaling can spoil the n-grams, and then even noise wins some of it back.
        measures = ("gapbest/bits_with_ngrams", "gapfloor/ngrams/bits")
        together, alone = (named[gain.corpus, name].estimate.value or 0 for name in measures)
        return adds_bits(gain) and together < alone

    answer = answer_by_corpus(
        gains,
        holds,
        yes="Yes. Its vectors tell where words end, beyond character n-grams and its tokenizer.",
        no="Not shown. Its vectors add nothing detectable to n-grams and its tokenizer.",
        partly="In part. Its vectors add to n-grams and its tokenizer only on {}.",
    )
    caveats = list(overlap_caveats(study, results))
    first = next(iter(results.values()))
    if not set(range(1, first.depth + 1)) <= first.full.layers.keys():
        caveats.append("not all layers were probed")
    yield Finding(
        "Does the model encode word structure?",
        answer,
        RULE,
        {
            f"{corpus}: {label}": named[corpus, measure]
            for corpus in results
            for measure, label in labels.items()
            if (corpus, measure) in named
        },
        caveats=tuple(caveats),
        detail=" ".join(_text_needed(cells, gain.corpus) for gain in gains if not is_doubted(gain)),
        method=METHOD,
        picture=picture_name(gains[0].origins[0]),
    )


def _text_needed(cells: list[Cell], corpus: str) -> str:
    """From the largest size at which the n-grams' curve gives an answer."""
    matches = [c for c in cells if c.table == "match" and (c.model, c.corpus) == (BASE, corpus)]
    cell = next((c for c in reversed(matches) if NEVER_MATCHED not in c.notes), matches[0])
    bounds = {NEVER_MATCHED: "more than", MATCHED_AT_ONCE: "at most"}
    bound = next((bounds[note] for note in cell.notes if note in bounds), "roughly")
    return (
        f"On {corpus}, n-grams need {bound} {cell.estimate.value:,.0f} training characters to "
        f"match the probe on {cell.size:,}."
    )
