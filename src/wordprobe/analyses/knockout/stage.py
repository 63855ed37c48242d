"""Cut the attention between neighbours, and measure a model's own loss on a corpus."""

from wordprobe import layout
from wordprobe.analyses.knockout.measuring import knock_out, without_values
from wordprobe.analyses.knockout.settings import Knockout
from wordprobe.context import Context
from wordprobe.corpora.prepared import load_sentences
from wordprobe.corpora.records import within_budget
from wordprobe.models.opening import open_encoder
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.settings import Loading
from wordprobe.scores.ngrams import Bigrams


def run(
    context: Context, model: str, corpus: str, *, seed: int, knockout: Knockout, loading: Loading
) -> None:
    sentences = load_sentences(layout.probe_splits(corpus) / "test.parquet")
    test = within_budget(sentences, knockout.characters)
    raw = load_sentences(layout.attention_sentences(corpus))
    bigrams = Bigrams.apart_from(test, (sentence.text for sentence in raw))
    encoder = open_encoder(context, layout.model(model), loading)
    windows = knockout.layers(encoder.depth)
    try:
        result = knock_out(encoder, test, bigrams, windows, seed, context.work_folder())
    except CannotMeasureError as error:
        result = without_values(encoder, test, bigrams, windows)
        result = result.model_copy(update={"refusal": error.reason})
    result.save(layout.result("knockout", model, corpus))
