"""Does a model learn a new word from one sentence?

Two characters that the corpus never has together are shown once, as a word or across a boundary.
The effect is how much that moves the boundary probe between them in the next sentence, minus the
same for two other characters. The next sentence is always the same, so n-grams give exactly zero.
"""

import numpy as np

from wordprobe import layout
from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.records import Sentence
from wordprobe.jobs import Job
from wordprobe.models.model import Model
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.progress import progress_bar
from wordprobe.scores.saved import cut_chances, load_probes
from wordprobe.scores.scores import Score, Scores, Unit

from . import NewWords
from .items import LONGEST, SHORTEST, Item, make_items, position_effect
from .view import LEAST_ITEMS, TITLE


def compute(model: Model, corpus: Corpus, settings: NewWords, context: Job) -> Scores:
    made = make_items(corpus, settings.items, context.seed)
    items = [item for item in made if _is_read_whole(model, item)]
    probes = load_probes(
        context.root / layout.gap_probes(context.origin.model, context.origin.corpus)
    )
    if error := _why_not(len(made), len(items), settings, max(probes)):
        return context.refused(error, Scores.on(corpus.test, TITLE))

    texts = [text for item in items for text in item.inputs()]
    gaps = [item.gap for item in items for _ in item.inputs()]
    chances = []
    with progress_bar("New words", len(texts)) as advance:
        for gap, by_layer in zip(gaps, cut_chances(model, probes, texts), strict=True):
            chances.append([by_layer[layer][gap] for layer in probes])
            advance(1)
    by_input = np.reshape(chances, (len(items), 4, len(probes))).transpose(1, 2, 0)
    across, as_word, control_across, control_as_word = by_input  # each [layers, items]
    by_item = 100 * ((across - as_word) - (control_across - control_as_word))

    effects = {layer: by_item[row] for row, layer in enumerate(probes)}
    mean = np.mean([effect for layer, effect in effects.items() if layer], axis=0)
    ones = [1.0] * len(items)
    scores = [
        Score(
            row=row, column="effect", unit=Unit.CHANGE, sums=effect.round(6).tolist(), counts=ones
        )
        for row, effect in [*effects.items(), ("all", mean)]
    ]
    kept = (1 - as_word[[layer > 0 for layer in probes]].mean(0)).round(6).tolist()
    scores.append(Score(row="all", column="as_word", unit=Unit.PERCENT, sums=kept, counts=ones))
    result = Scores.on([Sentence(tuple(item.inputs())) for item in items], TITLE)
    facts = {
        "items": len(items),
        "depth": model.depth,
        "position": position_effect(items, corpus.train),
    }
    fed = model.aligner.tokenization(texts)
    return result.model_copy(update={"scores": scores, "facts": facts, "tokenization": fed})


def _is_read_whole(model: Model, item: Item) -> bool:
    """In two pieces, the second clause would not see the first."""
    aligner = model.aligner
    return all(len(list(aligner.pieces(aligner.tokens(text)))) == 1 for text in item.inputs())


def _why_not(
    made: int, usable: int, settings: NewWords, last_layer: int
) -> CannotMeasureError | None:
    if settings.items < LEAST_ITEMS:
        reason = f"it needs {LEAST_ITEMS} items, and `new_words.items` is {settings.items}"
        return CannotMeasureError(reason, "Raise that.")
    if made < LEAST_ITEMS:
        reason = (
            f"the test sentences give {made} of the {LEAST_ITEMS} frames that it needs, which are "
            f"clauses of {SHORTEST} to {LONGEST} Han characters with two adjacent words of two "
            "characters"
        )
        return CannotMeasureError(reason, "Give more Chinese text.")
    if usable < LEAST_ITEMS:
        return CannotMeasureError(f"the model's context window holds only {usable} of the items")
    if not last_layer:
        return CannotMeasureError("only the embeddings were probed", "Probe a later layer too.")
    return None
