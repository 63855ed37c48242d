"""Hashes of what DVC cannot watch by path: installed code, defaults, and the user's own files."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

from wordprobe import layout
from wordprobe.corpora.settings import Source
from wordprobe.corpora.sources import SourceFinder, describe
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Origin
from wordprobe.keys import BASE, Params, entry_of, is_found_checkpoint
from wordprobe.measures.own import view as own_view
from wordprobe.models.checkpoints import (
    BASE_FOLDER,
    SETUP_FILES,
    TOKENIZER_FILES,
    Checkpoint,
    Places,
)
from wordprobe.models.folders import tokenizer_of_training
from wordprobe.models.hub import NotDownloadedError
from wordprobe.models.start_token import START_FILE
from wordprobe.own_files import measure_files
from wordprobe.privacy import public_text
from wordprobe.report.files import cell_row
from wordprobe.runs.code import EVERYTHING, Hashes, code_hashes
from wordprobe.runs.kinds import KINDS, loading, reads_rows, resolved_settings
from wordprobe.storage import digest, file_hash, is_litter
from wordprobe.views.listing import MEASURES, VIEWS, with_caveats

CODE, SETTINGS, MODEL = (layout.STAMPS / name for name in ("code", "settings", "model.json"))
NAMING = ("name", "tokenizer")  # the keys of a model that may be folders
# Larger than the weights, and often deleted once the training is over.
TRAINERS_STATE = ("optimizer.*", "scheduler.*", "scaler.*", "rng_state*")
FURTHER_MODELS = layout.STAMPS / "further_models"


def is_stamp(path: str, kind: Path = layout.STAMPS) -> bool:
    return Path(path).is_relative_to(kind)


def stamped_model(path: str) -> str | None:
    """The model whose files the stamp at `path` hashes, if it is of that kind."""
    if is_stamp(path, FURTHER_MODELS):
        return Path(path).stem
    return BASE if Path(path) == MODEL else None


def make_stamp(path: str, params: Params, finder: SourceFinder) -> Hashes:
    """The content that the stamp at `path` should have now."""
    kinds = {*KINDS, *MEASURES, *params.measures}
    only_trainings = set(map(entry_of, params.further_models)) - params.further_models.keys()
    match Path(path).relative_to(layout.STAMPS).with_suffix("").parts:
        case ("further_models" | "parents", name) | ("settings", "snapshot", name) if (
            name in only_trainings
        ):
            return {}  # each of its checkpoints has stamps of its own
        case ("code", kind) if kind in kinds:
            return code_hashes(entries_of(kind))
        case ("measures", name) if name in params.measures:
            files = measure_files(params.measures[name], finder).items()
            return {file: file_hash(path) for file, path in files}
        case ("settings", kind, *arguments) if kind in kinds:
            return {"settings": digest(resolved_settings(Origin.of(kind, *arguments), params))}
        case ("corpus", name) if name in params.corpus:
            return source_hashes(params.corpus[name].sources, finder)
        case ("task", name) if name in params.task:
            return source_hashes(params.task[name].data.sources, finder)
        case ("model",):
            return _model_hashes(params, BASE, finder) if params.model.name else {}
        case ("further_models", name) if name in params.further_models:
            return _model_hashes(params, name, finder)
        case ("parents", name) if name in params.further_models:
            earlier = params.start_parent(name)
            return _setup_hashes(params.source_of(earlier).name, finder) if earlier else {}
        case ("parents", name) if name in params.task:
            return {"model": params.parent(name)}
    raise WordprobeError(
        f"dvc.yaml: {path} is no stamp that wordprobe makes, so it would watch nothing. Mend it."
    )


def stamps_of(origin: Origin, params: Params) -> tuple[str, ...]:
    """The paths of the stamps of a job's code, its settings and its sources."""
    kind, task, model, corpus = origin
    sources = {"corpus": [f"corpus/{corpus}"], "task": [f"task/{task}"]}
    sources["snapshot"] = (
        ["model"] if model == BASE else [f"further_models/{model}", f"parents/{model}"]
    )
    own = [f"measures/{kind}"] if kind in params.measures else sources.get(kind, [])
    own += [f"corpus/{corpus}"] if reads_rows(kind) else []
    names = (f"code/{kind}", "/".join(["settings", kind, *origin.arguments]), *own)
    return tuple((layout.STAMPS / f"{name}.json").as_posix() for name in names)


