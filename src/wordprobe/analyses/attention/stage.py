"""Measure the base model's attention on a corpus."""

from wordprobe import layout
from wordprobe.analyses.attention.cases import examples, paper_cases
from wordprobe.analyses.attention.settings import Attention
from wordprobe.analyses.attention.statistics import attention_statistics
from wordprobe.context import Context
from wordprobe.corpora.prepared import load_sentences
from wordprobe.models.opening import open_encoder
from wordprobe.models.settings import Loading


def run(
    context: Context, corpus: str, *, seed: int, attention: Attention, loading: Loading
) -> None:
    encoder = open_encoder(context, layout.BASE_MODEL, loading)
    sentences = load_sentences(layout.attention_sentences(corpus))
    result = attention_statistics(encoder, sentences, attention, seed, context.work_folder())
    drawn = {"cases": paper_cases(encoder, result), "examples": tuple(examples(encoder))}
    result = result.model_copy(update=drawn)
    result.save(layout.result("attention", corpus))
