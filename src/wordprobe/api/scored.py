"""The sentences that stored probes were trained and scored on, found again and checked."""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

from wordprobe import layout
from wordprobe.api.text import Text, TextChoice, is_path
from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.records import Splits, within_budget
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.splits import CorpusSummary, prepare_corpus, scored_sentences
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Origin
from wordprobe.keys import BASE, OWN_CORPUS, Decoding, Params
from wordprobe.layout import CARD_FILE, PREDICTIONS_FILE, WEIGHTS_FILE
from wordprobe.migrations import LOOSE_FILES, result_files
from wordprobe.project.reading import Run
from wordprobe.runs.folder import MANIFEST, require_as_written
from wordprobe.runs.hashes import output_hash
from wordprobe.runs.params import load_params
from wordprobe.runs.provenance import Provenance
from wordprobe.runs.stamps import make_stamp
from wordprobe.scores.results import GapResult, ProbeCard, ProbeResult
from wordprobe.scores.words import F1Counts, Gold
from wordprobe.storage import lies_in

Readout = Literal["tags", "gap"]


@dataclass(frozen=True)
class Scored:
    test: Gold
    decoding: Decoding
    counts: dict[int, F1Counts]  # by layer
    result: ProbeResult | GapResult
    read_splits: Callable[[], Splits]

    @classmethod
    def of(
        cls, test: Gold, result: ProbeResult | GapResult, read: Callable[[], Splits], run: int = 0
    ) -> "Scored":
        if isinstance(result, ProbeResult):
            return cls(test, result.decoding, result.runs[run].counts, result, read)
        counts = {layer: scores.alone.counts for layer, scores in result.full.layers.items()}
        return cls(test, "boundary", counts, result, read)

    @cached_property
    def splits(self) -> Splits | None:
        """All the sentences that the probe had, unless its training text is no longer at hand."""
        try:
            splits, result = self.read_splits(), self.result
        except WordprobeError:
            return None
        if isinstance(result, GapResult):
            splits["train"] = within_budget(splits["train"], result.full.characters)
            splits["dev"] = within_budget(splits["dev"], result.dev_characters)
        recorded = {"train": result.train_set, "dev": result.dev_set}
        is_same = all(
            known in ("", Gold(splits[part]).identity) for part, known in recorded.items()
        )
        return splits | {"test": list(self.test.sentences)} if is_same else None


def probes_in(
    given: Path, model: str | None, corpus: str | None, readout: Readout | None
) -> dict[str, Path]:
    """By corpus, the folder of one model's probes. `given` is a run, or any of its probes."""
    has_probes, inner = (given / CARD_FILE).exists(), _run_around(given)
    if has_probes and inner:
        root, origin = inner, _place_of(inner, given.resolve().relative_to(inner))[0]
        kind: Readout = "gap" if origin.kind == "gaps" else "tags"
        model, corpus, readout = model or origin.model, corpus or origin.corpus, readout or kind
        if (model, corpus, readout) == (origin.model, origin.corpus, kind):
            return {origin.corpus: given}
        run = Run.open(root)
    elif not given.is_dir():
        raise WordprobeError(f"{given} is no folder. Give that of a run, or of its probes.")
    elif (run := Run.open(given)).loose:
        if model not in (None, BASE) or corpus or readout:
            raise WordprobeError(f"{given} is from an earlier release, and has one probe to give.")
        return {OWN_CORPUS: given}
    return _probes_of_run(run, model, corpus, readout)


def _probes_of_run(
    run: Run, model: str | None, corpus: str | None, readout: Readout | None
) -> dict[str, Path]:
    if readout not in (None, *get_args(Readout)):
        raise WordprobeError(f"'{readout}' is no readout. Choose gap or tags.")
    params, kinds = run.params, {"gap": "gaps", "tags": "probe"}
    origins = [o for job in run.traced.stages.values() for o in job.origins]
    origins = [origin for origin in origins if origin.kind in kinds.values()]
    ids = list(dict.fromkeys(origin.model for origin in origins))
    if not ids:
        raise WordprobeError(f"{run.name} holds no probes. `wordprobe probe` trains them.")
    if (model := model or BASE) not in ids:
        raise WordprobeError(f"Name one of the models of {run.name} as `of`: {', '.join(ids)}.")
    found: dict[str, Path] = {}
    for kind in [kinds[readout]] if readout else reversed(kinds.values()):  # the gap probe wins
        place = layout.gap_probes if kind == "gaps" else layout.probes
        own = (origin.corpus for origin in origins if (origin.kind, origin.model) == (kind, model))
        found |= {name: run.root / place(model, name) for name in own}
    named = {params.corpus_name(name): folder for name, folder in found.items()}
    chosen = {n: f for n, f in named.items() if corpus in (None, n) or found.get(corpus or "") == f}
    if not chosen:
        problem = (
            f"on the corpus '{corpus}', but on {', '.join(named)}"
            if named
            else f"with the readout `{readout}`"
        )
        raise WordprobeError(f"{run.name} has no probe of {model} {problem}.")
    return chosen


def _run_around(folder: Path) -> Path | None:
    """The root of the run in whose `models/probes` this folder lies."""
    roots = (root for root in folder.resolve().parents if (root / layout.PARAMS).exists())
    return next((root for root in roots if lies_in(folder, root / layout.PROBES)), None)


