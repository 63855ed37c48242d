"""Experiments in MLflow: their paired differences, and their return to a store that was lost."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
import toy
from playwright.sync_api import expect, sync_playwright
from servers import free_port, linked_runs, mlflow_server, runs, wait_for

import wordprobe

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("experiments")]
BEST = "reprobe/base/toy"
CHANGES = {"real": "probe.c=0.0003", "null": "probe.c=0.01001", "resampled": "seed=1"}


@pytest.fixture(scope="module")
def varied(tmp_path_factory, models):
    changes = {"tasks": [], "skip": ["attention", "knockout", "tokens", "gaps", "steering"]}
    root = toy.make_project(tmp_path_factory.mktemp("varied") / "study", models["bert"], **changes)
    toy.shell(root, "dvc", "repro")
    toy.commit(root)
    for name, change in CHANGES.items():
        toy.shell(root, "dvc", "exp", "run", "--temp", "--name", name, "-S", change)
    return root


def by_name(root):
    return {run.info.run_name: run for run in runs(root)[1]}


def change_of(run, cell):
    return [run.data.metrics.get(f"0_change/{cell}{end}") for end in ("", "_low", "_high")]


def test_an_experiment_has_the_paired_difference_that_compare_gives(varied):
    named = by_name(varied)
    with chdir(varied):
        table = wordprobe.compare(["HEAD", *CHANGES]).set_index(["measure", "study"])
    for name in ("real", "null"):
        for measure, cell in {"best": BEST, "floor ngram": "floor/toy/ngram"}.items():
            expected = table.loc[(measure, name), ["delta", "delta_low", "delta_high"]]
            assert change_of(named[name], cell) == pytest.approx(list(expected), abs=1e-3)
    assert change_of(named["real"], BEST)[2] < 0
    assert change_of(named["resampled"], BEST)[1:] == [None, None]
    assert "No paired interval" in named["resampled"].data.tags["0_change"]
    assert "best" in toy.shell(varied, *named["real"].data.tags["compare"].split())
    shown = json.loads(toy.shell(varied, "dvc", "metrics", "show", "--json"))
    assert "toy_low" in shown[""]["data"]["metrics/summary.json"]["data"]["reprobe"]["base"]


def test_a_deleted_store_gets_its_experiments_back(varied, tmp_path):
    before = by_name(varied)
    root = Path(shutil.copytree(varied, tmp_path / "copy", copy_function=shutil.copyfile))
    (root / "mlflow.db").unlink()
    shutil.rmtree(root / "mlartifacts")
    toy.shell(root, "dvc", "repro")
    after = by_name(root)
    assert {*CHANGES, "probe@toy", "probe@toy (real)"} <= after.keys() == before.keys()
    for name in CHANGES:
        assert after[name].data.metrics == before[name].data.metrics
    assert after["probe@toy (real)"].info.start_time == before["probe@toy (real)"].info.start_time
    client, _ = runs(root)
    assert client.list_artifacts(after["real"].info.run_id)
    client.delete_run(after["null"].info.run_id)
    assert "0 runs added" in toy.shell(root, "wordprobe", "stage", "track")


def test_compare_in_a_browser_tells_a_real_change_from_a_null_one(varied):
    port, named = free_port(), by_name(varied)
    ids = json.dumps([named[name].info.run_id for name in ("real", "null")])
    with mlflow_server(["wordprobe", "ui"], varied, port), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1500, "height": 2400})
        page.route("https://**", lambda route: route.abort())
        page.goto(f'http://127.0.0.1:{port}/#/compare-runs?runs={ids}&experiments=["1"]')
        high = page.get_by_role("link", name=f"0_change/{BEST}_high")
        expect(high).to_be_attached(timeout=120_000)
        summary = page.get_by_role("row").filter(has_text="Changed:").first.locator("td")
        value, low, high = change_of(named["real"], BEST)
        expect(summary.nth(0)).to_contain_text(f"{BEST} {value:+.3g} ({low:+.3g} to {high:+.3g})")
        expect(summary.nth(1)).to_have_text("No detectable change in 2 of 2 headlines.")
        browser.close()


def test_the_interface_of_a_fresh_clone_has_the_runs_and_ends_quietly(varied, tmp_path):
    toy.shell(tmp_path, "git", "clone", varied, clone := tmp_path / "clone")
    port, log = free_port(), tmp_path / "log"
    with log.open("w") as output:
        command = ["wordprobe", "ui", "--port", str(port)]
        where = {"cwd": clone, "stdout": output, "stderr": output, "start_new_session": True}
        # A test run in the background ignores Ctrl-C, and the command would inherit that.
        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
        server = subprocess.Popen(command, **where, env=os.environ | {"BROWSER": "echo"})
        signal.signal(signal.SIGINT, earlier)
    try:
        wait_for(lambda: log.read_text().count("/#/experiments") == 2)
        os.killpg(server.pid, signal.SIGINT)
        assert server.wait(120) == 130 and "Traceback" not in log.read_text()
    finally:
        server.terminate()
    clicks = toy.page_data(clone)["origins"]
    fingerprint, metric = clicks["cells"][BEST]
    (run,) = linked_runs(runs(clone)[0], clicks["runs"][fingerprint]["link"])
    assert run.data.metrics[metric] == float(toy.cells(clone)[BEST]["value"])
