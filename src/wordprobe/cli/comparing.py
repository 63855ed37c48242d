"""The command that sets studies side by side."""

from collections.abc import Callable
from typing import Annotated

from typer import Argument

import wordprobe
from wordprobe.cli.options import Json
from wordprobe.cli.show import show_comparison


def compare(
    studies: Annotated[list[str], Argument(help="DVC experiments, `workspace`, or folders.")],
    json: Json = False,
) -> None:
    """Set two or more studies side by side, by relative depth."""
    table = wordprobe.compare(studies)
    if json:
        print(table.to_json(orient="records", indent=2))
    else:
        show_comparison(table)


COMMANDS: list[Callable[..., None]] = [compare]
