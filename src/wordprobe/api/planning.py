"""Before a run: the time and the disk that each pending stage will need here."""

import subprocess
import sys
from functools import cache
from typing import TYPE_CHECKING

from wordprobe import layout
from wordprobe.analyses.listing import STAGE_KINDS
from wordprobe.lineage.audit import Audit, other_versions
from wordprobe.lineage.project import Project
from wordprobe.lineage.provenance import Provenance
from wordprobe.lineage.settings import loading
from wordprobe.progress import notice
from wordprobe.stages.check import check_project
from wordprobe.study.stopwatch import seconds_of
from wordprobe.study.workload import Cost, Workload

if TYPE_CHECKING:
    import pandas

HASHINGS = 2  # of each output: by its stage, and by DVC
IMPORTS = "import gc; gc.disable(); import wordprobe.stages.runner, wordprobe.corpora.prepared"
MODEL_IMPORTS = ", transformers.modeling_utils, transformers.models.auto.tokenization_auto"


def plan() -> "pandas.DataFrame":
    """A row per pending stage of the current project, with its `seconds` and `bytes`.

    The times come from short trials of each stage's own code, so call it on an idle machine.
    """
    import pandas

    project = Project.load()
    check_project(project)
    pending, workload = Audit(project).pending(), _workload(project)
    further = {
        name: workload.of_further_model(name, loading(project.params, name))
        for name in project.params.further_models
    }
    rows, passing, in_use = [], 0.0, workload
    for name, reason in pending.items():
        origin = project.pipeline[name].origin
        kind, its_workload = STAGE_KINDS[origin.kind], further.get(origin.model, workload)
        if its_workload is not in_use:  # so that one model is held at a time
            in_use.unload()
            in_use = its_workload
        cost = kind.cost(in_use, origin) if kind.cost else Cost()
        seconds = _start_seconds(kind.runs_model) + cost.seconds
        seconds += HASHINGS * workload.hashing_seconds(cost.bytes)
        size = cost.bytes + max(cost.passing_bytes - passing, 0)  # such stages share their room
        passing = max(passing, cost.passing_bytes)
        rows.append((name, reason, round(seconds), round(size)))
    kept = (stage for name, stage in project.computing.items() if name not in pending)
    if versions := other_versions(Provenance.load(stage.provenance) for stage in kept):
        notice(versions)
    if any((work := project.finder.home / layout.WORK).glob("*/")):
        notice(
            f"{work} holds the work of stages that were cut short. A stage goes on from it only "
            "with the same inputs, so delete it if you will not return to those."
        )
    return pandas.DataFrame(rows, columns=["stage", "reason", "seconds", "bytes"])


@cache
def _start_seconds(runs_model: bool) -> float:
    command = [sys.executable, "-c", IMPORTS + (MODEL_IMPORTS if runs_model else "")]
    return seconds_of(lambda: subprocess.run(command, check=True))


def _workload(project: Project) -> Workload:
    makers = {
        stage.origin.model: maker
        for stage in project.computing.values()
        if (maker := STAGE_KINDS[stage.kind].makes_model)
    }
    return Workload(project.params, loading(project.params), project.finder, makers)
