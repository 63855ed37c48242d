"""The report's links in a live MLflow, and the report inside it."""

import shutil

import pytest
import toy
from playwright.sync_api import expect, sync_playwright
from servers import free_port, mlflow_server, runs, wait_for

pytestmark = pytest.mark.slow


def test_ui_opens_the_studies_and_a_cells_link_opens_its_run(project, tmp_path, monkeypatch):
    opened, recorder = tmp_path / "opened", tmp_path / "browser"
    recorder.write_text(
        f'#!/bin/sh\necho "$1" > {opened}.partial && mv {opened}.partial {opened}\n'
    )
    recorder.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(recorder))
    port, cell = free_port(), toy.cells(project)["reprobe/pos/toy"]
    with mlflow_server(["wordprobe", "ui"], project, port), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.route("https://**", lambda route: route.abort())
        page.goto((project / "metrics/report.html").as_uri() + "#reprobe/pos/toy")
        expect(page.locator("#cell")).to_contain_text("the metric best_f1")
        link = page.get_attribute("#mlflow", "href")
        page.goto(link.replace("127.0.0.1:5000", f"127.0.0.1:{port}"))
        expect(page.get_by_text("reprobe@pos-toy").first).to_be_visible(timeout=120_000)
        expect(page.get_by_text("1 matching run")).to_be_visible(timeout=30_000)
        page.get_by_text("reprobe@pos-toy").first.click()
        expect(page.get_by_role("row").filter(has_text="best_f1").first).to_contain_text(
            cell["value"][:4], timeout=60_000
        )

        wait_for(opened.exists)
        page.goto("about:blank")
        page.goto(opened.read_text().strip())
        expect(page.get_by_text("workspace-").first).to_be_visible(timeout=60_000)
        fresh = browser.new_page()  # with no address of ours, and nothing remembered
        fresh.route("https://**", lambda route: route.abort())
        fresh.goto(f"http://127.0.0.1:{port}/#/experiments/1")
        expect(fresh.get_by_text("workspace-").first).to_be_visible(timeout=60_000)
        _use_the_report_inside(page, port, project)
        assert "is in use" in toy.shell(project, "wordprobe", "ui", "--port", port, status=2)
        browser.close()


def _use_the_report_inside(page, port, project):
    (study,) = (r.info for r in runs(project)[1] if r.info.run_name.startswith("workspace-"))
    run = f"http://127.0.0.1:{port}/#/experiments/{study.experiment_id}/runs/{study.run_id}"
    page.goto(f"{run}/artifacts/report.html")
    report = page.frame_locator("iframe")
    expect(report.locator("body.ready")).to_be_attached(timeout=60_000)
    report.get_by_role("link", name="Table 4").click()
    expect(report.locator("#table-reprobe")).to_be_in_viewport()
    report.locator('#table-reprobe [data-cell="reprobe/pos/toy"]').click()
    expect(report.locator("#cell")).to_contain_text("finetune@pos")
    report.locator("#cell .close").click()
    expect(report.locator("#cell")).to_be_hidden()
    report.locator('[data-save="reprobe.tex"]').click()
    latex = (project / "metrics/tables/reprobe.tex").read_text()
    expect(report.locator("#saving-text")).to_have_value(latex)
