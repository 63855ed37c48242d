"""A task's texts and classes are what its table means, or the table is refused."""

import json

import pytest
from test_tasks import table

from wordprobe import WordprobeError
from wordprobe.corpora.malformed import Notes
from wordprobe.corpora.settings import TaskData
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.tasks import prepare_task


@pytest.fixture
def classes(tmp_path):
    """The training classes of a table with these labels."""

    def read(labels, dev=None, **source):
        rows = [f"第{number}句,{label}\n" for number, label in enumerate(labels.split())]
        (tmp_path / "f").write_text("text,label\n" + "".join(rows))
        (tmp_path / "dev").write_text(f"text,label\n末句,{dev or labels.split()[0]}\n")
        data = TaskData(train={"path": "f"} | source, dev="dev")
        task = prepare_task("classification", data, 0, SourceFinder(tmp_path))
        return {example.label for example in task.train}

    return read


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("0 1 -1", "f, line 4: the label -1 often means no label"),
        ("好 坏 -1", "f, line 4: the label -1 often means no label"),
        ("1 0 true", "line 2: the label is '1'.\n.*f, line 4: the label is 'true'"),
        ("5 3.8 0.25", "f, line 3: the label 3.8 looks like a score"),
    ],
)
def test_labels_that_are_no_classes(classes, labels, message):
    with pytest.raises(WordprobeError, match=f"(?s){message}.*`format: unchecked`"):
        classes(labels)
    assert classes(labels, format="unchecked") == set(labels.split())


def test_unlabelled_rows_can_be_left_out(classes):
    assert classes("0 1 -1 1", skip_malformed=0.25) == {"0", "1"}


def test_spellings_must_agree_between_sources(classes):
    with pytest.raises(WordprobeError, match="Spell all the labels one way"):
        classes("1 0", dev="true")


@pytest.mark.parametrize("labels", ["1 -1", "0 -2 -1 1 2", "yes no maybe", "100 101 116"])
def test_labels_that_are_classes(classes, labels):
    assert classes(labels) == set(labels.split())


def test_a_second_text_is_the_pair_or_is_counted():
    assert table("text,text_pair,label\n天晴了,雨已经停了,1\n")[0].pair == "雨已经停了"
    notes = Notes()
    assert table("id,text,reply,label\n7,天晴了,雨已经停了,1\n", notes)[0].pair == ""
    assert notes == {"rows with unread text in 'reply', which `columns` can name as the pair": 1}


def test_a_list_of_words_is_their_text():
    row = {"text": ["我", "爱", "New", "York"], "text_pair": ["雨", "停"], "label": [1]}
    (example,) = table(json.dumps(row))
    assert (example.text, example.pair, example.label) == ("我爱New York", "雨停", "1")


def test_a_repeated_header_is_no_class():
    notes = Notes()
    assert [e.label for e in table("text,label\n猫,1\n\ufeffText,Label\n书,0\n", notes)] == [
        "1",
        "0",
    ]
    assert notes == {"skipped: a repeated header": 1}


def test_a_quoted_text_may_have_line_breaks():
    notes = Notes()
    examples = table('text,label\n"房间大,\n早餐好",1\n电梯慢,0\n', notes)
    assert [(e.text, e.line) for e in examples] == [("房间大,\n早餐好", 2), ("电梯慢", 4)]
    assert notes == {"rows with a line break inside quotes": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('text,label\n"猫,1\n书,0\n看",1\n学,0\n', "line 2: a quote opens here .* line 4"),
        ('label,text\n1,"猫\n0,书"\n1,看\n0,学\n', "line 2: a quote opens here .* line 3"),
        ('text,label\n学,0\n"猫,1\n书,0\n看,1\n', "line 3: .* Mend the quotes"),
        ("text,label\n猫,1\nlabel,text\n0,书\n", "line 3: a second header, in another order"),
        ("评论,类\n猫,1\n书,1\n评论,类\n看,0\n学,0\n", "line 1: .* may be a header"),
        ('{"text": [["猫", "n"]], "label": 1}', "line 1: the text is nested"),
        ('{"text": "猫", "label": [1, 2]}', "line 1: this has several labels"),
    ],
)
def test_rows_that_would_be_misread(content, message):
    with pytest.raises(WordprobeError, match=message):
        table(content)


@pytest.fixture
def merged(tmp_path):
    """A task from several files, each given as its lines."""

    def prepare(*files, kind="classification", **last):
        for number, lines in enumerate(files):
            (tmp_path / f"f{number}").write_text("\n".join(lines) + "\n")
        sources = [{"path": f"f{number}"} for number in range(len(files))]
        sources[-1] |= last
        data = TaskData(train=sources, labels="pos")
        return prepare_task(kind, data, 0, SourceFinder(tmp_path))

    return prepare


def rows(labels, start=0, pair=None):
    """A table of 120 rows, which take the labels in turn."""
    labels, middle = labels.split(), "" if pair is None else f"{pair},"
    lines = [f"第{start + n}句,{middle}{labels[n % len(labels)]}" for n in range(120)]
    return ["text,label" if pair is None else "text,pair,label", *lines]


@pytest.mark.parametrize(
    ("second", "named"),
    [
        ("0 1 2", "'entailment', 'neutral', 'contradiction', and only f1 has '0', '1', '2'"),
        ("entails neutral contradiction", "'entailment', and only f1 has 'entails'"),
    ],
)
def test_sources_with_other_names_for_their_classes(merged, second, named):
    files = rows("entailment neutral contradiction"), rows(second, 200)
    with pytest.raises(WordprobeError, match=f"only f0 has {named}.*`format: unchecked`"):
        merged(*files)
    assert merged(*files, format="unchecked").summary.notes["classes"] > 3


@pytest.mark.parametrize(
    ("first", "second", "classes"),
    [
        ("好 坏", "坏 好", 2),
        ("Good Bad", "good bad", 2),
        ("好", "坏", 2),
        ("好 坏 中", "好 坏", 3),
        (
            "好 坏 " * 10 + "甲",
            "好 坏 " * 10 + "乙",
            4,
        ),  # rare classes fall into one file by chance
    ],
)
def test_sources_that_belong_together(merged, first, second, classes):
    assert merged(rows(first), rows(second, 200)).summary.notes["classes"] == classes


def test_sources_with_other_parts_of_speech(merged):
    def tagged(noun, verb):
        animals, foods = "猫狗鸟鱼马牛羊鸡鸭鹅", "草米虫肉菜果豆瓜"
        return [f"{who}/{noun} 吃/{verb} {what}/{noun}" for who in animals for what in foods]

    with pytest.raises(WordprobeError, match="f0 has 'n', 'v', and only f1 has 'NOUN', 'VERB'"):
        merged(tagged("n", "v"), tagged("NOUN", "VERB"), kind="tagging")
    assert merged(tagged("n", "v"), tagged("n", "v"), kind="tagging").train


def test_single_texts_do_not_pass_among_pairs(merged):
    pairs = rows("好 坏", pair="下雨了")
    with pytest.raises(WordprobeError, match="f0 has pairs of texts, but f1 has single ones"):
        merged(pairs, rows("好 坏", 200))
    task = merged(pairs, rows("好 坏", 200), format="unchecked")
    assert task.summary.notes["examples that lack their pair"] == 120
