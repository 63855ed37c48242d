"""The test sentences that a folder of probes was scored on, and what it scored."""

from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

from wordprobe import layout
from wordprobe.analyses.comparison.scores import Scores
from wordprobe.analyses.probe.results import ProbeResult, ProbeRun
from wordprobe.analyses.probe.saved import CARD_FILE, WEIGHTS_FILE
from wordprobe.api.outputs import CORPUS, SCORES_FILE, require_as_written
from wordprobe.api.probe_inputs import ProbedText, ProbeInputs, checksum
from wordprobe.config import BASE
from wordprobe.corpora.faults import Notes
from wordprobe.corpora.prepared import load_sentences
from wordprobe.corpora.reading import read_documents, require_segmented
from wordprobe.corpora.records import Sentence, pool_of, shuffled, within_budget
from wordprobe.corpora.settings import Source
from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import WordprobeError
from wordprobe.lineage.cache import dvc_hash
from wordprobe.lineage.provenance import Provenance
from wordprobe.lineage.stamps import make_stamp
from wordprobe.params import load_params
from wordprobe.scores.words import Decoding, Gold


@dataclass(frozen=True)
class Scored:
    test: Gold
    decoding: Decoding
    run: ProbeRun


def scored_on(folder: Path, test: Path | None) -> Scored:
    """For a folder that `train_probes` wrote, or one of a project. Changed files are refused."""
    if (folder / SCORES_FILE).exists():
        return _of_output(folder, test)
    if test is not None:
        raise WordprobeError(
            f"`test` is only for a folder that `train_probes` wrote, and {folder} has no "
            f"{SCORES_FILE}. Leave it out."
        )
    folder = folder.resolve()
    for root in folder.parents:
        if (root / layout.PARAMS).exists():
            with chdir(root):
                return _of_project(folder.relative_to(root))
    raise WordprobeError(
        f"{folder} has no {SCORES_FILE}, and is in no project, so its test sentences are unknown. "
        "Give the folder where the probes were made."
    )


def _of_output(folder: Path, test: Path | None) -> Scored:
    require_as_written(folder, SCORES_FILE, CARD_FILE, WEIGHTS_FILE)
    result = Scores.load(folder / SCORES_FILE).probes[BASE][CORPUS]
    if inputs := ProbeInputs.find(folder):
        test = test or _recorded_test_file(inputs.text, folder)
        sentences = _test_sentences(test, inputs.text)
    elif test:  # the defaults are a guess, which the hash of the sentences confirms
        sentences = shuffled(_read(test, None, None), seed=0)
    else:
        raise WordprobeError(
            f"{folder} is from an earlier release, which did not record its files. Give its test "
            "file as `test`, or train the probes again."
        )
    if not sentences or Gold(sentences).identity != result.test_set:
        raise WordprobeError(
            f"{test} does not give the test sentences that {folder} was scored on. Give that "
            "file as `test`, or train the probes again."
        )
    return Scored(Gold(sentences), result.decoding, result.runs[0])


def _recorded_test_file(text: ProbedText, folder: Path) -> Path:
    for file in text.files.values():
        now = checksum(Path(file.path))
        if now is None:
            raise WordprobeError(
                f"{file.path}, which {folder} was made from, is gone. Give the file that holds "
                "the test sentences as `test`."
            )
        if now != file.sha256:
            raise WordprobeError(
                f"{file.path} has changed since {folder} was made from it. Restore it, or train "
                "the probes again."
            )
    return Path(text.files.get("test", text.files["train"]).path)


def _test_sentences(file: Path, text: ProbedText) -> list[Sentence]:
    """As `prepare_corpus` draws them, but without reading the training file."""
    sentences = _read(file, text.format, text.encoding)
    if "test" not in text.files:
        sentences = [s for s in sentences if pool_of(s.text, text.seed) == "test"]
    return within_budget(shuffled(sentences, text.seed), text.max_chars)


def _read(file: Path, format: str | None, encoding: str | None) -> list[Sentence]:
    documents = SourceFinder(Path()).documents(Source(path=str(file), encoding=encoding))
    sentences = read_documents(documents, format, Notes())  # training has told of any repairs
    require_segmented(sentences, str(file))
    return sentences


def _of_project(folder: Path) -> Scored:
    """`folder` is relative to the project, which is the working directory."""
    model, corpus, run = _place_of(folder)
    splits, stored = layout.probe_splits(corpus), layout.result("probe", model, corpus)
    kind = "further_probes" if model in load_params().further_models else "probe"
    made = Provenance.load(layout.provenance(kind, model, corpus))
    recorded = made.inputs | made.outputs
    for path in (splits, stored, layout.probes(model, corpus)):
        if not path.exists() or dvc_hash(path) != recorded.get(path.as_posix()):
            raise WordprobeError(
                f"{path.resolve()} is missing, or has changed since these probes were scored. "
                "Run `dvc checkout` or `dvc repro`."
            )
    _require_same_sources(corpus)
    result = ProbeResult.load(stored)
    test = Gold(list(load_sentences(splits / "test.parquet")))
    return Scored(test, result.decoding, result.runs[run])


def _place_of(folder: Path) -> tuple[str, str, int]:
    """The model and the corpus of a project's probes, and which seed or draw they are."""
    for home in (folder, folder.parent):
        model, corpus = home.parent.name, home.name
        if home == layout.probes(model, corpus) and folder in layout.runs(home):
            return model, corpus, layout.runs(home).index(folder)
    raise WordprobeError(
        f"{folder} has no {SCORES_FILE}, so its test sentences are unknown. Give the folder where "
        f"the probes were made, such as {layout.probes(BASE, 'pku')}."
    )


def _require_same_sources(corpus: str) -> None:
    params = load_params()
    if corpus not in params.corpus:  # then nothing says where its files are
        return
    for stamp, before in Provenance.load(layout.provenance("corpus", corpus)).sources.items():
        for file, now in make_stamp(stamp, params, SourceFinder(Path())).items():
            if now != before.get(file):
                raise WordprobeError(
                    f"{file} has changed since these probes were scored. Run `dvc repro`."
                )
