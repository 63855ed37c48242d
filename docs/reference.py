"""The reference, from the commands' help, the functions' docstrings and the keys' comments."""

import inspect
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, get_args, get_origin

import typer

import wordprobe
from wordprobe.cli.app import app
from wordprobe.corpora.settings import Source
from wordprobe.keys import Params
from wordprobe.runs.params import AllParams
from wordprobe.settings import Settings

# Most commands and functions take these, so they are listed once.
COMMON = {
    *("model", "device", "trust_remote_code", "tokens", "start_token", "start_with"),
    *(
        "precision",
        "tokenizer",
        "format",
        "encoding",
        "column",
        "separator",
        "max_chars",
        "seed",
        "overwrite",
    ),
}


def reference() -> dict[str, str]:
    commands = {n: c for n, c in typer.main.get_command(app).commands.items() if not c.hidden}
    flags = {p.name: p for c in commands.values() for p in c.params if p.name in COMMON}
    functions = filter(inspect.isfunction, (getattr(wordprobe, n) for n in wordprobe.__all__))
    return {
        "commands": table(["command", "purpose"], map(command_row, commands.items())),
        "flags": table(
            ["flag", "meaning"],
            ([f"`{'/'.join(p.opts + p.secondary_opts)}`", p.help] for p in flags.values()),
        ),
        "functions": table(["function", "purpose"], map(function_row, functions)),
        "keys": "".join(key_lines(AllParams, "")),
        "source_keys": "".join(key_lines(Source, "")),
    }


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def command_row(item: tuple[str, Any]) -> list[str]:
    name, command = item
    words = [name]
    for parameter in command.params:
        is_flag = parameter.opts[0].startswith("--")
        word = parameter.opts[0] if is_flag else parameter.name.upper()
        if not is_flag or parameter.name not in COMMON:
            words.append(word if parameter.required else f"[{word}]")
    return [f"`{' '.join(words)}`", command.help]


def function_row(function: Any) -> list[str]:
    signature = inspect.signature(function).parameters.values()
    own = (p for p in signature if p.name not in COMMON or p.kind != p.KEYWORD_ONLY)
    listed = inspect.Signature([p.replace(annotation=p.empty) for p in own])
    return [f"`{function.__name__}{listed}`", inspect.getdoc(function).splitlines()[0]]


def parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from parts(argument)


def key_lines(settings: type[Settings], indent: str) -> Iterator[str]:
    """As a nested list. A field's comment stands after it, or on the line above."""
    source = inspect.getsource(Params if settings is AllParams else settings)
    for name, field in settings.model_fields.items():
        written = re.search(rf"(?m)(?:^ +# (.*)\n)?^    {name}: .*?(?:  # (.*))?$", source)
        above, after = written.groups() if written else (None, None)  # a measure's own key
        kinds = list(parts(field.annotation))
        inner = [k for k in kinds if inspect.isclass(k) and issubclass(k, Settings)]
        choices = [str(c) for k in kinds if get_origin(k) is Literal for c in get_args(k)]
        default = (
            None if field.is_required() or inner else field.get_default(call_default_factory=True)
        )
        entry = "<id>" if written else "<corpus>"
        key = f"{name}.{entry}" if get_origin(field.annotation) is dict and inner else name
        key += f": {json.dumps(default)}" if default not in (None, (), {}) else ""
        others = [choice for choice in choices if choice != default]
        said = [
            "sources" * (Source in inner),
            ("or " * (default in choices) + ", ".join(others)) * bool(others),
            after or (above and above[0].lower() + above[1:].removesuffix(".")),
        ]
        yield f"{indent}- `{key}` {'; '.join(filter(None, said))}".rstrip().replace('"', "") + "\n"
        if inner and inner[0] is not Source:
            yield from key_lines(inner[0], indent + "  ")
