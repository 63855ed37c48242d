"""Making a project, and switching its preset."""

import re
import shutil
import subprocess
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic_core import to_jsonable_python
from ruamel.yaml import YAML

from wordprobe import layout
from wordprobe.corpora.records import SPLITS
from wordprobe.corpora.settings import reading_keys
from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import WordprobeError
from wordprobe.keys import OWN_CORPUS, RESERVED, ROWS
from wordprobe.layout import TEMPLATES
from wordprobe.models.folders import checkpoints_in, lacks_tokenizer, tokenizer_of_training
from wordprobe.models.settings import PAPER_MODEL, Loading, Precision, TokenChoice, model_label
from wordprobe.models.weights import weight_files
from wordprobe.own_reads import PLACES
from wordprobe.progress import notice
from wordprobe.project.dvc import NOT_RUN, read_lock
from wordprobe.project.pipeline import Project
from wordprobe.project.reading import Run
from wordprobe.project.records import is_record
from wordprobe.project.upgrading import USUAL_PARAMS, upgrade, with_values, without_anchors
from wordprobe.project.verifying import as_recorded
from wordprobe.runs.kinds import flatten
from wordprobe.runs.params import parse_params, parse_yaml, read_yaml
from wordprobe.runs.running import keep_finished
from wordprobe.settings import validated
from wordprobe.storage import link_or_copy, write_text

Preset = Literal["quick", "inspect", "open", "paper", "survey", "survey-japanese", "survey-thai"]
PROJECT_FILES = {
    "dvc.yaml": "pipeline.yaml",
    ".dvc/config": "dvc_config",
    ".dvc/.gitignore": "dvc_gitignore",
    ".dvc/layers.json": "dvc_plot.json",
    ".dvcignore": "dvcignore",
    ".gitattributes": "gitattributes",
    ".gitignore": "gitignore",
}


def init_project(
    directory: str | Path,
    *,
    preset: Preset | None = None,
    model: str | Path | None = None,
    corpus: str | Path | None = None,
    from_run: str | Path | None = None,
    also: Sequence[str | Path] = (),
    format: str | None = None,
    encoding: str | None = None,
    column: str | int | None = None,
    separator: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    precision: Precision | None = None,
    tokenizer: str | Path | None = None,
) -> Path:
    """Make a git and DVC project that is ready for `dvc repro`.

    The preset is `quick`; or with a model or a corpus, `inspect`: the study of `inspect_model`.
    `from_run` is a command's folder. The project repeats that run, and takes over its results.
    """
    root = Path(directory)
    files = {name: TEMPLATES / source for name, source in PROJECT_FILES.items()}
    reading: dict[str, Any] = {"trust_remote_code": trust_remote_code, "tokens": tokens}
    reading |= {"start_token": start_token, "start_with": start_with}
    reading["tokenizer"] = tokenizer and from_anywhere(tokenizer)
    loading = validated(Loading, reading | {"precision": precision or "float32"})
    source = reading_keys(format, encoding, column, separator)
    choices = (
        preset,
        model,
        corpus is not None,
        also,
        source,
        max_chars,
        seed,
        loading != Loading(),
    )
    if not isinstance(corpus, str | Path | None):
        raise WordprobeError("A project needs files. Save the sentences first.")
    if from_run and any(choices):
        raise WordprobeError("--from takes all its settings from the run. Leave the others out.")
    if from_run:
        run = Run.open(from_run)
        params = _text_of_run(run)
    else:
        preset = preset or ("inspect" if model or corpus or also else "quick")
        changes = _file_changes(preset, corpus, source, max_chars)
        if not all(isinstance(given or "", str | Path) for given in (model, *also)):
            raise WordprobeError("A project needs files. Save the model first.")
        names = [name and from_anywhere(name) for name in (model, *also)]
        changes |= model_changes(names, [loading] * len(names))
        params = study_text(preset, changes | ({"seed": seed} if seed else {}))
    for name in (*files, "params.yaml", "dvc.lock", ".git"):
        if (root / name).exists():
            raise WordprobeError(f"{root / name} exists already. Choose a new folder.")
    for name, template in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(template, root / name)
    write_text(root / layout.PARAMS, params)
    if from_run:
        keep_finished(run.root, run.plan().measure_jobs, root / layout.FINISHED)
        if (run.root / PLACES).is_dir():
            link_or_copy(run.root / PLACES, root / PLACES)
    start_lock(root)
    start_repository(root, *files, "params.yaml", "dvc.lock")
    return root


