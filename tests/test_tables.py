"""Corpora and tasks as tables, folders and the exports of other tools."""

import csv
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas
import pytest
import toy

import wordprobe
from wordprobe import WordprobeError

WORDS = [list(sentence.words) for sentence in toy.sentences(30)]
WORDS[3][1:1] = [",", "1,320", '"']
CUT, TEXTS = ([mark.join(words) for words in WORDS] for mark in (" ", ""))
TABLE = pandas.DataFrame({"id": range(30), "text": TEXTS, "cut": CUT, "condition": list("ab") * 15})
PLACES = [(name, place) for name in ("小林", "阿芳芳") for place in ("南湖", "河东村", "西山")]
VISITS = [
    (f"{who}去了{where}。", [(0, len(who), "PER"), (len(who) + 2, len(who + where) + 2, "LOC")])
    for who, where in PLACES
]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, "utf-8")
    return name


def as_json(name, content, **options):
    return write(name, json.dumps(content, ensure_ascii=False, **options))


def as_lines(name, rows):
    return write(name, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def saved(name, save):
    save(name)
    return name


def refusal(function, *arguments, **options):
    with pytest.raises(WordprobeError) as caught:
        function(*arguments, **options)
    return str(caught.value)


def with_title(name):
    with pandas.ExcelWriter(name) as book:
        pandas.DataFrame([["Made in May"]]).to_excel(book, sheet_name="notes", header=False)
        TABLE.to_excel(book, sheet_name="data", startrow=2, index=False)
        book.sheets["data"]["A1"] = "我的语料"


ONE = TABLE[["cut"]]
CORPORA = {
    "pandas' CSV": lambda: write("a.csv", TABLE.to_csv()),
    "tabs": lambda: write("a.tsv", TABLE.to_csv(sep="\t", index=False)),
    "sep=": lambda: write("a.txt", "sep=|\n" + TABLE.to_csv(sep="|", index=False)),
    "a title": lambda: write("a.csv", "我的语料,,,\n,,,\n" + TABLE.to_csv(index=False)),
    "two headers and a total": lambda: write(
        "a.csv", f",sentences,,design\n{TABLE.to_csv(index=False)}435,,Total,\n"
    ),
    "a title and a Chinese header": lambda: write(
        "a.csv", "语料,,,\n" + TABLE.to_csv(header=["编号", "原文", "分词", "条件"], index=False)
    ),
    "no header": lambda: write("a.csv", TABLE.to_csv(header=False, index=False)),
    "a Chinese header": lambda: write(
        "a.csv", TABLE.to_csv(header=["编号", "原文", "分词", "条件"], index=False)
    ),
    "one column": lambda: write("a.csv", ONE.to_csv(index=False)),
    "one column, all quoted": lambda: write(
        "a.csv", "My corpus\n\n" + ONE.to_csv(index=False, quoting=csv.QUOTE_ALL)
    ),
    "one column, no header": lambda: write("a.csv", ONE.to_csv(index=False, header=False)),
    "lines that are only named so": lambda: write("a.csv", "\n".join(CUT)),
    "Python's lists": lambda: write("a.csv", TABLE.assign(cut=WORDS).to_csv()),
    "NumPy's lists": lambda: write("a.csv", TABLE.assign(cut=[*map(np.array, WORDS)]).to_csv()),
    "tags in a column": lambda: write(
        "a.csv", TABLE.assign(cut=[" ".join(f"{w}/n" for w in s) for s in WORDS]).to_csv()
    ),
    "HanLP": lambda: as_json("a.json", {"tok/fine": WORDS}, indent=1),
    "pandas' JSON": lambda: write("a.json", TABLE.to_json()),
    "rows under a key": lambda: write("a.json", TABLE.to_json(orient="table")),
    "pandas' JSON by index": lambda: write("a.json", TABLE.to_json(orient="index")),
    "pandas' JSON, split": lambda: write("a.json", TABLE.to_json(orient="split")),
    "sentences by their ids": lambda: as_json("a", {f"s{n}": s for n, s in enumerate(WORDS)}),
    "an array of sentences": lambda: as_json("a", CUT, indent=1),
    "several sentences in a cell": lambda: as_lines("a", [{"a": CUT[:9]}, {"a": CUT[9:]}]),
    "pandas' default header": lambda: write("a.csv", pandas.DataFrame([*CUT, "NA"]).to_csv()),
    "a header with a space": lambda: write(
        "a.csv", TABLE[["id", "cut"]].to_csv(header=["编号", "分词 结果"], index=False)
    ),
    "R's header": lambda: write("a.tsv", TABLE.to_csv(sep="\t").lstrip("\t")),
    "Parquet": lambda: saved("a.parquet", TABLE.to_parquet),
    "a workbook": lambda: saved("a.xlsx", with_title),
    "a DataFrame": lambda: TABLE,
    "a DataFrame of lists": lambda: TABLE.assign(cut=WORDS),
}


@pytest.mark.parametrize("kind", CORPORA)
def test_a_table_gives_its_one_column_of_sentences(kind):
    assert wordprobe.corpus_sentences(CORPORA[kind]()) == WORDS


def test_a_word_on_each_line_is_no_table():
    rows = "\n".join("".join(f"{word}\tNN\n" for word in words) for words in WORDS)
    assert wordprobe.corpus_sentences(write("a.tsv", rows)) == WORDS


def test_the_flags_that_a_refusal_names_work(cli):
    table = TABLE.assign(cut=[f"*{'*'.join(words)}*" for words in WORDS])
    write("items.tsv", table[["id", "cut", "condition"]].to_csv(sep="\t", index=False))
    assert "--separator" in cli("stats", "items.tsv", status=2)
    assert wordprobe.corpus_sentences("items.tsv", separator="*") == WORDS
    write("two.csv", TABLE.assign(text=CUT[::-1]).to_csv(index=False))
    said = cli("stats", "two.csv", status=2)
    assert "id, text, cut, condition" in said
    assert CUT[-1] in cli("stats", "two.csv", *shlex.split(re.search("`(--.*?)`", said)[1]))
    for column in ("CUT", 3, "3"):
        assert wordprobe.corpus_sentences("two.csv", column=column) == WORDS
    numbered = pandas.DataFrame(zip(CUT, CUT[::-1], strict=True))
    for table in (numbered, write("numbered.csv", numbered.to_csv())):
        assert "--column 0" in refusal(wordprobe.corpus_stats, table)
        assert wordprobe.corpus_sentences(table, column=0) == WORDS
        assert wordprobe.corpus_sentences(table, column=1) == WORDS[::-1]
    assert "no column 'words'" in refusal(wordprobe.corpus_stats, "two.csv", column="words")
    write("plain.txt", "".join(f"{n}\t{line}\n" for n, line in enumerate(CUT)))
    assert "--column" in refusal(wordprobe.corpus_stats, "plain.txt")
    assert wordprobe.corpus_sentences("plain.txt", column=2) == WORDS


def test_keywords_beside_raw_text_are_not_taken_for_its_words():
    table = TABLE.assign(cut=[" ".join(words[:2]) for words in WORDS])
    assert re.search("--column|not segmented", refusal(wordprobe.corpus_stats, table))


def test_a_workbook_with_two_sheets_of_text_is_refused():
    with pandas.ExcelWriter("a.xlsx") as book:
        for name in ("train", "test"):
            TABLE.to_excel(book, sheet_name=name)
    assert "train and test" in refusal(wordprobe.corpus_stats, "a.xlsx")


def test_a_folder_is_read_in_the_order_of_its_names():
    for number in (2, 0, 1):
        write(f"parts/{number}/a.txt", "\n".join(CUT[10 * number :][:10]))
    write("parts/README.md", "About this corpus"), write("parts/.hidden", "x")
    assert wordprobe.corpus_sentences("parts") == WORDS
    write("parts/notes.docx", "x")
    assert "notes.docx" in refusal(wordprobe.corpus_stats, "parts")


def test_a_saved_dataset():
    table = pandas.DataFrame({"text": TEXTS, "label": [0, 1] * 15, "tokens": WORDS})
    for split in ("train", "test"):
        as_json(f"saved/{split}/state.json", {})
        table[:20].to_feather(f"saved/{split}/data-00000-of-00002.arrow")
        table[20:].to_feather(f"saved/{split}/data-00001-of-00002.arrow")
        table.to_feather(f"saved/{split}/cache-1.arrow")
    as_json("saved/dataset_dict.json", {})
    split = refusal(wordprobe.corpus_stats, "saved").rstrip(".").split()[-1]
    assert wordprobe.corpus_sentences(split) == WORDS
    assert wordprobe.corpus_stats(split, task="classification")["labels"] == {"0": 15, "1": 15}


def test_a_run_keeps_how_its_table_was_read(models):
    table = pandas.DataFrame({"a": ["*".join(s.words) for s in toy.sentences(120)]})
    write("a.csv", table.assign(b=table["a"]).to_csv())
    write("plain", toy.as_words(toy.sentences(120)))
    given = {"model": models["bert"], "layers": [1], "max_chars": 400}
    expected = wordprobe.train_probes("plain", **given)
    for out, text in (("file", "a.csv"), ("frame", table)):
        found = wordprobe.train_probes(text, out=out, column="a", separator="*", **given)
        pandas.testing.assert_frame_equal(found, expected)
    assert wordprobe.probe_errors("file").equals(wordprobe.probe_errors("frame", test=table))


def studio_spans(text, spans):
    return [{"start": a, "end": b, "text": text[a:b], "labels": [kind]} for a, b, kind in spans]


def studio_task(text, values, times=1):
    result = [{"value": value, "from_name": "ner"} for value in values]
    return {"data": {"text": text}, "annotations": [{"result": result}] * times}


def bio(text, spans):
    tags = ["O"] * len(text)
    for start, end, kind in spans:
        tags[start:end] = [f"B-{kind}", *[f"I-{kind}"] * (end - start - 1)]
    return " ".join(tags)


SHORT = [{"text": t, "ner": studio_spans(t, s), "annotation_id": 1} for t, s in VISITS]
BIO = pandas.DataFrame(
    [(text, bio(text, spans)) for text, spans in VISITS], columns=["句子", "BIO"]
)
ENTITIES = {
    "Label Studio": lambda: as_json(
        "a", [studio_task(t, studio_spans(t, s), 2) for t, s in VISITS]
    ),
    "its short export": lambda: as_json("a", SHORT),
    "its CSV": lambda: write(
        "a.csv", pandas.DataFrame(SHORT).assign(ner=lambda t: t["ner"].map(json.dumps)).to_csv()
    ),
    "doccano": lambda: as_lines("a", [{"data": text, "label": spans} for text, spans in VISITS]),
    "BIO in a CSV": lambda: write("a.csv", BIO.to_csv()),
    "BIO after a tab": lambda: write("a.tsv", BIO.to_csv(sep="\t", index=False, header=False)),
    "BIO in a DataFrame": lambda: BIO,
}


@pytest.mark.parametrize("kind", ENTITIES)
def test_entities_from_other_tools(kind):
    found = wordprobe.corpus_stats(ENTITIES[kind](), task="entities")
    assert (found["examples"], found["labels"]) == (6, {"PER": 6, "LOC": 6})
    assert found["first_examples"][1] == {
        "text": "小林去了河东村。",
        "spans": [["小林", "PER"], ["河东村", "LOC"]],
    }


def test_label_studios_choices_and_its_unfinished_tasks():
    tasks = [studio_task(text, [{"choices": ["好坏"[n % 2]]}]) for n, text in enumerate(TEXTS)]
    found = wordprobe.corpus_stats(as_json("a", tasks), task="classification")
    assert found["labels"] == {"好": 15, "坏": 15}
    tasks[0]["annotations"] = []
    tasks[1]["annotations"] += tasks[2]["annotations"]
    said = refusal(wordprobe.corpus_stats, as_json("a", tasks), task="classification")
    assert "nobody has annotated" in said and "disagree" in said


QUESTIONS = [
    {
        "context": text,
        "question": "去了哪里？",
        "answers": {"text": [text[a:b]], "answer_start": [a]},
    }
    for text, (_, (a, b, _)) in VISITS
]


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "csv"])
def test_a_question_in_each_row(kind, cli):
    table = pandas.read_parquet(saved("first", pandas.DataFrame(QUESTIONS).to_parquet))
    savers = {"jsonl": lambda name: as_lines(name, QUESTIONS), "parquet": table.to_parquet}
    found = wordprobe.corpus_stats(saved(f"a.{kind}", savers.get(kind, table.to_csv)), task="qa")
    assert found["examples"] == 6 and found["first_examples"][1]["spans"][0][0] == "河东村"
    assert "去了哪里" in cli("stats", f"a.{kind}", "--task", "qa")


