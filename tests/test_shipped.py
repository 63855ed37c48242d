"""Corpora as they are shipped today, in sentences of our own: read rightly, or refused truly."""

import json
import sys
from collections import Counter

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import toy

from wordprobe import WordprobeError, corpus_sentences
from wordprobe.corpora import tasks
from wordprobe.corpora.settings import TASK_KINDS, Source, TaskData
from wordprobe.corpora.sources import SourceFinder

JAPANESE = [
    [
        ("犬", "名詞"),
        ("が", "助詞"),
        ("庭先", "名詞"),
        ("で", "助詞"),
        ("ほえる", "動詞"),
        ("。", "補助記号"),
    ],
    [
        ("兄", "名詞"),
        ("は", "助詞"),
        ("1/2", "名詞"),
        ("を", "助詞"),
        ("食べる", "動詞"),
        ("。", "補助記号"),
    ],
]
THAI = [["หมา", "กิน", "ข้าว"], ["แม่", "มี", " ", "5", " ", "บาท"], ["นก", "บิน", "สูง"]]
WORDS = [["山羊", "跑", "进", "柳树镇", "。"], ["阿芳", "喜欢", "晴天", "。"], ["风", "停", "了"]]
ENTITY_TAGS = [["O", "O", "O", "B-LOC", "O"], ["B-PER", "O", "O", "O"], ["O", "O", "O"]]
ENTITIES = [[("柳树镇", "LOC")], [("阿芳", "PER")], []]
REVIEWS = [
    ("饺子皮薄馅大", "1"),
    ("汤已经凉透了", "0"),
    ("送得很快，很满意", "1"),
    ("少给了一双筷子", "0"),
]
VIETNAMESE = [
    ["Học_sinh", "đọc", "báo"],
    ["Mẹ", "nấu", "cơm_chiên"],
    ["Trời", "mưa", "ở", "Hà_Nội"],
]


def japanese(word, between=" ", after="\n"):
    return "".join(between.join(word.format(*pair) for pair in s) + after for s in JAPANESE)


def conllu(sentences):
    rows = (enumerate(words, 1) for words in sentences)
    return "\n".join("".join(f"{n}\t{w}\t_\tX\t_\t_\t0\tdep\t_\t_\n" for n, w in r) for r in rows)


def write(folder, content, kind="text"):
    path = folder / "file"
    if kind == "text":
        path.write_text(content)
    elif kind in ("jsonl", "json"):
        rows = [json.dumps(row, ensure_ascii=False) for row in content.to_pylist()]
        path.write_text("\n".join(rows) if kind == "jsonl" else f"[{','.join(rows)}]")
    elif kind == "arrow":
        with pa.ipc.new_stream(path, content.schema) as stream:
            stream.write_table(content)
    else:
        (pq.write_table if kind == "parquet" else pa.feather.write_feather)(content, path)
    return path


def examples(path, kind, **keys):
    source = Source(path=str(path), **keys)
    data, documents = TaskData(train=(source,), labels="entities"), SourceFinder().documents(source)
    found = tasks._read(TASK_KINDS[kind], documents, source, data, Counter())
    if kind == "classification":
        return [(example.text, example.label) for example in found]
    return [[(e.text[start:end], label) for start, end, label in e.spans] for e in found]


@pytest.mark.parametrize(
    "content",
    [
        japanese("{}/{}-普通名詞-一般"),
        japanese("{}_{}"),
        japanese("{}/{}/よみ"),
        "\u3000\t記号,空白,*,*,\u3000,\u3000\n" + japanese("{0}\t{1},*,*,{0}", "\n", "\nEOS\n"),
        japanese("{0}\tヨミ\t{0}\t{1}-一般\t\t", "\n", "\nEOS\n"),
        japanese("{0}\t{1}\t一般\t*\t*\t{0}\tヨミ", "\n", "\n\n"),
    ],
    ids=["unidic", "underscore", "kytea", "mecab with a space", "chasen", "mecab's columns"],
)
def test_japanese_tags_are_no_text(tmp_path, content):
    assert corpus_sentences(write(tmp_path, content)) == [[w for w, _ in s] for s in JAPANESE]


