"""Lineage, and each kind of tampering."""

import json
import re
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest
import toy
from toy import replace

import wordprobe
from wordprobe.project import audit
from wordprobe.runs.hashes import output_hash
from wordprobe.runs.provenance import Lineage
from wordprobe.storage import as_csv, digest, file_hash


def edit_cell(cell):
    rows = toy.cells(Path())
    rows[cell]["value"] = "99.9"
    Path("metrics/cells.csv").write_text(as_csv(list(rows.values())))
    return rows[cell]


def test_an_untouched_project_passes(project, cli):
    assert (
        f"Cells verified: {len(toy.cells(project))}. Artifacts absent, and so unchecked: 0"
        in cli("verify")
    )


def test_a_fresh_clone_traces_and_verifies(reproduced, tmp_path, monkeypatch, cli):
    toy.shell(tmp_path, "git", "clone", reproduced[0], "clone")
    monkeypatch.chdir(tmp_path / "clone")
    found = wordprobe.verify()
    assert found.ok and "models/_wordprobe/pos" in found.absent
    trace = json.loads(cli("lineage", "reprobe/pos/delta", "--json"))
    assert set(trace["stages"]) == {
        *("reprobe@pos-toy", "tuned_features@pos-toy", "finetune@pos", "prepare_task@pos"),
        *("probe@toy", "features@toy", "prepare_corpus@toy", "snapshot", "overlap@pos-toy"),
    }
    assert trace["stages"]["prepare_corpus@toy"]["sources"] == {
        "toy.txt": file_hash(Path("toy.txt"))
    }
    assert trace["fingerprint"] == toy.cells(Path())["reprobe/pos/delta"]["fingerprint"]
    screen, full = (cli("lineage", "reprobe/pos/delta", *more) for more in ([], ["--full"]))
    assert "task.pos.training: steps = 6, " in screen and len(screen.splitlines()) < 30
    assert "task.pos.training.steps = 6" in full and "versions: " in full
    assert not any(unused in full for unused in ("probe.paper", "entity_tags", "masking"))
    assert "Did you mean reprobe/pos/delta" in cli("lineage", "reprob/pos/dleta", status=2)
    assert "Recomputed as" in cli(
        "verify", "reprobe/pos/delta", "--recompute", "--tolerance", "0.001"
    )
    assert not Path("models").exists()


TAMPERING = {
    "metrics/cells.csv was edited": lambda: edit_cell("reprobe/pos/toy"),
    "metrics/lineage.json was edited": lambda: replace("metrics/lineage.json", '"cpu"', '"H100"'),
    "metrics/tables.md is missing": lambda: Path("metrics/tables.md").unlink(),
    "figures/layers_toy.svg is missing": lambda: shutil.rmtree("metrics/figures"),
    "metrics/tables.tex was edited": lambda: replace("metrics/tables.tex", "(pos)", "(ner)"),
    "probe/pos/toy.json is edited": lambda: replace(
        "data/results/probe/pos/toy.json", '"value":', '"value":1'
    ),
    "parameter task.pos.training.steps": lambda: toy.edit_params(
        Path(), {"task.pos.training.steps": 9}
    ),
    "parameter reprobe": lambda: toy.edit_params(Path(), {"reprobe": []}),
    "the input toy.txt has changed": lambda: replace("toy.txt", "猫", "书"),
    "models/_wordprobe/pos is edited or corrupt": lambda: Path(
        "models/_wordprobe/pos/model.safetensors"
    ).write_text("x"),
}


@pytest.mark.parametrize("cause", TAMPERING)
def test_tampering_is_caught(project, cli, cause):
    TAMPERING[cause]()
    assert cause in cli("verify", status=1)
    assert "FAILED reprobe/pos/toy" in cli("verify", "reprobe/pos/toy", status=1)


def test_changed_code_is_stale_and_recomputing_tests_it(project, package, cli):
    replace(package / "tuning/loop.py", "NORM = 1.0", "NORM = 2.0")
    found = wordprobe.verify()
    cause = "the module tuning/loop.py has changed"
    assert (
        found.stale == list(found.failures) == [f"finetune@{t}: {cause}" for t in ("pos", "mood")]
    )
    assert wordprobe.verify("probe/toy/1") and "stale: " in cli("verify", status=1)
    output = cli("verify", "task/mood/accuracy", "--recompute")
    assert "tested today's code" in output and "Recomputed as" in output
    toy.edit_params(project, {"task.mood.training.steps": 2})  # which would be another question
    assert "steps has changed" in cli("verify", "task/mood/accuracy", "--recompute", status=1)


