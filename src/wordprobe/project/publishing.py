"""Writing a run as a record that can go with a paper."""

import json
import re
import shutil
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from ruamel.yaml import YAML
from ruamel.yaml.tokens import ScalarToken

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.keys import BASE
from wordprobe.libraries import LOCAL_BUILD
from wordprobe.own_files import code_paths
from wordprobe.privacy import PATH_IN_TEXT, public_text
from wordprobe.progress import notice
from wordprobe.project.ownership import require_lasting
from wordprobe.project.pipeline import TEMPLATE
from wordprobe.project.reading import Run
from wordprobe.project.records import (
    MANIFEST,
    Publication,
    edited_files,
    is_record,
    modules_unlike_commit,
)
from wordprobe.project.verifying import verify
from wordprobe.runs.code import Code, running_code
from wordprobe.runs.provenance import Lineage
from wordprobe.storage import (
    files_in,
    finish_replacing,
    lies_in,
    replacing,
    write_bytes,
    write_text,
)


def publish(directory: str | Path, *, study: str | Path | None = None, slim: bool = False) -> Path:
    """Write a run as a record, which holds no corpus text.

    `study` is a command's folder, a DVC experiment or a project; unless given, the current one.
    `directory` must be new, empty, or a record that is as it was published. A `slim` one has
    only the cells, scores and lineage of the report, from which `draw` makes tables and figures.
    """
    target, run = Path(directory), Run.open(study)
    if is_record(run.root):
        raise WordprobeError("This is a record already. Copy the folder.")
    finish_replacing(target)
    _require_replaceable(target, run)
    found = verify(study=study)
    if cause := next(iter(found.failures), None):
        raise WordprobeError(
            f"Only a run that verifies is published, and here {cause.removesuffix('.')}. "
            "`wordprobe verify` lists all causes, and running it again brings it up to date."
        )
    lineage = run.traced
    made_by = _code_that_ran(lineage)
    if made_by.dirty:
        notice(
            "Warning: the code has uncommitted changes, so a reader cannot get it from its commit. "
            "The record says so. Commit the code, and publish again: nothing needs to rerun."
        )
    with replacing(target) as folder:
        _write_files(folder, run, made_by, slim)
        Publication.of(folder, made_by).save_sealed(folder / MANIFEST)
        _require_replaceable(target, run)
    return target


def _require_replaceable(target: Path, run: Run) -> None:
    require_lasting(target)
    replaced = run.root / layout.METRICS if run.is_project else run.root
    if lies_in(target, replaced):
        raise WordprobeError(f"Each run replaces {replaced}/. Choose a folder outside it.")
    if not target.exists():
        return
    ours = set()
    if (target / MANIFEST).is_file() and not any(edited_files(target)):
        ours = {MANIFEST.name, *Publication.load(target / MANIFEST).sha256}
    if (
        target.is_file()
        or set(files_in(target)) - ours
        or any(map(Path.is_symlink, target.rglob("*")))
    ):
        raise WordprobeError(
            f"{target} holds files that wordprobe did not write. Choose a new folder."
        )


def _code_that_ran(lineage: Lineage) -> Code:
    """The run verifies, so today's code is its code, even if that was committed only later."""
    recorded = lineage.codes(lineage.stages)
    if len(recorded) == 1 and not recorded[0].dirty:
        return recorded[0]
    code = running_code(recorded)
    if code.dirty and modules_unlike_commit(lineage, code) == []:
        return code.model_copy(update={"dirty": False})
    return code


def _write_files(folder: Path, run: Run, made_by: Code, slim: bool) -> None:
    lineage, root = run.traced, run.root
    kept = [layout.CELLS, layout.SCORES] if slim else map(Path, lineage.files)
    for path in (layout.LINEAGE, *kept):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / path, folder / path)
    for measure in run.params.measures.values():
        home, public_home = Path(measure.code).parent, Path(public_text(measure.code)).parent
        for name, path in code_paths(measure, run.finder).items():
            if lies_in(copy := folder / public_home / Path(name).relative_to(home), folder):
                write_bytes(copy, path.read_bytes())
            else:
                notice(f"Warning: {name} lies outside the project, so the record lacks it.")
    pipeline = root / layout.PIPELINE if run.is_project else TEMPLATE
    for name, path in {
        layout.PARAMS.name: root / layout.PARAMS,
        layout.PIPELINE.name: pipeline,
    }.items():
        write_text(folder / name, _public_yaml(path.read_text("utf-8-sig")))
    write_text(folder / "requirements.txt", _requirements(lineage))
    write_text(folder / ".gitattributes", "# Each file is checked byte for byte.\n* -text\n")
    readme = (layout.TEMPLATES / "record.md").read_text("utf-8")
    model = lineage.model.get("name") or run.params.display_name(BASE)
    write_text(folder / "README.md", readme.format(model=model, code=made_by))


def _public_yaml(text: str) -> str:
    """The file as it is, but for what is private in its values and its comments."""
    parts, end = [], 0
    for token in YAML(typ="safe", pure=True).scan(text):
        if isinstance(token, ScalarToken):
            parts.append(_public_comments(text[end : token.start_mark.index]))
            end, value = token.end_mark.index, public_text(token.value)
            written = text[token.start_mark.index : end]
            if value != token.value:
                line_end = "\n" if written.endswith("\n") else ""  # which a block of text includes
                written = json.dumps(value, ensure_ascii=False) + line_end
            parts.append(written)
    return "".join(parts) + _public_comments(text[end:])


def _public_comments(text: str) -> str:
    """A path may hold spaces, so its whole line goes. The quote or bracket after a URL stays."""
    text = re.sub(rf"{PATH_IN_TEXT.pattern}.*", "(a local path)", text)
    return re.sub(r"\w+://\S*[^\s'\",\]}]", lambda url: public_text(url[0]), text)


def _requirements(lineage: Lineage) -> str:
    """What a stage imported, at the version that ran, and what else wordprobe needs, as it is."""
    versions = _installed("wordprobe")
    for stage in lineage.stages.values():
        versions |= stage.versions
    # Under the name of a library that was built locally, the package index has another, or none.
    versions = {name: version for name, version in versions.items() if LOCAL_BUILD not in version}
    del versions["wordprobe"], versions["python"]
    pythons = sorted({stage.versions["python"] for stage in lineage.stages.values()})
    # A local label, such as +cpu, names a build that the package index does not have.
    pins = (f"{name}=={Version(version).public}\n" for name, version in sorted(versions.items()))
    return f"# Python {', '.join(pythons)}\n" + "".join(pins)


def _installed(package: str) -> dict[str, str]:
    """The versions of `package` and of all that it requires, however indirectly."""
    versions, seen, waiting = {}, set(), [(package, "")]
    while waiting:
        name, extra = wanted = waiting.pop()
        if wanted in seen or not any(metadata.distributions(name=name)):
            continue
        seen.add(wanted)
        versions[name] = metadata.version(name)
        for needed in map(Requirement, metadata.requires(name) or []):
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                waiting += [(canonicalize_name(needed.name), e) for e in ("", *needed.extras)]
    return versions
