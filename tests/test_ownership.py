"""wordprobe replaces only what it wrote: in a project, in a record, and under --out."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import toy

import wordprobe
from wordprobe.runs.hashes import output_hash
from wordprobe.runs.params import read_yaml
from wordprobe.storage import files_in


def contents(folder):
    return {name: Path(folder, name).read_bytes() for name in files_in(Path(folder))}


def write(path, text="mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_an_experiment_leaves_a_users_models_alone(project, models):
    for name in ("mine", "ner"):
        shutil.copytree(models["xlmr"], f"models/{name}")
    toy.edit_params(project, {"task.ner": read_yaml(Path("params.yaml"))["task"]["pos"]})
    changes = ["-S", "+further_models.mine={name: models/mine}", "-S", "tasks=[pos,mood,ner]"]
    toy.shell(project, "dvc", "exp", "run", *changes, "further_snapshot@mine")
    assert contents("models/mine") == contents("models/ner") == contents(models["xlmr"])
    assert contents("models/_wordprobe/mine") == contents("models/mine")


@pytest.mark.parametrize(
    ("path", "change"),
    [
        ("models/_wordprobe/random/notes.txt", {"controls": ["random"]}),
        (
            "models/_wordprobe/mine/notes.txt",
            {"further_models": {"mine": {"name": "someone/else"}}},
        ),
        ("data/features/base/other/vectors.npy", {"corpora": ["toy", "other"]}),
        ("data/results/measures/base/other/floors.json", {"corpora": ["toy", "other"]}),
        ("models/_wordprobe/pos/notes.txt", {}),
        ("models/_wordprobe/pos/model.safetensors", {}),
        ("data/stamps/mine.json", {}),
        ("metrics/figures/mine.svg", {}),
        ("metrics/tables/paper/table.tex", {}),
        ("metrics/paper/record.json", {}),
    ],
)
def test_check_refuses_an_output_that_holds_something_else(project, cli, path, change):
    cli("stage", "check")
    write(path)
    toy.edit_params(project, change)
    assert "/".join(path.split("/")[:2]) in cli("stage", "check", status=2)
    assert Path(path).read_text() == "mine"


def test_verify_names_a_users_file_and_does_not_advise_deleting_it(project):
    write("models/_wordprobe/pos/notes.txt")
    (cause,) = wordprobe.verify().failures
    assert "notes.txt" in cause and "--force" not in cause


def test_a_first_run_refuses_a_folder_with_a_tasks_id(tmp_path, models, monkeypatch, cli):
    monkeypatch.chdir(toy.make_project(tmp_path, models["bert"]))
    for path in ("models/_wordprobe/pos/model.safetensors", "metrics/summary.json"):
        write(path)
        assert "did not write" in cli("check", status=2)
        Path(path).unlink()
    cli("stage", "check")


def test_our_own_outputs_are_replaced_even_if_incomplete_or_of_another_stage(project, models, cli):
    Path("models/_wordprobe/pos/config.json").unlink()
    further = {"mood": {"name": str(models["bert"])}}
    tasks = {"pos": read_yaml(Path("params.yaml"))["task"]["pos"]}
    toy.edit_params(project, {"tasks": ["pos"], "task": tasks, "further_models": further})
    cli("stage", "check")


def test_what_a_killed_stage_left_is_set_aside(project, cli):
    toy.edit_params(project, {"controls": ["random"]})
    killed = """
import os, pathlib
from wordprobe.project.ownership import writing
with writing([folder := pathlib.Path("models/_wordprobe/random")]):
    folder.mkdir(), (folder / "half").write_text("written")
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", killed], check=True)
    assert "was killed" in cli("stage", "check")
    assert [path.read_text() for path in Path(".wordprobe").rglob("half")] == ["written"]


