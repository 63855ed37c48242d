"""Published runs: our own under replication/, and those that `publish` writes."""

import re
import shutil
from pathlib import Path

import pytest
import toy

import wordprobe
from wordprobe.project.records import MANIFEST, Publication
from wordprobe.runs.code import git
from wordprobe.runs.kinds import resolved
from wordprobe.runs.params import load_params

RELEASED = sorted(toy.RELEASED_RECORDS.iterdir())
RECORDS = [*sorted(toy.ROOT.glob("replication/*/")), *RELEASED]


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def assert_any_edit_fails(record):
    for path in files(record):
        content = path.read_bytes()
        for edited in (content + b"\n", content.replace(b"e", b"a", 1)):
            path.write_bytes(edited)
            found = wordprobe.verify(study=record)
            assert path.name in next(iter(found.failures)) and not found.stale
        if path.name != MANIFEST.name:
            path.unlink()
            assert f"{path.name} is missing" in next(iter(wordprobe.verify(study=record).failures))
        path.write_bytes(content)


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_our_records_verify_whatever_todays_code(record, package):
    toy.replace(package / "scores/linear.py", "= 1e-5", "= 1e-2")
    found, commit = (
        wordprobe.verify(study=record),
        Publication.load(record / MANIFEST).made_by.commit,
    )
    assert found and found.cells > 200 and "Today's code differs" in " ".join(found.notes)
    has_history = git(record, "cat-file", "-e", commit) is not None
    assert ("That commit holds the code which ran." in found.notes) == has_history
    assert commit in wordprobe.trace_cell(next(iter(toy.cells(record))), study=record)["code"]
    examples = "".join(path.read_text("utf-8") for path in package.rglob("*.py")).replace(" ", "")
    for path in files(record):
        if path.suffix != ".pdf" and path.stem not in ("report", "cases"):  # these have examples
            quoted = set(re.findall("[一-鿿]+", path.read_text("utf-8")))
            assert all(text in examples for text in quoted), f"corpus text in {path}"


def test_a_released_record_fails_once_edited(tmp_path):
    assert_any_edit_fails(shutil.copytree(RELEASED[0], tmp_path / "copy"))


def test_without_the_history_a_record_says_what_was_not_checked(
    package, tmp_path, monkeypatch, cli
):
    monkeypatch.chdir(shutil.copytree(RELEASED[0], tmp_path / "unzipped"))
    assert "Not checked: that the code which ran" in cli("verify")
    toy.replace("metrics/tables.md", "Table 1", "Table 9")
    assert "metrics/tables.md was edited" in cli("verify", status=1)
    assert "not as it was published" in cli("lineage", "probe/pku/7", status=2)
    assert "must stay as it is" in cli("upgrade", status=2)


@pytest.fixture
def finished(package, models, tmp_path, monkeypatch, undrawn):
    """A run by committed code."""
    root = toy.make_project(tmp_path / "study", models["bert"], tasks=[])
    toy.run_here(root)
    monkeypatch.chdir(root)
    return root


