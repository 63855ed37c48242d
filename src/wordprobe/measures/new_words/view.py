"""Does the model learn a new word from one sentence?"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.report.caveats import corpus_doubts, feeding_doubts, is_doubted, sample_notes
from wordprobe.report.exhibits import Column, Finding, Table, Term, View
from wordprobe.report.figures import (
    Chart,
    Figure,
    colour_of,
    draw_curve,
    panels,
    picture_name,
    whole_ticks,
)
from wordprobe.report.quoting import number
from wordprobe.report.shared import (
    answer_by_corpus,
    gap_doubts,
    model_and_corpus,
    on_each,
    stage_cell,
    vectors_add,
)
from wordprobe.report.study import Budget, Cell, Study
from wordprobe.scores.results import GapResult
from wordprobe.scores.scores import Scores, Unit

TITLE = "Learning a new word"
LEAST_ITEMS = 30
LEAST_EFFECT = 1  # in percentage points
NOT_SHOWN = (
    f"not shown to learn a new word, as the effect is not clearly above {LEAST_EFFECT} point"
)
MOST_BY_POSITION = 20  # points; running text has under 10, and verse up to 100
BY_POSITION = (
    "not shown to learn a new word, as its place in a line of this text could explain that"
)
NO_WORDS = "not shown to learn a new word, as the boundary probe does not show that it knows any"
OBJECTIONS = (NOT_SHOWN, BY_POSITION, NO_WORDS)
SOME_LAYERS = "the mean is over the layers that were probed, which are not all"
EFFECT = (
    "how much likelier the probe is to split a made-up word after the sentence before showed its "
    "two characters in different words, than after it showed them as one word"
)
METHOD = (
    "We make up a word from two characters that never stand together in the corpus. The model "
    "reads two sentences as one input, and is not trained on them. The first is a real sentence "
    "with two words of two characters side by side. We put the made-up word either (a) in place "
    "of one of them, or (b) one place aside, so that each keeps one of its own characters and "
    "gets one of ours. The second sentence is the same in both cases. There we read the boundary "
    "probe's probability of a boundary between the two. If the model learned the word in (a), "
    "that is lower than in (b). As a control, we repeat both cases with another made-up word in "
    "the first sentence, leave the second as it is, and subtract that effect."
)
IN_SHORT = (
    "The model reads two sentences in a row. By their context, the first shows two characters "
    "either as a made-up word, or as parts of two words."
)
AS_WORD = Term(
    "kept together",
    "the probability, in percent, that the probe keeps the two characters together after they "
    "were shown as a word; the mean from layer 1 up",
)
RULE = (
    f"Yes if the whole 95% interval of the mean effect over the layers lies above {LEAST_EFFECT} "
    f"percentage point. The interval resamples the items, of which there must be {LEAST_ITEMS}. "
    "The boundary probe must also show that the model knows words. And the text must not be like "
    "verse, where a word's place in its line tells whether it is split."
)
LIMITS = (
    "The second sentence is the same in both cases, so an n-gram model gets exactly 0. The test "
    "says nothing about the word's meaning, and a model that fails it may still know many words."
)
CAPTION = (
    "Left: an example of our own, in which (a) means “she wants to buy a 苔钟”, and the last "
    "sentence “the 苔钟 in the shop is expensive”. The word 苔钟 is made up. Right: how many "
    "percentage points likelier a boundary inside such a word is after (b) than after (a), "
    "averaged over the items, minus the same for a control word. The band is the 95% interval."
)
NEW_WORD = "苔钟"
EXAMPLE = {
    "(a) The model first reads it as one word,": "她 想 购买 苔钟 。",
    "(b) or split between two words.": "她 想 购苔 钟具 。",
    "Both go on with this sentence. Is there a boundary?": "店 里 的 苔钟 很 贵 。",
}


def mean_cell(study: Study, origin: Origin) -> Cell:
    """The effect over all layers. Its notes are the one verdict: Yes if none speaks against it."""
    result = study.result(origin, Scores)
    notes = sample_notes(result.refusal, result.different_sentences)
    cell = replace(
        stage_cell(origin, "new_words", model_and_corpus(origin), "all", "new_words/all"),
        unit=Unit.CHANGE,
        covers="the items",
        notes=study.caveats(origin.model) + notes + feeding_doubts(result.tokenization),
        is_headline=True,
    )
    if result.refusal:
        return cell
    found, probed = result.estimate("all", "effect"), {score.row for score in result.scores}
    if not probed >= set(range(1, int(result.facts["depth"]) + 1)):
        cell = replace(cell, notes=(*cell.notes, SOME_LAYERS))
    # A Yes rests on the boundary probe's, so whatever denies that a verdict denies this one.
    probe = study.result(origin._replace(kind="gaps"), GapResult)
    doubts = corpus_doubts(study, origin.corpus) + feeding_doubts(probe.tokenization)
    cell = replace(cell, notes=tuple(dict.fromkeys(cell.notes + doubts + gap_doubts(probe))))
    if not is_doubted(cell):
        cell = replace(cell, notes=cell.notes + _objections(result, probe))
    return replace(cell, estimate=found, draws=result.draws("all", "effect"))


def _objections(result: Scores, probe: GapResult) -> tuple[str, ...]:
    """Why the effect is no Yes, if it is not."""
    if (result.estimate("all", "effect").low or 0) <= LEAST_EFFECT:
        return (NOT_SHOWN,)
    if abs(result.facts["position"]) > MOST_BY_POSITION:
        return (BY_POSITION,)
    return () if vectors_add(probe) else (NO_WORDS,)


def _is_yes(cell: Cell) -> bool:
    has_objection = any(note in OBJECTIONS for note in cell.notes)
    return cell.estimate.value is not None and not has_objection and not is_doubted(cell)


def make_cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results("new_words", Scores).items():
        mean = mean_cell(study, origin)
        notes = tuple(note for note in mean.notes if note not in (*OBJECTIONS, SOME_LAYERS))
        for layer in (score.row for score in result.scores if isinstance(score.row, int)):
            cell = replace(mean, column=str(layer), measure="new_words", layer=layer, draws=None)
            yield replace(cell, estimate=result.estimate(layer, "effect"), notes=notes)
        yield mean
        if not result.refusal:
            cell = replace(mean, column="as_word", measure="new_words/as_word", unit=Unit.PERCENT)
            level = result.estimate("all", "as_word")
            yield replace(cell, estimate=level, notes=notes, draws=None, is_headline=False)


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, Scores)
    items = int(result.facts.get("items", 0))
    return Budget(f"{items} made-up words", items, "made-up words", result.tokenization, "items")


def make_findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    own = [cell for cell in cells if (cell.table, cell.model) == ("new_words", BASE)]
    if not (means := [cell for cell in own if cell.column == "all"]):
        return
    measured, answers, details = [c for c in means if c.estimate.value is not None], [], []
    if measured:
        yes = "Yes."
        whys = (note for cell in measured for note in cell.notes if note in OBJECTIONS)
        no = f"Not shown, as {next(whys, '').partition(', as ')[2]}."
        answers.append(
            answer_by_corpus(
                study, measured, _is_yes, yes=yes, no=no, partly="In part: only on {}."
            )
        )
        if sound := [cell for cell in measured if not is_doubted(cell)]:
            answers.append(IN_SHORT + on_each(study, sound, _size))
    for cell in (cell for cell in means if cell not in measured):
        refusal = study.result(cell.origins[0], Scores).refusal
        answers.append(f"Not measured on {study.corpus_name(cell.corpus)}, because {refusal}.")
    for mean in filter(_is_yes, measured):
        curve = (c for c in own if c.corpus == mean.corpus and c.layer is not None)
        peak = max(curve, key=lambda cell: cell.estimate.value or 0)
        level = next(c for c in own if (c.corpus, c.column) == (mean.corpus, "as_word"))
        details.append(
            f"On {study.corpus_name(mean.corpus)}, the effect is largest in layer {peak.layer}, at "
            f"{number(peak, ' points')}. For scale, after (a) the probe keeps the two together "
            f"with a probability of {number(level, '%')}, averaged over layers."
        )
    label = "change in the probability of a boundary, in percentage points, mean over layers"
    yield Finding(
        "Does it learn a new word from one sentence?",
        " ".join(answers),
        RULE,
        {f"{study.corpus_name(cell.corpus)}: {label}": cell for cell in measured},
        detail=" ".join([*details, LIMITS]),
        method=METHOD,
        picture=picture_name((measured or means)[0].origins[0]),
    )


def _size(mean: Cell) -> str:
    effect = number(mean, " percentage points", with_interval=True)
    return (
        f"In the second, the boundary probe is {effect} likelier to keep them together if the "
        "first showed them as a word, averaged over layers."
    )


def _draw(study: Study, cells: list[Cell], figure: Figure) -> None:
    example, axes = panels(figure, 3.6, 2, left=0.02)
    _draw_example(example)
    axes.axhline(0, color="0.6", lw=0.8)
    draw_curve(axes, [c for c in cells if c.layer is not None], "", colour_of(study, cells))
    axes.set(xlabel="layer", ylabel="change in the probability of a boundary (points)")
    whole_ticks(axes.xaxis, 12)


def _draw_example(axes: Any) -> None:
    """Each sentence with its words in boxes, and the made-up word's characters in colour."""
    axes.set(xlim=(0, 12), ylim=(3 * len(EXAMPLE) - 0.6, -0.6))
    axes.set_axis_off()
    for row, (label, sentence) in enumerate(EXAMPLE.items()):
        words, y = sentence.split(), 3 * row
        axes.text(0, y, label, va="center")
        lefts = accumulate((len(word) + 0.3 for word in words), initial=0.0)
        for left, word in zip(lefts, words, strict=False):
            is_asked = word == NEW_WORD and row == len(EXAMPLE) - 1
            box = [left, left + len(word)], y + 0.5, y + 1.8
            axes.fill_between(*box, fc="white" if is_asked else "#e6ebf2", ec="0.6", lw=0.6)
            for place, character in enumerate(word):
                colour = "#b3410a" if character in NEW_WORD else "black"
                spot = left + place + 0.5, y + 1.2
                axes.text(*spot, character, ha="center", va="center", size=14, color=colour)
            if is_asked:
                axes.text(left + 1, y + 2.3, "↑ ?", ha="center", va="center", color="#b3410a")


VIEW = View(
    budget=budget,
    cells=make_cells,
    column=Column(Term("new words", f"{EFFECT}, in percentage points"), mean_cell),
    tables=(
        Table(
            "new_words",
            TITLE,
            "layer",
            f"In percentage points: {EFFECT}. A control word's effect is subtracted.",
            {"all": Term("all layers", "the mean from layer 1 up"), "as_word": AS_WORD},
            transposed=True,
        ),
    ),
    marks=dict.fromkeys(OBJECTIONS, "×") | {SOME_LAYERS: "!"},
    pictures=Chart("new_words", TITLE, CAPTION, ("new_words",), _draw),
    findings=make_findings,
)