def _text_of_run(run: Run) -> str:
    """The run's params.yaml, with each model of the hub at the revision that it had."""
    lineage = run.traced
    if not lineage.command or is_record(run.root):
        raise WordprobeError(f"{run.name} is a project or a record. Give the folder of a command.")
    if given := next(iter(lineage.in_memory.values()), None):
        raise WordprobeError(
            f"A project needs files, and {given} was only in memory. Save it, and run again."
        )
    pinned = as_recorded(run.params, lineage)
    changes: dict[str, Any] = {"model.revisions": pinned.model.revisions}
    for name, model in pinned.further_models.items():
        changes |= {f"further_models.{name}.revision": model.revision} if model.revision else {}
    return with_values((run.root / layout.PARAMS).read_text("utf-8"), changes)


def from_anywhere(name: str | Path) -> str:
    """The absolute path of a file or a folder. A name on the hub stays as it is."""
    path = Path(name).expanduser()
    return str(path.absolute()) if path.exists() else str(name)


def model_changes(
    models: Sequence[str | Path | None], loadings: Sequence[Loading], series: Sequence[str] = ()
) -> dict[str, Any]:
    """The keys of params.yaml for these models, of which the first is the base.

    With `series`, there is no base, and the next models are the trainings that have these names.
    """
    base = loadings[0]
    reading = base.model_dump(exclude_defaults=True, exclude={"precision"})
    changes: dict[str, Any] = {f"model.{key}": value for key, value in reading.items()}
    if base.precision != Loading().precision:
        changes["precision"] = base.precision
    if models[0]:
        changes |= {"model.name": str(models[0]), "model.display_name": None}
    ids = {*RESERVED, *ROWS, *read_yaml(USUAL_PARAMS)["task"]}
    names = set() if series else {model_label(str(models[0] or PAPER_MODEL))}
    changes |= {"model.name": None} if series else {}
    for number, (name, label) in enumerate(zip_longest(map(str, models[1:]), series), 2):
        shown = label or model_label(name)[-50:].strip()
        key = as_id(shown, ids) or f"model{number}"
        shown = f"{shown} ({number})" if shown in names else shown
        ids, names = ids | {key}, names | {shown}
        own = loadings[number - 1].model_dump(exclude_defaults=True, exclude={"precision"})
        steps = list(checkpoints_in(Path(name)).values())
        if steps and not label and weight_files(Path(name)):  # only its own model was asked for
            own["checkpoints"], steps = False, []
        folder = steps[0] if steps else Path(name)
        if not lacks_tokenizer(folder) or tokenizer_of_training(folder):
            own.pop("tokenizer", None)  # which may be of another family
        changes[f"further_models.{key}"] = {"name": name, "display_name": shown} | own
        if (precision := loadings[number - 1].precision) != base.precision:
            changes[f"further_models.{key}"]["precision"] = precision
    return changes


def as_id(label: str, taken: Collection[str]) -> str | None:
    """The id that spells a user's name for something, if there is one and it is free."""
    key = "_".join(re.findall("[a-z0-9]+", label.lower()))[:40]
    return key if key[:1].isalpha() and key not in taken else None


def _file_changes(
    preset: Preset, corpus: str | Path | None, reading: dict[str, Any], max_chars: int | None
) -> dict[str, Any]:
    """The keys of params.yaml for this corpus in place of the preset's, and for this budget."""
    usual, changes = parse_yaml(preset_text(preset), preset), dict[str, Any]()
    corpora = usual["corpora"]
    if corpus:
        if not Path(corpus).expanduser().exists():
            raise WordprobeError(f"{corpus} is missing. Check the path.")
        train = {"path": from_anywhere(corpus)} | reading
        characters, corpora = usual["corpus"][corpora[0]]["characters"], [OWN_CORPUS]
        changes["corpus"] = {OWN_CORPUS: {"train": train, "characters": characters}}
        changes |= {"corpora": [OWN_CORPUS], "ablation.corpus": OWN_CORPUS}
        changes["reprobe"] = [OWN_CORPUS] if usual["reprobe"] else []
    for name in corpora if max_chars is not None else ():
        changes[f"corpus.{name}.characters"] = dict.fromkeys(SPLITS, max_chars)
    return changes


