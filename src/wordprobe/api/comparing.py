"""Experiments or result folders, side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from wordprobe import layout
from wordprobe.analyses.comparison.scores import Scores, compare_scores
from wordprobe.api.tracing import require_unedited, stale_causes
from wordprobe.errors import WordprobeError
from wordprobe.lineage.experiments import entered
from wordprobe.lineage.ledger import Lineage
from wordprobe.progress import notice

if TYPE_CHECKING:
    import pandas


def compare(studies: Sequence[str | Path]) -> "pandas.DataFrame":
    """Word F1 by relative depth, with each study's difference from the first.

    A study is a DVC experiment or commit, a project, its `metrics`, or a folder that
    `train_probes` wrote. A difference has an interval if the test and training sentences are the
    same; otherwise `caveat` says why not.
    The column `stale` says why a study's scores are not those of its present parameters.
    """
    import pandas

    names = list(dict.fromkeys(map(str, studies)))
    if len(names) < 2:
        raise WordprobeError("Give two or more different experiments or folders to compare.")
    scores, stale = {}, {}
    for name in names:
        scores[name], stale[name] = _load(name)
        if stale[name]:
            notice(f"Warning: {name} is stale: {stale[name]}. Its scores are from before that.")
    table = pandas.DataFrame(compare_scores(scores))
    for name in names:
        if name not in table["study"].to_numpy():
            raise WordprobeError(f"{name} shares no corpus with {names[0]}. Choose another.")
    return table.astype({"layer": "Int64"}).assign(stale=table["study"].map(stale))


def _load(name: str) -> tuple[Scores, str]:
    """A study's scores, and why they are stale, if they are."""
    workspace, folder = Path.cwd(), Path(name).resolve()
    is_metrics = folder.name == layout.METRICS.name and folder.is_dir()
    with entered(folder.parent if is_metrics else name) as home:
        if not layout.LINEAGE.exists():
            path = layout.SCORES if layout.SCORES.exists() else Path(layout.SCORES.name)
            if not path.exists():
                raise WordprobeError(f"{name} holds no results. Run `dvc repro` in it first.")
            return Scores.load(path.resolve()), ""
        lineage = Lineage.load(layout.LINEAGE)
        require_unedited(lineage, layout.SCORES)
        is_workspace = Path.cwd() == workspace
        causes = stale_causes(lineage, list(lineage.stages), home, with_code=is_workspace)
        return Scores.load(layout.SCORES), next(iter(causes), "")
