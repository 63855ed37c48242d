"""Who owns a folder that is given as `--out`, and what it says of its results.

It may hold the user's own files too.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from filelock import FileLock

from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.records import SPLITS, Sentence
from wordprobe.corpora.settings import CorpusKeys, Source
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.splits import PreparedCorpus
from wordprobe.errors import WordprobeError, explaining_memory
from wordprobe.jobs import Job, Origin
from wordprobe.keys import BASE, OWN_CORPUS
from wordprobe.libraries import core_versions
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.progress import notice
from wordprobe.project.code import code_hashes
from wordprobe.project.ownership import require_lasting
from wordprobe.project.stamps import entries_of
from wordprobe.report.doubts import doubts_about
from wordprobe.storage import Record, Stored, digest, file_hash, remove

if TYPE_CHECKING:
    from wordprobe.models.model import Model

OUT_MANIFEST = ".wordprobe.json"
# The results that the one-off commands store, and that are read back.
SCORES_FILE = "scores.json"
GAPS_FILE = "gaps.json"
ATTENTION_FILE = "attention.json"
PASSES, UNFINISHED = ".wordprobe.passes", ".wordprobe.unfinished"
CORPUS = OWN_CORPUS
INPUTS_FILE = "probe_inputs.json"


class Owner(Record):
    """The model and the corpus go by hashes of their content, so either may be moved."""

    command: str  # with its readout
    model: str = ""
    corpus: str = ""


def owner(command: str, checkpoint: Checkpoint, corpus: Iterable[Sentence] = ()) -> Owner:
    words = [sentence.words for sentence in corpus]
    return Owner(command=command, model=digest(checkpoint.hashes), corpus=digest(words))


class Manifest(Stored):
    """The files that we wrote. One that was edited since is the user's."""

    sha256: dict[str, str]
    owner: Owner | None = None  # not recorded before 0.3

    @classmethod
    def of(cls, out: Path) -> "Manifest":
        return cls.load(out / OUT_MANIFEST) if (out / OUT_MANIFEST).exists() else cls(sha256={})

    def intact(self, out: Path) -> list[str]:
        """Those of our files that are there, and are as we wrote them."""
        return [
            name
            for name, sha256 in self.sha256.items()
            if Path(name).name == name  # a folder from someone else may name any path
            and (out / name).is_file()
            and not (out / name).is_symlink()
            and file_hash(out / name) == sha256
        ]


@contextmanager
def output_folder(
    out: str | Path | None,
    names: Sequence[str],
    owner: Owner,
    overwrite: bool,
    *,
    presumed: Owner | None = None,
    adds: bool = False,
) -> Iterator[Path]:
    """Yield a scratch folder, from which `names` move to `out`, in order, if all goes well.

    Our earlier files then go, unless their owner `adds` to them. `presumed` owns a folder that
    does not say whose it is. Without `out`, nothing is kept.
    """
    if out is None:
        with TemporaryDirectory() as folder, explaining_memory():
            Path(folder, "out").mkdir()
            yield Path(folder, "out")
        return
    out = Path(out)
    if out.exists() and not out.is_dir():
        raise WordprobeError(f"{out} is a file. Give --out a folder.")
    require_lasting(out)
    with FileLock(out / ".wordprobe.lock"), explaining_memory():
        manifest = Manifest.of(out)
        before = manifest.owner or presumed
        _refuse_foreign(out, names, manifest)
        if before != owner and not overwrite and any((out / n).exists() for n in manifest.sha256):
            raise WordprobeError(
                f"{out} holds {_unlike(before, owner)}. Choose another --out, or give --overwrite "
                "(in Python, overwrite=True) to replace them."
            )
        scratch = out / ".wordprobe.partial"
        remove(scratch)
        scratch.mkdir()
        try:
            yield scratch
            _refuse_foreign(out, names, manifest)
            for name in reversed(manifest.intact(out)):  # old and new never stand together
                if name in names or not (adds and before == owner):
                    remove(out / name)
            # An edited file stays listed, so that it is never read as a result.
            left = {name: sha for name, sha in manifest.sha256.items() if (out / name).exists()}
            written = {name: file_hash(scratch / name) for name in names}
            Manifest(sha256=left | written, owner=owner).save(out / OUT_MANIFEST)
            for name in names:
                (scratch / name).replace(out / name)
        finally:
            remove(scratch)


def write_folder(
    out: str | Path | None, files: dict[str, bytes], owner: Owner, overwrite: bool, **how: Any
) -> None:
    with output_folder(out, list(files), owner, overwrite, **how) as scratch:
        for name, content in files.items():
            (scratch / name).write_bytes(content)


def require_as_written(out: Path, *names: str) -> None:
    """Refuse to show numbers from files of `out` that were edited since we wrote them."""
    ours = Manifest.of(out).sha256
    for path in (out / name for name in names if name in ours):
        if path.is_file() and file_hash(path) != ours[path.name]:
            raise WordprobeError(
                f"{path} is not as wordprobe wrote it. Restore it, or make it again."
            )


