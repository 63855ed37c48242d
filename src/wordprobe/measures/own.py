"""A user's measure: a Python file with a function `compute(model, corpus, <settings>)`."""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from wordprobe import layout
from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job
from wordprobe.keys import OwnMeasure
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.own_files import code_paths, declared_paths, modules_used, names_path
from wordprobe.own_reads import outside, record_outside, watching
from wordprobe.privacy import with_texts
from wordprobe.scores.scores import Scores

Function = Callable[..., object]
MODULE = "wordprobe_measure"


def compute(job: Job, *, seed: int, measure: OwnMeasure) -> Scores:
    model, code = job.open_model(use_cluster=False), job.finder.local(measure.code)
    test, declared = job.corpus.test, declared_paths(measure, job.finder)
    modules = modules_used(code)
    with watching() as reads, loaded(code, modules) as function:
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
        known = [*declared.values(), job.root / layout.PREPARED, job.checkpoint.folder]
        homes = [job.finder.home, job.finder.root, code.parent]
        read = outside(reads.beyond(known), homes, measure.code)
        job.imports = record_outside(
            read, code_paths(measure, job.finder).values(), job.finder.home
        )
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
    search_path = list(sys.path)
    sys.path.insert(0, folder)
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        exec(compile(code.read_bytes(), code, "exec"), vars(module))
        if not callable(function := getattr(module, "compute", None)):
            raise WordprobeError(f"{code} has no function `compute(model, corpus)`. Add it.")
        yield function
    finally:
        sys.path[:] = search_path  # also without what the measure has added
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