def test_thai_words_between_bars_with_or_without_names(tmp_path):
    content = "".join("|".join(words) + "|\n" for words in THAI)
    for text in (content, content.replace("แม่", "<NE>แม่</NE>")):
        assert corpus_sentences(write(tmp_path, text)) == [" ".join(s).split() for s in THAI]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("ខ្ញុំ ញ៉ាំ ផ្លែ_ឈើ\nគាត់ ជា គ្រូ~ពេទ្យ\nឆ្កែ ចូល បន្ទប់^ទឹក\n", r"'_' and '~' and '\^' joins"),
        ("\n".join(map(" ".join, VIETNAMESE)), "'_' joins"),
        ("\n".join("".join(f"{word} O\n" for word in s) for s in VIETNAMESE), "'_' joins"),
        (conllu([w.replace("_", " ") for w in s] for s in VIETNAMESE), "written with spaces"),
        (
            conllu([["개가", "마당에서", "짖는다", "."], ["형은", "책을", "읽는다", "."]]),
            "written with spaces",
        ),
        ("ခွေး/n က/ppm ထမင်း/n|ပန်းကန်/n\nသူ/pron စာ/n|အုပ်/n ဖတ်/v\n", r"'\|' joins"),
        (
            "# S-ID:1\n* 1D\n+ 1D\n" + japanese("{0} {0} {0} {1} 6 * 1 * 0", "\n", "\nEOS\n"),
            "KNP.*lists of words",
        ),
    ],
    ids=["khmer", "vietnamese", "vietnamese tags", "vietnamese tree", "korean", "burmese", "knp"],
)
def test_what_would_give_a_wrong_score_is_refused_with_its_cause(tmp_path, content, cause):
    for read in (corpus_sentences, lambda path: examples(path, "tagging")):
        with pytest.raises(WordprobeError, match=cause):
            read(write(tmp_path, content))


@pytest.mark.parametrize("kind", ["jsonl", "json", "parquet", "arrow", "feather"])
def test_columns_of_words_tags_and_labels(tmp_path, kind):
    table = pa.table({"id": [1, 2, 3], "tokens": WORDS, "ner_tags": ENTITY_TAGS})
    assert corpus_sentences(write(tmp_path, table, kind)) == WORDS
    assert examples(write(tmp_path, table, kind), "tagging") == ENTITIES
    table = pa.Table.from_pylist([{"text": text, "label": int(n)} for text, n in REVIEWS])
    assert examples(write(tmp_path, table, kind), "classification") == REVIEWS


def test_tags_that_datasets_stores_as_numbers(tmp_path):
    names = ["O", "B-PER", "B-LOC"]
    table = pa.table({"tokens": WORDS, "ner_tags": [[*map(names.index, s)] for s in ENTITY_TAGS]})
    with pytest.raises(WordprobeError, match="numbers"):
        examples(write(tmp_path, table, "parquet"), "tagging")
    described = {"info": {"features": {"ner_tags": {"feature": {"names": names}}, "tokens": {}}}}
    table = table.replace_schema_metadata({"huggingface": json.dumps(described)})
    assert examples(write(tmp_path, table, "parquet"), "tagging") == ENTITIES


def test_of_several_columns_one_is_named(tmp_path):
    coarse = [["".join(words[:2]), *words[2:]] for words in WORDS]
    path = write(tmp_path, pa.table({"Fine": WORDS, "coarse": coarse}), "parquet")
    with pytest.raises(WordprobeError, match=r"among: fine, coarse.*`--column"):
        corpus_sentences(path)
    assert corpus_sentences(path, format="lists:Fine") == WORDS
    assert corpus_sentences(path, format="lists:coarse:unchecked") == coarse


@pytest.mark.parametrize("indent", [None, 1])
def test_a_list_of_lists_of_words(tmp_path, indent):
    lines = "\n".join(json.dumps(words, ensure_ascii=False) for words in WORDS)
    for content in (json.dumps(WORDS, indent=indent), lines):
        assert corpus_sentences(write(tmp_path, content)) == WORDS


def test_a_label_before_its_text_and_no_header(tmp_path):
    content = "".join(f"{label}\t{text}\n" for text, label in REVIEWS)
    assert examples(write(tmp_path, content), "classification") == REVIEWS


