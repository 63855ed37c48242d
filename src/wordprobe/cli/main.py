"""The command `wordprobe`. A user's mistake ends with a message and status 2."""

import io
import os
import sys

import typer
from safetensors import SafetensorError

from wordprobe.cli import comparing, models, project, text
from wordprobe.errors import WordprobeError
from wordprobe.progress import notice

app = typer.Typer(
    help="Does a Chinese language model encode word structure?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (*text.COMMANDS, *models.COMMANDS, *comparing.COMMANDS):
    app.command(rich_help_panel="On your own files")(command)
for command in project.COMMANDS:
    app.command(rich_help_panel="In a project")(command)
app.command(hidden=True)(project.stage)


def main() -> None:
    # Huge pages for large tensors spare training most of its page faults. torch reads this once.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every console can show Chinese
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except WordprobeError as error:
        notice(f"Error: {error}")
        sys.exit(2)
    except (OSError, SafetensorError) as error:
        notice(f"Error: {error}. Check the path, its permissions and the free disk space.")
        sys.exit(2)
