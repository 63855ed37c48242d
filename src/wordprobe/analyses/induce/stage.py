"""Segment a corpus's test sentences with a model alone."""

from wordprobe import layout
from wordprobe.analyses.induce.inducing import Inducer, published_threshold
from wordprobe.analyses.induce.methods import method_of
from wordprobe.analyses.induce.results import Threshold
from wordprobe.analyses.induce.settings import Induce
from wordprobe.context import Context
from wordprobe.corpora.prepared import load_sentences, load_splits
from wordprobe.corpora.records import within_budget
from wordprobe.models.opening import open_encoder
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.settings import Loading
from wordprobe.scores.ngrams import Bigrams


def run(context: Context, model: str, corpus: str, *, induce: Induce, loading: Loading) -> None:
    splits = load_splits(layout.probe_splits(corpus))
    test, dev = (within_budget(splits[split], induce.characters) for split in ("test", "dev"))
    raw = load_sentences(layout.attention_sentences(corpus))
    bigrams = Bigrams.apart_from(test + dev, (sentence.text for sentence in raw))
    encoder = open_encoder(context, layout.model(model), loading)
    inducer = Inducer(encoder, test, dev, bigrams)
    if induce.threshold is None:
        threshold = published_threshold(encoder.checkpoint)
    else:
        threshold = Threshold(value=induce.threshold, choice="given")
    try:
        result, _ = inducer.induce(method_of(encoder), threshold, context.work_folder())
    except CannotMeasureError as error:
        result = inducer.floors_alone(error.reason)
    result.save(layout.result("induce", model, corpus))
