"""Every reader on what every release stored. Never make these files again: add others."""

import json
import shutil
from pathlib import Path

import pandas
import pytest
import toy

import wordprobe

each_format = pytest.mark.parametrize("format", [1, 2, 3])


def outputs(folder, format):
    """The folders that the release's commands wrote, on `toy.save_model`'s BERT."""
    shutil.unpack_archive(toy.ROOT / f"tests/stored/format{format}_outputs.tar.xz", folder)
    return folder


def released_record(folder, format):
    """A record that the release published. That of format 2 was made slim by f573911."""
    if format == 1:
        return toy.RELEASED_RECORDS / "mbert"
    archive = {2: "format2_record", 3: "format3_outputs"}[format]
    shutil.unpack_archive(toy.ROOT / f"tests/stored/{archive}.tar.xz", folder)
    return folder / "record"


@each_format
def test_a_project_opens_in_every_reader(tmp_path, models, format):
    root = toy.released_project(tmp_path / "study", models, format)
    stored, cell = toy.cells(root), "reprobe/pos/toy"
    value = float(stored[cell]["value"])
    shutil.copytree(root / "metrics", tmp_path / "copy/metrics")
    for study in (root, root / "metrics", tmp_path / "copy/metrics"):
        assert wordprobe.read_cells(study).loc[cell, "value"] == value
        assert wordprobe.trace_cell(cell, study=study)["value"] == value
        assert "<svg" in wordprobe.figures(study)["layers_toy"]
    found = wordprobe.verify(study=root)
    assert found.cells == len(stored) and found.stale == list(found.failures)
    for other in (1, 2, 3):
        studies = [root / "metrics", toy.released_project(tmp_path / str(other), models, other)]
        table = wordprobe.compare(studies, out=tmp_path / f"compared{other}")
        best = table.query("model == 'pos' and measure == 'best'")
        assert best["f1"].iloc[0] == pytest.approx(value, abs=1e-4)
        assert other != format or set(table["delta"].dropna()) == {0}


@each_format
def test_a_record_opens_in_every_reader(tmp_path, format):
    record = released_record(tmp_path, format)
    cell, row = next((c, r) for c, r in toy.cells(record).items() if c.startswith("reprobe/base"))
    assert wordprobe.verify(study=record)
    assert wordprobe.read_cells(record).loc[cell, "value"] == float(row["value"])
    assert wordprobe.trace_cell(cell, study=record)["value"] == float(row["value"])
    table = wordprobe.compare([record, shutil.copytree(record, tmp_path / "copy")])
    assert set(table["delta"].dropna()) == {0}
    if format == 3:  # format 1's cells have no coordinates, and format 2's record is large
        assert wordprobe.draw(record, tmp_path / "drawn").exists()


@pytest.mark.slow
def test_a_slim_record_of_format_2_has_its_figures_and_no_excess(tmp_path):
    record, out = released_record(tmp_path, 2), tmp_path / "drawn"
    assert "knockout/base/ctb9/1to4/excess" in toy.cells(record)
    page = wordprobe.draw(record, out).read_text()
    assert "knockout/base/ctb9/1to4/within" in page and "1to4/excess" not in page
    assert wordprobe.figures(record)["shift"] == (out / "shift.svg").read_text()


@each_format
def test_the_folders_of_commands_open_in_every_reader(tmp_path, models, format, monkeypatch):
    monkeypatch.chdir(outputs(tmp_path, format))
    assert wordprobe.figures("attention").keys() >= {"heads", "offsets"}
    for folder in ["tags", "gap"] if format > 1 else ["tags"]:
        scores = pandas.read_csv(f"{folder}/scores.csv").query("best")["f1"].item()
        assert {"tags": "layers", "gap": "gaps"}[folder] in wordprobe.figures(folder)
        table = wordprobe.compare([folder, shutil.copytree(folder, f"{folder}2")], out=f"{folder}3")
        assert table["f1"].iloc[0] == pytest.approx(scores, abs=1e-4)
        if (folder, format) == ("gap", 2):  # that release kept no gap probes
            continue
        given = {"model": models["bert"]}
        every = wordprobe.probe_errors(folder, test="test.txt", include_correct=True, **given)
        cut = wordprobe.segment(every["text"], folder, **given)
        assert [line.split() for line in cut] == list(every["predicted"])
        assert len(wordprobe.tag_characters("我看书", folder, **given)) == 3
        assert "<svg" in wordprobe.view_layers("我 看 书", folder, **given)
    if format == 3:
        assert "floor/own/ngram" in wordprobe.read_cells("measure").index


def test_a_stored_probe_keeps_the_start_token_that_it_was_trained_with(tmp_path):
    folder, model = outputs(tmp_path, 3), toy.save_chat_model(tmp_path / "model")
    wordprobe.probe_errors(folder / "chat", test=folder / "test.txt", model=model)
    with pytest.raises(wordprobe.WordprobeError, match=r"fit with <\|im_end\|>"):
        wordprobe.segment("猫", folder / "chat", model=model, start_with="<|endoftext|>")


def test_an_upgrade_moves_our_checkpoints_and_probes_still_find_them(tmp_path, models, monkeypatch):
    monkeypatch.chdir(toy.released_project(tmp_path, models, 3))
    shutil.copytree(models["bert"], "models/base")  # as the stage copied it
    shutil.copytree(models["bert"], "models/pos")  # which is not what the stage wrote
    shutil.copytree(models["bert"], "models/mine")
    before = list(wordprobe.segment("我看图书馆", "models/probes/base/toy"))
    wordprobe.upgrade()
    assert {path.name for path in Path("models").iterdir()} == {
        "_wordprobe",
        "probes",
        "pos",
        "mine",
    }
    assert [path.name for path in Path("models/_wordprobe").iterdir()] == ["base"]
    assert "path: models/_wordprobe/pos\n" in Path("dvc.lock").read_text()
    shutil.copytree(models["xlmr"], "models/base")  # the name is now the user's to take
    assert list(wordprobe.segment("我看图书馆", "models/probes/base/toy")) == before
    assert (
        json.loads(Path("models/probes/base/toy/probe.json").read_text())["model"]
        == "../../../base"
    )
    found = wordprobe.verify()
    assert found.stale == list(found.failures)
    toy.run_here(Path(), "check")
    assert wordprobe.upgrade() == []


def test_a_folder_of_format_2_is_anothers_unless_it_says_whose(tmp_path, models, monkeypatch, cli):
    monkeypatch.chdir(outputs(tmp_path, 2))
    probe = ("probe", "--train", "train.txt", "--test", "test.txt", "--out", "tags", "--model")
    assert "another model" in cli(*probe, models["wordpiece"], status=2)
    cli(*probe, models["bert"])
    attention = ("attention", "test.txt", "--out", "attention", "--model", models["bert"])
    assert "--overwrite" in cli(*attention, status=2)
