"""The command that sets studies side by side."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import wordprobe
from wordprobe.cli.options import Json, Overwrite
from wordprobe.cli.show import show_comparison


def compare(
    studies: Annotated[list[str], Argument(help="DVC experiments, `workspace`, or folders.")],
    json: Json = False,
    out: Annotated[
        Path | None, Option(help="A folder for the leaderboard: a page, CSV, LaTeX and figures.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Set two or more studies side by side, by relative depth."""
    table = wordprobe.compare(studies, out=out, overwrite=overwrite)
    if json:
        print(table.to_json(orient="records", indent=2))
    else:
        show_comparison(table)


COMMANDS: list[Callable[..., None]] = [compare]
