"""Measure a control model's own loss on a corpus, beside the base model's."""

from functools import partial
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.analyses.controls.loss import require_loss, sentence_losses
from wordprobe.analyses.controls.loss_results import LossResult
from wordprobe.context import Context
from wordprobe.corpora.prepared import load_sentences
from wordprobe.corpora.records import within_budget
from wordprobe.models.opening import open_encoder
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.settings import Loading
from wordprobe.models.shards import make_shards, resumable
from wordprobe.scores.words import Gold


def run(
    context: Context,
    model: str,
    corpus: str,
    *,
    seed: int,
    characters: int | None,
    loading: Loading,
) -> None:
    test = within_budget(load_sentences(layout.probe_splits(corpus) / "test.parquet"), characters)

    def measure(folder: Path) -> dict[str, Any]:
        encoder = open_encoder(context, folder, loading)
        require_loss(encoder)
        job, work = partial(sentence_losses, seed), context.work_folder() / folder
        read = resumable(job, encoder, make_shards(test), work, "Loss")
        sums = {name: read(name).tolist() for name in ("bits", "predictions")}
        return sums | {"causal": encoder.causal}

    try:
        if model == "random":
            raise CannotMeasureError("the model's weights are random")
        base = measure(layout.BASE_MODEL)
        runs = [measure(folder)["bits"] for folder in layout.runs(layout.model(model))]
        measured = base | {"base_bits": base["bits"], "bits": runs}
    except CannotMeasureError as error:
        measured = {"refusal": error.reason}
    LossResult(
        test_set=Gold(test).identity,
        different_sentences=len({sentence.text for sentence in test}),
        characters=sum(map(len, test)),
        **measured,
    ).save(layout.result("loss", model, corpus))
