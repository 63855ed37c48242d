"""Experiments or result folders, side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from wordprobe import layout
from wordprobe.api.inputs import StrPath
from wordprobe.errors import WordprobeError

if TYPE_CHECKING:
    import pandas


def compare(studies: Sequence[StrPath]) -> "pandas.DataFrame":
    """Word F1 by relative depth, with each study's difference from the first.

    A study is a DVC experiment or commit, a project, its `metrics`, or a folder that
    `train_probes` wrote. A difference has an interval if the test sentences are the same.
    """
    import pandas

    from wordprobe.lineage.experiments import read_from_experiment
    from wordprobe.report.comparison import Scores, compare_scores

    def load(name: str) -> Scores:
        folder = Path("." if name == "workspace" else name)
        if not folder.is_dir():
            return Scores.parse(read_from_experiment(name, layout.SCORES), Path(name))
        in_project = folder / layout.SCORES
        return Scores.load(in_project if in_project.exists() else folder / layout.SCORES.name)

    names = list(dict.fromkeys(map(str, studies)))
    if len(names) < 2:
        raise WordprobeError("Give two or more different experiments or folders to compare.")
    table = pandas.DataFrame(compare_scores({name: load(name) for name in names}))
    for name in names:
        if name not in table["study"].to_numpy():
            raise WordprobeError(f"{name} shares no corpus with {names[0]}. Choose another.")
    return table.astype({"layer": "Int64"})
