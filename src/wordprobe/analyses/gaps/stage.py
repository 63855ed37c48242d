"""Fit the gap probe to each layer of a model on a corpus, and draw its learning curve."""

from wordprobe import layout
from wordprobe.analyses.gaps.probes import GapProber, within_limit
from wordprobe.analyses.gaps.settings import Gaps
from wordprobe.analyses.probe.features import Dump, write_dump
from wordprobe.analyses.probe.settings import Features
from wordprobe.analyses.probe.workplace import Workplace
from wordprobe.context import Context
from wordprobe.corpora.prepared import load_sentences, load_splits
from wordprobe.models.opening import open_encoder
from wordprobe.models.settings import Loading


def run(
    context: Context,
    model: str,
    corpus: str,
    *,
    gaps: Gaps,
    c: float,
    c_choices: tuple[float, ...],
    loading: Loading,
) -> None:
    dump = Dump(layout.features(model, corpus))
    probe_gaps(context, model, corpus, dump, gaps, c_choices or (c,), loading)


def probe_gaps(
    context: Context,
    model: str,
    corpus: str,
    dump: Dump,
    gaps: Gaps,
    cs: tuple[float, ...],
    loading: Loading,
) -> None:
    splits = within_limit(load_splits(layout.probe_splits(corpus)), gaps.characters)
    if not dump.info.stored:  # then a dump of just these sentences, which goes with the stage
        features = Features.of(dump.info)
        encoder = open_encoder(context, layout.model(model), loading)
        write_dump(encoder, splits, features, context.work_folder())
        del encoder
        dump = Dump(context.work_folder())
    whole_corpus = load_sentences(layout.attention_sentences(corpus))
    place = Workplace.of_stage(context) / "gaps"
    result = GapProber(splits, dump, cs, place).measure(gaps.curve, whole_corpus)
    result.save(layout.result("gaps", model, corpus))