def test_recomputing_catches_code_that_moves_a_number(project, package, monkeypatch):
    replace(package / "measures/floors/compute.py", "REACH = 2", "REACH = 0")
    monkeypatch.setattr("wordprobe.measures.floors.compute.REACH", 0)
    found = wordprobe.verify("floor/toy/ngram", recompute=True)
    assert "recomputing gives" in next(iter(found.failures)) and not found.stale


def test_recomputing_checks_the_interval_too(project, monkeypatch):
    monkeypatch.setattr("wordprobe.scores.intervals.DRAWS", 3)
    (cause,) = wordprobe.verify("floor/toy/commonest", recompute=True).failures
    assert "bound, not" in cause


def test_comments_and_wording_leave_nothing_to_compute(project, package):
    for path in package.rglob("*.py"):
        path.write_text(f"# A comment.\n\n{path.read_text()}".replace('"""', '"""So: ', 1))
    replace(package / "measures/tags/view.py", "the test sentences", "held-out sentences")
    replace(package / "measures/attention/view.py", "Best heads", "The best heads")
    replace(package / "measures/attention/view.py", "darker is", "a darker line is")
    replace(package / "report/grids.py", "Square brackets", "Brackets")
    assert wordprobe.plan().empty and wordprobe.verify()


def test_defaults_are_recorded_and_part_of_the_fingerprint(project, cli):
    tuning = Lineage.load(Path("metrics/lineage.json")).stages["finetune@pos"]
    assert "warmup" not in tuning.params["task.pos.training"]
    shown = wordprobe.trace_cell("task/pos/f1")["stages"]["finetune@pos"]["params"]
    assert (shown["task.pos.training.warmup"], shown["task.pos.training.weight_decay"]) == (
        0.1,
        0.01,
    )
    toy.edit_params(project, {"task.pos.training.warmup": 0.1})
    assert wordprobe.verify()
    for warmup in (0.1, 0.2):
        toy.edit_params(project, {"task.pos.training.warmup": warmup})
        cli("stage", "check"), cli("stage", "finetune", "pos")
        made = json.loads(Path("data/provenance/finetune/pos.json").read_text())
        assert (made["fingerprint"] == tuning.fingerprint) == (warmup == 0.1)


def test_the_lineage_starts_with_the_model_and_the_commit(project, models, cli):
    head = "\n".join(cli("lineage", "reprobe/pos/delta").splitlines()[:8])
    commit = Lineage.load(Path("metrics/lineage.json")).stages["probe@toy"].made_by
    assert str(models["bert"]) in head and str(commit) in head
    assert str(commit) in Path("metrics/report.html").read_text()
    assert wordprobe.trace_cell("floor/toy/ngram")["model"] is None


@pytest.mark.parametrize("change", ["probe.c", "toy.txt", "linear.py"])
def test_a_stale_workspace_is_called_so(project, package, cli, change):
    assert "stale" not in cli("compare", "HEAD", "workspace")
    if change == "probe.c":
        toy.edit_params(project, {"probe.c": 1.0})
    elif change == "toy.txt":
        replace("toy.txt", "猫", "书")
    else:
        replace(package / "scores/linear.py", "= 1e-5", "= 1e-2")
    output = cli("compare", "HEAD", "workspace")
    assert "workspace is stale" in output and change in output and "HEAD is stale" not in output
    stale = wordprobe.compare(["HEAD", "metrics"]).groupby("study")["stale"].first()
    assert change in stale["metrics"] and not stale["HEAD"]
    assert change in wordprobe.trace_cell("probe/toy/1")["stale"][0]
    assert not wordprobe.trace_cell("probe/toy/1", study="HEAD")["stale"]


def test_edited_scores_are_not_compared(project, cli):
    replace("metrics/scores.json", '"twice_correct":[', '"twice_correct":[1')
    assert "scores.json was edited" in cli("compare", "HEAD", "workspace", status=2)


def test_a_commit_without_results_names_the_remedy(project, cli):
    assert "was not committed" in cli("compare", "HEAD~1", "workspace", status=2)
    assert "dvc exp list" in cli("lineage", "probe/toy/1", "--study", "nothing", status=2)


