"""`run`: any measures of any models on any corpora, with no project. Each command is one."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from wordprobe import layout, migrations
from wordprobe.api.models import ModelChoice, ModelLike, checkpoint_of, open_model
from wordprobe.api.text import StrPath, Text, TextChoice, corpus_keys, is_path
from wordprobe.corpora.malformed import Notes
from wordprobe.corpora.reading import tell_notes
from wordprobe.corpora.sources import SourceFinder, describe
from wordprobe.corpora.splits import PreparedCorpus, prepare_corpus
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job, OpenModel
from wordprobe.keys import BASE, OWN_CORPUS, entry_of
from wordprobe.libraries import core_versions
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.settings import PAPER_MODEL, Loading, Precision, TokenChoice
from wordprobe.own_files import names_path
from wordprobe.own_reads import PLACES
from wordprobe.privacy import with_texts
from wordprobe.progress import counted, notice
from wordprobe.project.ownership import require_lasting
from wordprobe.project.reading import Run
from wordprobe.project.starting import from_anywhere, model_changes, study_text
from wordprobe.report.page import Page, main_results, render_page
from wordprobe.report.study import Study
from wordprobe.runs.code import running_code
from wordprobe.runs.folder import Owner, output_folder
from wordprobe.runs.kinds import KINDS, loading, make_job, with_foundations
from wordprobe.runs.params import TAKEN_NAMES, parse_params, parse_yaml
from wordprobe.runs.plan import Plan, PlannedJob
from wordprobe.runs.preparing import describe_corpus, describe_model
from wordprobe.runs.provenance import Lineage, Provenance
from wordprobe.runs.report import Report
from wordprobe.runs.running import RECEIPT, Runner, keep_finished, receipt_of
from wordprobe.runs.trainings import find_checkpoints, recorded_checkpoints, with_checkpoints
from wordprobe.scores.words import Gold, require_trainable
from wordprobe.storage import as_csv, digest, link_or_copy, remove, write_text
from wordprobe.views.listing import MEASURES

UNFINISHED, PASSES = ".wordprobe.unfinished", ".wordprobe.passes"
PAGE_FILES = ("cells.csv", "results.md", "report.html")
# Where the presets spare time, a command takes the method's own default.
WHOLE_BUDGETS = {"attention.characters": None, "probe.paper.updates": None}


def run(
    measures: Sequence[StrPath],
    models: ModelLike | list[ModelLike] = PAPER_MODEL,
    corpora: Text | Mapping[str, Text | Mapping[str, Any]] | None = None,
    out: StrPath | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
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
    overwrite: bool = False,
) -> Run:
    """Take some measures of some models on some corpora, and return the finished `Run`.

    A measure is a name, or the path of one of your own. `corpora` is one text, or has a text for
    each name, or its keys of params.yaml, such as `train` and `test`. Without it, the corpus is
    the default run's. `settings` has each measure's keys of params.yaml, under its name.
    """
    choice = TextChoice(format, encoding, max_chars, column, separator)
    named = (
        corpora
        if isinstance(corpora, Mapping)
        else {}
        if corpora is None
        else {OWN_CORPUS: corpora}
    )
    request = Request(
        command="run",
        measures=[measures] if is_path(measures) else measures,
        models=list(models) if isinstance(models, list) else [models],
        corpora={n: dict(c) if isinstance(c, Mapping) else {"train": c} for n, c in named.items()},
        model_choice=ModelChoice(
            device, trust_remote_code, tokens, start_token, start_with, precision, tokenizer
        ),
        text_choice=choice,
        seed=seed,
        settings=dict(settings or {}),
        is_study=True,
    )
    kept = None if out else TemporaryDirectory()
    folder = Path(kept.name if kept else out or "")
    with running(request, folder, overwrite) as done:
        export_probes(done)
    return replace(Run.open(folder), temporary=kept)


@dataclass(frozen=True, kw_only=True)
class Request:
    command: str
    measures: Sequence[StrPath]
    models: list[ModelLike]
    corpora: dict[str, dict[str, Any]]  # each one's keys of params.yaml, with texts as sources
    model_choice: ModelChoice
    text_choice: TextChoice
    seed: int
    settings: dict[str, Any] = field(default_factory=dict)
    series: Sequence[str] = ()  # the names of the first models, if those are trainings' folders
    is_study: bool = False  # which leaves a blank where a single measure would be refused
    has_page: bool = False
    keeps_passes: bool = False  # of the model over the text, to score them another way quickly
    # Is given the results so far, each time that the first model has one more.
    after_measure: Callable[[Study], None] | None = None


@dataclass(frozen=True)
class Finished:
    """A run that is complete, for the command to export its own files from."""

    report: Report
    page: Page | None
    folder: Path  # for those files
    corpora: dict[str, PreparedCorpus]
    checkpoints: dict[str, Checkpoint]
    finder: SourceFinder

    @property
    def root(self) -> Path:
        return self.folder / layout.RUN


@contextmanager
def running(
    request: Request, out: StrPath | None, overwrite: bool, exports: Sequence[str] = ()
) -> Iterator[Finished]:
    """Run the request, or take its results from `out`. The block writes the files `exports`."""
    finder = SourceFinder()
    text = _params_text(request, finder)
    written = parse_yaml(text, request.command)
    entries = parse_params(written)
    params = with_checkpoints(entries, find_checkpoints(entries, finder))
    plan = Plan(finder=finder, params=params, written=written, keeps_dumps=False)
    corpora = {name: _prepared(plan, name, request.is_study) for name in plan.params.corpora}
    given = dict(zip(entries.given_models(), request.models, strict=True))
    models = {name: given.get(name, params.source_of(name).name) for name in params.given_models()}
    checkpoints = {
        name: checkpoint_of(model, loading(plan.params, name), None, _needs_no_weights(plan))
        for name, model in models.items()
    }
    with ExitStack() as stack:
        folder = Path(out or stack.enter_context(TemporaryDirectory()))
        require_lasting(folder)
        orders = (part for c in corpora.values() for part in (c.whole_test, c.raw))
        scratch = stack.enter_context(
            output_folder(
                folder,
                exports,
                _owner(request.command, plan, checkpoints.get(BASE)),
                overwrite,
                is_same_corpus=lambda known: known in migrations.earlier_corpus_hashes(orders),
            )
        )
        work, root = (
            stack.enter_context(_unfinished(folder, bool(request.series))),
            scratch / layout.RUN,
        )
        plan = replace(plan, finder=replace(finder, home=root, root=root))
        write_text(root / layout.PARAMS, text)
        runner = Runner(plan, root, work, f"wordprobe {request.command}")
        runner.finished = _earlier_results(folder / layout.RUN, plan, work)
        jobs = _record_inputs(runner, corpora, checkpoints)
        runner.drop_other_work()
        for name, model in models.items():
            for job, made in _measure(
                runner, request, name, model, checkpoints[name], corpora, folder
            ):
                jobs[job.name] = made
                if request.after_measure and name == BASE:
                    request.after_measure(plan.study(jobs))
        report = Report.of(stack.enter_context(plan.whole_study()), jobs, request.is_study)
        report.lineage = report.lineage.model_copy(
            update={"command": request.command, "in_memory": _in_memory(plan, models)}
        )
        # A measure's own figures can be drawn only now, while its code is loaded.
        has_packages = any(keys.is_package for keys in plan.params.measures.values())
        page = report.page() if request.has_page or (out and has_packages) else None
        report.write(root / layout.METRICS, report.files(page if out else None))
        yield Finished(report, page, scratch, corpora, checkpoints, plan.finder)


def export_page(done: Finished, page: Page) -> None:
    """Put the report, the main results and the cells at the top of the folder."""
    page = page.moved_above((layout.RUN / layout.METRICS).as_posix())
    write_text(done.folder / "cells.csv", as_csv(done.report.rows))
    write_text(done.folder / "results.md", main_results(page))
    write_text(done.folder / "report.html", render_page(page))


def export_probes(done: Finished) -> None:
    """Put the base model's probes on the first corpus into the folder itself, for `segment`.

    Of both kinds, those are the gap probes.
    """
    corpus = done.report.study.params.corpora[0]
    kinds = (layout.gap_probes(BASE, corpus), layout.probes(BASE, corpus))
    if probes := next((done.root / path for path in kinds if (done.root / path).exists()), None):
        link_or_copy(probes, done.folder)


def measure_id(measure: StrPath) -> str:
    """A measure's name in params.yaml and in its cells."""
    if str(measure) in MEASURES:
        return str(measure)
    path = Path(measure).expanduser()
    if not ((path.is_file() and path.suffix == ".py") or (path / "__init__.py").is_file()):
        raise WordprobeError(
            f"'{measure}' is no Python file or package, and not one of {', '.join(MEASURES)}."
        )
    name = path.resolve().stem
    return f"own_{name}" if name in TAKEN_NAMES else name


