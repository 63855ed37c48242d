"""Erase the tags from a model's layers, and measure its own loss on a corpus."""

from wordprobe import layout
from wordprobe.analyses.erasure.measuring import erase, without_values
from wordprobe.analyses.erasure.settings import Erasure
from wordprobe.context import Context
from wordprobe.corpora.prepared import load_splits
from wordprobe.corpora.records import within_budget
from wordprobe.models.opening import open_encoder
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.settings import Loading


def run(
    context: Context,
    model: str,
    corpus: str,
    *,
    seed: int,
    erasure: Erasure,
    c: float,
    loading: Loading,
) -> None:
    splits = {
        split: within_budget(sentences, getattr(erasure.characters, split))
        for split, sentences in load_splits(layout.probe_splits(corpus)).items()
    }
    encoder = open_encoder(context, layout.model(model), loading)
    layers = encoder.layers(erasure.erased_layers(encoder.depth))
    try:
        result = erase(encoder, splits, layers, c, seed, context.work_folder())
    except CannotMeasureError as error:
        result = without_values(encoder, splits, layers)
        result = result.model_copy(update={"refusal": error.reason})
    result.save(layout.result("erasure", model, corpus))
