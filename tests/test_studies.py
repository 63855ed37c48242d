"""Whole studies, in this process: the paper preset, a decoder, and everything switched on."""

import hashlib
import io
import json
import re
import zipfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import mean, stdev
from xml.etree import ElementTree

import pytest
import toy
from matplotlib.figure import Figure
from servers import file_server

import wordprobe
from wordprobe.measures.gaps.view import VIEW as GAPS
from wordprobe.measures.tags import view as figures
from wordprobe.project.pipeline import Project
from wordprobe.report.figures import PENS
from wordprobe.runs.provenance import Lineage
from wordprobe.scores.results import TaskResult
from wordprobe.storage import file_hash
from wordprobe.views.listing import make_cells
from wordprobe.views.tuning import TUNING


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return data.getvalue()


def clue(record, prefix=""):
    def lines(seed):
        return "\n".join(
            json.dumps(record(text, str(label))) for text, label in toy.reviews(24, seed)
        )

    return zipped({f"{prefix}train.json": lines(3), f"{prefix}dev.json": lines(4)})


def original_archives():
    sighan = {}
    for seed, name in enumerate(["pku", "msr", "cityu", "as"]):
        gold = "as_testing_gold" if name == "as" else f"{name}_test_gold"
        for member, count in ((f"training/{name}_training", 40), (f"gold/{gold}", 10)):
            text = toy.as_words(toy.sentences(count, seed + count))
            sighan[f"icwb2-data/{member}.utf8"] = text.replace("\n", "\r\n").replace(" ", "\u3000")

    def pair(text, label):
        return {"sentence1": text, "sentence2": "看书", "label": label}

    def winograd(text, label):
        target = {"span1_text": text[:2], "span1_index": 0, "span2_text": text[3], "span2_index": 3}
        return {"target": target, "text": text, "label": label}

    return {
        "icwb2-data.zip": zipped(sighan),
        "cmnli_public.zip": clue(pair, "cmnli_public/"),
        "afqmc_public.zip": clue(pair),
        "tnews_public.zip": clue(lambda t, n: {"sentence": t, "label": n, "keywords": "猫"}),
        "cluewsc2020_public.zip": clue(winograd),
        "csl_public.zip": clue(lambda t, n: {"abst": t, "keyword": ["猫", "书"], "label": n}),
        "cmrc2018_public.zip": zipped({"train.json": toy.squad(12), "dev.json": toy.squad(6, 1)}),
    }


@pytest.mark.slow
def test_the_paper_preset_runs_on_the_originals_layouts(tmp_path, models, monkeypatch):
    monkeypatch.chdir(wordprobe.init_project(tmp_path, preset="paper"))
    for release, encoding in (("ctb9", "utf-8"), ("ctb5", "gb2312"), ("ctb4", "gb2312")):
        folder = Path("data/licensed", release, "data/bracketed")
        folder.mkdir(parents=True)
        for number, count in ((44, 30), (271, 7), (301, 5)):
            (folder / f"chtb_{number:04}.nw").write_text(
                toy.as_penn(toy.sentences(count, number)), encoding
            )
    Path("data/licensed/ontonotes4").mkdir()
    for split in ("train", "dev"):
        Path(f"data/licensed/ontonotes4/{split}.char.bmes").write_text(
            toy.as_entities(toy.sentences(20))
        )
    archives = original_archives()
    with file_server(archives) as (url, requested):

        def served(match):
            sha = hashlib.sha256(archives[match[1]]).hexdigest()
            return f"url: {url}/{match[1]}?token=hush-hush{match[2]}'{sha}'"

        text = re.sub(r"url: \S+/(\S+)(\s+sha256: )\w+", served, Path("params.yaml").read_text())
        Path("params.yaml").write_text(text)
        toy.edit_params(tmp_path, {"model.name": str(models["bert"])})
        toy.run_here(tmp_path)
    cells = toy.cells(tmp_path)
    assert len(requested) == len(archives)
    assert len([cell for cell in cells if cell.startswith("reprobe/")]) == 5 + 9 * 6
    counts = [
        cells[f"data/{c}/{s}/sentences"]["value"]
        for c in ("ctb9", "as")
        for s in ("train", "dev", "test")
    ]
    assert counts == ["30", "5", "7", "36", "4", "10"]
    assert not any(row["paper"] or row["stand_in"] for row in cells.values())
    assert not list(Path("data/features").rglob("*.safetensors"))
    assert not any(b"hush-hush" in path.read_bytes() for path in Path("metrics").rglob("*.*"))
    assert wordprobe.verify()


