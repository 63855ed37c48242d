"""Who owns a path in a project: wordprobe replaces only what it wrote.

DVC clears a stage's outputs before the stage can look at them, so `check` looks at them all.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from wordprobe import layout
from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import WordprobeError
from wordprobe.migrations import current_output
from wordprobe.progress import notice
from wordprobe.project.audit import not_as_written, not_ours
from wordprobe.project.dvc import LEFT_OUT, cached_listing, locked_hashes, read_lock
from wordprobe.project.pipeline import COMMAND, Project, Stage, our_definitions
from wordprobe.project.records import MANIFEST
from wordprobe.runs.folder import Owner, output_folder
from wordprobe.runs.hashes import folder_hash, output_hash
from wordprobe.runs.params import read_yaml
from wordprobe.runs.provenance import Lineage, Provenance
from wordprobe.runs.stamps import local_sources, stamp_bytes
from wordprobe.storage import digest, file_hash, files_in, lies_in, link_or_copy, remove, write_text

WRITING = layout.SCRATCH / "writing"  # a mark for each output that a stage has begun
SET_ASIDE = layout.SCRATCH / "replaced"
HASHES = layout.SCRATCH / "hashes.json"
Versions = defaultdict[str, set[str]]  # the hashes that each path has had
STAMP_START = stamp_bytes({}).partition(b"{}")[0]


def require_replaceable(project: Project) -> None:
    """Refuse a run that would delete or replace what is the user's, or read what it remakes."""
    _require_sources_apart(project)
    hashes, versions = _Hashes(), _written_versions()
    for stage in project.pipeline.values():
        for path in map(Path, stage.outs if stage.computes else ()):
            if path.exists() and not _mark(path).exists():
                _require_written(stage, path, versions, hashes)
    hashes.save()
    _require_only_stamps()
    require_own_report(project.pipeline)


def require_lasting(target: Path) -> None:
    """Refuse to write results or a record where a project's next run would replace them."""
    for root in target.resolve().parents:
        if root.is_file():
            raise WordprobeError(f"{root} is a file, so it cannot hold {target}. Choose another.")
        if (root / layout.PARAMS).is_file() and (root / layout.PIPELINE).is_file():
            stage = None
            with suppress(WordprobeError):  # a project that cannot be read cannot run either
                stage = _owner_of(target, Project.load(SourceFinder(root, root)))
            if stage:
                raise WordprobeError(
                    f"Each run replaces {target}, which is in an output of the stage "
                    f"{stage.name}. Choose another folder."
                )


def write_folder(
    out: str | Path, files: dict[str, bytes], owner: Owner, overwrite: bool, adds: bool = False
) -> None:
    """Write files that are no run, such as pictures, into a folder that is given as `--out`."""
    require_lasting(Path(out))
    with output_folder(Path(out), list(files), owner, overwrite, adds=adds) as scratch:
        for name, content in files.items():
            (scratch / name).write_bytes(content)


def _owner_of(path: Path, project: Project) -> Stage | None:
    """The stage whose output `path` is or lies in, at the project's root or its home."""
    roots = {project.root, project.finder.home}
    for stage in project.pipeline.values():
        if any(lies_in(path, root / out) for out in stage.outs for root in roots):
            return stage
    return None


@contextmanager
def writing(outputs: Sequence[Path]) -> Iterator[None]:
    """Clear `outputs`, and mark them until they are whole. A failure leaves none of them."""
    WRITING.mkdir(parents=True, exist_ok=True)
    for path in outputs:
        remove(path)  # as DVC does; a cached output may be a link into its cache
        path.parent.mkdir(parents=True, exist_ok=True)
        _mark(path).touch()
    try:
        yield
    except BaseException:
        for path in outputs:
            remove(path)
        raise
    finally:
        for path in outputs:
            remove(_mark(path))


def set_aside_cut_short(pipeline: dict[str, Stage]) -> None:
    """What a killed stage left has no provenance, so it cannot be told from a user's files."""
    for path in (Path(out) for stage in pipeline.values() for out in stage.outs):
        if _mark(path).exists() and _files_of(path):
            set_aside(path, "is from a stage that was killed")
            remove(path)
        remove(_mark(path))


