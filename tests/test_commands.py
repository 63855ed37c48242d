"""The one-off commands."""

import io
import json
import re
import shutil
import sys
import tracemalloc
from xml.etree import ElementTree

import pandas
import pytest
import toy

import wordprobe
from wordprobe.corpora.copies import seen_in
from wordprobe.corpora.text import read_document


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for seed, (name, count) in enumerate({"train": 200, "test": 50, "other": 50}.items()):
        (folder / name).write_text(toy.as_words(toy.sentences(count, seed)))
    return folder


@pytest.fixture(scope="module")
def probes(files, models):
    for kind in ("bert", "xlmr", "gpt2"):
        wordprobe.train_probes(files / "train", files / "test", files / kind, model=models[kind])
    return files


def test_score_by_hand(tmp_path, cli):
    for name, text in {
        "gold": "我 看 图书馆\n大 猫",
        "guess": "我 看 图书 馆\n\n大猫\n",
        "known": "我\n大\n",
    }.items():
        (tmp_path / name).write_text(text)
    scores = json.loads(
        cli(
            "score",
            tmp_path / "gold",
            tmp_path / "guess",
            "--vocabulary",
            tmp_path / "known",
            "--json",
        )
    )
    assert [scores[name] for name in ("precision", "recall", "f1", "oov_rate")] == [40, 40, 40, 60]
    assert scores["oov_recall"] == pytest.approx(100 / 3)


@pytest.mark.parametrize(
    ("guess", "message"),
    [("我 看\n\n大 狗", "guess, line 3: the text differs from"), ("我 看", "gold, line 2: ")],
)
def test_score_refuses_other_text(tmp_path, cli, guess, message):
    (tmp_path / "gold").write_text("我 看\n大 猫")
    (tmp_path / "guess").write_text(guess)
    assert message in cli("score", tmp_path / "gold", tmp_path / "guess", status=2)


def test_a_mistake_is_one_line_and_status_2(tmp_path):
    output = toy.shell(tmp_path, "wordprobe", "stats", "[b]nothing", status=2)
    assert output == "Error: [b]nothing is missing. Check the path.\n"


def test_attention_and_a_safe_out(files, models, tmp_path, cli):
    command = ("attention", files / "test", "--model", models["bert"], "--out", tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    cli(*command)
    cli(*command, "--protocol", "equations")
    heads = pandas.read_csv(tmp_path / "heads.csv")
    assert list(heads.columns[:4]) == ["pattern", "layer", "head", "percent"]
    assert (len(heads), heads["layer"].min(), heads["head"].max()) == (9 * 3 * 4, 1, 4)
    (tmp_path / "heads.csv").write_text("edited")
    assert "not as wordprobe wrote it" in cli(*command, status=2)
    assert [(tmp_path / name).read_text() for name in ("notes.txt", "heads.csv")] == [
        "mine",
        "edited",
    ]


def test_probe_scores_are_those_of_its_segmenter(files, models, tmp_path, cli):
    output = cli(
        *("probe", "--train", files / "train", "--test", files / "test", "--layers", "0,2"),
        *("--model", models["bert"], "--out", tmp_path, "--dtype", "float32"),
    )
    scores = pandas.read_csv(tmp_path / "scores.csv")
    floors = re.findall(r"\d+\.\d\d", output.partition("Baselines: ")[2].partition("\n")[0])
    assert scores["floor"].tolist() == pytest.approx([max(map(float, floors))] * 2, abs=0.006)
    assert list(scores.columns[:4]) == ["layer", "precision", "recall", "f1"]
    train, test = ((files / name).read_text().splitlines(True) for name in ("train", "test"))
    unseen = [line for line, seen in zip(test, seen_in(train, test), strict=True) if not seen]
    (tmp_path / "gold").write_text("".join(unseen))
    lines = [line.replace(" ", "") for line in unseen]
    (tmp_path / "guess").write_text("".join(wordprobe.segment(lines, tmp_path, layer=2)))
    f1 = wordprobe.score_segmentation(tmp_path / "gold", tmp_path / "guess")["f1"]
    assert list(scores["layer"]) == [0, 2] and f1 == pytest.approx(scores["f1"][1], abs=1e-3)


@pytest.mark.parametrize("kind", ["bert", "xlmr", "gpt2"])
def test_segment_loses_no_character(probes, cli, monkeypatch, kind):
    lines = [
        "我看书",
        "",
        "\u200b",
        "猫😀𠀀e\u0301\u200b[SEP][MASK]\t书\u3000看\r",
        "学生看图书馆" * 16667,
    ]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("\n".join(lines).encode())))
    output = cli("segment", "--probe", probes / kind)
    assert " " in output and output.replace(" ", "").split("\n") == lines


@pytest.mark.parametrize(
    ("given", "encoding"),
    [("", "utf-8"), ("\n \n", "utf-8"), ("我\r\n", "utf-16"), ("猫\n", "utf-8-sig")],
)
def test_segment_with_nothing_to_cut(probes, cli, monkeypatch, given, encoding):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(given.encode(encoding))))
    assert cli("segment", "--probe", probes / "bert") == given


def test_segment_answers_each_line_before_it_waits_for_the_next(probes, cli, monkeypatch):
    written, seen = io.BytesIO(), []

    class Slow(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            seen.append(written.getvalue().decode().replace(" ", ""))
            line = "学生看书\n".encode() if len(seen) < 3 else b""
            buffer[: len(line)] = line
            return len(line)

    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(Slow())))
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BufferedWriter(written)))
    cli("segment", "--probe", probes / "bert")
    assert seen == ["", "学生看书\n", "学生看书\n" * 2]


