"""The files behind a user's measure. They are found without running any of them."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import line_error
from wordprobe.keys import OwnMeasure
from wordprobe.privacy import texts_in


def measure_files(measure: OwnMeasure, finder: SourceFinder) -> dict[str, Path]:
    """Its code, the modules beside that which it imports, and the files that its settings name."""
    named = (text for text in texts_in(measure.model_extra) if names_file(text, finder))
    return code_files(measure, finder) | {text: finder.local(text) for text in named}


def code_files(measure: OwnMeasure, finder: SourceFinder) -> dict[str, Path]:
    """By their names in the project."""
    code = finder.local(measure.code)
    found = [code] if code.is_file() else []
    for file in found:
        for name in _imported(file):
            found += [module for module in modules_beside(code, name) if module not in found]
    folder = Path(measure.code).parent
    return {(folder / file.relative_to(code.parent)).as_posix(): file for file in found}


def modules_beside(code: Path, name: str) -> list[Path]:
    """The files beside `code` that importing `name` may run."""
    top = code.parent / name.partition(".")[0]
    if top.with_suffix(".py").is_file():
        return [top.with_suffix(".py")]
    return sorted(top.rglob("*.py"))


def names_file(text: str, finder: SourceFinder) -> bool:
    with suppress(OSError, RuntimeError):  # no path at all, or `~` before no one's name
        return finder.local(text).is_file()
    return False


def _imported(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise line_error(str(file), error.lineno or 1, f"{error.msg}. Mend it.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
