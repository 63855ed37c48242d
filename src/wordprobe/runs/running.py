"""Running a job, or taking its result from where it is kept, and recording what made it."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from filelock import FileLock

from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job, OpenModel
from wordprobe.keys import BASE
from wordprobe.libraries import core_versions, imported_versions
from wordprobe.own_reads import changed_outside
from wordprobe.progress import notice
from wordprobe.runs.code import Code, running_code
from wordprobe.runs.hashes import hash_with_files, output_hash
from wordprobe.runs.kinds import make_job, run_job
from wordprobe.runs.plan import Plan, PlannedJob, is_dump
from wordprobe.runs.preparing import TOKENIZER_OF
from wordprobe.runs.provenance import Provenance, fingerprint
from wordprobe.runs.stamps import entries_of
from wordprobe.storage import Stored, digest, link_or_copy, remove
from wordprobe.views.listing import MEASURES

OUTPUTS, SHARED = "outputs", "-shared"
RECEIPT, PROVENANCE = "finished.json", "provenance.json"


class Receipt(Stored):
    """What a job says of itself as it ends."""

    made_by: Code | None
    device: str
    products: str | None = None
    versions: dict[str, str]
    imports: dict[str, str]
    contents: dict[str, str]
    seconds: float
    started: float | None = None
    state: str = ""  # of the outputs that are held with it


@dataclass
class Runner:
    """Runs jobs of `plan` under `root`. They share one open model."""

    plan: Plan
    root: Path
    work: Path  # for what is unfinished
    command: str
    stage: str = ""
    finished: Sequence[Path] = ()  # folders of results that need not be computed again
    made: dict[str, Provenance] = field(default_factory=dict)  # by each path that was written
    open: OpenModel = field(default_factory=OpenModel)
    adapt: Callable[[Job], None] = lambda _: None  # gives a job what a command has in memory
    used: list[Path] = field(default_factory=list)  # the folders in which outputs are held
    file_hashes: list[str] = field(default_factory=list)  # of all that was written

    def run_each(
        self, jobs: Sequence[PlannedJob], written: Mapping[str, Any] = {}
    ) -> Iterator[Provenance]:
        """Run jobs whose inputs are in `made`, and yield as each one ends.

        `written` are the keys that DVC watches.
        """
        self.open.loads_head = any(
            j.kind in MEASURES and MEASURES[j.kind].uses == "head" for j in jobs
        )
        for _, grouped in groupby(jobs, lambda job: (job.origin.model or BASE, job.origin.corpus)):
            alike = list(grouped)
            with self._shared_dump(alike) as shared:
                for planned in alike:
                    yield self._run(planned, shared, written)

    def hash_of(self, path: str) -> str:
        md5, of_files = hash_with_files(self.root / path)
        self.file_hashes += of_files
        return md5

    def drop_other_work(self) -> None:
        """Free the room of unfinished work that no job of the plan can go on from."""
        keys = {self._key(job) for job in self.plan.measure_jobs}
        others = set(self.work.glob("*/")) - set(self.finished)
        if others := {folder for folder in others if folder.name.removesuffix(SHARED) not in keys}:
            notice("Starting again: the unfinished work here is of other text, settings or code.")
        for folder in others:
            remove(folder)

    def record(
        self,
        planned: PlannedJob,
        receipt: Receipt,
        outputs: dict[str, str],
        written: Mapping[str, Any] = {},
    ) -> Provenance:
        """Save the provenance of a job whose outputs have these hashes."""
        settings, stamps = self.plan.settings(planned), self.plan.stamps(planned)
        inputs = {path: self.made[path].outputs[path] for path in planned.inputs}
        provenance = Provenance(
            origins=[planned.origin],
            command=self.command,
            stage=self.stage,
            fingerprint=fingerprint([planned.origin, receipt.imports], settings, inputs, stamps),
            key=self._key(planned),
            params=dict(written),
            settings=settings,
            inputs=inputs,
            stamps=stamps,
            entries=entries_of(planned.kind),
            outputs=outputs,
            **receipt.model_dump(exclude={"format", "state"}),
        )
        provenance.save(self.root / planned.origin.provenance)
        self.made |= dict.fromkeys(outputs, provenance)
        return provenance

    def _run(
        self, planned: PlannedJob, shared: Path | None, written: Mapping[str, Any]
    ) -> Provenance:
        key = self._key(planned)
        for folder in self.finished:
            if earlier := self._recall(folder / key, planned):
                receipt = Receipt(
                    **earlier.model_dump(include=set(Receipt.model_fields) - {"format"})
                )
                return self.record(planned, receipt, earlier.outputs, written)
        started, held = time.monotonic(), self.work / key
        job = make_job(self.plan.params, planned.origin, self.root, held, self.plan.finder)
        job.open, job.shared = self.open, shared
        job.dumps = planned.dump_under(self.root)
        self.adapt(job)
        self.used.append(held)
        with lock_of(held):
            if kept := self._restore(job, held, planned):
                notice(
                    f"{planned.name} had finished before it was recorded. Its outputs were kept."
                )
            else:
                for leftover in (*held.rglob(".*"), *(shared.rglob(".*") if shared else ())):
                    remove(leftover)  # what a kill left half written
                made_by = running_code()
                run_job(job, self.plan.params)
                kept = self._hold(job, held, planned, receipt_of(job, made_by, started))
            hashing_from = time.monotonic()
            outputs = {path: self.hash_of(path) for path in planned.outputs}
        seconds = round(kept.seconds + time.monotonic() - hashing_from, 1)
        return self.record(planned, kept.model_copy(update={"seconds": seconds}), outputs, written)

    def _key(self, planned: PlannedJob) -> str:
        """What decides the result. It is the same in a project and in a command's folder.

        So it goes by the content of a corpus or a model, and not by the files that hold it. A dump
        adds nothing, since it follows from those and from the settings. Another measure's
        outputs go by that one's key.
        """
        needs_weights = planned.kind not in MEASURES or MEASURES[planned.kind].uses != "tokenizer"
        earlier = self.plan.foundations(planned.origin)
        contents, theirs = (
            list(map(self._key, earlier)),
            {p for job in earlier for p in job.outputs},
        )
        for path in (path for path in planned.inputs if not is_dump(path) and path not in theirs):
            maker = self.made[path]
            whole = maker.contents.get(path, maker.outputs[path])
            contents.append(
                whole if needs_weights else maker.contents.get(TOKENIZER_OF + path, whole)
            )
        stamps = self.plan.stamps(planned)
        return digest([planned.origin, self.plan.settings(planned), contents, stamps])

    @contextmanager
    def _shared_dump(self, alike: list[PlannedJob]) -> Iterator[Path | None]:
        """A folder for the tag probe's hidden states, if that is among these jobs and yet to run.

        The other jobs, which are on the same model and corpus, can then read them too.
        """
        key = next((self._key(job) for job in alike if job.kind == "probe"), None)
        if key is None or any((folder / key).exists() for folder in self.finished):
            yield None
            return
        with lock_of(shared := self.work / f"{key}{SHARED}"):  # parallel experiments may reach it
            yield shared
            remove(shared)

    def _recall(self, folder: Path, planned: PlannedJob) -> Provenance | None:
        """Put a kept result in its place, if it is whole and what it read is as it was."""
        if not (folder / PROVENANCE).exists():
            return None
        earlier = Provenance.load(folder / PROVENANCE)
        if not _is_whole(earlier, folder / OUTPUTS) or self._has_changed(earlier.imports):
            return None
        for path in planned.outputs:
            link_or_copy(folder / OUTPUTS / path, self.root / path)
            self.hash_of(path)
        return earlier

    def _has_changed(self, imports: dict[str, str]) -> bool:
        return bool(changed_outside(imports, self.plan.finder.home))

    def _hold(self, job: Job, folder: Path, planned: PlannedJob, receipt: Receipt) -> Receipt:
        """Keep the outputs in place of the work that made them, in case of a kill."""
        for path in planned.outputs:
            link_or_copy(self.root / path, folder / OUTPUTS / path)
        receipt = receipt.model_copy(update={"state": _state(job, folder)})
        receipt.save(folder / RECEIPT)
        for other in set(folder.glob("*/")) - {folder / OUTPUTS}:
            remove(other)
        return receipt

    def _restore(self, job: Job, folder: Path, planned: PlannedJob) -> Receipt | None:
        """Put back the outputs of an earlier run, if they are held and are as it left them."""
        receipt = Receipt.load(folder / RECEIPT) if (folder / RECEIPT).exists() else None
        if (
            receipt
            and receipt.state == _state(job, folder)
            and not self._has_changed(receipt.imports)
        ):
            for path in planned.outputs:
                link_or_copy(folder / OUTPUTS / path, self.root / path)
            return receipt
        remove(folder / RECEIPT)
        remove(folder / OUTPUTS)
        return None


def receipt_of(job: Job, made_by: Code, started: float) -> Receipt:
    return Receipt(
        made_by=made_by,
        device=job.device,
        products=job.products,
        versions=imported_versions(),
        imports=job.imports,
        contents=job.contents,
        seconds=round(time.monotonic() - started, 1),
        started=round(time.time() - (time.monotonic() - started), 3),
    )


def keep_finished(root: Path, jobs: Iterable[PlannedJob], target: Path) -> None:
    """Keep under `target` the results of those of `jobs` that lie whole under `root`."""
    for job in jobs:
        try:
            made = Provenance.load(root / job.origin.provenance)
        except WordprobeError:
            continue
        folder = target / made.key
        if made.key and not (folder / PROVENANCE).exists() and _is_whole(made, root):
            for path in made.outputs:
                link_or_copy(root / path, folder / OUTPUTS / path)
            made.save(folder / PROVENANCE)


def lock_of(unfinished: Path) -> FileLock:
    return FileLock(unfinished.with_suffix(".lock"))


def _is_whole(made: Provenance, root: Path) -> bool:
    outputs = made.outputs.items()
    return all((root / path).exists() and output_hash(root / path) == md5 for path, md5 in outputs)


def _state(job: Job, folder: Path) -> str:
    """Changes if a held file is edited through its link, or the job would run otherwise."""
    held = folder / OUTPUTS
    files = {
        path.relative_to(held).as_posix(): (path.stat().st_size, path.stat().st_mtime_ns)
        for path in held.rglob("*")
        if path.is_file()
    }
    return digest([files, job.compute.device, job.compute.ray_address, core_versions()])
