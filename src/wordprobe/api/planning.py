"""Before a run: the time and the disk that each pending stage will need here."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas


def plan() -> "pandas.DataFrame":
    """A row per pending stage of the current project, with rough `seconds` and `bytes`."""
    import pandas

    from wordprobe.api.costs import Costs
    from wordprobe.corpora.sources import Library
    from wordprobe.lineage.audit import Audit
    from wordprobe.lineage.pipeline import load_pipeline
    from wordprobe.params import load_params
    from wordprobe.stages.check import require_sources
    from wordprobe.stages.runner import project_home

    params, pipeline, library = load_params(), load_pipeline(), Library(project_home())
    require_sources(params, library)
    costs = Costs(params, library)
    rows = [
        (name, reason, *costs.of(pipeline[name].kind, *pipeline[name].arguments))
        for name, reason in Audit(params, pipeline, library).pending().items()
    ]
    return pandas.DataFrame(rows, columns=["stage", "reason", "seconds", "bytes"])
