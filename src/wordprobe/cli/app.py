"""The commands of `wordprobe`. A user's mistake ends with a message and status 2."""

import sys

import typer
from safetensors import SafetensorError

from wordprobe.cli import comparing, models, project, text, uses
from wordprobe.errors import WordprobeError, explaining_memory
from wordprobe.progress import notice

app = typer.Typer(
    help="Does a Chinese language model encode word structure?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (*text.COMMANDS, *models.COMMANDS, *uses.COMMANDS, *comparing.COMMANDS):
    app.command(rich_help_panel="On your own files")(command)
for command in project.COMMANDS:
    app.command(rich_help_panel="In a project")(command)
app.command(hidden=True)(project.stage)


def run() -> None:
    try:
        with explaining_memory():
            app()
    except WordprobeError as error:
        notice(f"Error: {error}")
        sys.exit(2)
    except (OSError, SafetensorError) as error:
        notice(f"Error: {error}. Check the path, its permissions and the free disk space.")
        sys.exit(2)
