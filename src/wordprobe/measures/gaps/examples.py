"""What does the model do with a sentence? Its words layer by layer, and the probe's mistakes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from safetensors.numpy import load_file

from wordprobe import layout
from wordprobe.corpora.records import Sentence
from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.report.exhibits import Picture, View, Widget
from wordprobe.report.figures import Drawing, Figure, picture_name, printable
from wordprobe.report.page import template
from wordprobe.report.study import Cell, Study
from wordprobe.scores.examples import Cuts
from wordprobe.scores.gaps import GoldGaps
from wordprobe.scores.results import GapResult
from wordprobe.scores.words import F1Counts

WRONG = "Where does the probe go wrong?"
CAPTION = (
    "Sentences of our own, as the tokenizer splits them and as the boundary probe of each layer "
    "segments them. Their gold words are model-labelled, by the language model that wrote them. "
    "No score rests on them."
)
MEANINGS = {
    "小猫把手套叼到了图书馆门口。": "The kitten carried the glove to the library's door",
    "学生会的学生会修自行车。": "The student union's students can repair bicycles",
}
# A word's fill, by whether it is right and whether it has several characters.
FILLS = {(True, True): "#a9cbf5", (True, False): "#e6ebf2", (False, True): "#f8c796"}
FILLS[False, False] = FILLS[False, True]
STEP_INCHES, LABEL_STEPS = 0.27, 4
SENTENCES_DRAWN, MISTAKES_SHOWN, CONTEXT = 2, 20, 6


class Mistake(NamedTuple):
    """A shortest stretch in which the probe's words are not the right ones."""

    right: str
    found: str
    times: int
    before: str  # in the first sentence that has it
    after: str


def cut_rows(cuts: Cuts) -> dict[str, list[str]]:
    rows = {"tokens": cuts.tokens} | {f"layer {n}": cuts.layers[n] for n in sorted(cuts.layers)}
    return rows | ({"gold": cuts.gold} if cuts.gold else {})


def draw_cuts(sentences: Sequence[Cuts], figure: Figure) -> None:
    """Side by side, with a row for each way of cutting."""
    rows = list(cut_rows(sentences[0]))
    lefts = list(accumulate((len("".join(cuts.tokens)) + 1 for cuts in sentences), initial=0))
    width, height = max(lefts[-1], 12) + LABEL_STEPS, len(rows) + 2.2
    figure.set_size_inches(STEP_INCHES * width, STEP_INCHES * height)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-LABEL_STEPS, width - LABEL_STEPS), ylim=(height, 0))
    axes.set_axis_off()
    for number, name in enumerate(rows):
        y = number + 0.5 + 0.3 * (number > 0) + 0.3 * (name == "gold")
        is_best = name == f"layer {sentences[0].best_layer}"
        axes.text(-0.4, y, name, ha="right", va="center", weight="bold" if is_best else None)
        for left, cuts in zip(lefts, sentences, strict=False):
            _draw_words(axes, cut_rows(cuts)[name], cuts.gold, left, y)
    key = "Bold: the layer that was chosen for the boundary probe."
    if sentences[0].gold:
        key = f"Blue: a correct word (grey if it is one character). Orange: a wrong one. {key}"
    axes.text(0.3 - LABEL_STEPS, height - 0.5, key, fontsize=7.5, color="0.35")


def _draw_words(axes: Any, words: list[str], gold: list[str] | None, left: int, y: float) -> None:
    right = set(pairwise(_edges(gold or words)))
    for word, (start, end) in zip(words, pairwise(_edges(words)), strict=True):
        fill = FILLS[(start, end) in right, len(word) > 1]
        axes.broken_barh([(left + start + 0.08, len(word) - 0.16)], (y - 0.43, 0.86), color=fill)
        axes.text(left + (start + end) / 2, y, printable(word), ha="center", va="center", size=12)


def _edges(words: Iterable[str]) -> list[int]:
    return list(accumulate(map(len, words), initial=0))


def mistakes(pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> list[Mistake]:
    """The commonest, of sentences that are each given as the right words and as those found."""
    counts, contexts = Counter[tuple[str, str]](), dict[tuple[str, str], tuple[str, str]]()
    for both in pairs:
        text, edges = "".join(both[0]), [_edges(words) for words in both]
        for start, end in pairwise(sorted(set(edges[0]) & set(edges[1]))):
            right, found = (
                " | ".join(text[a:b] for a, b in pairwise(own) if start <= a < end) for own in edges
            )
            if right != found:
                counts[right, found] += 1
                around = text[max(start - CONTEXT, 0) : start], text[end : end + CONTEXT]
                contexts.setdefault((right, found), around)
    return [Mistake(*pair, n, *contexts[pair]) for pair, n in counts.most_common(MISTAKES_SHOWN)]


def _real_mistakes(study: Study, origin: Origin, test: list[Sentence]) -> list[Mistake] | None:
    """On the test sentences. None unless the stored predictions give the stored scores."""
    result = study.result(origin, GapResult)
    path = study.root / layout.gap_probes(origin.model, origin.corpus) / layout.PREDICTIONS_FILE
    if not path.is_file():
        return None
    gaps, logits = GoldGaps(test), load_file(path).get(str(result.best_layer))
    if logits is None or len(logits) != len(gaps.cuts):
        return None
    words = gaps.words(logits > 0)
    stored = result.full.layers[result.best_layer].alone.counts
    if F1Counts.of(gaps.gold.ratios(words)["f1"]) != stored:
        return None
    return mistakes(zip((s.words for s in test), gaps.gold.by_sentence(words), strict=True))


def real_mistakes(study: Study, tests: Mapping[str, list[Sentence]]) -> str:
    """As markup. It quotes `tests`, each corpus's test sentences, and so must not be shared."""
    tables = {
        _title(study, o, r): found
        for o, r in study.results("gaps", GapResult).items()
        if (found := _real_mistakes(study, o, tests[o.corpus])) is not None
    }
    return template("mistakes.html").render(tables=tables, is_own=False)


def _title(study: Study, origin: Origin, result: GapResult) -> str:
    model, corpus = study.name(origin.model), study.corpus_name(origin.corpus)
    return f"{model} on {corpus}, layer {result.best_layer}"


def make_pictures(study: Study, _cells: list[Cell]) -> Iterator[Picture]:
    for origin, result in study.results("gaps", GapResult).items():
        if result.examples:
            drawn = result.examples[:SENTENCES_DRAWN]
            drawing, caption = Drawing(partial(draw_cuts, drawn)), CAPTION + _translated(drawn)
            name = picture_name(origin._replace(kind="words"))
            title = (
                f"Words by layer: {study.name(origin.model)}, {study.corpus_name(origin.corpus)}"
            )
            yield drawing.as_picture(name, title, caption, model=origin.model, corpus=origin.corpus)


def _translated(sentences: Sequence[Cuts]) -> str:
    meanings = [MEANINGS.get("".join(cuts.tokens)) for cuts in sentences]
    return f" They mean “{'” and “'.join(map(str, meanings))}”." if all(meanings) else ""


def make_widgets(study: Study) -> Iterator[Widget]:
    tables = {
        _title(study, origin, result): mistakes(
            (cuts.gold or [], cuts.layers[cuts.best_layer]) for cuts in result.examples
        )
        for origin, result in study.results("gaps", GapResult).items()
        if origin.model == BASE and result.examples
    }
    if tables:
        html = template("mistakes.html").render(tables=tables, is_own=True)
        yield Widget("mistakes", WRONG, html)


EXAMPLES = View(pictures=make_pictures, widgets=make_widgets)
