"""Lineage, and each kind of tampering."""

import json
import shutil
from pathlib import Path

import pytest
import toy
from wordprobe.lineage.record import Lineage

import wordprobe
from wordprobe.corpora.settings import TASK_KINDS
from wordprobe.lineage import stamps
from wordprobe.lineage.provenance import dvc_hash
from wordprobe.storage import as_csv, digest, file_hash


def replace(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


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
    assert found.ok and "models/pos" in found.absent
    trace = json.loads(cli("lineage", "reprobe/pos/delta", "--json"))
    assert set(trace["stages"]) == {
        *("reprobe@pos-toy", "tuned_features@pos-toy", "finetune@pos", "prepare_task@pos"),
        *("probe@toy", "features@toy", "prepare_corpus@toy", "snapshot"),
    }
    assert trace["stages"]["prepare_corpus@toy"]["sources"] == {
        "toy.txt": file_hash(Path("toy.txt"))
    }
    assert trace["fingerprint"] == toy.cells(Path())["reprobe/pos/delta"]["fingerprint"]
    assert "task.pos.training.steps = 6" in cli("lineage", "reprobe/pos/delta")
    assert "Did you mean reprobe/pos/delta" in cli("lineage", "reprob/pos/dleta", status=2)
    assert "Recomputed as" in cli(
        "verify", "reprobe/pos/delta", "--recompute", "--tolerance", "0.001"
    )
    assert not Path("models").exists()


TAMPERING = {
    "metrics/cells.csv was edited": lambda: edit_cell("reprobe/pos/toy"),
    "metrics/tables.tex was edited": lambda: replace("metrics/tables.tex", "pos &", "ner &"),
    "probe/pos/toy.json is edited": lambda: replace(
        "data/results/probe/pos/toy.json", '"value":', '"value":1'
    ),
    "parameter task.pos.training.steps": lambda: toy.edit_params(
        Path(), {"task.pos.training.steps": 9}
    ),
    "parameter reprobe": lambda: toy.edit_params(Path(), {"reprobe": []}),
    "the input toy.txt has changed": lambda: replace("toy.txt", "猫", "书"),
    "models/pos is edited or corrupt": lambda: Path("models/pos/model.safetensors").write_text("x"),
}


@pytest.mark.parametrize("cause", TAMPERING)
def test_tampering_is_caught(project, cli, cause):
    TAMPERING[cause]()
    assert cause in cli("verify", status=1)
    assert "FAILED reprobe/pos/toy" in cli("verify", "reprobe/pos/toy", status=1)


def test_a_changed_module_fails_only_the_cells_that_it_made(project, tmp_path, monkeypatch):
    monkeypatch.setattr(stamps, "PACKAGE", shutil.copytree(stamps.PACKAGE, tmp_path / "package"))
    replace(stamps.PACKAGE / "tuning/loop.py", "NORM = 1.0", "NORM = 2.0")
    failures = wordprobe.verify().failures
    assert set(failures) == {
        f"finetune@{t}: the module tuning/loop.py has changed" for t in ("pos", "mood")
    }
    assert wordprobe.verify("probe/toy/1") and not wordprobe.verify("reprobe/pos/delta")


def test_a_cell_forged_in_every_committed_file_is_caught(project):
    before = {path: dvc_hash(Path(path)) for path in ("metrics/cells.csv", "metrics/lineage.json")}
    old = Lineage.load(Path("metrics/lineage.json")).cells["probe/toy/1"].row
    replace("metrics/lineage.json", old, digest(edit_cell("probe/toy/1")))
    for path, md5 in before.items():
        replace("dvc.lock", md5, dvc_hash(Path(path)))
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
    else:
        replace("data/results/attention/toy.json", '"value":', '"value":1')
    toy.shell(project, "dvc", "commit", "--force", "attention@toy")
    assert "dvc commit -f" in cli("verify", "attention/toy/1/curr", status=1)
    assert wordprobe.verify("probe/toy/1")
    assert "outputs of attention@toy were not made" in cli("stage", "report", status=2)


def test_a_stamp_covers_every_module_that_its_stage_loads(tmp_path):
    """Python's own list of what was imported, without the package's convenience imports."""
    script = f"""
import sys, types
sys.modules["wordprobe"] = package = types.ModuleType("wordprobe")
package.__path__ = [{str(stamps.PACKAGE)!r}]
import wordprobe.stages.probe
print(*(m.__file__ for n, m in sys.modules.items() if n.startswith("wordprobe.")), sep="\\n")
"""
    paths = map(Path, toy.shell(tmp_path, "python", "-c", script).splitlines())
    loaded = {
        path.relative_to(stamps.PACKAGE).as_posix() for path in paths if path.name != "__init__.py"
    }
    assert "probing/solver.py" in loaded and loaded <= set(stamps.code_stamp("stages.probe"))


def test_a_stamp_covers_modules_that_are_imported_by_name():
    kinds = {f"tuning/{kind}.py" for kind in TASK_KINDS}
    assert kinds <= set(stamps.code_stamp("stages.finetune"))
    assert not kinds & set(stamps.code_stamp("stages.task"))
