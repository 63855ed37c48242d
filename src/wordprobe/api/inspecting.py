"""A first answer about a model, with no project: a study's own jobs, cells and report."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.api.measuring import keep_probes
from wordprobe.api.models import ModelLike, checkpoint_of, name_of, open_model
from wordprobe.api.outputs import Owner, given_job, output_folder, work_folder
from wordprobe.api.text import StrPath, Text, as_sources, budget, is_path
from wordprobe.corpora.splits import prepare_corpus
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job, Origin
from wordprobe.keys import BASE, Params
from wordprobe.layout import CARD_FILE, PREDICTIONS_FILE, WEIGHTS_FILE
from wordprobe.libraries import imported_versions
from wordprobe.models.settings import PAPER_MODEL, Loading, Snapshot, TokenChoice
from wordprobe.privacy import public_text
from wordprobe.progress import notice
from wordprobe.project.code import code_hashes, running_code
from wordprobe.project.kinds import flatten, job_settings, kind_of, resolved_settings, run_job
from wordprobe.project.params import parse_params, parse_yaml, validated
from wordprobe.project.reading import cell_frame
from wordprobe.project.stamps import entries_of, source_hashes
from wordprobe.project.starting import study_text
from wordprobe.report.files import cell_row
from wordprobe.report.page import render_page
from wordprobe.report.study import Study
from wordprobe.report.terminal import print_findings
from wordprobe.scores.words import Gold, require_trainable
from wordprobe.storage import Frame, as_csv, digest, write_text
from wordprobe.views.listing import BUDGETS, make_cells, make_page

# The kinds of job that each model gets, with what is said as they start.
STEPS = {"tokens": "", "further_probes": "probing each layer", "steering": "steering"}
FILES = [WEIGHTS_FILE, PREDICTIONS_FILE, CARD_FILE, "cells.csv", "report.html"]


def inspect_model(
    model: ModelLike = PAPER_MODEL,
    corpus: Text | None = None,
    out: StrPath | None = None,
    *,
    also: Sequence[ModelLike] = (),
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    overwrite: bool = False,
) -> Frame:
    """Print whether a model knows words, in which layers, and whether it uses them.

    Writes `report.html`, the gap probes, and `cells.csv`, which it returns as `read_cells` would.
    The corpus and the budgets are the default run's. `also` has more models, for a leaderboard.
    """
    if not isinstance(also, list | tuple) or not all(
        is_path(m) or type(m) in (tuple, list) for m in also
    ):
        raise WordprobeError("Give `also` as a list, such as [name, (network, tokenizer)].")
    reading: dict[str, Any] = {"trust_remote_code": trust_remote_code, "tokens": tokens}
    reading |= {"start_token": start_token, "start_with": start_with}
    loading, models = validated(Loading, reading), [model, *also]
    keys, finder = as_sources((corpus, None, None), format, encoding, max_chars)
    checkpoints = [checkpoint_of(given, loading) for given in models]
    names = list(map(name_of, models, checkpoints))
    source = keys.get("train", {"path": None})
    text = study_text("inspect", names, source, loading, budget(max_chars), seed)
    params = parse_params(parse_yaml(text, "inspect"))
    ((name, corpus_keys),) = params.corpus.items()
    prepared = prepare_corpus(corpus_keys, seed, finder)
    require_trainable(Gold(prepared.splits["train"]), source["path"] or name)
    words = digest([sentence.words for sentence in prepared.raw])
    whose = Owner(command="inspect", model=digest(checkpoints[0].hashes), corpus=words)
    code = {kind: digest(code_hashes(entries_of(kind))) for kind in (*STEPS, "floors", "corpus")}

    with (
        output_folder(out, FILES, whose, overwrite) as scratch,
        work_folder(scratch, checkpoints, [text, words, code]) as root,
    ):
        stages = _Stages(params, name, code, source_hashes(corpus_keys.sources, finder))
        prepared.summary.save(root / layout.result("corpus", name))
        for key, given, shown in zip([BASE, *params.further_models], models, names, strict=True):
            opened = open_model(given, device, trust_remote_code, tokens, start_token, start_with)
            for kind in ("floors",) * (key == BASE) + tuple(STEPS):
                origin = Origin(kind, model="" if kind == "floors" else key, corpus=name)
                stages.run(job := given_job(origin, root, opened, prepared.corpus), shown)
            if key == BASE:
                keep_probes(job, layout.gap_probes(BASE, name), shown, scratch)
            del opened, job  # or two would be held at once
        study = Study(params, list(stages.names), root, BUDGETS, {name: prepared.corpus})
        cells = make_cells(study)
        rows = [cell_row(study, cell, stages.fingerprint(cell.origins)) for cell in cells]
        outline = {"cells": {row["cell"]: [row["fingerprint"]] for row in rows}} | stages.outline()
        page = make_page(study, cells, stages.code, outline, shows_corpus=True)
        write_text(scratch / "cells.csv", as_csv(rows))
        write_text(scratch / "report.html", render_page(page))
        where = [] if out is None else [f"The report is {Path(out, 'report.html')}."]
        command = _init_command(models, corpus, source, loading, max_chars, seed)
        print_findings(page, [*where, f"To track this study in a project: {command}"])
    return cell_frame(rows)


class _Stages:
    """Runs the jobs, and keeps what made each result, as a project's lineage does."""

    def __init__(
        self, params: Params, corpus: str, code: dict[str, str], files: dict[str, str]
    ) -> None:
        self._params, self._code, self._files = params, code, files
        self.code = str(running_code())
        self.names: dict[Origin, str] = {}  # of the stage that gives each result
        self._described: dict[str, dict[str, Any]] = {}
        self._models: dict[str, str] = {}  # by stage
        self._runs: dict[str, list[str]] = {}  # the stages of each fingerprint
        self._corpus = self._describe(Origin("corpus", corpus=corpus), {"sources": files})

    def run(self, job: Job, name: str) -> None:
        origin, checkpoint = job.origin, job.checkpoint
        if step := STEPS.get(origin.kind):
            notice(f"{self._params.display_name(origin.model)}: {step}.")
        run_job(job, job_settings(origin, self._params))
        facts: dict[str, Any] = {"device": job.device, "versions": imported_versions()}
        if origin.model:
            name, revision = public_text(name), checkpoint.revision
            snapshot = Origin("snapshot", model=origin.model)
            stored = Snapshot(name=name, revision=revision, sha256=checkpoint.hashes)
            stored.save(job.root / snapshot.result)
            facts |= {"sources": checkpoint.hashes, "precision": checkpoint.loading.precision}
        stage = self._describe(origin, facts)
        if origin.model:
            self.names[snapshot] = stage
            self._models[stage] = name + (f", revision {revision}" if revision else "")

    def _describe(self, origin: Origin, facts: dict[str, Any]) -> str:
        stage = f"{origin.kind}@{'-'.join(origin.arguments)}"
        settings = flatten(resolved_settings(origin, self._params))
        settings.pop("precision", None)  # a network in memory has its own
        self._described[stage] = {"params": settings, "code": self._code[origin.kind]} | facts
        for kind in (origin.kind, *kind_of(origin.kind).stands_for):
            self.names[origin._replace(kind=kind)] = stage
        return stage

    def fingerprint(self, origins: Sequence[Origin]) -> str:
        stages = list(dict.fromkeys([*(self.names[origin] for origin in origins), self._corpus]))
        # What else this process has imported is no part of a result.
        found = digest([self._described[stage] | {"versions": None} for stage in stages])
        self._runs[found] = stages
        return found

    def outline(self) -> dict[str, Any]:
        runs = {
            fingerprint: {
                "models": list(dict.fromkeys(self._models[s] for s in chain if s in self._models)),
                "files": list(self._files),
                "code": [self.code],
                "chain": chain,
            }
            for fingerprint, chain in self._runs.items()
        }
        return {"runs": runs, "stages": self._described}


def _init_command(
    models: list[ModelLike],
    corpus: Text | None,
    source: dict[str, Any],
    loading: Loading,
    max_chars: int | None,
    seed: int,
) -> str:
    """What is in memory must be saved first, and stands there in capitals."""
    model, *others = (str(given) if is_path(given) else "FOLDER" for given in models)
    words = ["wordprobe", "init", "DIR", "--model", model]
    flags = [("also", name) for name in others]
    if corpus is not None:
        flags.append(("corpus", str(corpus) if is_path(corpus) else "FILE"))
    flags += [(key, source[key]) for key in ("format", "encoding") if source.get(key)]
    flags += [(key, str(n)) for key, n in (("max-chars", max_chars), ("seed", seed)) if n]
    flags += [("tokens", loading.tokens)] * (loading.tokens != "auto")
    flags += [("start-with", loading.start_with)] if loading.start_with else []
    words += [word for key, value in flags for word in (f"--{key}", value)]
    words += ["--no-start-token"] * (not loading.start_token)
    return shlex.join(words + ["--trust-remote-code"] * loading.trust_remote_code)