def _unlike(before: Owner | None, owner: Owner) -> str:
    if before is None:
        return "results of an earlier release, which did not record whose they are"
    if before.command != owner.command:
        return f"the results of `wordprobe {before.command}`"
    return f"results for another {'model' if before.model != owner.model else 'corpus'}"


def _refuse_foreign(out: Path, names: Sequence[str], manifest: Manifest) -> None:
    ours = manifest.intact(out)
    for path in (out / name for name in names if name not in ours):
        if path.exists() or path.is_symlink():
            raise WordprobeError(
                f"{path} is not as wordprobe wrote it. Move it, or choose another --out."
            )


class ProbedFile(Record):
    path: str  # empty for a list
    sha256: str | None  # none for a pipe; for a treebank's folder, a hash of its files' hashes


class ProbedText(Record):
    """The files, and all that decided which of their sentences went into which split."""

    files: dict[str, ProbedFile]  # by split; one that has no file was drawn from train's
    format: str | None
    encoding: str | None
    max_chars: int | None
    seed: int
    seen: list[int] = []  # the places of the test sentences that were left out, once shuffled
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
    def of(cls, text: ProbedText, model: str, checkpoint: Checkpoint) -> "ProbeInputs":
        probed = ProbedModel(name=model, revision=checkpoint.revision, sha256=checkpoint.hashes)
        return cls(text=text, model=probed)

    def owner(self, command: str, piped: object = None) -> Owner:
        """A pipe has no hash, so `piped`, the words that were read, stands for it."""
        files = {split: file.sha256 or piped for split, file in self.text.files.items()}
        return Owner(command=command, model=digest(self.model.sha256), corpus=digest(files))

    @classmethod
    def find(cls, out: Path) -> "ProbeInputs | None":
        """Those of the folder `out`. Earlier releases recorded none."""
        require_as_written(out, INPUTS_FILE)
        return cls.load(out / INPUTS_FILE) if (out / INPUTS_FILE).exists() else None


def describe_text(
    corpus: CorpusKeys, seed: int, prepared: PreparedCorpus, finder: SourceFinder
) -> ProbedText:
    """`corpus` has at most one file for each split, all read alike and with one budget."""
    files = {}
    for split, source in ((part, s) for part in SPLITS for s in getattr(corpus, part)):
        path = Path(source.path).expanduser().resolve()
        files[split] = ProbedFile(path=str(path), sha256=checksum(path))
        if source.path in finder.given:
            files[split] = ProbedFile(path="", sha256=finder.checksum(source))
    test, dev = ([s.text for s in prepared.splits[split]] for split in ("test", "dev"))
    return ProbedText(
        files=files,
        format=corpus.train[0].format,
        encoding=corpus.train[0].encoding,
        max_chars=corpus.characters.test,
        seed=seed,
        seen=prepared.seen,
        budget=prepared.summary.budget,
        doubts=doubts_about(test, prepared.summary.test_in_train, dev),
    )


def checksum(path: Path) -> str | None:
    """The hash of a file or a treebank's folder. A pipe cannot be read twice, and has none."""
    if not (path.is_file() or path.is_dir()):
        return None
    return SourceFinder().checksum(Source(path=str(path)))


@contextmanager
def work_folder(
    scratch: Path, checkpoints: Sequence[Checkpoint], inputs: object, is_kept: bool = False
) -> Iterator[Path]:
    """A folder beside `scratch` that survives a kill, for these very models and `inputs`.

    It goes when the work is done or fails, or other work starts, since text can be read back from
    its vectors. One that `is_kept` has only a pass's values, which make scoring them again quick.
    """
    if not all(checkpoint.weight_files() for checkpoint in checkpoints):
        inputs, is_kept = uuid4().hex, False  # no hash shows what a hook on a network does
    key = digest([[[c.hashes, c.loading.precision] for c in checkpoints], inputs])
    root = scratch.parent / (PASSES if is_kept else UNFINISHED) / key
    for other in set() if is_kept else set(root.parent.glob("*/")) - {root}:
        notice("Starting again: the unfinished work here is of other text, settings or code.")
        remove(other)
    try:
        yield root
    except Exception:  # Ctrl-C is none, and is resumed as a kill is
        if not is_kept:
            remove(root.parent)
        raise
    if not is_kept:
        remove(root.parent)


def given_job(origin: Origin, root: Path, model: "Model", corpus: Corpus) -> Job:
    work, checkpoint = root.joinpath("work", origin.model, origin.kind), model.checkpoint
    job = Job(origin, root, work, checkpoint, checkpoint, model.compute, versions=core_versions())
    job.given_model, job.given_corpus = model, corpus
    job.use(model.device)
    return job


@contextmanager
def job_in(
    scratch: Path, kind: str, model: "Model", corpus: Corpus, inputs: object, is_kept: bool = False
) -> Iterator[Job]:
    inputs = [model.aligner.feeding, code_hashes(entries_of(kind)), inputs]
    with work_folder(scratch, [model.checkpoint], inputs, is_kept) as root:
        job = given_job(Origin(kind, model=BASE, corpus=CORPUS), root, model, corpus)
        job.is_alone = True
        yield job
