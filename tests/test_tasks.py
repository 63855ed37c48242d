"""Task files, and the examples that they become."""

import csv
import io
import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

from wordprobe import WordprobeError
from wordprobe.corpora.formats.squad import read_squad
from wordprobe.corpora.formats.tables import read_table
from wordprobe.corpora.malformed import sound_records
from wordprobe.corpora.settings import Columns, TaskData
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.tasks import prepare_task
from wordprobe.corpora.text import parse_document


def table(content, notes=None, **columns):
    data = content if isinstance(content, bytes) else content.encode()
    notes = Counter() if notes is None else notes
    return sound_records(
        read_table(replace(parse_document(data, "t"), columns=Columns(**columns)), notes), 0, notes
    )


def prepare(folder, kind, files, **data):
    for name, content in files.items():
        (folder / name).write_text(content)
    return prepare_task(
        kind, TaskData(**{name: name for name in files}, **data), 0, SourceFinder(folder)
    )


@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"好,书",1\n猫,0\n看,1\n',
        "Label;TEXT\r\n1;好,书\r\n0;猫\r\n;\r\n1;看",
        "好,书\t1\n猫\t0\n\n看\t1\n",
        "好,书\t１\t\n猫\t0e+00\t\n看\t1,0\t\n",
        'id\t Sentence \tlabel\n7\t"好,书"\t1.0\n8\t猫\t0.0\n9\t看\t1.0\n',
        '"好,书",1\n猫,0\n看,1\n',
        '{"text": "好,书", "label": 1}\n{"text": "猫", "label": "0"}\n{"Text": "看", "label": 1.0}',
        '[{"text": "好,书", "label": 1},{"text": "猫", "label": 0},\n{"text": "看", "label": 1}]',
        "__label__1 好,书\n__label__0\t猫\n看 __label__1\n",
        "好,书\t1\n猫\t0\n看\t1\nTotal\t2\n",
        "label;text\n1;好,书\n小计;1\n0;猫\n1;看\n合计：;3\n",
        "text;label\n好,书;1\n猫;0\n看;1\nTOTAL;\n",
    ],
)
def test_tables_as_people_save_them(content):
    assert [(e.text, e.label) for e in table(content)] == [("好,书", "1"), ("猫", "0"), ("看", "1")]


def test_a_text_that_says_total_is_still_an_example():
    notes = Counter()
    examples = table("text,label\n合计,1\n猫,1\n书,0\n合计,2\n", notes)
    assert [example.text for example in examples] == ["合计", "猫", "书"]
    assert notes == {"skipped: a row of totals": 1}


def test_bare_quotes_swallow_no_rows():
    examples = table('"猫\t书\ta\n看"\t"好"的\tb\n学\t家\ta')
    assert [(e.text, e.pair) for e in examples] == [('"猫', "书"), ('看"', '"好"的'), ("学", "家")]


def test_named_and_numbered_columns():
    assert table("类,评论\n好,猫", text="评论", label="类")[0].text == "猫"
    assert table("好,猫\n好,书", text=2, label=1)[1].text == "书"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("猫,0\ntext,label\n猫,1\n", "line 1: this row stands above the header on line 2"),
        ("text,mood\n猫,1\n", "line 2: no label column among: text, mood"),
        ("text,label\n猫,书,1\n", "line 2: 3 columns where the table has 2"),
        ("text,label\n猫,\n", "line 2: the label has no value"),
        ("text,label\n猫,1\n书,#N/A\n", "line 3: the label has no value"),
        ('[\n {\n  "text": "猫"', "line 3: .* Mend the JSON array"),
        ('[{"text": "猫", "label": 1},\n\n {"text": "书"},\n 7]', "line 3: no label.*\n.*line 4"),
        ("__label__1 猫\n__label__1 __label__0 书\n", "line 2: .* exactly one __label__"),
        ('{"text": "猫", "label": {"name": {"猫": [[0, 0]]}}}', "the label holds spans"),
        ("评论,类\n猫,1\n书,1\n看,0\n学,0\n", "line 1: .* may be a header"),
        ("好,猫\n好,书\n坏,看\n", "line 1: cannot tell the text from the label"),
        ('{"text": "猫", "label": 1}\n{"text"', "line 2: expected one JSON object"),
    ],
)
def test_ambiguous_tables_are_refused(content, message):
    with pytest.raises(WordprobeError, match=message):
        table(content)


@given(st.binary(max_size=40) | st.text('{}"text:,;\t\n1label猫[]', max_size=40).map(str.encode))
def test_any_bytes_give_examples_or_our_error(content):
    with suppress(WordprobeError):
        assert all(example.text and example.label for example in table(content))
    with suppress(WordprobeError):
        assert all(
            e.spans
            for e in sound_records(
                read_squad(parse_document(content, "t"), Counter()), 0, Counter()
            )
        )


TEXT = st.text('猫书,;"1😀\u200b', min_size=1, max_size=6)
ROWS = st.lists(st.tuples(TEXT, TEXT, st.sampled_from(["0", "1", "好"])), min_size=1, max_size=5)


@pytest.mark.parametrize("delimiter", [",", ";", "\t", None])
@given(ROWS)
def test_tables_round_trip(delimiter, rows):
    header, file = ("text", "pair", "label"), io.StringIO()
    if delimiter:
        csv.writer(file, delimiter=delimiter).writerows([header, *rows])
    else:
        file.writelines(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in rows)
    assert [(e.text, e.pair, e.label) for e in table(file.getvalue())] == rows


