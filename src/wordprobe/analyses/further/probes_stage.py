"""Encode a corpus with a further model, and probe its tags and gaps. The dump is not kept."""

from wordprobe import layout
from wordprobe.analyses.gaps.settings import Gaps
from wordprobe.analyses.gaps.stage import probe_gaps
from wordprobe.analyses.probe.features import Dump, write_dump
from wordprobe.analyses.probe.settings import Features, Probe
from wordprobe.analyses.probe.stage import probe_dumps
from wordprobe.context import Context
from wordprobe.corpora.prepared import load_splits
from wordprobe.models.opening import open_encoder
from wordprobe.models.settings import Loading


def run(
    context: Context,
    model: str,
    corpus: str,
    *,
    seed: int,
    features: Features,
    probe: Probe,
    gaps: Gaps,
    loading: Loading,
) -> None:
    encoder = open_encoder(context, layout.model(model), loading)
    dump = context.work_folder() / "features"
    dump.mkdir(exist_ok=True)
    write_dump(encoder, load_splits(layout.probe_splits(corpus)), features, dump)
    del encoder  # the probes need its memory
    probe_dumps(context, model, corpus, dump, seed, probe, loading)
    probe_gaps(context, model, corpus, Dump(dump), gaps, probe.c_choices or (probe.c,), loading)