@pytest.mark.parametrize(
    ("task", "rows", "flags"),
    [
        ("qa", [{"x": q["context"], "y": "哪？", "z": q["answers"]} for q in QUESTIONS], "tpl"),
        ("entities", [{"x": text, "z": spans} for text, spans in VISITS], "tl"),
        ("classification", [{"x": t, "z": n % 2} for n, (t, _) in enumerate(VISITS)], "tl"),
    ],
)
def test_stated_columns_are_used_by_every_task(task, rows, flags, cli):
    named = {"t": ("--column", "x"), "p": ("--pair-column", "y"), "l": ("--label-column", "z")}
    given = [word for flag in flags for word in named[flag]]
    said = cli("stats", as_lines("a", rows), "--task", task, *given, "--json")
    assert json.loads(said)["examples"] == 6
    assert "--column" in cli("stats", "a", "--task", task, *given, "--column", "none", status=2)


def test_a_word_its_tag_and_its_reading_parted_by_underscores():
    line = "猫_名詞_ねこ が_助詞_が 魚_名詞_さかな を_助詞_を 食べる_動詞_たべる\n"
    found = wordprobe.corpus_stats(write("a", line * 4), task="pos")
    assert found["labels"] == {"名詞": 8, "助詞": 8, "動詞": 4}
    assert wordprobe.corpus_sentences("a")[0] == ["猫", "が", "魚", "を", "食べる"]


