"""A project that the first release made."""

import re
import shutil
from pathlib import Path

import pytest
import toy

import wordprobe
from wordprobe.layout import TEMPLATES
from wordprobe.lineage.ledger import Lineage
from wordprobe.lineage.pipeline import load_pipeline
from wordprobe.params import load_params, read_yaml
from wordprobe.upgrading.anchors import anchor_lines, expand_anchors
from wordprobe.upgrading.edits import parser

BY_LAYER = ("layers", "selectivity", "gaps", "curve")
MOST_TIPPED = 2


@pytest.fixture
def released(tmp_path, models, monkeypatch):
    monkeypatch.chdir(toy.released_project(tmp_path / "released", models["bert"]))
    return Path.cwd()


def assert_same_numbers(stored, root, columns):
    """On another CPU, rounding may tip a character in a probe or two, and all that follows."""
    made, lineage = toy.cells(root), Lineage.load(root / "metrics/lineage.json")

    def distance(cell, columns=columns):
        pairs = [(stored[cell][column], made[cell][column]) for column in columns]
        assert all(bool(old) == bool(new) for old, new in pairs), cell
        return max(abs(float(old or 0) - float(new or 0)) for old, new in pairs)

    def has_moved(cell):
        tolerance = 0.001 + 1e-4 * abs(float(stored[cell]["value"] or 0))
        if made[cell]["column"] == "delta":  # its interval rests on dev, where a tip is in no cell
            return distance(cell, ["value"]) > tolerance or distance(cell) > 0.25
        return distance(cell) > tolerance

    moved = list(filter(has_moved, stored))
    tipped = [cell for cell in moved if made[cell]["layer"] and made[cell]["table"] in BY_LAYER]
    assert len({(made[c]["model"], made[c]["layer"]) for c in tipped}) <= MOST_TIPPED, moved
    assert all(distance(cell) < 1 for cell in tipped), moved
    tipped_stages = {stage for cell in tipped for stage in lineage.cells[cell].stages}
    assert [cell for cell in moved if not tipped_stages & set(lineage.cells[cell].stages)] == []


@pytest.mark.slow
def test_a_released_project_opens_reruns_and_upgrades(released, cli):
    before = toy.cells(released)
    trace = wordprobe.trace_cell("reprobe/pos/delta")
    assert trace["fingerprint"] == before["reprobe/pos/delta"]["fingerprint"]
    assert trace["stages"]["finetune@pos"]["params"]["task.pos.training.steps"] == 6
    found = wordprobe.verify()
    assert found.stale == list(found.failures) and all("modules" in cause for cause in found.stale)
    assert wordprobe.verify("attention/toy/2/next", recompute=True, tolerance=0.001)
    advice = cli("check")
    assert "YAML anchors" in advice and "dvc.yaml is from an earlier release" in advice

    Path("dvc.lock").unlink()  # only DVC keeps it up to date
    toy.run_here(released)
    assert_same_numbers(before, released, ["value"])
    assert "follow that release" in Path("metrics/report.html").read_text() and wordprobe.verify()

    params, comments = load_params(), re.findall("#.*", Path("params.yaml").read_text())
    assert "Upgraded params.yaml and dvc.yaml" in cli("upgrade")
    assert load_params() == params and all(c in Path("params.yaml").read_text() for c in comments)
    assert Path("dvc.yaml").read_bytes() == (TEMPLATES / "pipeline.yaml").read_bytes()
    assert cli("check") == "params.yaml is valid.\n" and "up to date" in cli("upgrade")
    toy.run_here(released)
    assert "follow that release" not in Path("metrics/report.html").read_text()

    assert_same_numbers(before, released, ["value"])


def test_released_parameters_run_under_todays_pipeline(released, cli):
    shutil.copyfile(TEMPLATES / "pipeline.yaml", "dvc.yaml")
    assert "earlier release" not in cli("stage", "check")


def test_a_key_that_the_pipeline_does_not_watch_is_refused(released, cli):
    toy.replace(
        "dvc.yaml",
        "[seed, attention, precision, model.trust_remote_code]",
        "[seed, attention, precision]",
    )
    cli("check")
    toy.edit_params(released, {"model.trust_remote_code": True})
    for command in (["check"], ["stage", "check"], ["plan"]):
        assert "model.trust_remote_code: this project's dvc.yaml does not" in cli(
            *command, status=2
        )
    cli("upgrade")
    cli("check")


def test_an_edited_pipeline_keeps_its_edits(released, cli):
    mine = "stages:\n  mine:  # for the slides\n    cmd: python slides.py\n"
    toy.replace("dvc.yaml", "stages:\n", mine)
    toy.replace("dvc.yaml", "desc: Copy the model.", "desc: Copy our model.  # from the shelf")
    cli("upgrade")
    text, upgraded = Path("dvc.yaml").read_text(), load_pipeline()
    assert mine in text and "desc: Copy our model.  # from the shelf" in text
    outs = read_yaml(Path("dvc.yaml"))["stages"]["report"]["outs"]
    assert all(options["persist"] for out in outs for options in out.values())
    assert "earlier release" not in cli("check")
    shutil.copyfile(TEMPLATES / "pipeline.yaml", "dvc.yaml")
    assert {n: (set(s.deps), set(s.outs), s.params) for n, s in upgraded.items()} == {
        n: (set(s.deps), set(s.outs), s.params) for n, s in load_pipeline().items()
    }


def test_a_preset_brings_the_pipeline_that_it_needs(released, cli):
    assert "dvc.yaml was upgraded" in cli("preset", "quick")
    assert cli("check") == "params.yaml is valid.\n"


def test_a_file_from_windows_keeps_its_line_ends_and_gains_the_new_keys(released):
    path = Path("params.yaml")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().rstrip().replace(b"\n", b"\r\n"))
    wordprobe.upgrade()
    assert path.read_bytes().count(b"\n") == path.read_bytes().count(b"\r\n")
    upgraded, preset = read_yaml(path), read_yaml(TEMPLATES / "presets/quick.yaml")
    assert upgraded.keys() == preset.keys() and upgraded["model"].keys() == preset["model"].keys()


@pytest.mark.parametrize(
    "text",
    [
        "a: &a 1e-3  # one\nb: *a  # two\n",
        "a: &a [1, 'no', {x: 猫}]\nb:\n  - *a  # one\n  - [*a, 2]\n",
        "a: &a\n  x: 1  # one\n  y: {z: [1]}\nb:\n  # two\n  <<: *a  # three\n  x: 2\nc: *a",
        "a: &a {x: 1}\nb: &b {y: 2}\nc: {<<: [*a, *b], y: 3}  # one\n",
        "a: &a {x: 1}\nd: {<<: *a, x: 2}\ne: {x: 2, <<: *a}\n",
        "a: &a {x: 1}\nb: &b\n  <<: *a\n  x: 'a: b'\nc:\n  - <<: *b\n    y: '1'\n  - *b  # one\n",
        "a:\n  <<: &a\n    x: 1\n  y: 2  # one\nb: *a\n&k c: '*a & b'\n",
        "a: &a\n  f: >-\n    1-2,\n    3\n  n: null\nb:\n  <<:\n    - *a\n  g: 1  # one\n",
    ],
)
def test_anchors_are_written_out_and_comments_stay(text):
    expanded = expand_anchors(text)
    assert anchor_lines(text) and not anchor_lines(expanded)
    assert parser().load(expanded) == parser().load(text)
    assert re.findall("#.*", expanded) == re.findall("#.*", text)
