"""The report in Chromium, and its links in a live MLflow."""

import shutil

import pytest
import toy
from playwright.sync_api import expect, sync_playwright
from servers import free_port, mlflow_server, wait_for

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
        page, fetched, errors = browser.new_page(viewport={"width": 390, "height": 800}), [], []
        page.route("https://**", lambda route: route.abort())
        page.on("request", lambda request: fetched.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((project / "metrics/report.html").as_uri())
        assert all(url.startswith(("file:", "data:")) for url in fetched)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        shown = page.eval_on_selector_all("[data-cell]", "all => all.map(b => b.dataset.cell)")
        assert set(shown) == set(toy.cells(project))

        page.click('[data-cell="reprobe/pos/toy"]')
        for text in (cell["value"], cell["fingerprint"], "finetune@pos", "toy.txt", "best_f1"):
            expect(page.locator("dialog")).to_contain_text(text)
        assert not errors
        link = page.get_attribute("#mlflow", "href")
        page.set_viewport_size({"width": 1400, "height": 900})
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
        assert "is in use" in toy.shell(project, "wordprobe", "ui", "--port", port, status=2)
        browser.close()