def test_a_stage_that_failed_has_no_claim_on_its_folder(project, cli):
    write("broken/config.json", "{}")
    toy.edit_params(project, {"further_models": {"mine": {"name": "broken"}}})
    cli("stage", "check")
    cli("stage", "snapshot", "mine", status=2)
    write("models/_wordprobe/mine/model.safetensors")
    assert "did not write" in cli("stage", "check", status=2)


@pytest.mark.parametrize(
    "name", ["models/_wordprobe/pos/step3", "./models/../models/_wordprobe/pos", "link", "links"]
)
def test_a_further_model_in_a_tuned_ones_folder_is_refused(project, cli, name):
    Path("link").symlink_to("models/_wordprobe/pos")
    Path("links").mkdir()
    Path("links/config.json").symlink_to("../models/_wordprobe/pos/config.json")
    toy.edit_params(project, {"further_models": {"early": {"name": name}}})
    assert "task.pos.training.probe_steps" in cli("stage", "check", status=2)


def test_a_source_that_the_users_stage_writes_must_be_made_first(project, cli):
    mine = "stages:\n  mine:\n    cmd: cp other.txt made.txt\n    outs: [made.txt]\n"
    toy.replace("dvc.yaml", "stages:\n", mine)
    toy.edit_params(project, {"corpus.other.train": "made.txt", "corpora": ["toy", "other"]})
    shutil.copyfile("other.txt", "made.txt")
    assert "your stage mine writes" in cli("stage", "check", status=2)
    toy.replace("dvc.yaml", "stage check\n", "stage check\n    deps: [made.txt]\n")
    cli("stage", "check")


def test_a_report_keeps_other_files_in_metrics_and_a_copy_of_an_edit(project, cli):
    write("metrics/mine/numbers.json")
    toy.replace("metrics/tables.tex", "(pos)", "(by hand)")
    edited = Path("metrics/tables.tex").read_text()
    assert "tables.tex was edited" in cli("stage", "report")
    assert Path("metrics/mine/numbers.json").read_text() == "mine" and wordprobe.verify()
    assert [path.read_text() for path in Path(".wordprobe").rglob("tables.tex")] == [edited]


@pytest.mark.parametrize(("call", "number"), [("replace", 3), ("rename", 1), ("rename", 2)])
def test_a_kill_while_the_report_is_written_leaves_the_last_one(project, cli, call, number):
    before = contents("metrics")
    toy.edit_params(project, {"tasks": ["pos"]})
    if child := os.fork():
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    else:  # which ends as a killed process does, with no clearing up
        real, calls = getattr(os, call), []

        def dying(source, target):
            calls.extend(["metrics"] if "metrics" in str(target) else [])
            return os._exit(9) if len(calls) == number else real(source, target)

        try:
            setattr(os, call, dying)
            toy.run_here(project, "report")
        finally:
            os._exit(0)
    assert contents("metrics") in (before, {})
    cli("stage", "check")
    assert contents("metrics") == before and not list(project.glob(".metrics*"))


def test_publishing_to_a_link_replaces_the_record_behind_it(project, tmp_path, cli):
    Path("link").symlink_to(tmp_path / "record")  # to nothing yet
    cli("publish", "link")
    with Path("params.yaml").open("a") as params:
        params.write("# Second.\n")
    cli("publish", "link")
    assert Path("link").is_symlink() and "Second" in (tmp_path / "record/params.yaml").read_text()
    assert wordprobe.verify(study=tmp_path / "record")


@pytest.mark.parametrize(
    "target", ["metrics/record", "metrics/figures/r", "models/_wordprobe/pos/record"]
)
def test_no_record_goes_where_a_run_would_replace_it(project, cli, target):
    assert "Each run replaces" in cli("publish", target, status=2)


def test_no_results_go_where_a_run_would_replace_them(project, models, monkeypatch):
    monkeypatch.chdir(project.parent)
    for out, cause in (
        ("models/_wordprobe/pos", "Each run replaces"),
        ("toy.txt/out", "is a file"),
    ):
        with pytest.raises(wordprobe.WordprobeError, match=cause):
            wordprobe.measure_attention(project / "toy.txt", project / out, model=models["bert"])


