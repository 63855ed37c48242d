"""Probing on any files."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from wordprobe.analyses.gaps.settings import Curve, Gaps
from wordprobe.analyses.probe.settings import Features, Probe, Recipe
from wordprobe.api.inputs import StrPath, budget, open_model
from wordprobe.api.outputs import CORPUS, GAPS_FILE, SCORES_FILE, Manifest, Owner, output_folder
from wordprobe.api.probe_inputs import INPUTS_FILE, ProbeInputs, describe_text
from wordprobe.api.resuming import unfinished_folder
from wordprobe.corpora.records import SPLITS, Splits
from wordprobe.corpora.settings import CorpusKeys
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.splits import prepare_corpus
from wordprobe.errors import WordprobeError
from wordprobe.models.settings import PAPER_MODEL, TokenChoice
from wordprobe.params import validated
from wordprobe.progress import counted, notice
from wordprobe.scores.words import Decoding

if TYPE_CHECKING:
    import pandas

    from wordprobe.analyses.probe.results import ProbeResult
    from wordprobe.models.model import Model


def train_probes(
    train: StrPath,
    test: StrPath | None = None,
    out: StrPath | None = None,
    *,
    dev: StrPath | None = None,
    layers: Sequence[int] | None = None,
    recipe: Recipe = "converged",
    decoding: Decoding = "boundary",
    model: StrPath = PAPER_MODEL,
    device: str = "auto",
    dtype: Literal["float16", "float32"] = "float16",
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    readout: Literal["tags", "gap"] = "tags",
    overwrite: bool = False,
) -> "pandas.DataFrame":
    """Fit a probe per layer. Writes `scores.csv`, which it returns, the floors and the probes.

    Without `test`, a fifth of `train` is set aside for it, and without `dev`, a tenth to choose
    the best layer. The readout `gap` asks of each gap between characters whether to cut, and keeps
    no probes; without `max_chars`, it uses 100,000 characters of train and of dev.
    `probe_inputs.json` records the hashes of the files and of the model.
    """
    if out is None:
        raise WordprobeError(
            'Give `out`, the folder for the results, as in train_probes(file, out="probes").'
        )
    if readout not in ("tags", "gap"):
        raise WordprobeError(f"'{readout}' is no readout. Choose tags or gap.")
    if readout == "gap" and (recipe, decoding) != ("converged", "boundary"):
        raise WordprobeError(
            "--readout gap has no other recipe or decoding. Leave those flags out."
        )
    features = validated(Features, {"layers": layers, "dtype": dtype})
    settings = validated(Probe, {"recipe": recipe, "decoding": decoding})
    sources = {
        split: {"path": str(file), "format": format, "encoding": encoding}
        for split, file in zip(SPLITS, (train, dev, test), strict=True)
        if file is not None
    }
    budgets = dict.fromkeys(SPLITS, budget(max_chars))
    if readout == "gap" and max_chars is None:  # which holds these two in memory
        budgets |= dict.fromkeys(("train", "dev"), Gaps().characters)
    corpus = validated(CorpusKeys, sources | {"characters": budgets})
    prepared = prepare_corpus(corpus, seed, SourceFinder(Path()))
    text = describe_text(corpus, seed, prepared)

    from wordprobe.analyses.comparison.scores import Scores
    from wordprobe.analyses.floors.floors import measure_floors
    from wordprobe.analyses.probe import saved
    from wordprobe.analyses.probe.features import Dump, write_dump
    from wordprobe.analyses.probe.probes import Prober
    from wordprobe.analyses.probe.workplace import Workplace
    from wordprobe.scores.words import Gold, require_trainable

    require_trainable(Gold(prepared.splits["train"]), str(train))
    notice(f"{prepared.summary.budget}{counted(prepared.summary.notes)}.")
    notice(f"Test sentences that are also in train: {prepared.summary.test_in_train:,}.")
    if text.doubts:
        notice(f"Warning: these scores can bear no verdict: {'; '.join(text.doubts)}.")
    encoder = open_model(model, device, trust_remote_code, tokens=tokens)
    probed = ProbeInputs.of(text, str(model), encoder.checkpoint)
    names = [saved.WEIGHTS_FILE, saved.CARD_FILE, INPUTS_FILE, SCORES_FILE, "scores.csv"]
    if readout == "gap":
        names = [INPUTS_FILE, GAPS_FILE, "scores.csv"]
    whose = probed.owner(readout, _words(prepared.splits))
    presumed = _presumed_owner(Path(out), names, readout)
    with output_folder(Path(out), names, whose, overwrite, presumed=presumed) as scratch:
        probed.save(scratch / INPUTS_FILE, indent=2)
        if readout == "gap":
            return _probe_gaps(encoder, prepared.splits, features, Path(out), scratch)
        inputs = [_words(prepared.splits), features.model_dump(), settings.model_dump(), seed]
        with unfinished_folder(Path(out), encoder, __name__, inputs) as work:
            place = Workplace.of(encoder.compute, work)
            write_dump(encoder, prepared.splits, features, work)
            floors = measure_floors(prepared.splits, decoding, place.kept / "floors")
            prober, dump = Prober(prepared.splits, settings, seed), Dump(work)
            probes, best_layer = prober.fit(dump, place)
            result, checkpoint = prober.result(), encoder.checkpoint
        name = str(model if checkpoint.revision else checkpoint.folder.resolve())
        saved.save_probes(scratch, saved.make_card(name, checkpoint, dump.info, best_layer), probes)
        assert result.tokenization
        Scores(
            model=str(model),
            probes={"base": {CORPUS: result}},
            floors={CORPUS: floors},
            labels={CORPUS: f"{text.budget}. {result.tokenization.describe()}"},
        ).save(scratch / SCORES_FILE)
        table = _score_table(result).assign(**result.tokenization.columns())
        table.to_csv(scratch / "scores.csv", index=False, float_format="%.4f")
    notice("Floors: " + ", ".join(f"{kind} {f1.value:.2f}" for kind, f1 in floors.f1.items()) + ".")
    notice(result.tokenization.describe())
    if result.causal:
        notice("This model is a decoder: it cannot see the next character.")
    return table


def _presumed_owner(out: Path, names: list[str], readout: str) -> Owner | None:
    """A folder of 0.2 says whose it is if it has just the files that this readout writes."""
    manifest = Manifest.of(out)
    if manifest.sha256.keys() == set(names) and INPUTS_FILE in manifest.intact(out):
        return ProbeInputs.load(out / INPUTS_FILE).owner(readout)
    return None


def _probe_gaps(
    encoder: "Model", splits: Splits, features: Features, out: Path, scratch: Path
) -> "pandas.DataFrame":
    from wordprobe.analyses.gaps.one_off import describe_floors, score_table
    from wordprobe.analyses.gaps.probes import GapProber
    from wordprobe.analyses.probe.features import Dump, write_dump
    from wordprobe.analyses.probe.workplace import Workplace

    inputs = [_words(splits), features.model_dump()]
    with unfinished_folder(out, encoder, __name__, inputs) as work:
        write_dump(encoder, splits, features, work)
        prober = GapProber(splits, Dump(work), [Probe().c], Workplace.of(encoder.compute, work))
        result = prober.measure(Curve(sizes=(), ngram_sizes=()))
    assert result.tokenization
    result.save(scratch / GAPS_FILE)
    table = score_table(result).assign(**result.tokenization.columns())
    table.to_csv(scratch / "scores.csv", index=False, float_format="%.4f")
    notice(describe_floors(result))
    notice(result.tokenization.describe())
    return table


def _words(splits: Splits) -> list[list[tuple[str, ...]]]:
    return [[sentence.words for sentence in splits[split]] for split in SPLITS]


def _score_table(result: "ProbeResult") -> "pandas.DataFrame":
    import pandas

    (run,) = result.runs
    return pandas.DataFrame(
        {"layer": layer}
        | {name: estimate.value for name, estimate in scores.items()}
        | {"low": scores["f1"].low, "high": scores["f1"].high, "dev_f1": run.dev_f1[layer]}
        | {"best": layer == run.best_layer}
        for layer, scores in result.layers.items()
    )
