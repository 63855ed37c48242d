"""Today's code gives the stored numbers of `frozen.py`. CHANGELOG.md says where they moved."""

import csv
from unittest import mock

import frozen
import pytest
import toy
from pretend_gpu import pretend_gpu

from wordprobe.runs.provenance import Lineage

# On another CPU, rounding may tip a character or two in a few probes, and so move an F1.
MOST_TIPPED, TIP = 2, 1.0


def moved_cells(path, made):
    """How far each number has moved that did so by more than rounding."""
    stored = {row.pop("cell"): row for row in csv.DictReader(path.read_text().splitlines())}
    made = {row.pop("cell"): row for row in made}
    assert list(made) == list(stored)
    moved = {}
    for cell, row in stored.items():
        assert [bool(text) for text in made[cell].values()] == list(map(bool, row.values())), cell
        distance = max(abs(float(row[key] or 0) - float(made[cell][key] or 0)) for key in row)
        if distance > 0.001 + 1e-5 * abs(float(row["value"] or 0)):
            moved[cell] = distance
    return moved


def test_the_study_gives_its_frozen_cells(whole_study):
    assert_frozen(whole_study)


@pytest.mark.slow
def test_so_does_the_study_on_a_pretend_gpu(tmp_path, models):
    with pretend_gpu(), mock.patch("socket.socket.connect", side_effect=OSError("no network")):
        root = frozen.run_study(tmp_path / "study", models, device="auto")
    stages = Lineage.load(root / "metrics/lineage.json").stages
    assert {stages[name].device for name in ("finetune@pos", "steering@toy")} == {"pretend"}
    assert_frozen(root)


def assert_frozen(whole_study):
    moved, cells = (
        moved_cells(frozen.STUDY, frozen.study_numbers(whole_study)),
        toy.cells(whole_study),
    )
    lineage = Lineage.load(whole_study / "metrics/lineage.json")
    assert {"erasure", "induced", "leaderboard", "loss", "series", "along"} <= {
        row["table"] for row in cells.values()
    }
    for cell, distance in moved.items():
        counts_words = cells[cell]["unit"] in ("percent", "points", "change in points")
        is_attention = lineage.cells[cell].stages == ["attention@toy"]
        assert counts_words and not is_attention and distance < TIP, moved
    alone = {c: lineage.cells[c].stages for c in moved if len(lineage.cells[c].stages) == 1}
    tipped = {(stage, cells[c]["layer"]) for c, (stage,) in alone.items()}
    assert len(tipped) <= MOST_TIPPED, moved
    # A comparison moves only with a stage that it compares. The intervals of Δ rest on dev too.
    for cell in moved.keys() - alone.keys():
        follows = {stage for stage, _ in tipped} & set(lineage.cells[cell].stages)
        assert follows or cells[cell]["column"] == "delta", moved


def test_each_command_gives_its_frozen_numbers(tmp_path, models):
    moved = moved_cells(frozen.COMMANDS, frozen.command_numbers(tmp_path, models))
    places = [cell.split("/") for cell in moved]
    assert all(distance < TIP for distance in moved.values()), moved
    for table, _, column in places:
        assert not table.startswith(("attention", "knockout")), moved
        assert "bits" not in column and "beyond" not in column, moved
    tipped = {(table, row) for table, row, _ in places if table not in ("compare", "text")}
    assert len(tipped) <= MOST_TIPPED and (tipped or not moved), moved