def test_what_a_file_manager_leaves_is_no_corruption(project, cli):
    cli("publish", "record")
    for folder in (
        "models/_wordprobe/pos",
        "data/prepared/probe/toy",
        "metrics/figures",
        "record/metrics",
    ):
        for name in (".DS_Store", "Thumbs.db", "._config.json"):
            write(f"{folder}/{name}")
    assert wordprobe.verify() and wordprobe.verify(study="record")
    cli("publish", "record")
    toy.run_here(project, "check", "floors")
    assert "models/_wordprobe/pos" not in toy.shell(project, "dvc", "status", "finetune@pos")


def test_read_only_files_are_removed_as_on_windows(project, monkeypatch):
    unlink = os.unlink

    def strict(path, *, dir_fd=None):
        if not os.stat(path, dir_fd=dir_fd).st_mode & stat.S_IWRITE:
            raise PermissionError(13, "Access is denied")
        unlink(path, dir_fd=dir_fd)

    for name in files_in(Path("data")):
        Path("data", name).chmod(0o444)
    before = output_hash(Path("data/prepared/probe/toy"))
    monkeypatch.setattr(os, "unlink", strict)
    toy.run_here(project, "check", "corpus")
    assert output_hash(Path("data/prepared/probe/toy")) == before


@pytest.fixture
def command(tmp_path, models, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("corpus", "other")):
        Path(name).write_text(toy.as_words(toy.sentences(60, seed)))

    def run(name, *more, model="bert", corpus="corpus", status=0):
        flags = {"probe": ["--layers", "1"], "induce": ["--threshold", "1"]}.get(name, [])
        arguments = (corpus, "--model", models.get(model, model), "--max-chars", 200, *flags)
        return cli(name, *arguments, "--out", "out", *more, status=status)

    return run


@pytest.mark.parametrize("name", ["probe", "attention", "knockout", "induce"])
def test_a_folder_belongs_to_one_model_and_corpus(command, models, name):
    command(name)
    before = contents("out")
    assert "another model" in command(name, model="wordpiece", status=2)
    assert "another corpus" in command(name, corpus="other", status=2)
    assert contents("out") == before
    shutil.copyfile("corpus", "moved")
    command(name, "--seed", 1, corpus="moved", model=shutil.copytree(models["bert"], "copy"))
    command(name, "--overwrite", corpus="other")
    assert "another corpus" in command(name, status=2)


def test_overwriting_takes_all_of_ours_and_nothing_of_the_users(command):
    command("probe")
    for words in (["induce"], ["attention"], ["probe", "--readout", "gap"]):
        assert "wordprobe probe --readout tags" in command(*words, status=2)
    write("out/words.txt")
    assert "not as wordprobe wrote it" in command("induce", "--overwrite", status=2)
    write("out/scores.csv", "edited")
    command("attention", "--overwrite")
    left = {
        name: text
        for name, text in contents("out").items()
        if not name.startswith((".", "wordprobe-run"))
    }
    assert left.keys() == {"words.txt", "scores.csv", "attention.json", "heads.csv"}
    assert (left["words.txt"], left["scores.csv"]) == (b"mine", b"edited")


def test_compare_replaces_its_own_files_and_view_adds_to_its_own(command, models, cli):
    command("probe")
    Path("out").rename("first")
    command("probe", model="xlmr")
    for studies in (("first", "out"), ("out", "first")):
        cli("compare", *studies, "--out", "board")
    assert "--overwrite" in cli("compare", "first", "out", "--out", "out", status=2)
    assert "one of the" in cli("compare", "first", "out", "--out", "out", "--overwrite", status=2)
    for head in ("1-1", "1-2"):
        cli("view", "猫 看 书", "--head", head, "--model", models["bert"])
    assert len(list(Path("views").glob("*.svg"))) == 2
    assert "another model" in cli(
        "view", "猫", "--head", "1-1", "--model", models["xlmr"], status=2
    )