def _params_text(request: Request, finder: SourceFinder) -> str:
    """The params.yaml of a project that does just this. Its paths hold from any folder."""
    choice, kinds = request.model_choice, {measure_id(m): m for m in request.measures}
    if not kinds or not request.models:
        raise WordprobeError("Give at least one measure, and one model.")
    kinds = {name: name for name in sorted(with_foundations(kinds))} | kinds
    names = [
        from_anywhere(model) if is_path(model) else f"{_name_in_memory(model)} (in memory)"
        for model in request.models
    ]
    loadings = list(map(choice.loading, request.models))
    if request.series:
        changes = model_changes([None, *names], [loadings[0], *loadings], request.series)
    else:
        changes = model_changes(names, loadings)
    changes |= WHOLE_BUDGETS
    changes |= {"seed": request.seed, "compute.device": choice.device}
    for key in (key for key in list(changes) if key.startswith("further_models.")):
        listed = [k for k in kinds if k not in MEASURES or MEASURES[k].default_for != "all"]
        changes[key] |= {"measures": [kind for kind in listed if kind != "floors"]}
    changes["skip"] = [n for n, m in MEASURES.items() if m.default_for != "none" and n not in kinds]
    corpora = {
        name: corpus_keys(name, keys, request.text_choice, finder)
        for name, keys in request.corpora.items()
    }
    if corpora:
        changes |= {
            "corpus": corpora,
            "corpora": list(corpora),
            "ablation.corpus": next(iter(corpora)),
        }
    elif request.text_choice.max_chars:
        changes["corpus.pku.characters"] = request.text_choice.budgets
    settings = dict(request.settings)
    for kind, given in kinds.items():
        if kind not in MEASURES:
            own = with_texts(settings.pop(kind, {}), _located, keys=False)
            changes[f"measures.{kind}"] = {"code": from_anywhere(given), **own}
        elif MEASURES[kind].default_for == "none":
            own = settings.pop(kind, {})
            changes[kind] = {name: dict(own) for name in corpora or ["pku"]}
    if unknown := settings.keys() - {*MEASURES, "features"}:
        raise WordprobeError(f"settings: '{min(unknown)}' is not among the measures.")
    return study_text("inspect", changes, settings)


