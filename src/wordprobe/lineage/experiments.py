"""Looking at another study, such as a DVC experiment, without touching the workspace."""

import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager
from pathlib import Path

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.lineage.code import git
from wordprobe.lineage.project import project_home

WORKSPACE = "workspace"


@contextmanager
def entered(study: str | Path | None) -> Iterator[Path]:
    """Work among a study's files. Yields where its own sources and its MLflow store lie."""
    if study in (None, WORKSPACE):
        yield project_home()
    elif (folder := Path(str(study)).resolve()).is_dir():
        with chdir(folder):
            yield folder
    else:
        home = project_home()
        with tempfile.TemporaryDirectory() as copy:
            _export(str(study), Path(copy))
            with chdir(copy):
                yield home


def _export(name: str, folder: Path) -> None:
    """Write the files that git has for an experiment or a commit."""
    archive = folder / ".files.tar"
    git(Path(), "archive", f"--output={archive}", _commit_of(name))
    with tarfile.open(archive) as files:
        files.extraction_filter = lambda member, _: member  # a source may be a link to elsewhere
        files.extractall(folder)
    if not (folder / layout.LINEAGE).exists():
        raise WordprobeError(
            f"{name} holds no results: {layout.METRICS}/ was not committed there. To have a "
            "baseline, run `dvc repro` with its parameters, and commit params.yaml, dvc.lock and "
            f"{layout.METRICS}/. A queued experiment must have run first."
        )


def _commit_of(name: str) -> str:
    from dvc.exceptions import DvcException
    from dvc.scm import SCM, resolve_rev

    try:
        with closing(SCM(".")) as repository:
            return str(resolve_rev(repository, name))
    except DvcException as error:
        raise WordprobeError(
            f"'{name}' is no folder, and not the name of one DVC experiment or commit. "
            "`dvc exp list --all-commits` names the experiments."
        ) from error