@pytest.mark.parametrize(
    "entity",
    [
        lambda name, kind, start, end: {"name": name, "type": kind, "span": [start, end]},
        lambda name, kind, start, end: {
            "entity": name,
            "type": kind,
            "start_idx": start,
            "end_idx": end - 1,
        },
        lambda name, kind, start, end: {"label": kind, "start": start, "end": end},
        lambda name, kind, start, end: [start, end, kind],
    ],
    ids=["a span", "an inclusive end", "no name", "a triple"],
)
def test_entities_as_spans(tmp_path, entity):
    rows = [
        {
            "text": text,
            "entities": [entity(n, k, text.index(n), text.index(n) + len(n)) for n, k in found],
        }
        for text, found in zip(map("".join, WORDS[::-1]), ENTITIES[::-1], strict=True)
    ]
    assert examples(write(tmp_path, json.dumps(rows, indent=1)), "tagging") == ENTITIES[::-1]


def test_entity_tags_after_uneven_columns_of_features(tmp_path):
    rows = [
        "佐藤\t名詞\t人名\t*\t佐藤\tサトウ\tB-PSN",
        "は\t助詞\t*\t*\tは\tハ\tO",
        "9\t名詞\t数\t*\tO",
    ]
    rows += ["北\t名詞\t地域\t*\t北\tキタ\tB-LOC", "町\t名詞\t接尾\t*\t町\tマチ\tI-LOC"]
    path = write(tmp_path, "\n".join(rows) + "\n")
    assert examples(path, "tagging") == [[("佐藤", "PSN"), ("北町", "LOC")]]
    with pytest.raises(WordprobeError, match="mark entities"):
        corpus_sentences(path)


UNDER_A_CAP = """
import resource, sys, wordprobe
read = wordprobe.corpus_sentences
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for path in sys.argv[1:]:
    try:
        print(len(read(path)), "sentences")
    except wordprobe.WordprobeError as error:
        print(error)
"""


@pytest.mark.slow
def test_huge_sentences_and_deep_json_are_refused_under_a_cap_but_one_long_line_is_read(tmp_path):
    long = ["山羊", "跑"] * 1_000_000
    expected = {
        " ".join(long): "over 1,000,000 characters",
        "\n".join(f"{word}\tNN" for word in long): "over 100,000 characters",
        json.dumps({"tokens": long}, ensure_ascii=False): "over 100,000 characters",
        "[" * 10_000 + "]" * 10_000: "nested too deeply",
        '{"a":' * 10_000 + "1" + "}" * 10_000: "nested too deeply",
        json.dumps([s.words for s in toy.sentences(2000)] * 40): "80000 sentences",
    }
    for number, content in enumerate(expected):
        (tmp_path / str(number)).write_text(content)
    said = toy.shell(tmp_path, sys.executable, "-c", UNDER_A_CAP, *range(len(expected)))
    for line, cause in zip(said.splitlines(), expected.values(), strict=True):
        assert cause in line


@pytest.mark.parametrize("more", ["keywords", "entities", "labels"])
def test_a_short_list_beside_a_segmented_text_is_not_its_words(tmp_path, more):
    rows = [json.dumps({"text": " ".join(words), more: words[:1]}) for words in WORDS]
    assert corpus_sentences(write(tmp_path, "\n".join(rows))) == WORDS


@pytest.mark.parametrize("tags", ["{chunk}", "{name}\t{chunk}", "{chunk}\t{name}", "{name}"])
def test_tags_that_group_words_make_no_words(tmp_path, tags):
    def rows(words, names):
        chunks = ["B-NP"] + ["I-NP"] * (len(words) - 1)
        for word, name, chunk in zip(words, names, chunks, strict=True):
            yield f"{word}\tNN\t{tags.format(name=name, chunk=chunk)}\n"

    path = write(tmp_path, "\n".join(map("".join, map(rows, WORDS, ENTITY_TAGS))))
    assert corpus_sentences(path) == WORDS
    if "name" in tags:
        assert examples(path, "tagging") == ENTITIES
    else:
        with pytest.raises(WordprobeError, match="holds no entities"):
            examples(path, "tagging")


def test_a_label_is_neither_a_word_nor_an_input(tmp_path):
    texts = ["".join(words) + str(n) for n, words in enumerate(WORDS * 9)]
    rows = [(text, ["体育", "财经"][n % 2], n % 2) for n, text in enumerate(texts)]
    with pytest.raises(WordprobeError, match="a tab splits"):
        corpus_sentences(
            write(tmp_path, "".join(f"{name}\t{text[:4]}\n" for text, name, _ in rows))
        )
    path = write(tmp_path, "".join(f"{text}\t{name}\t{n}\n" for text, name, n in rows))
    with pytest.raises(WordprobeError, match="the pair '体育' only names the label"):
        tasks.prepare_task("classification", TaskData(train=str(path)), 0, SourceFinder())