def _name_in_memory(model: Any) -> str:
    from wordprobe.models.in_memory import InMemory

    return InMemory.of(model, Loading()).name


def _located(text: str) -> str:
    return from_anywhere(text) if names_path(text, SourceFinder()) else text


def _prepared(plan: Plan, name: str, is_study: bool) -> PreparedCorpus:
    """Read a corpus, and say which of its sentences will be scored."""
    keys = plan.params.corpus[name]
    prepared = prepare_corpus(keys, plan.params.seed, plan.finder)
    if {"probe", "gaps"} - set(plan.params.skip):  # before the long work
        require_trainable(Gold(prepared.splits["train"]), describe(keys.train[0]))
    if keys.regions:  # all of which are scored
        tell_notes("the stimuli", Notes(prepared.summary.notes))
    elif not is_study:
        summary, source = prepared.summary, Path(describe((keys.test or keys.train)[0])).name
        how = "are from" if keys.test else "were set aside from"
        count = summary.counts["test"]["sentences"]
        scored = f"The {count:,} test sentences {how} {source}."
        notice(f"{summary.budget}{counted(summary.notes)}. {scored}")
    return prepared


def _needs_no_weights(plan: Plan) -> bool:
    kinds = {job.kind for job in plan.jobs.values()} - KINDS.keys()
    return all(kind in MEASURES and MEASURES[kind].uses == "tokenizer" for kind in kinds)


def _owner(command: str, plan: Plan, checkpoint: Checkpoint | None) -> Owner:
    """Another seed or budget replaces a folder's results. Another model or text does not."""
    files = {}
    for name in plan.params.corpora:
        keys, prefix = plan.params.corpus[name], "" if name == OWN_CORPUS else f"{name}."
        # Where nothing is fit, the other files only tune a threshold or a baseline.
        for split in ("train", "dev", "test") if keys.train else ("test",):
            if hashes := [plan.finder.checksum(source) for source in getattr(keys, split)]:
                files[prefix + split] = "+".join(hashes)
    if checkpoint is None:  # a training is the same one when it has more checkpoints
        first = next(iter(plan.params.further_models))
        return Owner(command=command, model=digest(entry_of(first)), corpus=digest(files))
    hashes_of_model = checkpoint.setup_hashes() if _needs_no_weights(plan) else checkpoint.hashes
    return Owner(command=command, model=digest(hashes_of_model), corpus=digest(files))


@contextmanager
def _unfinished(out: Path, keeps_results: bool) -> Iterator[Path]:
    """A folder that survives a kill or Ctrl-C, but no failure, as its vectors can reveal text.

    With `keeps_results`, the jobs that had finished survive that too. They hold no vectors.
    """
    try:
        yield out / UNFINISHED
    except Exception:
        held = {path.parent for path in (out / UNFINISHED).glob(f"*/{RECEIPT}") if keeps_results}
        for path in set((out / UNFINISHED).glob("*")) - held if held else [out / UNFINISHED]:
            remove(path)
        raise
    remove(out / UNFINISHED)


