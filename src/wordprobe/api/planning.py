"""Before a run: the time and the disk that each pending stage will need here."""

from typing import TYPE_CHECKING

from wordprobe.analyses.listing import STAGE_KINDS
from wordprobe.lineage.audit import Audit, other_versions
from wordprobe.lineage.project import Project
from wordprobe.lineage.provenance import Provenance
from wordprobe.lineage.settings import loading
from wordprobe.progress import notice
from wordprobe.stages.check import check_project
from wordprobe.study.workload import Cost, Workload

if TYPE_CHECKING:
    import pandas

START_SECONDS = 15  # DVC, imports and hashing


def plan() -> "pandas.DataFrame":
    """A row per pending stage of the current project, with rough `seconds` and `bytes`."""
    import pandas

    project = Project.load()
    check_project(project)
    pending, workload = Audit(project).pending(), _workload(project)
    further = {
        name: workload.of_further_model(name, loading(project.params, name))
        for name in project.params.further_models
    }
    rows, passing = [], 0.0
    for name, reason in pending.items():
        origin = project.pipeline[name].origin
        estimate = STAGE_KINDS[origin.kind].cost
        cost = estimate(further.get(origin.model, workload), origin) if estimate else Cost()
        size = cost.bytes + max(cost.passing_bytes - passing, 0)  # such stages share their room
        passing = max(passing, cost.passing_bytes)
        rows.append((name, reason, round(START_SECONDS + cost.seconds), round(size)))
    kept = (stage for name, stage in project.computing.items() if name not in pending)
    if versions := other_versions(Provenance.load(stage.provenance) for stage in kept):
        notice(versions)
    return pandas.DataFrame(rows, columns=["stage", "reason", "seconds", "bytes"])


def _workload(project: Project) -> Workload:
    makers = {
        stage.origin.model: maker
        for stage in project.computing.values()
        if (maker := STAGE_KINDS[stage.kind].makes_model)
    }
    return Workload(project.params, loading(project.params), project.finder, makers)
