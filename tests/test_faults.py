"""Malformed records are listed together, or skipped and counted."""

import json

import pytest
import toy

from wordprobe import WordprobeError
from wordprobe.corpora.settings import CorpusKeys, TaskData
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.splits import prepare_corpus
from wordprobe.corpora.tasks import prepare_task

SENTENCES = toy.sentences(50)


def corpus(folder, **source):
    prepared = prepare_corpus(CorpusKeys(train={"path": "f"} | source), 0, SourceFinder(folder))
    return sorted(s.words for s in prepared.raw), prepared.summary.notes


def task(folder, kind, labels="pos", **source):
    (folder / "dev").write_text(
        "text,label\n学,1\n" if kind == "classification" else "去 O\n京 B-LOC"
    )
    data = TaskData(train={"path": "f"} | source, dev="dev", labels=labels)
    prepared = prepare_task(kind, data, 0, SourceFinder(folder))
    return sorted(example.text for example in prepared.train), prepared.summary.notes


def test_faults_are_listed_together_up_to_a_screenful(tmp_path):
    bad = "猫/n 看\n" * 12 + "".join(f"猫/n 第{number}\n" for number in range(30))
    (tmp_path / "f").write_text(toy.as_tagged(SENTENCES) + bad)
    with pytest.raises(WordprobeError) as error:
        corpus(tmp_path)
    first, second, *_, more, remedy = lines = str(error.value).splitlines()
    assert "lines 51, 52, 53, 54, 55, 56, 57, 58 and 4 more: '看' has no tag" in first
    assert "line 63: '第0' has no tag" in second
    assert (len(lines), more) == (17, "... and 16 more.")
    assert "42 of 92" in remedy and "`skip_malformed: 0.457`" in remedy
    assert corpus(tmp_path, skip_malformed=0.457)[1] == {"skipped: malformed": 42}
    with pytest.raises(WordprobeError, match=r"over `skip_malformed: 0\.456`"):
        corpus(tmp_path, skip_malformed=0.456)


BROKEN_TREES = {
    "a bracket too few": "( (IP (NP (NN 猫)\n (VV 看)) )\n".encode(),
    "a bracket too many": "( (IP (NP (NN 猫))))\n (VP (VV 看))) )\n".encode(),
    "a byte that does not decode": b"( (IP (NN \xff)) )\n",
}


@pytest.mark.parametrize("fault", BROKEN_TREES)
@pytest.mark.parametrize("has_markup", [True, False])
def test_a_broken_tree_takes_no_other_with_it(tmp_path, fault, has_markup):
    def trees(sentences):
        lines = toy.as_penn(sentences).splitlines(keepends=True)
        return "".join(line for line in lines if has_markup or line[0] != "<").encode()

    (tmp_path / "f").mkdir()
    (tmp_path / "f/chtb_001").write_bytes(trees(SENTENCES[:20]))
    spoilt = trees(SENTENCES[20:30]) + BROKEN_TREES[fault] + trees(SENTENCES[30:])
    (tmp_path / "f/chtb_002").write_bytes(spoilt)
    with pytest.raises(WordprobeError, match=r"chtb_002, line \d+: .*skip_malformed"):
        corpus(tmp_path)
    expected = sorted(sentence.words for sentence in SENTENCES)
    assert corpus(tmp_path, skip_malformed=0.02) == (expected, {"skipped: malformed": 1})


def test_an_unclosed_tree_with_a_labelled_root_is_one_fault(tmp_path):
    trees = [f"(IP {' '.join(f'(NN {word})' for word in s.words)})\n" for s in SENTENCES]
    (tmp_path / "f").write_text("".join([*trees[:5], "(IP (NN 猫)\n", *trees[5:]]))
    sentences, notes = corpus(tmp_path, skip_malformed=0.02)
    assert (len(sentences), notes) == (50, {"skipped: malformed": 1})


def test_skip_lines_refuses_several_files(tmp_path):
    (tmp_path / "f").mkdir()
    for name in ("chtb_001", "chtb_002"):
        (tmp_path / "f" / name).write_text(toy.as_penn(SENTENCES))
    with pytest.raises(WordprobeError, match=r"lines of one file.*`skip_malformed`"):
        corpus(tmp_path, skip_lines="3-4")
    sentences, notes = corpus(tmp_path, skip_lines="3-4", files=2)
    assert (len(sentences), notes) == (49, {"lines left out by skip_lines": 2})


@pytest.mark.parametrize(("rest", "text"), [("", "南湖"), ("好\tO\n", "南湖好")])
def test_halves_of_emoji_are_named_and_can_be_passed_over(tmp_path, rest, text):
    content = "南\tB-LOC\n湖\tI-LOC\n\ud83c\tO\n\udf19\tO\n" + rest
    (tmp_path / "f").write_bytes(content.encode(errors="surrogatepass"))
    with pytest.raises(WordprobeError, match=r"f, lines 3 and 4: this is not utf_8.*skip_lines"):
        task(tmp_path, "tagging", "entities")
    assert task(tmp_path, "tagging", "entities", skip_lines="3-4") == (
        [text],
        {"lines left out by skip_lines": 2},
    )


def test_an_empty_text_is_no_example(tmp_path):
    (tmp_path / "f").write_text("label,review\n1,早餐丰盛\n0,电梯很慢\n0,\n")
    texts, notes = task(tmp_path, "classification")
    assert (texts, notes["skipped: empty text"]) == (["早餐丰盛", "电梯很慢"], 1)


@pytest.mark.parametrize(
    "content",
    [
        b"text,label\na,1\nb,0\nc,1,1\nd,\n",
        b"text\tlabel\na\t1\nb\t0\nc\nd\xff\t1\n",
        b'{"text": "a", "label": 1}\n{"text": "b", "label": 0}\n{"text"\n{"text": "d"}',
    ],
)
def test_a_table_can_skip_its_bad_rows(tmp_path, content):
    (tmp_path / "f").write_bytes(content)
    texts, notes = task(tmp_path, "classification", skip_malformed=0.5, encoding="utf-8")
    assert (texts, notes["skipped: malformed"]) == (["a", "b"], 2)


def test_a_question_without_answers_can_be_skipped(tmp_path):
    content = json.loads(toy.squad(40))
    del content["data"][0]["paragraphs"][6]["qas"][0]["answers"]
    (tmp_path / "f").write_text(json.dumps(content))
    with pytest.raises(WordprobeError, match="f: question 7 needs"):
        prepare_task("qa", TaskData(train="f"), 0, SourceFinder(tmp_path))
    data = TaskData(train={"path": "f", "skip_malformed": 0.1})
    summary = prepare_task("qa", data, 0, SourceFinder(tmp_path)).summary
    assert (summary.train + summary.dev, summary.notes["skipped: malformed"]) == (39, 1)
