"""Every command that computes leaves one kind of folder, which every reader opens."""

import importlib
import json
import re
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import frozen
import pandas
import pytest
import toy
import transformers

import wordprobe
from wordprobe.runs import kinds
from wordprobe.runs.code import PACKAGE

pytestmark = pytest.mark.xdist_group("runs")

NO_CURVE = {"gaps": {"curve": {"sizes": [], "ngram_sizes": []}}}
ERASURE = {"layers": [2], "characters": {"train": 400}}
OWN = """
import wordprobe

def compute(model, corpus):
    scores = wordprobe.Scores.on(corpus.test, "Lengths")
    scores.add("all", "words", [len(s.words) for s in corpus.test], [len(s) for s in corpus.test])
    return scores
"""
# Each command's arguments, the file that the manual names, and whether it leaves probes.
WRITERS = {
    "inspect": (["inspect", "bert", "train", "--max-chars", 600], "report.html", True),
    "tags": (["probe", "train"], "scores.csv", True),
    "gaps": (["probe", "train", "--readout", "gap"], "scores.csv", True),
    "attention": (["attention", "test"], "heads.csv", False),
    "tokens": (["tokens", "test"], "tokens.csv", False),
    "steer": (["steer", "train"], "steering.csv", False),
    "knockout": (["knockout", "test"], "knockout.csv", False),
    "induce": (["induce", "test", "--threshold", 1], "scores.csv", False),
    "surprisal": (["surprisal", "test"], "surprisal.csv", False),
    "measure": (["measure", "floors", "train"], "cells.csv", False),
    "own": (["measure", "own.py", "train"], "cells.csv", False),
}


@pytest.fixture(scope="module")
def desk(tmp_path_factory, models):
    folder = tmp_path_factory.mktemp("runs")
    for name, (count, seed) in {"train": (150, 0), "test": (30, 2)}.items():
        (folder / name).write_text(toy.as_tagged(frozen.noisy(count, seed)))
    (folder / "own.py").write_text(OWN)
    for name in ("bert", "gpt2"):
        shutil.copytree(models[name], folder / name)
    return folder


@pytest.fixture(autouse=True)
def at_the_desk(desk, monkeypatch):
    monkeypatch.chdir(desk)


@pytest.fixture
def computed(monkeypatch):
    """The kinds of job that are computed from here on, and how often a network is loaded."""
    seen = SimpleNamespace(kinds=[], loads=0)
    load = transformers.PreTrainedModel.from_pretrained.__func__

    def run_job(job, *arguments):
        seen.kinds.append(job.origin.kind)
        kinds.run_job(job, *arguments)

    def counted_load(*arguments, **options):
        seen.loads += 1
        return load(*arguments, **options)

    monkeypatch.setattr("wordprobe.runs.running.run_job", run_job)
    monkeypatch.setattr(transformers.PreTrainedModel, "from_pretrained", classmethod(counted_load))
    return seen


def measures_among(computed):
    return sorted(kind for kind in computed.kinds if kind not in kinds.KINDS)


def numbers(cells):
    return cells[["value", "low", "high"]].sort_index()


def assert_same(first, second):
    pandas.testing.assert_frame_equal(numbers(first), numbers(second), atol=1e-4)