def _earlier_results(earlier: Path, plan: Plan, work: Path) -> list[Path]:
    """Keep the results of the folder's last run, if it had this device and these libraries."""
    try:
        lineage = Lineage.load(earlier / layout.LINEAGE)
        found = recorded_checkpoints(lineage.further_models)
        before = Plan.read(SourceFinder(earlier, earlier), False, found)
    except WordprobeError:
        return []
    versions = next(iter(lineage.stages.values())).versions
    is_alike = all(versions.get(name, now) == now for name, now in core_versions().items())
    if not is_alike or before.params.compute != plan.params.compute:
        return []
    keep_finished(earlier, before.measure_jobs, work / layout.FINISHED.name)
    if (earlier / PLACES).is_dir():
        link_or_copy(earlier / PLACES, plan.root / PLACES)
    return [work / layout.FINISHED.name]


def _record_inputs(
    runner: Runner, corpora: dict[str, PreparedCorpus], checkpoints: dict[str, Checkpoint]
) -> dict[str, Provenance]:
    """The jobs of the models and the corpora. They copy nothing, and say what they were given."""
    params, recorded, made_by = runner.plan.params, {}, running_code()
    for planned in (job for job in runner.plan.jobs.values() if job.kind in KINDS):
        started, origin = time.monotonic(), planned.origin
        job = make_job(params, origin, runner.root, runner.work, runner.plan.finder)
        if origin.model:
            checkpoint = checkpoints[origin.model]
            result: Any = describe_model(job, checkpoint, params.source_of(origin.model).name)
        else:
            result = describe_corpus(job, corpora[origin.corpus])
        result.save(runner.root / origin.result)
        # No hash shows all that a hook does, so such a run is like no other.
        unique = dict.fromkeys(job.contents, uuid4().hex)
        known = (
            unique if origin.model and getattr(checkpoint, "is_altered", False) else job.contents
        )
        outputs = {
            path: runner.hash_of(path) if (runner.root / path).exists() else known[path]
            for path in planned.outputs
        }
        if origin.model and _is_in_memory(checkpoint):
            job.contents = unique
        recorded[planned.name] = runner.record(planned, receipt_of(job, made_by, started), outputs)
    return recorded


def _measure(
    runner: Runner,
    request: Request,
    name: str,
    model: ModelLike,
    checkpoint: Checkpoint,
    corpora: dict[str, PreparedCorpus],
    out: Path,
) -> Iterator[tuple[PlannedJob, Provenance]]:
    """Run all the measures of one model, and yield as each one ends."""
    plan = runner.plan

    def adapt(job: Job) -> None:
        if not runner.open.model and job.origin.model and not _needs_no_weights(plan):
            runner.open.model = open_model(
                model, request.model_choice.device, **checkpoint.loading.model_dump()
            )
        job.checkpoint = job.parent = (
            runner.open.model.checkpoint if runner.open.model else checkpoint
        )
        job.given_corpus, job.is_alone = corpora[job.origin.corpus].corpus, not request.is_study
        job.model_name = plan.params.source_of(name).name if checkpoint.revision else None
        if request.keeps_passes and not _is_in_memory(checkpoint):
            texts = [[s.text for s in part] for part in job.corpus.splits.values()]
            fed = [checkpoint.hashes, checkpoint.loading.model_dump(), texts]
            job.unfinished = out / PASSES / digest([fed, plan.stamp(jobs[0].stamps[0])])
        if request.has_page and job.origin.model:
            notice(f"Measuring {plan.params.display_name(name)}: `{job.origin.kind}`.")

    jobs = [job for job in plan.measure_jobs if (job.origin.model or BASE) == name]
    runner.open, runner.adapt = OpenModel(is_given=True), adapt
    yield from zip(jobs, runner.run_each(jobs), strict=True)
    runner.open = OpenModel()  # or two models would be held at once


def _is_in_memory(checkpoint: Checkpoint) -> bool:
    return hasattr(checkpoint, "network")


def _in_memory(plan: Plan, models: dict[str, ModelLike]) -> dict[str, str]:
    """By job, what it was given that no file holds."""
    found = {}
    for job in plan.jobs.values():
        if job.kind == "snapshot" and not is_path(models[job.origin.model]):
            found[job.name] = f"the model {plan.params.display_name(job.origin.model)}"
        for source in plan.params.corpus[job.origin.corpus].sources if job.kind == "corpus" else ():
            if source.path in plan.finder.given:
                found[job.name] = describe(source)
    return found
