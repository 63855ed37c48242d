"""Measure the base model's attention on a corpus."""

from wordprobe import layout
from wordprobe.analyses.attention.cases import paper_cases
from wordprobe.analyses.attention.statistics import attention_statistics
from wordprobe.corpora.prepared import load_sentences
from wordprobe.stages.context import Context
from wordprobe.stages.models import open_encoder


def run(context: Context, corpus: str) -> None:
    params, encoder = context.params, open_encoder(context, layout.model("base"))
    sentences = load_sentences(layout.attention_sentences(corpus))
    result = attention_statistics(encoder, sentences, params.attention, params.seed, context.work)
    result = result.model_copy(update={"cases": paper_cases(encoder, result)})
    result.save(layout.result("attention", corpus))
