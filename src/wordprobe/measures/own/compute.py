"""Loading a user's measure: a file with a function `compute`, or a package with a `MEASURE`."""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from wordprobe import layout
from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job
from wordprobe.keys import OwnMeasure
from wordprobe.measure import SHARED_KEYS, Measure
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.own_files import code_paths, declared_paths, modules_used, names_path
from wordprobe.own_reads import outside, record_outside, watching
from wordprobe.privacy import with_texts
from wordprobe.scores.scores import Scores
from wordprobe.settings import validated
from wordprobe.storage import Stored


class Loaded(NamedTuple):
    measure: Measure
    settings: Any


def compute(job: Job, keys: OwnMeasure) -> Stored:
    """Run a user's measure, and note what it read from outside the project."""
    name, finder = job.origin.kind, job.finder
    model, corpus = job.open_model(use_cluster=False), job.corpus
    with watching(job.unfinished) as reads, loaded(name, keys, finder) as (measure, settings):
        try:
            result = measure.function()(model, corpus, settings, job)
        except CannotMeasureError as error:
            if measure.result is not Scores:
                raise
            result = job.refused(error, Scores.on(corpus.test, name))
    if not isinstance(result, measure.result) or (
        isinstance(result, Scores) and not (result.scores or result.refusal)
    ):
        raise WordprobeError(
            f"{keys.code}: `compute` must return a `{measure.result.__name__}`"
            f"{' with a score or more' * (measure.result is Scores)}."
        )
    known = [*declared_paths(keys, finder).values(), job.root / layout.PREPARED]
    known += [job.checkpoint.folder, job.unfinished]
    homes = [] if job.open.is_given else [finder.home, finder.root, finder.local(keys.code).parent]
    code = list(code_paths(keys, finder).values())
    read = outside(reads.beyond(known), homes, keys.code)
    job.imports = record_outside(read, code, finder.home)
    if not isinstance(result, Scores):
        return result
    tokenization = model.aligner.tokenization(sentence.text for sentence in corpus.test)
    return result.model_copy(update={"tokenization": tokenization})


@contextmanager
def loaded(name: str, keys: OwnMeasure, finder: SourceFinder) -> Iterator[Loaded]:
    """Run the measure's code, and check its settings."""

    def located(text: str) -> str:
        return str(finder.local(text)) if names_path(text, finder) else text

    settings = with_texts(keys.model_extra or {}, located, keys=False)
    with _imported(f"wordprobe_measure_{name}", finder.local(keys.code)) as module:
        if keys.is_package:
            yield _of_package(module, keys.code, settings)
        else:
            function = getattr(module, "compute", None)
            if not callable(function):
                raise WordprobeError(
                    f"{keys.code} has no function `compute(model, corpus)`. Add it."
                )
            _require_fit(function, keys.code, settings)
            yield Loaded(Measure(name=name, compute=partial(_call, function)), settings)


def _of_package(module: ModuleType, code: str, settings: dict[str, Any]) -> Loaded:
    measure = getattr(module, "MEASURE", None)
    if not isinstance(measure, Measure):
        raise WordprobeError(f"{code}/__init__.py has no `MEASURE = wordprobe.Measure(…)`. Add it.")
    if unknown := set(measure.needs) - set(SHARED_KEYS):
        raise WordprobeError(f"{code} needs {min(unknown)}. Choose from {', '.join(SHARED_KEYS)}.")
    if measure.settings is None and settings:
        raise WordprobeError(f"{code} has no settings. Leave out {', '.join(settings)}.")
    return Loaded(measure, measure.settings and validated(measure.settings, settings, f"{code}: "))


def _call(
    function: Callable[..., Any], model: Any, corpus: Corpus, settings: dict[str, Any], context: Job
) -> Any:
    return function(model, corpus, **_offered(function, context.seed, context) | settings)


def _offered(function: Callable[..., Any], seed: int, context: Job | None) -> dict[str, Any]:
    """What the function gets from us, if it has a parameter of that name."""
    wanted = inspect.signature(function).parameters
    return {name: value for name, value in (("seed", seed), ("context", context)) if name in wanted}


def _require_fit(function: Callable[..., Any], code: str, settings: dict[str, Any]) -> None:
    signature = inspect.signature(function)
    try:
        signature.bind(None, None, **_offered(function, 0, None) | settings)
    except TypeError as error:
        raise WordprobeError(
            f"{code}: `compute{signature}` does not fit the model, the corpus and the "
            f"settings {list(settings)}: {error}. Mend one or the other."
        ) from None


@contextmanager
def _imported(name: str, code: Path) -> Iterator[ModuleType]:
    """The file or package, with the modules beside it read anew, as a script would have them.

    The caller's own modules of those names are put aside meanwhile.
    """
    ours, code = {name, *modules_used(code)}, code.resolve()

    def take_out() -> dict[str, ModuleType]:
        return {n: sys.modules.pop(n) for n in list(sys.modules) if n.partition(".")[0] in ours}

    file = code / "__init__.py" if code.is_dir() else code
    spec = spec_from_file_location(name, file)
    assert spec
    callers, caching, search_path = take_out(), sys.dont_write_bytecode, list(sys.path)
    module = sys.modules[name] = module_from_spec(spec)
    sys.path.insert(0, str(code.parent))
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
        yield module
    finally:
        sys.path[:] = search_path  # also without what the measure has added
        sys.dont_write_bytecode = caching
        take_out()
        sys.modules.update(callers)