def set_aside(path: Path, why: str = "") -> Path:
    """Keep a copy of what is about to be replaced. With `why`, the user is told."""
    kept = SET_ASIDE / digest(path.lstat().st_mtime_ns)[:8] / path
    link_or_copy(path, kept)
    if why:
        notice(f"{path} {why}, and will be made again. It is kept as {kept}.")
    return kept


def move_old_checkpoints(project: Project) -> None:
    """Move those that an earlier release wrote directly in `models/`, and nothing of the user's."""
    versions, sources = _written_versions(), list(local_sources(project.params, project.finder))
    for old in sorted(layout.CHECKPOINTS.parent.glob("*/")):
        new = Path(current_output(old.as_posix()))
        is_read = any(lies_in(path, old) for _, path in sources)
        if new.exists() or is_read or old.is_symlink() or not versions[new.as_posix()]:
            continue
        if output_hash(old) in versions[new.as_posix()]:
            new.parent.mkdir(exist_ok=True)
            notice(f"{old} is now {old.rename(new)}.")
        else:
            notice(f"{old} stays where it is, since it is not as wordprobe wrote it.")


def _require_sources_apart(project: Project) -> None:
    others = _outputs_of_others()
    for key, path in local_sources(project.params, project.finder):
        if stage := _owner_of(path, project):
            remedy = "Keep your own files elsewhere, or choose another id."
            if stage.kind == "finetune":
                remedy += (
                    f" To probe this fine-tuning along its steps, set `task.{stage.arguments[0]}."
                    "training.probe_steps`. To rank a checkpoint of it, copy that elsewhere."
                )
            raise WordprobeError(
                f"params.yaml: {key}: {path} lies in an output of the stage {stage.name}, which "
                f"DVC deletes and makes again. {remedy}"
            )
        for output, name in others.items():
            if lies_in(path, output) or lies_in(output, path):
                raise WordprobeError(
                    f"params.yaml: {key}: your stage {name} writes {path}, and may run after "
                    "wordprobe has read it. In dvc.yaml, add that output to the `deps` of the "
                    "stage `check`."
                )


def _written_versions() -> Versions:
    """The hashes that each output has had, by the stages' provenance and by dvc.lock."""
    versions = defaultdict(set)
    for entry in read_lock().values():
        for path, md5 in locked_hashes(entry.get("outs", [])).items():
            versions[current_output(path)].add(md5)
    for name in files_in(layout.PROVENANCE):  # a stage that is gone may have had the same outputs
        file = layout.PROVENANCE / name
        with suppress(WordprobeError):
            for path, md5 in Provenance.load(file).outputs.items():
                versions[current_output(path)].add(md5)
            versions[file.as_posix()].add(file_hash(file, "md5"))
    return versions


def _require_written(stage: Stage, output: Path, known: Versions, hashes: "_Hashes") -> None:
    versions = known[output.as_posix()]
    if output.is_file():
        is_left_out = (
            output.stat().st_size == len(LEFT_OUT) and output.read_bytes() == LEFT_OUT.encode()
        )
        if is_left_out or hashes.of(output) in versions:
            return
        raise _edited(stage, output) if versions else _foreign(stage, output)
    files = {name: hashes.of(output / name) for name in files_in(output)}
    if folder_hash(files) in versions:
        return
    # The output of a stage of several jobs may be newer than dvc.lock, and its parts are recorded.
    parts = [part for part in output.iterdir() if _holds_recorded(part, known)]
    for part in parts:
        _require_written(stage, part, known, hashes)
    files = {name: md5 for name, md5 in files.items() if output / Path(name).parts[0] not in parts}
    listings = list(map(cached_listing, versions))
    unlike = [name for name in files if all(was.get(name) != files[name] for was in listings)]
    for name in unlike:
        if not any(name in listing for listing in listings):
            raise _foreign(stage, output / name if any(listings) else output)
    if unlike:
        raise _edited(stage, output)


def _holds_recorded(folder: Path, known: Versions) -> bool:
    return any(md5s and Path(path).is_relative_to(folder) for path, md5s in known.items())


