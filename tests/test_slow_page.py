"""The report in Chromium, as a reader uses it: for the default study and for a crowded one."""

import csv
import io
import re
import shutil
from itertools import combinations

import numpy as np
import pytest
import toy
from playwright.sync_api import expect, sync_playwright

import wordprobe
from wordprobe.corpora.records import Sentence
from wordprobe.measures.attention.compute import PAPER_CASES, view
from wordprobe.scores.results import AttentionResult, GapResult

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]
WIDE, PHONE = {"width": 1200, "height": 900}, {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(params=["default", "crowded"])
def root(request):
    if request.param == "default":
        return request.getfixturevalue("reproduced")[0]
    return request.getfixturevalue("crowded")


@pytest.fixture
def visit(browser, root, tmp_path):
    """Open a copy of the page that has no file beside it. No error and no request may follow."""
    alone, problems = shutil.copy(root / "metrics/report.html", tmp_path / "alone.html"), []
    contexts = []

    def open_page(address="", viewport=WIDE, **options):
        contexts.append(browser.new_context(viewport=viewport, offline=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("requestfailed", lambda request: problems.append(request.url))
        page.goto(alone.as_uri() + address)
        page.wait_for_selector("body.ready")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not problems


def cell(page, name):
    return page.locator(f'.exhibit [data-cell="{name}"]').first


def point_at(page, figure, x, y):
    """Move the pointer to a place in a figure, given in its SVG's own units."""
    image = page.locator(f'[data-figure="{figure}"] img')
    width = re.search("viewBox%3D%220%200%20(.*?)%20", image.get_attribute("src"))[1]
    scale = image.bounding_box()["width"] / float(width)
    image.hover(position={"x": x * scale, "y": y * scale})


def test_the_answers_come_first_each_with_one_picture_and_the_rest_is_folded(visit, root):
    page = visit()
    headings = page.locator("main h2").all_inner_texts()
    assert headings[0] == "The answers in short"
    assert headings[-3:-1] == ["The paper’s tables and figures, from this run", "Supporting detail"]
    expect(page.locator(".overview")).to_be_in_viewport()
    for finding in page.locator("article:has(.answer)").all():
        assert finding.locator("img").evaluate("image => image.naturalWidth") > 0
    shown = page.eval_on_selector_all("[data-cell]", "all => all.map(b => b.dataset.cell)")
    assert set(shown) == set(toy.cells(root))
    figures = page.eval_on_selector_all("[data-figure]", "all => all.map(f => f.dataset.figure)")
    assert sorted(figures) == sorted(path.stem for path in root.glob("metrics/figures/*.svg"))
    assert not page.locator("details[open]").count()
    outside = page.locator("main > .exhibit h3").all_inner_texts()
    assert [title[:7] for title in outside] == [f"Table {n}" for n in "1234"] + ["Figure "] * 2


def test_the_answers_say_whose_they_are(visit, root):
    page, cells = visit(), toy.cells(root)
    questions = page.locator(".overview dt").all_inner_texts()
    if "leaderboard/toy/xlmr/f1" not in cells:
        assert not any(question.startswith("bert:") for question in questions)
        return
    assert all(question.startswith("bert: ") for question in questions[2:])


def test_it_shows_sentences_of_our_own_and_keeps_the_corpus_on_a_local_page(visit, browser, root):
    page = visit()
    expect(page.locator("#figure-words_base-toy img")).to_be_visible()
    assert "研究生" in (root / "metrics/figures/words_base-toy.svg").read_text()
    page.get_by_role("link", name="Where does the probe go wrong?").click()
    (cuts,) = GapResult.load(root / "data/results/measures/base/toy/gaps.json").examples
    rows = page.locator("#mistakes table").first.locator("tbody tr td:nth-child(2)")
    wrong = {word for text in rows.all_inner_texts() for word in text.split(" | ")}
    assert wrong >= set(cuts.layers[cuts.best_layer]) - set(cuts.gold)
    local = browser.new_page()
    local.goto((root / "data/mistakes.html").as_uri())
    right, found, times = local.locator("tbody tr").first.locator("td").all_inner_texts()[:3]
    errors = wordprobe.probe_errors(root / "models/probes/base/toy.gaps")
    gold, predicted = (errors[column].map(" | ".join).str for column in ("gold", "predicted"))
    assert (
        1
        < int(times)
        <= min(gold.count(re.escape(right)).sum(), predicted.count(re.escape(found)).sum())
    )
    assert "mistakes" in toy.shell(root, "git", "check-ignore", "data/mistakes.html")
    assert not list(root.glob("mlartifacts/**/mistakes*"))


def test_the_paragraph_on_attention_gives_the_number_of_the_head_that_it_names(visit, root):
    page = visit("#viewer")
    link = page.locator("#viewer p a").first
    named = toy.cells(root)[link.get_attribute("href")[1:]]
    expect(page.locator("#viewer p").nth(1)).to_contain_text(
        f"Head {named['layer']}-{named['head']} follows"
    )
    expect(link).to_have_text(f"{float(named['value']):+.1f} points")
    expect(page.locator("#table-reprobe .caption")).to_contain_text("trust the mean")


def test_a_model_has_one_colour_and_no_labels_overlap(browser, root):
    page, colours = browser.new_page(), {}
    boxes = """all => all.filter(t => t.textContent.trim()).map(t => {
        const { left, top, right, bottom } = t.getBoundingClientRect(), slack = (bottom - top) / 5;
        return [t.textContent, left + 1, top + slack, right - 1, bottom - slack];
    })"""
    for path in sorted(root.glob("metrics/figures/*.svg")):
        page.goto(path.as_uri())
        for (one, *a), (other, *b) in combinations(page.eval_on_selector_all("text", boxes), 2):
            is_apart = a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]
            assert is_apart, (path.name, one, other)
        markers = set(re.findall(r'<use [^>]*style="fill: (#\w+); stroke', path.read_text()))
        if found := re.fullmatch(r"(?:gaps|steering|repair)_(\w+)-toy", path.stem):
            colours.setdefault(found[1], set()).update(markers - {"#d2b48c"})  # that of floors
    for name, figure in toy.page_data(root)["pointing"].items():
        for label, colour, _ in figure["legend"] if name.startswith("layers_") else ():
            if label == "[猫] & <i>100%_":
                assert colours["xlmr"] == {colour}
    assert all(len(used) <= 1 for used in colours.values())


def test_a_caption_is_a_few_sentences(visit, root):
    captions = visit().locator(".exhibit > .caption").all_text_contents()
    for file in root.glob("metrics/tables/*.tex"):
        captions += re.findall(r"\\caption\[.*?\]\{.*?\. (.*)\}", file.read_text())
    assert len(captions) > 30 and not [
        text for text in captions if len(re.findall(r"\. [A-Z]", text)) > 3
    ]


def test_a_link_to_an_unknown_cell_says_so(visit):
    expect(visit("#probe/toy/99").get_by_role("alert")).to_contain_text("no cell “probe/toy/99”")
    expect(visit("#probe/toy/1").locator("#unknown")).to_be_hidden()


def test_on_a_phone_a_cell_that_the_keyboard_reaches_is_in_sight(visit):
    page = visit(viewport=PHONE)
    is_in_sight = """() => {
        const cell = document.activeElement;
        const { left, right, top, bottom } = cell.getBoundingClientRect();
        const corners = [[left + 2, top + 2], [right - 2, bottom - 2]];
        return corners.every(([x, y]) => cell.contains(document.elementFromPoint(x, y)));
    }"""
    cell(page, "attention/toy/1/curr").focus()
    for key in ["ArrowRight"] * 8 + ["ArrowDown"] * 2 + ["ArrowLeft"] * 8 + ["ArrowUp"] * 2:
        page.keyboard.press(key)
        assert page.evaluate(is_in_sight), key


def test_no_heading_is_an_identifier_and_table_1_explains_itself(visit, root):
    page = visit()
    names = page.locator("th, h3").all_text_contents()
    assert not [name for name in names if re.search(r"[a-z]_[a-z0-9]|^base\b", name)]
    table, cells = page.locator("#table-attention_toy"), toy.cells(root)
    expect(table).to_contain_text("first to next word first_next_first: from a word's first")
    expect(table).to_contain_text("count only words of three characters or more")
    column = [f"attention/toy/{layer}/cls" for layer in (1, 2, 3)]
    highest = max(column, key=lambda name: float(cells[name]["value"]))
    assert cell(page, highest).locator("b").count() == 1
    assert sum(cell(page, name).locator("b").count() for name in column) < len(column)
    expect(cell(page, highest)).to_contain_text(
        f"head {cells[highest]['layer']}-{cells[highest]['head']}"
    )
    expect(cell(page, "task/mood/accuracy")).to_contain_text("accuracy")


def test_a_click_gives_the_meaning_then_the_origin_then_the_details(visit, root):
    page, cells = visit(), toy.cells(root)
    cell(page, "reprobe/pos/delta").click()
    text = page.locator("#cell").inner_text()
    tuned = float(cells["reprobe/pos/toy"]["value"])
    wanted = ["tuned on part-of-speech", "95% interval", "arithmetic", f"{tuned:.2f} percent"]
    wanted += [
        "/bert",
        "toy.txt",
        "learning_rate = 0.003",
        "wordprobe 0.",
        "reprobe/pos/delta",
        "finetune@pos",
    ]
    places = [text.index(part) for part in wanted]
    assert places == sorted(places)
    details = page.locator("#chain").text_content()
    assert "probe.c = 0.01" in details and "learning_rate = 0.003" in details
    assert not re.search("probe.paper|entity_tags|masking|revisions", details)


def test_an_address_names_the_open_cell_and_back_closes_it(visit):
    page = visit()
    cell(page, "probe/toy/2").click()
    assert page.url.endswith("#probe/toy/2")
    page.go_back()
    expect(page.locator("#cell")).to_be_hidden()
    assert page.url.endswith("alone.html")
    page.go_forward()
    page.locator("#cell .close").click()
    expect(page).to_have_url(re.compile("alone.html$"))

    sent = visit("#gaps/base/toy/1/bits")  # which a crowded study folds away
    expect(sent.locator("#cell-title")).to_contain_text("layer 1, bits")
    sent.keyboard.press("Escape")
    expect(cell(sent, "gaps/base/toy/1/bits")).to_be_in_viewport()


def test_a_heat_map_answers_and_its_head_is_drawn_on_the_sentences(visit, root, encoders):
    page, result = (
        visit("#viewer"),
        AttentionResult.load(root / "data/results/measures/base/toy/attention.json"),
    )
    svg = (root / "metrics/figures/heads_toy.svg").read_text()
    box = re.search(
        r'<clipPath id="\w+">\s*<rect x="(.*?)" y="(.*?)" width="(.*?)" height="(.*?)"', svg
    )
    left, top, width, height = map(float, box.groups())
    point_at(page, "heads_toy", left + width * 3.5 / 4, top + height * 1.5 / 3)
    expect(page.locator("#tip")).to_have_text(
        f"itself\nhead 2-4: {result.at('curr', (2, 4)).value:.1f}%"
    )
    page.mouse.down()
    page.mouse.up()
    panel = page.locator("#viewer-sentences svg").first
    expect(panel).to_be_in_viewport()
    expected = view(encoders["bert"], Sentence(tuple(PAPER_CASES[0][0].split())), (2, 4))
    drawn = np.zeros_like(expected.weights)
    lines = "all => all.map(l => ['y1', 'y2', 'opacity'].map(name => +l.getAttribute(name)))"
    for start, end, weight in panel.locator("line").evaluate_all(lines):
        drawn[int(start // 24), int(end // 24)] = weight
    assert drawn == pytest.approx(np.array(expected.weights), abs=0.012)
    assert abs(drawn - drawn.T).max() > 0.012  # so that the direction is tested
    assert "新?新?华?华?社?社?北北京京" in "".join(panel.locator("text").all_text_contents())
    assert panel.locator("path").count() == 6  # between five words, [CLS] and [SEP]

    cell(page, "attention/toy/3/next").click()
    page.get_by_role("button", name="See this head").click()
    head = toy.cells(root)["attention/toy/3/next"]["head"]
    expect(panel).to_have_attribute("aria-label", re.compile(f"^Head 3-{head} "))


def test_a_curve_answers_with_its_cells_value(visit, root):
    page = visit()
    svg = (root / "metrics/figures/shift.svg").read_text()
    markers = re.findall(r'<use [^>]*x="(.*?)" y="(.*?)" style="fill: #\w+; stroke: #', svg)
    point_at(page, "shift", *map(float, markers[2]))
    name, layer, change = page.locator("#tip").inner_text().splitlines()
    assert (name, layer) == ("tuned on part-of-speech tagging (pos)", "layer: 2")
    expected = float(toy.cells(root)["shift/pos/2"]["value"])
    assert float(change.removeprefix("change in F1: ")) == pytest.approx(expected, abs=1e-3)


def test_tables_and_figures_are_saved_from_the_page_alone(visit, root):
    page = visit()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")  # which opens the folds

    def saved(name):
        with page.expect_download() as download:
            page.click(f'[data-save="{name}"]')
        assert download.value.suggested_filename == name
        return download.value.path().read_bytes()

    last = page.locator('[data-save$=".pdf"]').last.get_attribute("data-save")
    for path in ("tables/reprobe.tex", "figures/layers_toy.svg", f"figures/{last}"):
        assert saved(path.partition("/")[2]) == (root / "metrics" / path).read_bytes()
    rows = list(csv.DictReader(io.StringIO(saved("reprobe.csv").decode("utf-8-sig"))))
    cells, numbers = toy.cells(root), ("value", "low", "high")
    assert {name for name in cells if name.startswith("reprobe/")} <= {r["cell"] for r in rows}
    assert all([r[k] for k in numbers] == [cells[r["cell"]][k] for k in numbers] for r in rows)
    assert not any(row["row"].startswith("=") for row in rows)


def test_print_has_every_table_whole_and_no_dialog(visit, root, tmp_path):
    page = visit("#probe/toy/2")
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    text = toy.shell(tmp_path, "pdftotext", "-layout", "page.pdf", "-")
    assert "What produced it" not in text and text.count("Baselines for the boundary probe") == len(
        list(root.glob("metrics/tables/gapfloor_*"))
    )
    page.set_viewport_size({"width": 680, "height": 900})  # A4 less the margins
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.evaluate("document.documentElement.scrollWidth") <= 680
    sizes = re.findall(
        r'yMin="(.*?)" xMax=".*?" yMax="(.*?)">Baselines<',
        toy.shell(tmp_path, "pdftotext", "-bbox", "page.pdf", "-"),
    )
    assert (
        min(float(bottom) - float(top) for top, bottom in sizes) > 8
    )  # nothing has shrunk the page


def test_a_phone_keeps_labels_and_legends_in_view(visit):
    page = visit(viewport=PHONE, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 31)"
    last = cell(page, "attention/toy/3/last_prev_last")
    last.scroll_into_view_if_needed()
    table = page.locator("#table-attention_toy")
    assert table.locator(".scroll").evaluate("box => box.scrollLeft") > 200
    expect(table.locator("tbody th").last).to_be_in_viewport(ratio=0.9)
    legend = page.locator("#figure-layers_toy .legend")
    legend.scroll_into_view_if_needed()
    expect(legend.get_by_text("baseline: n-gram tagger")).to_be_in_viewport(ratio=0.9)


def test_the_keyboard_reaches_table_4_and_moves_in_it(visit):
    page = visit()
    for key in ["Tab"] * 5 + ["Enter"] + ["Tab"] * 3 + ["ArrowDown", "Enter"]:
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile("#reprobe/pos/toy$"))
    page.keyboard.press("Escape")
    expect(cell(page, "reprobe/pos/toy")).to_be_focused()
    page.keyboard.press("Tab")
    assert page.evaluate("!document.activeElement.closest('table')")


def test_the_papers_figures_have_their_numbers_and_are_in_the_contents(visit):
    page = visit()
    for number, name in {2: "offsets_toy", 3: "cases", 5: "layers_toy"}.items():
        page.get_by_role("link", name=f"Figure {number}").click()
        title = page.locator(f"#figure-{name} h3")
        expect(title).to_be_in_viewport()
        expect(title).to_contain_text(f"Figure {number}. ")


def test_the_viewer_names_the_head_that_it_shows_and_why_table_1_has_another(visit, root):
    page, cells = visit("#viewer"), toy.cells(root)
    page.select_option("#viewer-layer", "2")
    page.select_option("#viewer-head", "3")
    expect(page.locator("#viewer-shown")).to_contain_text("This is head 2-3 ")
    named = page.locator("#viewer p a").first.get_attribute("href")[1:]
    ours, theirs = (
        cells[named],
        cells[named.replace("wordheads", "heads").replace("excess", "best")],
    )
    differs = (ours["layer"], ours["head"]) != (theirs["layer"], theirs["head"])
    said = f"Table 1 names head {theirs['layer']}-{theirs['head']} "
    assert (said in page.locator("#viewer").inner_text()) == differs


def test_a_number_in_an_answer_opens_its_cell_with_the_settings_in_sight(visit, root):
    page, cells = visit(), toy.cells(root)
    numbers = page.locator(".overview dd a")
    assert numbers.count() > 2
    for link in numbers.all():
        shown = float(re.match(r"[-+\d.]+", link.inner_text())[0])
        assert shown == pytest.approx(
            float(cells[link.get_attribute("href")[1:]]["value"]), abs=0.051
        )
    page.locator('.overview a[href="#tokens/base/toy/split_words"]').click()
    expect(page.locator("#cell-origin")).to_contain_text("corpus.toy.characters: train = ")
    expect(page.locator("#cell-origin dd").last).to_be_visible()


def test_each_section_states_its_data_once_and_the_tokenizer_has_one_f1(visit):
    page = visit()
    for section in page.locator("article, .fold:has(.exhibits)").all():
        assert section.text_content().count("Data used:") <= 1
    assert page.locator("article .data-used").count() > 3
    sources = page.eval_on_selector_all(".canvas img[src]", "all => all.map(image => image.src)")
    assert sources and not any("footnote" in source for source in sources)
    assert (
        "Only this difference is tested" in page.locator("#figure-steering_base-toy").text_content()
    )
    named = page.locator("tr:has(> th:text-is('tokenizer')) [data-cell]")
    assert not named.count()


def test_on_a_phone_each_figure_is_whole_until_it_is_enlarged(visit):
    figure = visit(viewport=PHONE).locator("#figure-gaps_base-toy")
    hidden = "box => box.scrollWidth - box.clientWidth"
    assert figure.locator(".scroll").evaluate(hidden) == 0
    figure.get_by_role("button", name="Enlarge").click()
    assert figure.locator(".scroll").evaluate(hidden) > 300


@pytest.fixture(scope="module")
def inspected(tmp_path_factory, models):
    folder = tmp_path_factory.mktemp("inspected")
    (folder / "news.txt").write_text(toy.as_words(toy.sentences(1500)))
    given = models["bert"], folder / "news.txt", folder / "out"
    wordprobe.inspect_model(*given, also=[models["xlmr"]], max_chars=3000)
    return folder / "out"


def opened(browser, path, address=""):
    page = browser.new_page(viewport=WIDE)
    page.goto(path.as_uri() + address)
    page.wait_for_selector("body.ready")
    return page


def test_the_page_of_inspect(browser, inspected):
    page = opened(browser, inspected / "report.html")
    expect(page.get_by_text("This page quotes the corpus")).to_be_in_viewport()
    assert "Table 4" not in page.content() and "after fine-tuning" not in page.content()
    for name in page.locator("#files code").all_text_contents():
        assert any(inspected.glob(name)), name
    listed = re.findall(r"\]\((.*?)\)", (inspected / "results.md").read_text())
    assert 3 < len(listed) < 12 and all((inspected / name).is_file() for name in listed)
    assert cell(page, "leaderboard/own/xlmr/steering").inner_text().startswith("Not run")
    assert cell(page, "leaderboard/own/base/steering").inner_text()[:9] in (
        "Not shown",
        "No verdic",
    )
    expect(page.locator("#table-leaderboard_own")).to_contain_text("xlmr: steering: not measured")
    expect(page.locator("#table-leaderboard_own h3")).to_have_text("Leaderboard: news")
    expect(page.locator(".overview dd").first).to_contain_text(re.compile("xlmr.* no rank"))


def test_the_page_of_draw_is_the_report(browser, inspected, tmp_path):
    record = wordprobe.publish(tmp_path / "record", study=inspected, slim=True)
    name = "gapbest/base/own/bits_beyond_ngrams"
    drawn = opened(browser, wordprobe.draw(record, tmp_path / "drawn"), f"#{name}")
    value = wordprobe.read_cells(record)["value"][name]
    expect(drawn.locator("#cell-value")).to_contain_text(f"{value:+.3f} bits")
    expect(drawn.locator("#cell-origin")).to_contain_text("news.txt")
    drawn, original = (
        opened(browser, at / "report.html") for at in (tmp_path / "drawn", inspected)
    )
    assert drawn.locator(".overview").inner_text() == original.locator(".overview").inner_text()
    heights = [page.evaluate("document.body.scrollHeight") for page in (drawn, original)]
    assert heights[0] < 1.2 * heights[1] and drawn.locator("nav a").count() > 3