@pytest.mark.parametrize("writer", WRITERS)
def test_every_reader_opens_every_writers_folder(writer, tmp_path, cli, computed, undrawn):
    command, export, has_probes = WRITERS[writer]
    out, record, project = (tmp_path / name for name in ("out", "record", "project"))
    command = [*command, *["--model", "bert"] * (writer != "inspect"), "--out", out]
    cli(*command)
    assert (out / export).stat().st_size

    cells = wordprobe.read_cells(out)
    measured = cells[~cells["table"].isin(["data", "overlap"])].dropna(subset="value")
    cell = measured.index[-1]
    assert wordprobe.trace_cell(cell, study=out)["value"] == cells.loc[cell, "value"]
    assert all("<svg" in figure for figure in wordprobe.figures(out).values())
    assert wordprobe.verify(study=out)
    assert wordprobe.verify(cell, recompute=True, study=out, trust_remote_code=True)
    cli("draw", out, "--out", tmp_path / "drawn")
    assert (tmp_path / "drawn/tables.md").stat().st_size

    cli("publish", record, "--study", out)
    assert wordprobe.verify(study=record)
    assert_same(wordprobe.read_cells(record), cells)
    published = "".join(p.read_text(errors="ignore") for p in record.rglob("*") if p.is_file())
    assert str(Path.cwd()) not in published and not list(record.rglob("*.parquet"))
    assert not [s for s in frozen.noisy(150) if len(s) > 8 and s.text in published]

    if has_probes:
        assert len(wordprobe.compare([out, record], out=tmp_path / "compared"))
        assert len(wordprobe.probe_errors(out, include_correct=True))
        assert "".join(wordprobe.segment(["我喜欢猫"], out)).replace(" ", "") == "我喜欢猫"
    for no_run in tmp_path.glob("[dc]*ed"), tmp_path.glob("drawn"):
        assert not [path for folder in no_run for path in folder.rglob("lineage.json")]

    computed.kinds.clear()
    cli(*command)
    cli("init", project, "--from", out)
    toy.run_here(project)
    assert measures_among(computed) == []
    assert_same(wordprobe.read_cells(project).loc[cells.index], cells)


def test_an_edited_result_or_a_changed_corpus_fails_to_verify(tmp_path, cli):
    corpus = shutil.copyfile("train", tmp_path / "corpus")
    wordprobe.run(["floors"], "bert", corpus, tmp_path / "out")
    (result,) = (tmp_path / "out").rglob("results/**/floors.json")
    written = result.read_text()
    result.unlink()
    result.write_text(written + " ")
    assert "floors" in cli("verify", "--study", tmp_path / "out", status=1)
    result.write_text(written)
    assert wordprobe.verify(study=tmp_path / "out")
    corpus.write_text(corpus.read_text() + "猫/n\n")
    assert "corpus" in cli("verify", "--study", tmp_path / "out", status=1)


def test_what_was_only_in_memory_cannot_be_recomputed(tmp_path, cli):
    lines = wordprobe.corpus_sentences("train")
    pair = (
        transformers.AutoModel.from_pretrained("bert"),
        transformers.AutoTokenizer.from_pretrained("bert"),
    )
    for name, (model, corpus) in {"text": ("bert", lines), "model": (pair, "train")}.items():
        run = wordprobe.run(["probe"], model, corpus, tmp_path / name)
        assert wordprobe.verify(study=run) and run.trace("probe/own/1")["value"] > 0
        said = cli("verify", "probe/own/1", "--recompute", "--study", tmp_path / name, status=2)
        assert "only in memory" in said
        assert "only in memory" in cli("init", "new", "--from", tmp_path / name, status=2)
    assert not Path("new").exists()


def test_another_seed_replaces_a_folders_results_and_another_corpus_does_not(tmp_path):
    first, second = (
        wordprobe.run(["floors"], "bert", "train", tmp_path, seed=n).cells for n in (0, 1)
    )
    assert not numbers(first).equals(numbers(second))
    with pytest.raises(wordprobe.WordprobeError, match="another corpus"):
        wordprobe.run(["floors"], "bert", "test", tmp_path)


def test_a_named_command_equals_run_with_stated_settings(capsys):
    corpus = {"own": {"train": "train", "test": "test"}}
    cells = wordprobe.run(["probe", "gaps", "steering"], "bert", corpus, settings=NO_CURVE).cells
    for table, column, ids in (
        (wordprobe.train_probes("train", "test", model="bert"), "f1", "layers/base/own/{}"),
        (
            wordprobe.train_probes("train", "test", model="bert", readout="gap"),
            "bits",
            "gaps/base/own/{}/bits",
        ),
        (wordprobe.steer("train", "test", model="bert"), "effect", "steering/base/own/{}"),
    ):
        expected = cells["value"][map(ids.format, table["layer"])]
        assert table[column].tolist() == pytest.approx(expected.tolist(), abs=1e-3)

    capsys.readouterr()
    table = wordprobe.knock_out("train", model="bert")
    assert "test sentences are from train" in "".join(capsys.readouterr())
    settings = {"knockout": {"characters": None}}
    cells = wordprobe.run(["knockout"], "bert", {"own": {"test": "train"}}, settings=settings).cells
    expected = [cells["value"][f"knockout/base/own/{n}to{n}/within"] for n in (1, 2, 3)]
    assert table["within"].tolist() == pytest.approx(expected, abs=1e-3)
    wordprobe.run_measure("knockout", "train", model="bert")
    assert "test sentences were set aside from train" in "".join(capsys.readouterr())


