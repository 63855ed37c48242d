"""Prepare a corpus."""

from wordprobe import layout
from wordprobe.context import Context
from wordprobe.corpora.prepared import write_sentences
from wordprobe.corpora.settings import CorpusKeys
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.splits import prepare_corpus
from wordprobe.scores.words import Gold, require_trainable


def run(context: Context, corpus: str, *, seed: int, settings: CorpusKeys) -> None:
    prepared = prepare_corpus(settings, seed, SourceFinder(context.home))
    require_trainable(Gold(prepared.splits["train"]), f"corpus.{corpus}")  # before the long work
    write_sentences(layout.attention_sentences(corpus), prepared.for_attention)
    for split, sentences in prepared.splits.items():
        write_sentences(layout.probe_splits(corpus) / f"{split}.parquet", sentences)
    prepared.summary.save(layout.result("corpus", corpus))