def test_other_library_versions_are_named(project, monkeypatch, cli):
    monkeypatch.setattr(audit, "installed_version", {"torch": "9.0"}.get)
    for command in ("verify", "plan"):
        assert f"other versions: torch {version('torch')} (now 9.0)" in cli(command)


def test_an_edited_report_that_was_forced_in_is_caught(project, cli):
    value = f"{float(toy.cells(project)['reprobe/pos/toy']['value']):.2f}"
    paths = [f"metrics/{name}" for name in ("tables.md", "tables.tex", "report.html")]
    for path in paths:
        replace(path, value, "99.99")
    toy.shell(project, "dvc", "commit", "--force", "report")
    assert set(wordprobe.verify().failures) == {f"{path} was edited" for path in paths}
    assert "not sent to MLflow" in cli("stage", "track", status=2)


def test_a_result_that_its_stage_did_not_write_is_refused(project, cli):
    replace("data/results/measures/base/toy/floors.json", '"value":', '"value":1')
    assert "toy/floors.json is not what measures@toy wrote" in cli("stage", "report", status=2)
    shard = next(Path("data/features/base/toy").glob("train*"))
    shard.write_bytes(shard.read_bytes()[:-1] + b"?")
    assert "is not what features@toy wrote" in cli("stage", "probe", "base", "toy", status=2)


def test_an_edit_during_a_run_is_named_and_leaves_the_report(project, cli):
    before = toy.cells(project)
    toy.edit_params(project, {"attention.characters": 999})
    for words in (["measures", "base", "toy"], ["report"]):
        output = cli("stage", *words, status=2)
        assert re.search("params.yaml.* was edited", output) and "commit -f" not in output
    assert toy.cells(project) == before


def test_a_cell_forged_in_every_committed_file_is_caught(project):
    lineage = Lineage.load(Path("metrics/lineage.json"))
    row = digest(edit_cell("probe/toy/1"))
    lineage.cells["probe/toy/1"] = lineage.cells["probe/toy/1"].model_copy(update={"row": row})
    lineage.files["metrics/cells.csv"] = output_hash(Path("metrics/cells.csv"))
    lineage.save_sealed(Path("metrics/lineage.json"))
    assert wordprobe.verify().failures == {
        "the cell does not follow from its results": ["probe/toy/1"]
    }
    shutil.rmtree("data")
    (cause,) = wordprobe.verify("probe/toy/1", recompute=True).failures
    assert "recomputing gives" in cause


@pytest.mark.parametrize("forged", ["parameter", "output"])
def test_outputs_forced_in_are_caught(project, cli, forged):
    if forged == "parameter":
        toy.edit_params(project, {"attention.characters": 9999})
        toy.run_here(project, "check")
    else:
        replace("data/results/measures/base/toy/attention.json", '"value":', '"value":1')
    toy.shell(project, "dvc", "commit", "--force", "measures@toy")
    assert "FAILED" in cli("verify", "attention/toy/1/curr", status=1)
    assert wordprobe.verify("probe/toy/1")
    assert "--force --single-item measures@toy" in cli("stage", "report", status=2)


def test_each_stage_names_the_libraries_that_it_imported(project):
    stages = wordprobe.trace_cell("reprobe/pos/toy")["stages"]
    assert stages["finetune@pos"]["versions"]["safetensors"] == version("safetensors")
    assert "transformers" not in stages["prepare_corpus@toy"]["versions"]


def test_the_libraries_of_erasure_and_lora_are_named(whole_study):
    for cell, library in {
        "erasure/base/toy/2/tags": "concept-erasure",
        "task/mood/gain": "peft",
    }.items():
        stage = next(iter(wordprobe.trace_cell(cell, study=whole_study)["stages"].values()))
        assert stage["versions"][library] == version(library)


@pytest.mark.slow
def test_any_cell_follows_from_its_own_stages_alone(crowded):
    """With two corpora and further models, of which most cells need only some."""
    records = json.loads((crowded / "metrics/lineage.json").read_text())["cells"]
    for cell in {tuple(record["stages"]): cell for cell, record in records.items()}.values():
        assert wordprobe.verify(cell, study=crowded), cell
    for cell in ("layers/xlmr/other/1", "leaderboard/toy/base/tags_f1"):
        assert wordprobe.verify(cell, recompute=True, study=crowded)