def test_a_further_model_is_loaded_once_and_a_change_recomputes_only_its_own_jobs(
    tmp_path, computed, undrawn
):
    wordprobe.init_project(tmp_path, preset="inspect", model="bert", corpus="train")
    changes = {
        "further_models": {"decoder": {"name": str(Path("gpt2").resolve())}},
        "corpus.other": {"train": str(Path("test").resolve())},
        "corpora": ["own", "other"],
        "gaps.curve": NO_CURVE["gaps"]["curve"],
    }
    toy.edit_params(tmp_path, changes)
    toy.run_here(tmp_path, "check", "snapshot", "corpus")
    with chdir(tmp_path):
        project = toy.Project.load()
        assert all(project.jobs_of(stage) for stage in project.pipeline.values() if stage.computes)
        computed.loads = 0
        toy.run_stage(project, project.pipeline["further_measures@decoder"])
    assert computed.loads == 1
    assert measures_among(computed) == sorted(
        ["probe", "gaps", "steering", "new_words", "tokens"] * 2
    )

    toy.run_here(tmp_path)
    computed.kinds.clear()
    toy.edit_params(tmp_path, {"steering.sites": 50})
    toy.run_here(tmp_path, "check", "measures", "report")
    assert measures_among(computed) == ["steering"] * 4

    computed.kinds.clear()
    third = {"train": str(Path("train").resolve()), "characters": {"train": 500}}
    toy.edit_params(tmp_path, {"corpus.third": third, "corpora": ["own", "other", "third"]})
    toy.run_here(tmp_path, "check", "corpus", "features", "measures")
    assert computed.kinds.count("gaps") == computed.kinds.count("steering") == 2


def test_the_folder_of_a_built_in_measure_runs_as_a_users(tmp_path):
    copy = shutil.copytree(PACKAGE / "measures/erasure", tmp_path / "my_erasure")
    ours = wordprobe.run(["erasure"], "bert", "train", settings={"erasure": ERASURE})
    mine = wordprobe.run([copy], "bert", "train", tmp_path / "out", settings={copy.name: ERASURE})
    assert ours.cells.index.str.startswith("erasure/").sum() == 3
    assert_same(mine.cells, ours.cells)
    assert mine.figures().keys() == ours.figures().keys() != set()
    assert wordprobe.verify(study=mine)


@pytest.mark.parametrize(
    ("measure", "pattern", "commands"),
    [
        ("erasure", "erasure", ()),
        ("knockout", "knock_?out", ("api/measuring.py", "cli/app.py", "__init__.py")),
        ("induce", "induce", ("api/measuring.py", "cli/app.py", "__init__.py")),
    ],
)
def test_a_measure_is_named_in_its_folder_and_the_list(measure, pattern, commands):
    naming = {
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        if re.search(pattern, path.read_text(), re.IGNORECASE)
    }
    elsewhere = {name for name in naming if not name.startswith(f"measures/{measure}/")}
    assert "views/listing.py" in elsewhere
    assert elsewhere <= {"views/listing.py", "migrations.py", *commands}


RESUMING = """
import os
import numpy as np
import wordprobe

def compute(model, corpus, context):
    def words():
        print("counting words")
        return {"words": np.array([len(sentence.words) for sentence in corpus.test])}

    counts = (context.cache / "counts").arrays(words)["words"]
    if os.environ.get("INTERRUPT"):
        raise KeyboardInterrupt
    scores = wordprobe.Scores.on(corpus.test, "Lengths")
    scores.add("all", "words", counts, [len(sentence) for sentence in corpus.test])
    scores.judge("Are most words short?", "all", "words", above=ABOVE)
    return scores
"""