def scored_on(folder: Path, test: Text | None) -> Scored:
    """For the folder of a command, or one of a project's probes. Changed files are refused."""
    if any((folder / name).exists() for name in (MANIFEST, layout.RUN.name, *LOOSE_FILES)):
        require_as_written(folder, CARD_FILE, WEIGHTS_FILE, PREDICTIONS_FILE)
        kind = "gaps" if ProbeCard.load(folder / CARD_FILE).readout == "gap" else "probe"
        return _of_command(Run.open(folder), kind, BASE, None, test)
    folder = folder.resolve()
    root = next((root for root in folder.parents if (root / layout.PARAMS).exists()), None)
    if root is None:
        raise WordprobeError(
            f"{folder} is in no run or project, so its test sentences are unknown. Give the folder "
            "where the probes were made."
        )
    origin, number = _place_of(root, folder.relative_to(root))
    if root.name == layout.RUN.name:
        return _of_command(Run.open(root), origin.kind, origin.model, origin.corpus, test)
    if test is not None:
        raise WordprobeError("`test` is only for the folder of a command. Leave it out.")
    return _of_project(root, origin, number)


def _of_command(run: Run, kind: str, model: str, corpus: str | None, test: Text | None) -> Scored:
    """A command keeps no text, so its test sentences are read again from their source."""
    corpus = corpus or run.params.corpora[0]
    keys, finder, result = (
        run.params.corpus[corpus],
        SourceFinder(),
        run.result(kind, model, corpus),
    )
    assert isinstance(result, ProbeResult | GapResult)
    if test is None:
        _require_same_files(run, corpus)
    else:
        part = "test" if keys.test else "train"
        source = getattr(keys, part)[0]
        path = TextChoice(encoding=source.encoding).source(test, finder, "test").path
        source = source.model_copy(update={"path": path, "package": None})
        keys = keys.model_copy(update={part: (source,)})
    if run.loose:
        left_out = run.loose.text.get("seen", [])
    else:
        left_out = CorpusSummary.load(run.root / Origin("corpus", corpus=corpus).result).left_out
    sentences = scored_sentences(keys, run.params.seed, finder, left_out)
    if not sentences or Gold(sentences).identity != result.test_set:
        raise WordprobeError(
            f"{test if is_path(test) else 'That text'} does not give the test sentences that "
            f"{run.name} was scored on. Give that file as `test`, or train the probes again."
        )
    return Scored.of(
        Gold(sentences), result, lambda: prepare_corpus(keys, run.params.seed, finder).splits
    )


def _require_same_files(run: Run, corpus: str) -> None:
    """Refuse to read the test sentences from a file that has changed, or from none."""
    finder, sources = SourceFinder(), run.params.corpus[corpus].sources
    if run.loose and not run.loose.sources:
        raise WordprobeError(
            f"{run.name} is from an earlier release, which did not record its files. Give its test "
            "file as `test`, or train the probes again."
        )
    job = f"prepare_corpus@{corpus}"
    if "" in run.loose.sources if run.loose else job in run.traced.in_memory:
        raise WordprobeError(f"{run.name} was made from a list. Give its sentences as `test`.")
    recorded = (
        run.loose.sources if run.loose else ChainMap(*run.traced.stages[job].sources.values())
    )
    for source in sources:
        if finder.is_missing(source):
            raise WordprobeError(
                f"{source.path}, which {run.name} was made from, is gone. Give the file that holds "
                "the test sentences as `test`."
            )
        if finder.checksum(source) not in recorded.values():
            raise WordprobeError(
                f"{source.path} has changed since {run.name} was made from it. Restore it, or "
                "train the probes again."
            )


def _of_project(root: Path, origin: Origin, number: int) -> Scored:
    """`number` is that of the seed or draw."""
    model, corpus, of_gaps = origin.model, origin.corpus, origin.kind == "gaps"
    places = list(result_files(origin))
    stored, made = next(
        (pair for pair in places if all((root / p).exists() for p in pair)), places[0]
    )
    provenance = Provenance.load(root / made)
    recorded = provenance.inputs | provenance.outputs
    home = layout.gap_probes(model, corpus) if of_gaps else layout.probes(model, corpus)
    for path in (layout.probe_splits(corpus), stored, home):
        if not (root / path).exists() or output_hash(root / path) != recorded.get(path.as_posix()):
            raise WordprobeError(
                f"{root / path} is missing, or has changed since these probes were scored. "
                "Run `dvc checkout` or `dvc repro`."
            )
    _require_same_sources(root, load_params(root / layout.PARAMS), corpus)
    result = GapResult.load(root / stored) if of_gaps else ProbeResult.load(root / stored)
    prepared = Corpus.load(root, corpus)
    return Scored.of(Gold(prepared.test), result, lambda: prepared.splits, number)


def _place_of(root: Path, folder: Path) -> tuple[Origin, int]:
    """The job that made the probes in a run's `folder`, and which seed or draw they are."""
    if folder == layout.gap_probes(model := layout.model_of_probes(folder), folder.stem):
        return Origin("gaps", model=model, corpus=folder.stem), 0
    for home in (folder, folder.parent):
        model, corpus, runs = layout.model_of_probes(home), home.name, layout.runs(root / home)
        if home == layout.probes(model, corpus) and root / folder in runs:
            return Origin("probe", model=model, corpus=corpus), runs.index(root / folder)
    raise WordprobeError(
        f"The test sentences of {folder} are unknown. Give the folder where the probes were made, "
        f"such as {layout.probes(BASE, 'pku')}."
    )


def _require_same_sources(root: Path, params: Params, corpus: str) -> None:
    if corpus not in params.corpus:  # then nothing says where its files are
        return
    for stamp, before in Provenance.load(
        root / Origin("corpus", corpus=corpus).provenance
    ).sources.items():
        for file, now in make_stamp(stamp, params, SourceFinder(root, root)).items():
            if now != before.get(file):
                raise WordprobeError(
                    f"{file} has changed since these probes were scored. Run `dvc repro`."
                )