def study_text(preset: Preset, changes: dict[str, Any], merged: Mapping[str, Any] = {}) -> str:
    """A preset's params.yaml with these dotted keys replaced, and the values `merged` added."""
    changes = changes | flatten(to_jsonable_python(merged))
    text = with_values(preset_text(preset), changes) if changes else preset_text(preset)
    parse_params(parse_yaml(text, preset))
    return text


def use_preset(preset: Preset) -> None:
    """Replace `params.yaml` in the current project. One that was edited is kept beside it."""
    params, text = layout.PARAMS, preset_text(preset)
    if not Path("dvc.yaml").exists() or is_record():
        raise WordprobeError("This is no project's root. Make one with `wordprobe init`.")
    presets = (preset_text(name).encode() for name in get_args(Preset))
    if params.exists() and params.read_bytes() not in presets:
        backups = (Path(f"params.yaml.{number}.bak") for number in range(1, 10**6))
        backup = params.rename(next(path for path in backups if not path.exists()))
        notice(f"Your edited params.yaml is now {backup}.")
    write_text(params, text)
    if layout.PIPELINE in upgrade():
        notice("dvc.yaml was upgraded, since the preset needs today's stages.")
    start_lock(Path())


def start_repository(root: Path, *paths: str) -> None:
    """DVC needs a commit. Whoever has told git no name makes it as wordprobe."""

    def git(*arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True)

    has_name = git("var", "GIT_COMMITTER_IDENT").returncode == 0
    identity = (
        [] if has_name else ["-c", "user.name=wordprobe", "-c", "user.email=wordprobe@localhost"]
    )
    for arguments in (
        ["init"],
        ["add", *(paths or ["."])],
        [*identity, "commit", "-m", "Start the study"],
    ):
        if (done := git(*arguments)).returncode:
            raise WordprobeError(f"git failed in {root}: {done.stderr.strip()}")


@cache
def preset_text(preset: str) -> str:
    """A preset's file holds what differs from `quick`, and may use anchors. This is all of it."""
    if preset not in get_args(Preset):
        raise WordprobeError(f"'{preset}' is no preset. Choose from {', '.join(get_args(Preset))}.")
    text = (TEMPLATES / "presets" / f"{preset}.yaml").read_text("utf-8")
    own, usual = _blocks(text), _blocks(USUAL_PARAMS.read_text("utf-8"))
    # A survey's own keys come first, so that a user can replace them in one piece.
    blocks = (own if preset.startswith("survey") else {}) | usual | own
    heading = text[: text.index("\n\n") + 1]
    return without_anchors(heading + "".join(blocks.values()))


def _blocks(text: str) -> dict[str, str]:
    """Each top-level key's text: with the comments above it, and all that is indented below."""
    return {
        m[1]: m[0] for m in re.finditer(r"(?m)(?:^\n)?(?:^#.*\n)*^(\w+):.*\n(?:\n* .*\n)*", text)
    }


def start_lock(root: Path) -> None:
    """Enter every stage as not run yet, unless some stage has run.

    `dvc exp run` first checks out all outputs, and warns of each one that the lock lacks. Of one
    that is merely not in the cache, it says nothing.
    """
    if read_lock(root):
        return
    entries = {
        name: {
            "cmd": NOT_RUN,
            "outs": [{"path": path, "hash": "md5", "md5": "f" * 32} for path in stage.outs],
        }
        for name, stage in Project.load(SourceFinder(root, root)).pipeline.items()
        if stage.kind not in ("report", "track")
    }
    YAML().dump({"schema": "2.0", "stages": entries}, root / layout.LOCK)
