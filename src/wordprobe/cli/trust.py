"""Commands that trace, verify and publish a run."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import wordprobe
from wordprobe.cli.options import Json
from wordprobe.cli.show import say, show_lineage, show_values

CELLS_NAMED = 3
Study = Annotated[
    str | None, Option(help="A DVC experiment, a commit or a folder, in place of the workspace.")
]


def lineage(
    cell: Annotated[str, Argument(help="Such as probe/pku/7.")],
    json: Json = False,
    study: Study = None,
) -> None:
    """Show everything that a cell came from."""
    trace = wordprobe.trace_cell(cell, study=study)
    if json:
        show_values(trace, as_json=True)
    else:
        show_lineage(trace)


def verify(
    cell: Annotated[str | None, Argument(help="All cells unless given.")] = None,
    recompute: Annotated[
        bool, Option("--recompute", help="Also make the cell again, with today's code.")
    ] = False,
    tolerance: Annotated[
        float | None, Option(help="For --recompute, in the cell's unit; else by its interval.")
    ] = None,
    study: Study = None,
) -> None:
    """Check that the cells still follow from their recorded inputs."""
    found = wordprobe.verify(cell, recompute=recompute, tolerance=tolerance, study=study)
    for cause, cells in found.failures.items():
        more = f" and {len(cells) - CELLS_NAMED} more" if len(cells) > CELLS_NAMED else ""
        named = ", ".join(cells[:CELLS_NAMED]) or "the record"
        say(f"FAILED {named}{more}\n  {'stale: ' if cause in found.stale else ''}{cause}")
    if found.stale and len(found.stale) == len(found.failures):
        say(
            "Nothing is damaged, but the run is out of date. Where only the code has changed, "
            "`wordprobe verify CELL --recompute` tests it against the stored number."
        )
    for note in found.notes:
        say(note)
    if not found.ok:
        raise Exit(1)
    if found.tolerance is not None:
        say(f"Recomputed as {found.recomputed}. The tolerance was {found.tolerance:g}.")
    say(f"Cells verified: {found.cells}. Artifacts absent, and so unchecked: {len(found.absent)}.")


def publish(
    directory: Annotated[Path, Argument(help="A new folder, or an earlier record.")],
) -> None:
    """Write the run as a record that can go with a paper. It holds no corpus text."""
    wordprobe.publish(directory)
    say(f"Published {directory}. `wordprobe verify`, run there, checks it.")


COMMANDS: list[Callable[..., None]] = [lineage, verify, publish]
