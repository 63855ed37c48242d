"""A user's measure: a Python file with a function `compute(model, corpus, <settings>)`."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from wordprobe import layout
from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job
from wordprobe.keys import OwnMeasure
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.own_files import measure_files, modules_beside, names_file
from wordprobe.privacy import with_texts
from wordprobe.scores.scores import Scores
from wordprobe.storage import lies_in

Function = Callable[..., object]
MODULE = "wordprobe_measure"

_opened: list[set[str]] = []  # the files that a measure has read, while one runs


def compute(job: Job, *, seed: int, measure: OwnMeasure) -> Scores:
    model, code = job.open_model(use_cluster=False), job.finder.local(measure.code)
    test = job.corpus.test
    with _watching() as opened, loaded(code) as function:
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
        _require_declared(opened, measure, job)
    tokenization = model.aligner.tokenization(sentence.text for sentence in test)
    return scores.model_copy(update={"tokenization": tokenization})


@contextmanager
def loaded(code: Path) -> Iterator[Function]:
    """The file's `compute`. It and the modules beside it are read anew, as they may be edited."""
    folder, before, caching = str(code.parent.resolve()), set(sys.modules), sys.dont_write_bytecode
    module = sys.modules[MODULE] = ModuleType(MODULE)
    module.__file__ = str(code.resolve())
    sys.path.append(folder)
    sys.dont_write_bytecode = True
    try:
        exec(compile(code.read_bytes(), code, "exec"), vars(module))
        if not callable(function := getattr(module, "compute", None)):
            raise WordprobeError(f"{code} has no function `compute(model, corpus)`. Add it.")
        yield function
    finally:
        sys.path.remove(folder)
        sys.dont_write_bytecode = caching
        for name in sys.modules.keys() - before:
            if name == MODULE or modules_beside(code, name):
                del sys.modules[name]


def bound_settings(
    function: Function, measure: OwnMeasure, finder: SourceFinder, seed: int
) -> dict[str, Any]:
    """The arguments after the model and the corpus, with each file's path as it can be opened."""

    def located(text: str) -> str:
        return str(finder.local(text)) if names_file(text, finder) else text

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
    if _opened and event == "open" and isinstance(arguments[0], str | Path):
        path, _, flags = arguments
        if not flags & (os.O_WRONLY | os.O_TRUNC):
            _opened[-1].add(str(path))


@contextmanager
def _watching() -> Iterator[set[str]]:
    _start_watching()
    _opened.append(set())
    try:
        yield _opened[-1]
    finally:
        _opened.pop()


@cache
def _start_watching() -> None:
    sys.addaudithook(_note_opening)  # which cannot be removed


def _require_declared(opened: set[str], measure: OwnMeasure, job: Job) -> None:
    """A file of the project that no stamp covers could change, and leave a stale number."""
    declared = {path.resolve() for path in measure_files(measure, job.finder).values()}
    homes = (job.finder.home, job.finder.root, job.finder.local(measure.code).parent)
    ours = [job.root / layout.PREPARED, job.checkpoint.folder, layout.TEMPLATES.parent]
    ours += [Path(sys.prefix), Path(sys.base_prefix)]
    for name in sorted(opened):
        path = Path(source_from_cache(name) if "__pycache__" in name else name).resolve()
        if path in declared or not path.is_file() or any(lies_in(path, own) for own in ours):
            continue
        for home in (home.resolve() for home in homes if lies_in(path, home)):
            if not path.relative_to(home).parts[0].startswith("."):
                raise WordprobeError(
                    f"{measure.code} read {path.relative_to(home)}, and a change of that file "
                    "would go unseen. Name it in one of the measure's settings, beside `code`."
                )