@pytest.mark.parametrize(("above", "answer"), [(50, "Yes"), (99, "Not shown")])
def test_a_users_measure_resumes_and_gives_a_verdict(tmp_path, monkeypatch, capsys, above, answer):
    code, out = tmp_path / "lengths.py", tmp_path / "out"
    code.write_text(RESUMING.replace("ABOVE", str(above)))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setenv("INTERRUPT", "1")
        wordprobe.run_measure(code, "train", out, model="bert")
    assert "counting words" in capsys.readouterr().out
    wordprobe.run_measure(code, "train", out, model="bert")
    said = "".join(capsys.readouterr())
    assert "counting words" not in said and f"Are most words short? {answer}" in said
    assert json.loads(next(out.rglob("results/**/lengths.json")).read_text())["scores"]


READING = """
import os
import numpy as np
import wordprobe
def compute(model, corpus, context):
    value = (context.cache / "value").arrays(lambda: {"x": np.array(float(READ))})["x"]
    if "INTERRUPT" in os.environ:
        raise KeyboardInterrupt
    scores, counts = wordprobe.Scores.on(corpus.test, "Mine"), np.ones(len(corpus.test))
    scores.add("all", "x", value * counts, counts, unit="ratio")
    counts[1:] = 0
    scores.add("rare", "x", value * counts, counts, unit="ratio")
    scores.judge("In all?", "all", "x"), scores.judge("In one?", "rare", "x")
    return scores
"""


def value_of(code, out):
    return wordprobe.run_measure(code, "train", out, model="bert")["value"].iloc[0]


@pytest.mark.parametrize("meanwhile", [1, 3])
def test_what_interrupted_work_had_read_is_still_watched(tmp_path, monkeypatch, meanwhile):
    code, out, file = (tmp_path / name for name in ("mine.py", "out", "value"))
    code.write_text(READING.replace("READ", f"open({str(file)!r}).read()"))
    file.write_text("3")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setenv("INTERRUPT", "1")
        value_of(code, out)
    if meanwhile != 3:
        file.write_text(str(meanwhile))
    assert value_of(code, out) == meanwhile
    file.write_text("9")
    assert not wordprobe.verify(study=out) and value_of(code, out) == 9


def test_a_module_that_the_caller_has_imported_is_read_anew(tmp_path, monkeypatch, capsys):
    (library := tmp_path / "library").mkdir()
    file, code = tmp_path / "value", tmp_path / "mine.py"
    (library / "lexicon.py").write_text(f"VALUE = open({str(file)!r}).read()")
    code.write_text(READING.replace("READ", "__import__('lexicon').VALUE"))
    file.write_text("1")
    monkeypatch.syspath_prepend(library)
    callers = importlib.import_module("lexicon")
    assert value_of(code, tmp_path / "out") == 1
    file.write_text("22")
    assert value_of(code, tmp_path / "out") == 22
    assert sys.modules.pop("lexicon") is callers
    said = capsys.readouterr().err
    assert "In all? Yes" in said and "In one? No verdict" in said


def test_an_edited_export_fails_verify_and_is_not_used(tmp_path):
    for layer in (1, 2):
        wordprobe.train_probes("train", out=tmp_path / str(layer), model="bert", layers=[layer])
    for name in ("scores.csv", "probes.safetensors"):
        (tmp_path / "1" / name).unlink()
        shutil.copyfile(tmp_path / "2" / name, tmp_path / "1" / name)
    failures = wordprobe.verify(study=tmp_path / "1").failures
    assert {cause.split()[0] for cause in failures} == {"scores.csv", "probes.safetensors"}
    with pytest.raises(wordprobe.WordprobeError, match="not as wordprobe wrote it"):
        wordprobe.segment("猫看书", tmp_path / "1")