@pytest.mark.slow
def test_the_whole_pipeline_runs_on_a_decoder(tmp_path, models):
    cells = toy.cells(run_study(tmp_path, models["gpt2"], {"controls": ["random", "ablate_best"]}))
    assert [cells[f"attention/toy/1/{name}"]["value"] for name in ("cls", "sep", "next")] == [
        ""
    ] * 3
    assert float(cells["attention/toy/1/prev"]["value"]) > 0
    floor = float(cells["floor/toy/tokenizer"]["value"])  # the toy's words are its tokens
    assert floor > 90 and floor == pytest.approx(float(cells["reprobe/base/toy"]["value"]), abs=3)
    assert "cannot see the next character" in (tmp_path / "metrics/tables.md").read_text()


def run_study(root, model, changes):
    toy.run_here(toy.make_project(root, model, **changes))
    return root


@pytest.fixture(scope="module")
def everything(tmp_path_factory, models):
    source, training = (
        {"path": "toy.txt", "shared": True},
        {"steps": 60, "batch_size": 8, "learning_rate": 0.01},
    )
    changes = {
        **{"corpora": ["toy", "other"], "reprobe": ["toy", "other"], "repeats": 2},
        "tasks": ["pos", "segmentation", "mlm"],
        "controls": ["random", "ablate_best", "ablate_random"],
        **{"probe.selectivity": True, "probe.description_length": True, "features.layers": [0, 3]},
        "corpus.other.characters": {"train": 1000},
        "corpus.toy.characters": {"train": 1000},
        "corpus.toy.stand_in": toy.HOSTILE,
        "task.pos.training": training,
        "task.segmentation": {
            "kind": "tagging",
            "data": {"train": source, "labels": "words"},
            "training": training,
        },
        "task.mlm": {"kind": "pretraining", "data": {"train": source}, "training": {"steps": 1}},
    }
    return run_study(tmp_path_factory.mktemp("everything"), models["bert"], changes)


