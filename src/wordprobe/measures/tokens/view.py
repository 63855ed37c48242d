"""Where do a model's tokens and the words disagree?"""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.report.caveats import MANY_UNKNOWN, REPEATED, is_doubted, sample_notes, with_doubts
from wordprobe.report.exhibits import Finding, Table, Term, View
from wordprobe.report.figures import picture_name
from wordprobe.report.quoting import number
from wordprobe.report.shared import model_and_corpus, no_verdict, stage_cell
from wordprobe.report.study import Budget, Cell, CellIndex, Study
from wordprobe.scores.scores import Scores

TERMS = {
    "hidden_boundaries": Term(
        "hidden boundaries", "percentage of word boundaries that fall inside a token"
    ),
    "split_words": Term("split words", "percentage of words that are split into several tokens"),
    "f1": Term("word F1", "word F1 if each token is taken for a word"),
    "edge_and_boundary": Term(
        "edge and boundary",
        "this and the next three are shares of all positions between two characters",
    ),
    "edge_inside_word": Term("edge inside a word"),
    "boundary_inside_unit": Term("boundary inside a token"),
}
SHOWN = ("f1", "hidden_boundaries", "split_words")
METHOD = (
    "A model reads tokens, and not words. A token that spans two words hides their boundary, and "
    "a word of several tokens has to be put together again. With one token per character, no "
    "boundary is hidden, and every longer word is split. The figure shows the tokens of two "
    "example sentences, and the words that the boundary probe finds in each layer."
)


def make_cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results("tokens", Scores).items():
        row, notes = model_and_corpus(origin), sample_notes(None, result.different_sentences)
        found = {score.column: result.estimate(score.row, score.column) for score in result.scores}
        cells = (
            replace(stage_cell(origin, "tokens", row, name, f"tokens/{name}", value), notes=notes)
            for name, value in found.items()
        )
        yield from with_doubts(study, cells, only=[MANY_UNKNOWN, REPEATED])


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, Scores)
    size = sum(result.lengths)
    text = f"tokens of {size:,} test characters"
    return Budget(text, size, "test characters", result.tokenization, "test")


def make_findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    own = {(c.corpus, c.column): c for c in cells if (c.table, c.model) == ("tokens", BASE)}
    corpora, answers = list(dict.fromkeys(corpus for corpus, _ in own)), []
    for corpus in corpora:
        hidden, split = (own[corpus, column] for column in SHOWN[1:])
        answer = (
            f"{number(hidden, '%')} of word boundaries fall inside a token, and "
            f"{number(split, '%')} of words are split into several tokens."
        )
        answer = no_verdict(hidden) if is_doubted(hidden) else answer
        answers.append(f"On {study.corpus_name(corpus)}: {answer}" if len(corpora) > 1 else answer)
    if answers:
        yield Finding(
            "How well do its tokens align with words?",
            " ".join(answers),
            "These describe the tokenizer. There is nothing to pass or fail.",
            {
                f"{study.corpus_name(c)}: {TERMS[column].meaning}": own[c, column]
                for c in corpora
                for column in SHOWN
            },
            method=METHOD,
            picture=picture_name(Origin("words", model=BASE, corpus=corpora[0])),
        )


def _derivation(index: CellIndex, cell: Cell) -> str:
    scores = index.study.result(cell.origins[0], Scores).scores
    score = next(score for score in scores if score.column == cell.column)
    return f"{sum(score.sums):,.0f} of {sum(score.counts):,.0f}"


VIEW = View(
    budget=budget,
    cells=make_cells,
    findings=make_findings,
    tables=(
        Table(
            "tokens",
            "Tokens against words",
            "percent",
            "How the model's tokens align with the gold words, in percent. Tokens that share a "
            "character, such as its bytes, count as one.",
            TERMS,
            transposed=True,
            derivation=_derivation,
        ),
    ),
)