def test_stats_shows_the_first_sentences_as_read(tmp_path, cli):
    (tmp_path / "f").write_text("小狗/n 追/v [b]/x\n" + "风/n " * 3 + "\n雨/n\n第四/m\n")
    assert cli("stats", tmp_path / "f").endswith("words:\n小狗 追 [b]\n风 风 风\n雨\n")


def test_a_small_file_takes_little_memory(tmp_path):
    (tmp_path / "f").write_text("猫 看 书\n")
    tracemalloc.start()
    read_document(tmp_path / "f")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50_000_000


INTERRUPTED_START = """
import sys

class Interrupt:
    def find_spec(self, name, *_):
        if name.partition(".")[0] not in (*sys.stdlib_module_names, "wordprobe", "org"):
            raise KeyboardInterrupt

sys.meta_path.insert(0, Interrupt())
from wordprobe.cli.main import main
main()
"""


def test_ctrl_c_at_the_first_slow_import_prints_nothing(tmp_path):
    assert toy.shell(tmp_path, sys.executable, "-c", INTERRUPTED_START, status=130) == ""


def test_a_full_disk_or_ctrl_c_leaves_the_last_whole_result(
    files, models, tmp_path, cli, monkeypatch
):
    command = ("attention", files / "test", "--model", models["bert"], "--out", tmp_path)
    cli(*command)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for error, status in ((OSError(28, "No space left on device"), 2), (KeyboardInterrupt(), 130)):

        def broken(_, path, error=error, **__):
            path.write_text("pattern,lay")
            raise error

        monkeypatch.setattr(pandas.DataFrame, "to_csv", broken)
        assert "Traceback" not in cli(*command, "--protocol", "equations", status=status)
        if isinstance(error, KeyboardInterrupt):  # which leaves what it can resume from
            shutil.rmtree(tmp_path / ".wordprobe.unfinished")
        assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_test_sentences_that_are_in_train_change_no_score(files, models, tmp_path, cli):
    train, test = ((files / name).read_text() for name in ("train", "test"))
    (tmp_path / "both").write_text("".join(train.splitlines(keepends=True)[:7]) + test)
    command = ("probe", "--train", files / "train", "--model", models["bert"], "--layers", "1")
    said = cli(*command, "--test", tmp_path / "both", "--out", tmp_path / "mixed")
    seen = sum(seen_in(train.splitlines(), test.splitlines()))
    assert f"also in train ({7 + seen})" in said
    cli(*command, "--test", files / "test", "--out", tmp_path / "clean")
    mixed, clean = (pandas.read_csv(tmp_path / out / "scores.csv") for out in ("mixed", "clean"))
    pandas.testing.assert_frame_equal(mixed, clean)
    errors = (wordprobe.probe_errors(tmp_path / out) for out in ("mixed", "clean"))
    pandas.testing.assert_frame_equal(*errors)
    said = cli(*command, "--test", files / "train", "--out", tmp_path / "same", status=2)
    assert "Every test sentence is also in" in said


def test_segment_refuses_another_model(probes, models, tmp_path):
    with pytest.raises(wordprobe.WordprobeError, match="is not the model that"):
        wordprobe.segment(["猫"], probes / "bert", model=models["xlmr"])
    moved = shutil.copytree(models["bert"], tmp_path / "moved")
    assert list(wordprobe.segment(["猫"], probes / "bert", model=moved)) == ["猫"]


def test_a_tiny_train_set_is_refused(files, tmp_path, cli):
    (tmp_path / "train").write_text("我 看\n")
    held_out = ("--dev", files / "test", "--test", files / "test", "--out", tmp_path)
    assert "train is too small to fit" in cli(
        "probe", "--train", tmp_path / "train", *held_out, status=2
    )


@pytest.mark.parametrize(
    ("line", "lacking"),
    [("我们 看 书", "three or more characters"), ("我们 喜欢 图书馆", "one character")],
)
def test_a_train_set_without_some_tag_is_not_called_small(files, tmp_path, cli, line, lacking):
    (tmp_path / "train").write_text(f"{line}\n" * 50)
    held_out = ("--dev", files / "test", "--test", files / "test", "--out", tmp_path)
    output = cli("probe", "--train", tmp_path / "train", *held_out, "--model", "none", status=2)
    assert f"train has no word of {lacking}" in output


def test_compare_pairs_only_the_same_sentences(probes, models, cli):
    wordprobe.train_probes(
        probes / "train", probes / "other", probes / "elsewhere", model=models["bert"]
    )
    folders = [probes / name for name in ("bert", "xlmr", "elsewhere")]
    table = wordprobe.compare(folders)
    first, same, other = table[table["measure"] == "depth 0.67"].itertuples()
    assert same.layer == 2 and same.f1 == pytest.approx(
        pandas.read_csv(folders[1] / "scores.csv")["f1"][2], abs=1e-3
    )
    assert same.delta_low < same.delta < same.delta_high
    assert other.delta == pytest.approx(other.f1 - first.f1) and pandas.isna(other.delta_low)
    assert "floor tokenizer" in cli("compare", *folders)


def test_view_keeps_text_as_text(models, tmp_path, cli):
    cli("view", "图书馆 <b>& 猫", "--head", "3-4", "--model", models["bert"], "--out", tmp_path)
    svg = ElementTree.parse(tmp_path / "head_3-4.svg")
    labels = [node.text for node in svg.findall(".//{*}text")]
    assert "".join(labels[2::2]) == "[CLS]图书馆<?b>?&?猫[SEP]" and "unknown" in labels[0]
    assert len(svg.findall(".//*[@id='left_boundaries']/{*}path")) == 4
    assert "no head 4-1" in cli("view", "猫", "--head", "4-1", "--model", models["bert"], status=2)