@pytest.mark.slow
@pytest.mark.xdist_group("everything")
class TestEverything:
    def test_every_score_has_an_interval(self, everything):
        rows = toy.cells(everything).values()
        assert {"selectivity", "mdl", "ablation", "beyond", "spread", "errors", "confusion"} <= {
            r["table"] for r in rows
        }
        for row in rows:
            if row["unit"] == "percent" and row["low"]:
                assert float(row["low"]) >= 0 and float(row["high"]) <= 100, row["cell"]
            if (
                row["value"]
                and row["table"] not in ("data", "overlap", "spread", "curvespread", "match")
                and row["column"] not in ("coverage", "gaps")
                and not re.search("too few for an interval|no interval", row["note"])
            ):
                assert float(row["low"]) <= float(row["value"]) <= float(row["high"]), row["cell"]

    def test_deltas_and_spread_by_hand(self, everything):
        def best(model, corpus):
            runs = json.loads(
                (everything / f"data/results/probe/{model}/{corpus}.json").read_text()
            )["runs"]
            counts = [run["counts"][max(run["dev_f1"], key=run["dev_f1"].get)] for run in runs]
            return [100 * sum(c["twice_correct"]) / sum(c["gold_and_predicted"]) for c in counts]

        def change(model, reference):
            return mean(mean(best(model, c)) - mean(best(reference, c)) for c in ("toy", "other"))

        def at_top(model):  # the top third of three layers is the last
            return mean(float(cells[f"layers/{model}/{c}/3"]["value"]) for c in ("toy", "other"))

        def top_by_seed(corpus):
            result = json.loads((everything / f"data/results/probe/pos/{corpus}.json").read_text())
            counts = [run["counts"]["3"] for run in result["runs"]]
            return [100 * sum(c["twice_correct"]) / sum(c["gold_and_predicted"]) for c in counts]

        cells = toy.cells(everything)
        by_seed = [
            mean(pair) for pair in zip(best("pos", "toy"), best("pos", "other"), strict=True)
        ]
        expected = {
            "reprobe/pos/delta": change("pos", "base"),
            "beyond/pos/delta": change("pos", "segmentation"),
            "beyond/pos/top": at_top("pos") - at_top("segmentation"),
            "ablation/best_vs_random/delta": change("ablate_best", "ablate_random"),
            "spread/pos/delta": stdev(by_seed),
            "spread/pos/top": stdev(
                map(mean, zip(top_by_seed("toy"), top_by_seed("other"), strict=True))
            ),
            "floor/other/random": best("random", "other")[0],
        }
        assert {c: float(cells[c]["value"]) for c in expected} == pytest.approx(expected, abs=2e-4)
        # Not all layers were probed.
        assert not cells["beyond/pos/all"]["value"] and not cells["spread/pos/all"]["value"]
        assert stdev(by_seed) > 0

    def test_what_says_nothing_is_marked(self, everything, monkeypatch):
        monkeypatch.chdir(everything)
        cells = toy.cells(everything)
        assert cells["reprobe/mlm/delta"]["note"] == "task not learned; no detectable change"
        # Whether a tiny model beats its baseline is a near thing, so the gains are set here.
        monkeypatch.setattr(TaskResult, "learned", property(lambda task: task.gain == gain))
        study = Project.load().study()
        gain = next(iter(study.results("finetune", TaskResult).values())).gain
        encodes, tuning = (next(a.findings(study, make_cells(study))) for a in (GAPS, TUNING))
        assert encodes.answer.startswith("Not shown")  # n-grams are all but perfect on this toy
        assert tuning.answer == (
            "No verdict on part-of-speech tagging (pos), because not all layers were probed. No "
            "verdict on word segmentation (segmentation), because the model did not learn that "
            "task. No verdict on more pretraining (mlm), because the model did not learn that task."
        )

    def test_a_cell_is_the_same_from_its_own_stages_alone(self, everything, monkeypatch):
        monkeypatch.chdir(everything)
        project, lineage = Project.load(), Lineage.load(Path("metrics/lineage.json"))
        groups = defaultdict(list)
        for cell in make_cells(project.study()):
            groups[tuple(lineage.cells[cell.id].stages)].append(cell)
        for stages, cells in groups.items():
            alone = make_cells(project.study(lineage.chain(stages)))
            assert set(cells) <= set(alone)
            metrics = {(lineage.cells[cell.id].metric, cell.estimate.value) for cell in cells}
            assert len(dict(metrics)) == len(metrics), "two cells of a run share a metric"

    def test_users_words_stay_words(self, everything):
        metrics = everything / "metrics"
        assert "<script>alert" not in (metrics / "report.html").read_text()
        assert "<script>" not in (metrics / "tables.md").read_text()
        assert r"100\% \$x\$ \textbackslash{}input\{a\}" in (metrics / "tables.tex").read_text()
        drawn = ElementTree.parse(metrics / "figures/offsets_toy.svg").getroot().itertext()
        assert toy.HOSTILE in " ".join("".join(drawn).split())
        assert not any(
            value.startswith(("=", "@"))
            for row in toy.cells(everything).values()
            for value in row.values()
        )

    def test_no_two_of_many_models_are_drawn_alike(self, everything, monkeypatch):
        monkeypatch.chdir(everything)
        curve = [cell for cell in make_cells(Project.load().study()) if cell.table == "layers"][:1]
        names, figure = ["base", *"abcdefghijklm"], Figure()
        cells = [replace(cell, model=name) for name in names for cell in curve]
        styles = zip(names, PENS, strict=False)
        figures.draw_layers(cells, {n: figures.Pen(n, *style) for n, style in styles}, figure)
        assert (
            len({(line.get_color(), line.get_linestyle()) for line in figure.axes[0].lines}) == 14
        )


@pytest.mark.slow
def test_the_papers_delta_is_over_the_corpora_that_ran(tmp_path, models, monkeypatch):
    weights = file_hash(models["bert"] / "model.safetensors")
    monkeypatch.setattr("wordprobe.models.settings.PAPER_WEIGHTS", weights)
    changes = {"corpora": ["pku"], "reprobe": ["pku"], "tasks": ["pos"], "features.layers": [0, 3]}
    changes |= {"corpus": {"pku": {"train": "other.txt"}}, "task.pos.paper_row": "cmnli"}
    cells = toy.cells(run_study(tmp_path, models["bert"], changes))
    shown = ("probe/pku/3", "probe/pku/0", "reprobe/pos/pku", "reprobe/pos/delta")
    assert [cells[cell]["paper"] for cell in shown] == ["88.43", "", "88.64", "-0.1"]
    assert "paper: -0.10, tuned on cmnli" in toy.page(tmp_path)
