"""The committed runs. Later code may leave them behind, but they must agree with themselves."""

import re
from pathlib import Path

import pytest
import toy

import wordprobe

RUNS = sorted(path.parent for path in toy.ROOT.glob("replication/*/metrics"))


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_cells_follow_from_the_parameters_beside_them(run, monkeypatch):
    monkeypatch.chdir(run)
    found = wordprobe.verify()
    assert found.cells > 200
    assert [cause for cause in found.failures if "the module" not in cause] == []
    for path in Path("metrics").iterdir():
        assert not re.search("[一-鿿]", path.read_text("utf-8")), f"corpus text in {path}"
