"""A project's finished DVC experiments, and how each differs from the commit it started from."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.project.mlflow_runs import CHANGE, MlflowRun, add_changes, headline_rows
from wordprobe.project.reading import Run
from wordprobe.runs.code import git
from wordprobe.views.changes import Side, headline_changes

START = "started_from"
# A line for each of DVC's refs, which spell the commit that the experiment started from.
EXPERIMENT = re.compile(r"^(\w{40}) refs/exps/(\w\w)/(\w{38})/(.+)$", re.MULTILINE)


class Commit(NamedTuple):
    sha: str
    name: str | None = None  # if it is an experiment
    start: str | None = None


def finished_commits(home: Path, start: str | None = None) -> list[Commit]:
    """Those with results: each experiment, the oldest first, after the commit that it is from."""
    layout_of_line = "--format=%(objectname) %(refname)"
    listed = git(home, "for-each-ref", "--sort=committerdate", layout_of_line, "refs/exps") or ""
    commits = []
    for sha, first, rest, name in EXPERIMENT.findall(listed):
        commits += [Commit(first + rest), Commit(sha, name, first + rest)]
    commits += [Commit(start)] if start else []
    return [commit for commit in dict.fromkeys(commits) if _has_results(home, commit.sha)]


def _has_results(home: Path, sha: str) -> bool:
    return git(home, "cat-file", "-e", f"{sha}:./{layout.LINEAGE.as_posix()}") is not None


def with_changes(study: MlflowRun, run: Run, start: str) -> MlflowRun:
    """Return an experiment's run, with its differences from the results committed at `start`."""
    study.tags[START] = start
    study.tags["compare"] = shlex.join(["wordprobe", "compare", start[:12], study.name])
    try:
        before = Run.open(start)
        earlier = Side(before.rows(), before.scores())
    except WordprobeError:
        study.tags[CHANGE] = "Unknown: the commit that it started from holds no results."
        return study
    if before.has_other_parameters:
        study.tags[CHANGE] = "Unknown: the results in its commit are of other parameters."
        return study
    rows = run.rows()
    headlines = (row["cell"] for row in headline_rows(run.traced, rows.values()))
    add_changes(study, headline_changes(headlines, Side(rows, run.scores()), earlier))
    return study