def _require_only_stamps() -> None:
    for path in (*_files_of(layout.STAMPS), *_files_of(layout.STARTS)):
        with path.open("rb") as file:
            is_stamp = file.read(len(STAMP_START)) == STAMP_START
        if not is_stamp and path.suffix != ".partial":
            raise WordprobeError(not_ours(path, "check"))


def require_own_report(pipeline: dict[str, Stage]) -> None:
    """A file that the last report lists is ours by name. If it was edited, a copy is kept."""
    if "report" not in pipeline:
        return
    if manifest := next(layout.METRICS.rglob(MANIFEST.name), None):
        raise WordprobeError(
            f"{manifest.parent} is a record inside {layout.METRICS}/, which each run replaces. "
            "Move it elsewhere."
        )
    stage, listed = pipeline["report"], last_report()
    locked = locked_hashes(read_lock().get("report", {}).get("outs", []))
    for output in filter(Path.exists, map(Path, stage.outs)):
        name = output.as_posix()
        if name in locked and (output.is_file() or output_hash(output) == locked[name]):
            continue
        for path in _files_of(output):
            if path.as_posix() not in listed:
                raise _foreign(stage, path)


def last_report() -> dict[str, str]:
    """The MD5 of each file of the report, as it was written; empty where that is unknown."""
    try:
        lineage = Lineage.load(layout.LINEAGE)
    except WordprobeError:
        return {}
    if not lineage.files and "report" not in read_lock():  # and so no one has its hashes
        outputs = map(Path, Project.load().pipeline["report"].outs)
        return {path.as_posix(): "" for output in outputs for path in _files_of(output)}
    return lineage.files | {layout.LINEAGE.as_posix(): file_hash(layout.LINEAGE, "md5")}


def _foreign(stage: Stage, path: Path) -> WordprobeError:
    return WordprobeError(not_ours(path, stage.name))


def _edited(stage: Stage, path: Path) -> WordprobeError:
    return WordprobeError(not_as_written(path.as_posix(), stage.name))


def _files_of(output: Path) -> list[Path]:
    return [output] if output.is_file() else [output / name for name in files_in(output)]


def _mark(output: Path) -> Path:
    return WRITING / digest(output.as_posix())


class _Hashes:
    """MD5s, remembered by size and time as DVC does. Or every run would read every dump."""

    def __init__(self) -> None:
        self._before = json.loads(HASHES.read_bytes()) if HASHES.exists() else {}
        self._now: dict[str, str] = {}

    def of(self, file: Path) -> str:
        status = file.stat()
        key = f"{file.as_posix()} {status.st_ino} {status.st_size} {status.st_mtime_ns}"
        self._now[key] = self._before.get(key) or file_hash(file, "md5")
        return self._now[key]

    def save(self) -> None:
        write_text(HASHES, json.dumps(self._now))


def _outputs_of_others() -> dict[Path, str]:
    """The outputs of the user's own stages that need not run before `check`, with their stages."""
    pipeline = read_yaml(layout.PIPELINE)
    if len(our_definitions(pipeline)) == len(pipeline["stages"]) or not Path(".dvc").is_dir():
        return {}
    from dvc.exceptions import DvcException
    from dvc.repo import Repo
    from networkx import descendants

    try:
        with Repo() as repository:
            stages, graph = repository.index.stages, repository.index.graph
    except DvcException as error:
        raise WordprobeError(f"dvc.yaml: {error}") from error
    outputs = [Path(out.fs_path) for stage in stages for out in stage.outs]
    for stage in stages:
        for path in (Path(dep.fs_path) for dep in stage.deps):
            is_made = any(lies_in(path, out) or lies_in(out, path) for out in outputs)
            if lies_in(path, layout.RESULTS) and not is_made:
                raise WordprobeError(
                    f"dvc.yaml: your stage {stage.addressing} reads {os.path.relpath(path)}, which "
                    "no stage writes any more, so it would keep an earlier result. Mend its path."
                )
    checks = (stage for stage in stages if stage.cmd == f"{COMMAND}check")
    earlier = {stage for check in checks for stage in descendants(graph, check)}
    return {
        Path(out.fs_path): stage.addressing
        for stage in stages
        if stage.cmd and stage not in earlier and not str(stage.cmd).startswith(COMMAND)
        for out in stage.outs
    }
