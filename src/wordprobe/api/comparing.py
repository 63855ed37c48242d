"""Experiments or result folders, side by side."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from wordprobe import layout
from wordprobe.analyses.comparison.boards import Board, make_boards
from wordprobe.analyses.comparison.rows import compare_scores
from wordprobe.analyses.comparison.scores import Scores
from wordprobe.analyses.gaps.results import GapResult
from wordprobe.api.comparison_files import write_comparison
from wordprobe.api.outputs import CORPUS, GAPS_FILE, SCORES_FILE, require_as_written
from wordprobe.api.probe_inputs import INPUTS_FILE, ProbeInputs
from wordprobe.api.tracing import require_unedited, stale_causes
from wordprobe.config import BASE
from wordprobe.errors import WordprobeError
from wordprobe.lineage.experiments import entered
from wordprobe.lineage.ledger import Lineage
from wordprobe.progress import notice

if TYPE_CHECKING:
    import pandas


def compare(
    studies: Sequence[str | Path], *, out: str | Path | None = None, overwrite: bool = False
) -> "pandas.DataFrame":
    """Word F1 by relative depth, with each study's difference from the first.

    A study is a DVC experiment or commit, a project, its `metrics`, or a folder that
    `train_probes` wrote. A difference has an interval if the test and training sentences are the
    same; otherwise `caveat` says why not.
    The column `stale` says why a study's scores are not those of its present parameters.

    With `out`, all their models are also ranked there, as a page, CSV, LaTeX and figures.
    """
    import pandas

    names = list(dict.fromkeys(map(str, studies)))
    if len(names) < 2:
        raise WordprobeError("Give two or more different experiments or folders to compare.")
    if overwrite and out and any(Path(name).resolve() == Path(out).resolve() for name in names):
        raise WordprobeError(f"{out} is one of the studies. Choose another --out.")
    scores, stale = {}, {}
    for name in names:
        scores[name], stale[name] = _load(name)
        if stale[name]:
            notice(f"Warning: {name} is stale: {stale[name]}. Its scores are from before that.")
    table = pandas.DataFrame(compare_scores(scores))
    unshared = [name for name in names if name not in table["study"].to_numpy()]
    if unshared and out is None:
        raise WordprobeError(
            f"{unshared[0]} shares no corpus with {names[0]}, or has another readout. Choose "
            "another, or give --out for a table of each."
        )
    boards = make_boards(scores)
    warnings = list(_warnings(boards, names))
    for warning in warnings:
        notice(f"Warning: {warning}")
    if out is not None:
        outdated = [f"{name} is stale: {why}." for name, why in stale.items() if why]
        write_comparison(Path(out), names, boards, outdated + warnings, overwrite)
        notice(f"See {Path(out, 'comparison.html')}.")
    return table.astype({"layer": "Int64"}).assign(stale=table["study"].map(stale))


def _warnings(boards: list[Board], names: list[str]) -> Iterator[str]:
    for board in boards:
        present = {entrant.study for entrant in board.entrants}
        if absent := [name for name in names if name not in present]:
            yield f"On {board.corpus}, {', '.join(absent)} did not have these test sentences."
        yield from (f"On {board.corpus}, {text}." for text in board.warnings())


def _load(name: str) -> tuple[Scores, str]:
    """A study's scores, and why they are stale, if they are."""
    workspace, folder = Path.cwd(), Path(name).resolve()
    is_metrics = folder.name == layout.METRICS.name and folder.is_dir()
    with entered(folder.parent if is_metrics else name) as home:
        if not layout.LINEAGE.exists():
            return _load_output(name), ""
        lineage = Lineage.load(layout.LINEAGE)
        require_unedited(lineage, layout.SCORES)
        is_workspace = Path.cwd() == workspace
        causes = stale_causes(lineage, list(lineage.stages), home, with_code=is_workspace)
        return Scores.load(layout.SCORES), next(iter(causes), "")


def _load_output(name: str) -> Scores:
    """The scores in the working directory, which has no lineage: `train_probes` wrote it."""
    folder = Path.cwd()
    require_as_written(folder, SCORES_FILE, GAPS_FILE)
    inputs = ProbeInputs.find(folder)
    doubts = {CORPUS: inputs.text.doubts} if inputs else {}
    for path in (folder / layout.SCORES, folder / SCORES_FILE):
        if path.exists():
            scores = Scores.load(path)
            return scores.model_copy(update={"doubts": scores.doubts | doubts})
    if not (folder / GAPS_FILE).exists():
        raise WordprobeError(f"{name} holds no results. Run `dvc repro` in it first.")
    gaps, inputs = GapResult.load(folder / GAPS_FILE), ProbeInputs.load(folder / INPUTS_FILE)
    assert gaps.tokenization
    return Scores(
        model=inputs.model.name,
        probes={},
        floors={},
        labels={CORPUS: f"{inputs.text.budget}. {gaps.tokenization.describe()}"},
        gaps={BASE: {CORPUS: gaps}},
        doubts=doubts,
    )
