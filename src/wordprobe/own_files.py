"""The files behind a user's measure. They are found without running any of them."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import line_error
from wordprobe.keys import OwnMeasure
from wordprobe.privacy import public_text, texts_in
from wordprobe.storage import files_in, lies_in

NO_INPUTS = {".", "..", "data", "models", "metrics"}  # as a setting, these are mere words


def measure_files(measure: OwnMeasure, finder: SourceFinder) -> dict[str, Path]:
    """Each file of `declared_paths`, by the name that it has in the project and in a record."""
    home, public_home = Path(measure.code).parent, Path(public_text(measure.code)).parent
    code = code_paths(measure, finder)
    files = {(public_home / Path(name).relative_to(home)).as_posix(): code[name] for name in code}
    for given, path in declared_paths(measure, finder).items():
        if given in code:
            continue
        name = public_text(given)
        inside = {
            f"{name}/{file}": path / file for file in files_in(path) if "__pycache__" not in file
        }
        files |= {name: path} if path.is_file() else inside
    return files


def declared_paths(measure: OwnMeasure, finder: SourceFinder) -> dict[str, Path]:
    """Its code, and the files and folders that its settings name."""
    named = (text for text in texts_in(measure.model_extra) if names_path(text, finder))
    return code_paths(measure, finder) | {text: finder.local(text) for text in named}


def code_paths(measure: OwnMeasure, finder: SourceFinder) -> dict[str, Path]:
    """Its own files, and the modules beside that which it imports."""
    code, folder = finder.local(measure.code), Path(measure.code).parent
    files = [
        *_python_files(code),
        *(file for files in modules_used(code).values() for file in files),
    ]
    return {(folder / f.relative_to(code.parent)).as_posix(): f for f in files if f.is_file()}


def modules_used(code: Path) -> dict[str, list[Path]]:
    """The modules beside `code` that it imports, however indirectly, with files."""
    used, waiting = dict[str, list[Path]](), _python_files(code)
    while waiting:
        for name in {
            name.partition(".")[0] for name in imported_modules(waiting.pop())
        } - used.keys():
            single = code.with_name(f"{name}.py")
            files = [single] if single.is_file() else sorted((code.parent / name).rglob("*.py"))
            if files:
                used[name] = files
                waiting += files
    return used


def _python_files(code: Path) -> list[Path]:
    return [code] if code.is_file() else sorted(code.rglob("*.py"))


def names_path(text: str, finder: SourceFinder) -> bool:
    with suppress(OSError, RuntimeError):  # no path at all, or `~` before no one's name
        path = finder.local(text)
        is_input = Path(text).as_posix() not in NO_INPUTS and not lies_in(finder.home, path)
        return path.is_file() or (path.is_dir() and is_input)
    return False


def imported_modules(file: Path) -> Iterator[str]:
    """The modules that the file's import statements name."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise line_error(str(file), error.lineno or 1, f"{error.msg}. Mend it.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