def stamp_bytes(stamp: Hashes) -> bytes:
    # Stored locks hold the hash of these bytes, so they must never change their form.
    return json.dumps({"format": 1, "hashes": stamp}, indent=2, sort_keys=True).encode()


def entries_of(kind: str) -> list[str]:
    """Where a job's code begins. A user's measure may call anything of ours."""
    if kind in MEASURES:
        return [str(MEASURES[kind].compute).removeprefix("wordprobe.")]
    return [KINDS[kind].function if kind in KINDS else EVERYTHING]


def cell_entries() -> list[str]:
    """All that turns results into the rows of cells.csv. Tables and figures are no part of it."""
    functions = {with_caveats, cell_row, own_view.make_cells, own_view.budget}
    functions |= {f for view in VIEWS for f in (view.cells, view.budget) if f}
    return sorted(f"{f.__module__.removeprefix('wordprobe.')}:{f.__name__}" for f in functions)


def sources_by_key(params: Params) -> Iterator[tuple[str, Source]]:
    """The sources of the corpora and tasks that run."""
    for name in params.corpora:
        yield from ((f"corpus.{name}", source) for source in params.corpus[name].sources)
    for name in params.tasks:
        yield from ((f"task.{name}", source) for source in params.task[name].data.sources)


def local_sources(params: Params, finder: SourceFinder) -> Iterator[tuple[str, Path]]:
    """Each file or folder that the study reads from this machine, with its key."""
    for key, source in sources_by_key(params):
        if source.is_local:
            yield key, finder.local(str(source.path))
    for name, measure in params.measures.items():
        yield from ((f"measures.{name}", path) for path in measure_files(measure, finder).values())
    models: dict[str, object] = {
        f"further_models.{name}": m for name, m in params.further_models.items()
    }
    for (key, model), field in product((models | {"model": params.model}).items(), NAMING):
        for folder in _model_folders(name, finder) if (name := getattr(model, field)) else ():
            links = filter(Path.is_symlink, folder.glob("*"))
            yield from ((f"{key}.{field}", path) for path in (folder, *links))


def source_hashes(sources: tuple[Source, ...], finder: SourceFinder) -> Hashes:
    present = (source for source in sources if not finder.is_missing(source))
    return {public_text(describe(source)): finder.checksum(source) for source in present}


def _model_hashes(params: Params, model: str, finder: SourceFinder) -> Hashes:
    name, unread = (
        params.source_of(model).name,
        TRAINERS_STATE if is_found_checkpoint(model) else (),
    )
    own = {
        f"{BASE_FOLDER}/" * depth + file.name: file_hash(file)
        for depth, folder in enumerate(_model_folders(name, finder))
        for file in sorted(folder.glob("*"))
        if file.is_file() and not is_litter(file) and not any(map(file.match, unread))
    }
    lender = loading(params, model).tokenizer
    if not lender and (training := tokenizer_of_training(finder.local(name).absolute())):
        lent = (file for pattern in TOKENIZER_FILES for file in training.glob(pattern))
        return own | {f"../{file.name}": file_hash(file) for file in lent if file.is_file()}
    return own | (_setup_hashes(lender, finder) if lender else {})


def _setup_hashes(name: str, finder: SourceFinder) -> Hashes:
    """Of the files of a local model that decide its start token."""
    return {
        public_text(f"{name}/{f'{BASE_FOLDER}/' * depth}{file.name}"): file_hash(file)
        for depth, folder in enumerate(_model_folders(name, finder))
        for pattern in (*SETUP_FILES, START_FILE)
        for file in filter(Path.is_file, folder.glob(pattern))
    }


def _model_folders(name: str, finder: SourceFinder) -> Iterator[Path]:
    """A model's folder, and an adapter's base if that is one too. The hub has its revisions."""
    places = Places(finder, offline=True)
    checkpoint: Checkpoint | None = Checkpoint(finder.local(name), places=places)
    with suppress(NotDownloadedError):
        while checkpoint and checkpoint.revision is None:
            yield checkpoint.folder
            checkpoint = checkpoint.base
