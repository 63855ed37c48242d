"""Projects that the releases made."""

import re
from pathlib import Path

import pytest
import toy

import wordprobe
from wordprobe.layout import TEMPLATES
from wordprobe.project.upgrading import anchor_lines, without_anchors
from wordprobe.runs.params import load_params, parse_yaml, read_yaml
from wordprobe.runs.provenance import Lineage

BY_LAYER = ("layers", "selectivity", "gaps", "curve")
MOST_TIPPED = 2


@pytest.fixture(params=[1, 2, 3])
def released(request, tmp_path, models, monkeypatch):
    monkeypatch.chdir(toy.released_project(tmp_path / "released", models, request.param))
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


def test_a_released_project_opens_and_is_told_to_upgrade(released, cli):
    before = toy.cells(released)
    trace = wordprobe.trace_cell("reprobe/pos/delta")
    assert trace["fingerprint"] == before["reprobe/pos/delta"]["fingerprint"]
    assert trace["stages"]["finetune@pos"]["params"]["task.pos.training.steps"] == 6
    values = {cell: float(row["value"]) for cell, row in before.items() if row["value"]}
    assert wordprobe.read_cells()["value"].dropna().to_dict() == values
    assert "layers_toy" in wordprobe.figures()
    found = wordprobe.verify()
    assert found.stale == list(found.failures) and not [c for c in found.stale if "parameter" in c]
    assert wordprobe.verify("attention/toy/2/next", recompute=True, tolerance=0.001)
    for command in (["check"], ["plan"], ["stage", "check"], ["stage", "attention", "toy"]):
        said = cli(*command, status=2)
        assert said.count("\n") == 1 and "Run `wordprobe upgrade`" in said
    toy.edit_params(released, {"probe.c": 1})
    assert "probe@toy: the parameter probe.c has changed" in wordprobe.verify().stale


# The releases left out no near copies. Under their rule the test sentences are the same as theirs.
ONLY_EQUAL = """
from wordprobe.corpora import copies

def seen_in(others, texts):
    known = set(others)
    return [text in known for text in texts]

copies.seen_in = seen_in
"""


@pytest.mark.slow
def test_a_released_project_upgrades_and_reruns(released, cli, tmp_path_factory):
    before, params = toy.cells(released), load_params()
    comments = re.findall("#.*", Path("params.yaml").read_text())
    assert "Upgraded params.yaml and dvc.yaml" in cli("upgrade")
    assert load_params() == params and all(c in Path("params.yaml").read_text() for c in comments)
    assert Path("dvc.yaml").read_bytes() == (TEMPLATES / "pipeline.yaml").read_bytes()
    assert cli("check") == "params.yaml is valid.\n" and "up to date" in cli("upgrade")
    (startup := tmp_path_factory.mktemp("startup") / "sitecustomize.py").write_text(ONLY_EQUAL)
    toy.shell(released, "dvc", "repro", env={"PYTHONPATH": str(startup.parent)})
    # CHANGELOG.md says why these differ.
    changed = "gap|edges|insides|ambiguous|curve|match|leaderboard|pairs|series|induced"
    changed += "|knockout.*(excess|shuffled)"
    kept = {cell: row for cell, row in before.items() if not re.match(changed, cell)}
    assert_same_numbers(kept, released, ["value"])
    assert wordprobe.verify()


def test_an_upgrade_keeps_what_is_the_users(released, cli):
    mine = "  mine:  # for the slides\n    cmd: python slides.py ${size}\n    outs: [toy.csv]\n"
    toy.replace("dvc.yaml", "stages:\n", f"stages:\n{mine}")
    toy.replace(
        "dvc.yaml",
        "cmd: wordprobe stage check\n",
        "cmd: wordprobe stage check\n    deps: [toy.csv]\n",
    )
    toy.replace(
        "dvc.yaml",
        "      - models/base\n      - data/results/snap",
        "      - models/base: {remote: big}\n      - data/results/snap",
    )
    text = Path("dvc.yaml").read_text()
    has_vars = "\nvars:" in text
    text = (
        re.sub(r"(?=\n  - erasure:|\n\nstages:)", "\n  - size: 3", text, count=1)
        if has_vars
        else f"vars: [size: 3]\n{text}"
    )
    Path("dvc.yaml").write_text(text + "metrics: [mine.json]\n")
    Path(".dvcignore").write_text("__pycache__")
    earlier = Path("dvc.yaml").read_bytes()
    cli("upgrade")
    upgraded, text = read_yaml(Path("dvc.yaml")), Path("dvc.yaml").read_text()
    assert mine in text and upgraded["metrics"] == ["mine.json"]
    assert upgraded["vars"] == [{"push_text": False}, {"size": 3}]
    assert upgraded["stages"]["check"]["deps"] == ["toy.csv"]
    assert {"models/_wordprobe/base": {"remote": "big"}} in upgraded["stages"]["snapshot"]["outs"]
    assert re.findall(r"push\w*: (.*)", text) == ["&push_text false"] + ["*push_text"] * 5
    assert Path(".dvcignore").read_text().startswith("__pycache__\n.DS_Store\n")
    assert [path.read_bytes() for path in Path(".wordprobe").rglob("dvc.yaml")] == [earlier]
    cli("stage", "check")
    assert "up to date" in cli("upgrade")


def test_a_stage_that_reads_a_result_of_the_old_name_is_refused(released, cli):
    mine = "  # Mine.\n  mine:\n    cmd: cat\n    deps: [data/results/attention/toy.json]\n"
    toy.replace("dvc.yaml", "  report:\n", f"{mine}  report:\n")
    cli("upgrade")
    assert mine in Path("dvc.yaml").read_text()
    assert "no stage writes any more" in cli("stage", "check", status=2)
    toy.replace("dvc.yaml", "attention/toy.json", "measures/base/toy/attention.json")
    cli("stage", "check")


def test_a_preset_brings_the_pipeline_that_it_needs(released, cli):
    assert "dvc.yaml was upgraded" in cli("preset", "quick")
    cli("stage", "check")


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
def test_anchors_are_written_out(text):
    expanded = without_anchors(text)
    assert anchor_lines(text) and not anchor_lines(expanded)
    assert parse_yaml(expanded, "") == parse_yaml(text, "")
    assert re.findall("#.*", expanded) == re.findall("#.*", text)
