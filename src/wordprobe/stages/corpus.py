"""Prepare a corpus."""

from wordprobe import layout
from wordprobe.corpora.prepared import write_sentences
from wordprobe.corpora.splits import prepare_corpus
from wordprobe.stages.context import Context


def run(context: Context, corpus: str) -> None:
    prepared = prepare_corpus(context.params.corpus[corpus], context.params.seed, context.library)
    write_sentences(layout.attention_sentences(corpus), prepared.for_attention)
    for split, sentences in prepared.splits.items():
        write_sentences(layout.probe_splits(corpus) / f"{split}.parquet", sentences)
    prepared.summary.save(layout.result("corpus", corpus))
