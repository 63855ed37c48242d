"""Surprisal as a job: on the rows of a corpus's files, in their order."""

import math
from collections.abc import Iterable

from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.stimuli import Stimulus, read_stimuli
from wordprobe.jobs import Job
from wordprobe.models.model import Model
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.privacy import public_text

from . import Surprisal
from .results import SurprisalResult
from .words import by_word, chosen_method


def compute(model: Model, corpus: Corpus, settings: Surprisal, context: Job) -> SurprisalResult:
    stimuli = read_stimuli(context.needs["corpus"], context.finder, settings.context)
    items, _ = _numbered(stimuli, settings.item)
    conditions, names = _numbered(stimuli, settings.condition)
    try:
        method = chosen_method(model, settings.method)
    except CannotMeasureError as error:
        return context.refused(error, SurprisalResult())
    found = by_word(model, stimuli, settings)
    return SurprisalResult(
        method=method,
        seed=context.seed,
        tokenization=model.aligner.tokenization(stimulus.text for stimulus in stimuli),
        bits=[[None if math.isnan(w.bits) else round(w.bits, 6) for w in words] for words in found],
        aligned=[[word.aligned for word in words] for words in found],
        items=items,
        conditions=conditions,
        condition_names=list(map(public_text, names)),
    )


def _numbered(stimuli: Iterable[Stimulus], column: str | None) -> tuple[list[int], list[str]]:
    """For each row the number of its value in `column`, and those values as they first come."""
    values = [stimulus.label(column) for stimulus in stimuli] if column else []
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    return [numbers[value] for value in values], list(numbers)