@pytest.mark.slow
def test_a_published_run_is_whole_free_of_text_and_outlives_its_code(finished, package, cli):
    record = finished.parent / "paper/record"
    with Path("params.yaml").open("a") as params:
        params.write("# From 'http://127.0.0.1/toy.txt?token=hush-hush', once.\n")
    cli("publish", record)
    names = {path.relative_to(record).as_posix() for path in files(record)}
    assert {"params.yaml", "dvc.yaml", "metrics/report.html", "metrics/tables.tex"} <= names
    assert {path.as_posix() for path in files(Path("metrics"))} <= names
    assert resolved(load_params(record / "params.yaml")) == resolved(load_params())
    pins = (record / "requirements.txt").read_text()
    assert re.search(r"\ntorch==[\d.]+\n", pins) and "\nsympy==" in pins and "mypy" not in pins
    everything = "".join(path.read_text(errors="replace") for path in files(record))
    assert "hush-hush" not in everything and "toy.txt', once" in everything
    assert not any(sentence.text in everything for sentence in toy.sentences(500))
    commit = toy.shell(package, "git", "rev-parse", "HEAD").strip()
    assert commit in cli("verify", "--study", record)
    assert "Today's code is the same." in wordprobe.verify(study=record).notes
    assert_any_edit_fails(record)

    cli("publish", record)  # an intact record is replaced, but nothing of the user's
    (record / "notes.txt").write_text("mine")
    assert "did not write" in cli("publish", record, status=2)
    (record / "metrics/figures/best.svg").touch()
    assert "best.svg was added" in cli("verify", "--study", record, status=1)
    (record / "metrics/figures/best.svg").unlink()

    toy.replace(package / "scores/linear.py", "= 1e-5", "= 1e-2")
    toy.commit(package.parents[1])
    found = wordprobe.verify(study=record)
    assert found and "differs, in scores/linear.py" in " ".join(found.notes)
    assert "Only a run that verifies" in cli("publish", "again", status=2)
    for text in (None, "猫 看 图书馆 学生"):
        if text:
            (record / "toy.txt").write_text(text)
        with pytest.raises(wordprobe.WordprobeError, match=r"needs toy\.txt as the run read it"):
            wordprobe.verify("floor/toy/ngram", recompute=True, study=record)
    shutil.copyfile("toy.txt", record / "toy.txt")
    assert wordprobe.verify("floor/toy/ngram", recompute=True, study=record).recomputed

    publication = Publication.load(record / MANIFEST)
    later = toy.shell(package, "git", "rev-parse", "HEAD").strip()
    wrong = publication.made_by.model_copy(update={"commit": later})
    publication.model_copy(update={"made_by": wrong}).save_sealed(record / MANIFEST)
    assert "does not hold the code that ran" in cli("verify", "--study", record, status=1)


@pytest.mark.slow
def test_a_run_by_uncommitted_code_says_so_until_that_is_committed(finished, package, cli):
    toy.replace(package / "measures/floors/compute.py", "REACH = 2", "REACH = 1 + 1")
    toy.run_here(finished, "check", "floors", "report")
    assert wordprobe.trace_cell("floor/toy/ngram")["stages"]["floors@toy"]["dirty"]
    assert "uncommitted changes" in cli("publish", "record")
    assert "Not checked: measures/floors/compute.py" in cli("verify", "--study", "record")
    toy.commit(package.parents[1])
    assert "uncommitted" not in cli("publish", "record")
    assert "That commit holds the code" in cli("verify", "--study", "record")
    commit = toy.shell(package, "git", "rev-parse", "HEAD").strip()
    assert commit in wordprobe.trace_cell("floor/toy/ngram", study="record")["code"]


def test_a_slim_record_is_drawn_as_its_report_was(whole_study, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(whole_study)
    record, out = tmp_path / "record", tmp_path / "drawn"
    cli("publish", record, "--slim")
    kept = {path.name for path in files(record / "metrics")}
    assert kept == {"cells.csv", "lineage.json", "scores.json"} and wordprobe.verify(study=record)
    assert "record's own files" in cli("draw", record, "--out", record / "metrics/x", status=2)
    assert "is no record" in cli("draw", whole_study, "--out", out, status=2)
    cli("draw", record, "--out", out)

    def rows(path):
        return re.findall(r"(?s)midrule(.*?)bottomrule", path.read_text())

    for table in Path("metrics/tables").glob("*.tex"):
        assert rows(table) and rows(out / table.name) == rows(table), table
    drawn = {path.stem for path in out.glob("*.svg")}
    lost = {path.stem.split("_")[0] for path in Path("metrics/figures").glob("*.svg")}
    assert lost - {name.split("_")[0] for name in drawn} == {"heads", "offsets", "cases"}