def test_a_score_is_aligned_over_line_breaks_and_widths(capsys):
    gold = ["猫 看 书 。 “", "ａｂc 来 了 ”", "狗 睡觉 。"]
    predicted = ["猫 看书 。", "“ ａｂｃ 来 了 ” 狗", "睡 觉 。"]
    scores = wordprobe.score_segmentation(gold, predicted)
    assert scores["f1"] == pytest.approx(200 * 9 / (12 + 12))
    assert re.search(r"width.* \(1\); lines .* \(2\)", capsys.readouterr().err)
    first = wordprobe.score_segmentation(gold, predicted, max_chars=1)
    assert first["f1"] == pytest.approx(200 * 3 / (5 + 4))
    assert "differs" in refusal(wordprobe.score_segmentation, gold, [*predicted[:2], "睡 了 。"])
    assert wordprobe.score_segmentation(TABLE, CUT, column="cut")["f1"] == 100
    starred = ["*".join(words) for words in WORDS]
    assert wordprobe.score_segmentation(starred, CUT, separator="*")["f1"] == 100


def test_ids_are_not_taken_for_a_tasks_texts():
    rows = "".join(f"n{number}\t{text}\t{number % 2}\n" for number, text in enumerate(TEXTS[4:]))
    assert "cannot tell" in refusal(wordprobe.corpus_stats, write("a", rows), task="classification")
