"""`probe_inputs.json`: the files and the model that a folder of probes came from."""

from pathlib import Path
from typing import TYPE_CHECKING

from wordprobe.analyses.inputs.doubts import doubts_about
from wordprobe.api.outputs import Owner, require_as_written
from wordprobe.corpora.records import SPLITS
from wordprobe.corpora.settings import CorpusKeys, Source
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.splits import PreparedCorpus
from wordprobe.storage import Record, Stored, digest

if TYPE_CHECKING:
    from wordprobe.models.checkpoints import Checkpoint

INPUTS_FILE = "probe_inputs.json"


class ProbedFile(Record):
    path: str
    sha256: str | None  # none for a pipe; for a treebank's folder, a hash of its files' hashes


class ProbedText(Record):
    """The files, and all that decided which of their sentences went into which split."""

    files: dict[str, ProbedFile]  # by split; one that has no file was drawn from train's
    format: str | None
    encoding: str | None
    max_chars: int | None
    seed: int
    budget: str
    doubts: tuple[str, ...]  # why the scores can bear no verdict


class ProbedModel(Record):
    name: str
    revision: str | None  # none for a folder
    sha256: dict[str, str]


class ProbeInputs(Stored):
    text: ProbedText
    model: ProbedModel

    @classmethod
    def of(cls, text: ProbedText, model: str, checkpoint: "Checkpoint") -> "ProbeInputs":
        probed = ProbedModel(name=model, revision=checkpoint.revision, sha256=checkpoint.hashes)
        return cls(text=text, model=probed)

    def owner(self, readout: str, piped: object = None) -> Owner:
        """A pipe has no hash, so `piped`, the words that were read, stands for it."""
        files = {split: file.sha256 or piped for split, file in self.text.files.items()}
        command = f"probe --readout {readout}"
        return Owner(command=command, model=digest(self.model.sha256), corpus=digest(files))

    @classmethod
    def find(cls, out: Path) -> "ProbeInputs | None":
        """Those of the folder `out`. Earlier releases recorded none."""
        require_as_written(out, INPUTS_FILE)
        return cls.load(out / INPUTS_FILE) if (out / INPUTS_FILE).exists() else None


def describe_text(corpus: CorpusKeys, seed: int, prepared: PreparedCorpus) -> ProbedText:
    """`corpus` has at most one file for each split, all read alike and with one budget."""
    paths = {
        split: Path(source.path).expanduser().resolve()
        for split in SPLITS
        for source in getattr(corpus, split)
    }
    test, dev = ([s.text for s in prepared.splits[split]] for split in ("test", "dev"))
    return ProbedText(
        files={s: ProbedFile(path=str(path), sha256=checksum(path)) for s, path in paths.items()},
        format=corpus.train[0].format,
        encoding=corpus.train[0].encoding,
        max_chars=corpus.characters.test,
        seed=seed,
        budget=prepared.summary.budget,
        doubts=doubts_about(test, prepared.summary.test_in_train, dev),
    )


def checksum(path: Path) -> str | None:
    """The hash of a file or a treebank's folder. A pipe cannot be read twice, and has none."""
    if not (path.is_file() or path.is_dir()):
        return None
    return SourceFinder(Path()).checksum(Source(path=str(path)))