@given(TEXT, TEXT, TEXT)
def test_squad_round_trips(before, answer, question):
    qas = [{"question": question, "answers": [{"text": answer, "answer_start": len(before)}]}]
    content = json.dumps({"data": [{"paragraphs": [{"context": before + answer, "qas": qas}]}]})
    (example,) = read_squad(parse_document(content.encode(), "t"), Counter())
    assert (example.text, example.pair) == (before + answer, question)
    assert example.spans == ((len(before), len(before + answer), answer),)


def test_clue_quirks():
    target = {"span1_text": "猫", "span1_index": 2, "span2_text": "它", "span2_index": 5}
    rows = [
        {"sentence1": "猫", "sentence2": "书", "label": "-"},
        {"abst": "猫看书", "keyword": ["猫", "书"], "label": "1"},
        {"text": "猫和大猫，它", "target": target, "label": True},
    ]
    notes = Counter()
    csl, wsc = table("\n".join(map(json.dumps, rows)), notes)
    assert (csl.text, csl.pair) == ("猫看书", "猫，书")
    assert (wsc.label, [span[:2] for span in wsc.spans]) == ("true", [(3, 4), (5, 6)])
    assert notes == {"skipped: the annotators disagreed": 1, "span offsets repaired": 1}


def test_wrong_answer_offsets_are_repaired_or_counted():
    answers = [{"text": "书", "answer_start": 4}], [{"text": "狗", "answer_start": 0}]
    paragraph = {
        "context": "书和猫看大书",
        "qas": [{"question": "?", "answers": a} for a in answers],
    }
    content, notes = json.dumps({"data": [{"paragraphs": [paragraph]}]}), Counter()
    (example,) = read_squad(parse_document(content.encode(), "t"), notes)
    assert example.spans == ((5, 6, "书"),)
    assert set(notes.values()) == {1} and len(notes) == 3


def test_entities_from_peoples_daily_tags(tmp_path):
    line = "王/nr 小明/nr 李/nr 华/nr 去/v [北京/ns 大学/n]nt 和/c 长江/ns\n"
    task = prepare(tmp_path, "tagging", {"train": line, "dev": line}, labels="entities")
    assert task.train[0].spans == ((0, 3, "nr"), (3, 5, "nr"), (6, 10, "nt"), (11, 13, "ns"))
    assert task.summary.notes == {"dev texts also in train": 1}


def test_a_premise_is_never_on_both_sides(tmp_path):
    rows = [f"{s.text}\t{s.words[i]}\t{i}\n" for s in toy.sentences(100) for i in range(3)]
    task = prepare(tmp_path, "classification", {"train": "".join(rows)})
    assert len(task.train) + len(task.dev) == 300 and task.dev
    assert not {e.text for e in task.train} & {e.text for e in task.dev}


def test_repeats_and_contradictions_are_dropped_and_counted(tmp_path):
    files = {"train": "text,label\n猫,1\n猫,1\n书,1\n书,0\n看,0\n", "dev": "text,label\n学,1\n"}
    task = prepare(tmp_path, "classification", files, deduplicate=True)
    assert {e.text for e in task.train} == {"猫", "看"}
    assert task.summary.notes == {
        "skipped: repeated": 1,
        "skipped: one text, several labels": 1,
        "classes": 2,
        "labels with only one training example": 2,
    }


def test_a_treebank_without_parts_of_speech_is_no_tagging_task(tmp_path):
    rows = "1 小猫 _ _ _ _ _ _ _ _\n2 看 _ _ _ _ _ _ _ _\n"
    with pytest.raises(WordprobeError, match="only one part of speech, '_'"):
        prepare(tmp_path, "tagging", {"train": rows, "dev": rows})


@pytest.mark.parametrize(
    ("train", "message"),
    [
        ("猫,1\n书,0\n", "dev, line 2: the dev label '2' is never seen"),
        ("猫,2\n", "too small to fit"),
        ("猫,2\n,1\n,2\n", "too small to fit: .*skipped: empty text .2."),
        ("猫,2\n书,2\n看,2\n", "train has only one class: all 3 training examples"),
    ],
)
def test_tasks_that_cannot_be_fit(tmp_path, train, message):
    with pytest.raises(WordprobeError, match=message):
        prepare(
            tmp_path, "classification", {"train": "text,label\n" + train, "dev": "text,label\n学,2"}
        )


def parquet(features, **columns):
    described = {"huggingface": json.dumps({"info": {"features": features}})}
    file = io.BytesIO()
    pq.write_table(pa.table(columns).replace_schema_metadata(described), file)
    return file.getvalue()


@pytest.mark.parametrize("names", [["bad", "good"], ["good", "bad"]])
def test_a_class_column_is_read_by_its_names(names):
    features = {
        "label": {"_type": "ClassLabel", "names": names},
        "people": [{"names": {"_type": "Value", "dtype": "string"}}],
        "places": {"_type": "List", "feature": {"names": {"_type": "Value", "dtype": "string"}}},
    }
    columns = {"text": ["好书", "坏猫"]} | dict.fromkeys(
        ("people", "places"), [[{"names": "x"}]] * 2
    )
    found = table(parquet(features, label=[names.index("good"), names.index("bad")], **columns))
    assert [(e.text, e.label) for e in found] == [("好书", "good"), ("坏猫", "bad")]
    with pytest.raises(WordprobeError, match=r"line 2: .*no value.*-1"):
        table(parquet(features, label=[1, -1], **columns))
