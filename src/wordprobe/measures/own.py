"""A user's measure: a Python file with a function `compute(model, corpus, <settings>)`."""

import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Any

from wordprobe import layout
from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job
from wordprobe.keys import OwnMeasure
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.own_files import declared_paths, modules_used, names_path
from wordprobe.privacy import with_texts
from wordprobe.scores.scores import Scores
from wordprobe.storage import lies_in

Function = Callable[..., object]
MODULE = "wordprobe_measure"

_opened: list[dict[str, bool]] = []  # while a measure runs, what it has read, and if as a folder


def compute(job: Job, *, seed: int, measure: OwnMeasure) -> Scores:
    model, code = job.open_model(use_cluster=False), job.finder.local(measure.code)
    test, declared = job.corpus.test, declared_paths(measure, job.finder)
    modules = modules_used(code)
    with _watching() as opened, loaded(code, modules) as function:
        arguments = bound_settings(function, measure, job.finder, seed)
        try:
            scores = function(model, job.corpus, **arguments)
        except CannotMeasureError as error:
            return job.refused(error, Scores.on(test, job.origin.kind))
    if not isinstance(scores, Scores) or not scores.scores:
        raise WordprobeError(
            f"{measure.code}: `compute` must return a `wordprobe.Scores` with a score or more."
        )
    if not job.given_model:  # which is never asked whether it is stale
        _require_declared(opened, [*declared.values()], measure, job)
    tokenization = model.aligner.tokenization(sentence.text for sentence in test)
    return scores.model_copy(update={"tokenization": tokenization})


@contextmanager
def loaded(code: Path, modules: Iterable[str]) -> Iterator[Function]:
    """The file's `compute`, with the modules beside it read anew, as a script would have them.

    The caller's own modules of those names are put aside meanwhile.
    """
    ours = {MODULE, *modules}

    def take_out() -> dict[str, ModuleType]:
        return {n: sys.modules.pop(n) for n in list(sys.modules) if n.partition(".")[0] in ours}

    folder, callers, caching = str(code.parent.resolve()), take_out(), sys.dont_write_bytecode
    module = sys.modules[MODULE] = ModuleType(MODULE)
    module.__file__ = str(code.resolve())
    sys.path.insert(0, folder)
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        exec(compile(code.read_bytes(), code, "exec"), vars(module))
        if not callable(function := getattr(module, "compute", None)):
            raise WordprobeError(f"{code} has no function `compute(model, corpus)`. Add it.")
        yield function
    finally:
        sys.path.remove(folder)
        sys.dont_write_bytecode = caching
        take_out()
        sys.modules.update(callers)


def bound_settings(
    function: Function, measure: OwnMeasure, finder: SourceFinder, seed: int
) -> dict[str, Any]:
    """The arguments after the model and the corpus, with each file's path as it can be opened."""

    def located(text: str) -> str:
        return str(finder.local(text)) if names_path(text, finder) else text

    signature, settings = inspect.signature(function), measure.model_extra or {}
    arguments = {key: with_texts(value, located) for key, value in settings.items()}
    if "seed" in signature.parameters:
        arguments.setdefault("seed", seed)
    try:
        signature.bind(None, None, **arguments)
    except TypeError as error:
        raise WordprobeError(
            f"{measure.code}: `compute{signature}` does not fit the model, the corpus and the "
            f"settings {list(settings)}: {error}. Mend one or the other."
        ) from None
    return arguments


def _note_opening(event: str, arguments: tuple[Any, ...]) -> None:
    if _opened and event in ("open", "os.listdir", "os.scandir"):
        path = "." if arguments[0] is None else arguments[0]
        is_writing = event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC)
        # Python itself lists the measure's folder, in search of modules.
        is_search = event != "open" and "importlib" in sys._getframe(1).f_code.co_filename
        if isinstance(path, str | Path) and not is_writing and not is_search:
            _opened[-1][str(path)] = event != "open"


@contextmanager
def _watching() -> Iterator[dict[str, bool]]:
    _start_watching()
    _opened.append({})
    try:
        yield _opened[-1]
    finally:
        _opened.pop()


@cache
def _start_watching() -> None:
    sys.addaudithook(_note_opening)  # which cannot be removed


def _require_declared(
    opened: dict[str, bool], declared: list[Path], measure: OwnMeasure, job: Job
) -> None:
    """A file of the project that no stamp covers could change, and leave a stale number."""
    code = job.finder.local(measure.code)
    homes = [home.resolve() for home in (job.finder.home, job.finder.root, code.parent)]
    known = [*declared, job.root / layout.PREPARED, job.checkpoint.folder, layout.TEMPLATES.parent]
    known += [Path(sys.prefix), Path(sys.base_prefix)]
    for name, is_folder in sorted(opened.items()):
        path = Path(name)
        if path.suffix == ".pyc" and path.parent.name == "__pycache__":  # it stands for its source
            path = path.parent.with_name(f"{path.name.partition('.')[0]}.py")
        if any(lies_in(path, own) for own in known) or not (is_folder or path.is_file()):
            continue
        # A link in the project counts as the project's, wherever it points.
        for form, home in product((path.resolve(), Path(os.path.normpath(path.absolute()))), homes):
            if form.is_relative_to(home) and not re.match(r"\.\w", str(form.relative_to(home))):
                raise WordprobeError(
                    f"{measure.code} read {form.relative_to(home)}, and a change of that would go "
                    "unseen. Name it in one of the measure's settings, beside `code`."
                )
