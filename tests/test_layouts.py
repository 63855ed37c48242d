"""The layouts of public corpora and of segmenters' output, each with its right value."""

import json

import pytest

from wordprobe import WordprobeError, corpus_stats, score_segmentation
from wordprobe.corpora.settings import TaskData
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.tasks import prepare_task

# 24 words, 37 characters.
GOLD = """\
姐姐 周末 想 骑 自行车 过 桥 。
雨 停 之后 麻雀 飞 回 屋檐 。
邮递员 把 包裹 送 进 幼儿园 里面 。
"""
SENTENCES = [line.split() for line in GOLD.splitlines()]


def places(word):
    return "s" if len(word) == 1 else "b" + "m" * (len(word) - 2) + "e"


def lines(write_word, between=" ", after="\n"):
    return "".join(between.join(map(write_word, words)) + after for words in SENTENCES)


def by_character(pattern, between):
    return lambda word: between.join(map(pattern.format, word, places(word)))


LAYOUTS = {
    "jieba": lines(str, " / "),
    "jieba with tags": lines("{}_n".format, " / "),
    "inline positions": lines(by_character("{}/{}", "  "), "  "),
    "ckip": lines("{}(Na)".format, "\u3000"),
    "ltp": lines("{}/n/O".format),
    "a word and a tag per line": lines("{}\tNN".format, "\n", "\n\n"),
    "a word per line": lines(str, "\n", "\n\n"),
    "a word/tag per line": lines("{}/n".format, "\n", "\n\n"),
    "mecab": lines("{}\t名詞,一般,*,*".format, "\n", "\nEOS\n"),
    "a word per line, and EOS": lines(str, "\n", "\nEOS\n"),
    "a word/tag per line, and EOS": lines("{}/n".format, "\n", "\nEOS\n\n"),
    "documents of words": "-DOCSTART-\n\n" + lines(str, "\n", "\n\n"),
    "documents of tagged words": "-DOCSTART- -X- O\n\n" + lines("{} NN".format, "\n", "\n\n"),
    "numbered characters": lines(by_character("7 {} {}", "\n"), "\n", "\n\n"),
    "conll with spaces": "\n".join(
        "".join(f"{n} {word} _ n n _ 0 ATT _ _\n" for n, word in enumerate(words, 1))
        for words in SENTENCES
    ),
}


@pytest.fixture
def write(tmp_path):
    def write(content, name="f"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def entities(write, tmp_path):
    """The text, the names and the notes that a file gives as a task."""

    def read(content, **settings):
        write(content)
        data = TaskData(train="f", dev="f", labels="entities", **settings)
        task = prepare_task("tagging", data, 0, SourceFinder(tmp_path))
        (example,) = task.train
        names = [example.text[start:end] for start, end, _ in example.spans]
        return example.text, names, task.summary.notes

    return read


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_clean_words(write, layout):
    file, gold = write(LAYOUTS[layout]), write(GOLD, "gold")
    stats = corpus_stats(file)
    assert (stats["sentences"], stats["words"], stats["characters"]) == (3, 24, 37)
    assert score_segmentation(gold, file)["f1"] == 100


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("她/rr 考进/v [南湖/ns 中学/nis]/nt 了/ule", "她 考进 南湖 中学 了"),
        ("[[南湖/ns 中学/n]/nt 乐队/n]/nz [/w 好/a ]/w", "南湖 中学 乐队 [ 好 ]"),
        ("他_r 爱_v New_eng  _x York_eng", "他 爱 New York"),
        ("每 / 米 / / / 秒 / New /   / York", "每 米 / 秒 New York"),
        ("((PARENTHESISCATEGORY) 雨(Na) )(PARENTHESISCATEGORY)", "( 雨 )"),
        ("他\tPN\n爱\tVV\nNew York\tNR\n", "他 爱 NewYork"),
        ("佳能\tNR\nEOS\tNR\n相机\tNN\n", "佳能 EOS 相机"),
        ("さあ\t感動詞,*\n行く\t動詞,自立\nEOS\n", "さあ 行く"),
        ("三/m 屋里/s 五/m", "三 屋里 五"),
    ],
)
def test_marks_that_are_text_stay_and_the_others_go(write, content, words):
    assert corpus_stats(write(content))["first_sentences"] == [words]


@pytest.mark.parametrize(
    "content",
    [
        "去/v [南湖/ns 中学/nis]/nt 玩/v",
        "去/v/O 南湖/ns/B-Ni 中学/n/E-Ni 玩/v/O",
        "去/O 南/B-ORG 湖/I-ORG 中/I-ORG 学/I-ORG 玩/O",
        "去0\tO\n南0\tB-ORG\n湖1\tI-ORG\n中0\tI-ORG\n学1\tI-ORG\n玩0\tO\n",
        json.dumps({"text": "去南湖中学玩", "label": {"school": {"南湖中学": [[1, 4]]}}}),
        json.dumps([{"text": "去 南湖中学 玩", "label": {"school": {"南湖中学": [[2, 5]]}}}]),
    ],
)
def test_entities(entities, content):
    assert entities(content) == ("去南湖中学玩", ["南湖中学"], {"dev texts also in train": 1})


def test_a_digit_keeps_its_value_and_loses_its_place(entities):
    assert entities("50 O\n号1 O\n 0 O\n南0 B-LOC\n湖1 I-LOC\n")[:2] == ("5号南湖", ["南湖"])


def test_wrong_and_nested_spans_are_counted(entities):
    label = {"school": {"南湖中学": [[0, 3]]}, "lake": {"南湖": [[1, 2]]}}
    _, names, notes = entities(json.dumps({"text": "去南湖中学", "label": label}))
    assert names == ["南湖中学"]
    assert notes["span offsets repaired"] == notes["entities dropped: they overlap another"] == 2


def test_whole_names_stay_apart_by_a_setting(entities):
    content = "小周/nr 小吴/nr 来过/o 南湖/ns"
    assert entities(content)[1] == ["小周小吴", "南湖"]
    assert entities(content, join_names=False)[1] == ["小周", "小吴", "南湖"]


def test_a_stray_i_starts_an_entity_and_is_counted(entities):
    _, names, notes = entities("去 O\n南 I-LOC\n湖 I-LOC\n小 I-PER\n周 I-PER\n")
    assert names == ["南湖", "小周"]
    assert notes["stray I tags read as B"] == 4  # the file serves as train and as dev


def test_a_taggers_ill_formed_output_is_decoded_but_is_no_gold(write, capsys):
    tags = lines(by_character("{}\t{}", "\n"), "\n", "\n\n").replace("末\te", "末\ts")
    gold, predicted = write(GOLD, "gold"), write(tags)
    assert score_segmentation(gold, predicted)["f1"] == pytest.approx(100 * 2 * 23 / (24 + 25))
    assert "ill-formed tags, decoded by boundary (1)" in capsys.readouterr().err
    with pytest.raises(WordprobeError, match="line 4: S cannot follow B"):
        score_segmentation(predicted, gold)


def test_gold_and_predicted_tags_side_by_side(write, capsys):
    agreeing = lines(by_character("{0} {1} {1}", "\n"), "\n", "\n\n")
    both = write(agreeing.replace("周 b b\n末 e e", "周 b s\n末 e s"))
    assert corpus_stats(write(agreeing, "agreeing"))["words"] == 24
    with pytest.raises(WordprobeError, match=r"line 3: .* disagree, 'B' and 'S'.*unchecked"):
        score_segmentation(both, both)
    assert corpus_stats(both, format="unchecked")["words"] == 25
    capsys.readouterr()
    assert score_segmentation(write(GOLD, "gold"), both)["f1"] == pytest.approx(200 * 23 / 49)
    assert "columns of tags differ, read by column 3 (2)" in capsys.readouterr().err


def test_word_tags_beside_entity_tags_are_no_rivals(entities):
    _, names, notes = entities("去 S O\n南 B B-LOC\n湖 E I-LOC\n")
    assert names == ["南湖"]
    assert notes["rows whose columns of tags differ, read by column 3"] == 6  # as train and dev


@pytest.mark.parametrize("word", ["{}", "{}/n", "{}(Na)"])
def test_a_word_per_line_needs_its_sentences_marked(write, word):
    with pytest.raises(WordprobeError, match=r"line 1: .* is one word.* blank line.*unchecked"):
        corpus_stats(write(lines(word.format, "\n")))


@pytest.mark.parametrize("title", ["Training data\n", "训练 语料\n", "语料 v2\n\n"])
def test_a_title_is_no_word_and_tag(write, title):
    with pytest.raises(WordprobeError, match=r"line 1: .* looks like a title.*unchecked"):
        corpus_stats(write(title + LAYOUTS["a word and a tag per line"]))


def test_spaced_characters_are_no_corpus_but_are_a_baseline(write):
    spaced = write(lines(" ".join))
    with pytest.raises(WordprobeError, match=r"line 1: .* not segmented.*--format unchecked"):
        corpus_stats(spaced)
    assert corpus_stats(spaced, format="unchecked")["words"] == 37
    f1 = score_segmentation(write(GOLD, "gold"), spaced)["f1"]
    assert f1 == pytest.approx(100 * 2 * 14 / (24 + 37))


@pytest.mark.parametrize(
    "content",
    [
        "麻雀\n四只\n桥\n",
        "麻雀 30 n\n四只 90 m\n五只 80 m\n六只 70 m\n桥 12 n\n",
        "麻雀\t30\t名词\n四只\t9\t数词\n桥\t12\t名词\n",
        "麻雀,30\n四只,9\n桥,12\n",
        "麻雀 n\n四只\n桥 5\n",
        "四只 麻雀\n桥 塌 了\n",
        "麻 B\n雀 E\n桥 S\n",
        "四只/m 麻雀/n 桥/n\n",
        "四只/m\n五只/m\n麻雀/n\n桥/n\n",
    ],
)
def test_a_vocabulary_is_a_list_a_dictionary_or_a_corpus(write, content):
    gold = write(GOLD + "30 n 名词 ，\n", "gold")
    scores = score_segmentation(gold, gold, vocabulary=write(content))
    assert scores["oov_rate"] == pytest.approx(100 * 26 / 28)


@pytest.mark.parametrize(
    "entry", ['"{}"', "'{}',", "▁{}\t-7.5", "##{}", "{}（名）", '"{}",12', "{}/n 12", "{}/名"]
)
@pytest.mark.parametrize("every", [1, 4])
def test_a_vocabulary_with_markup_on_its_entries(write, entry, every):
    words = dict.fromkeys(word for word in GOLD.split() if word != "。")
    rows = [word if number % every else entry.format(word) for number, word in enumerate(words)]
    gold, vocabulary = write(GOLD, "gold"), write("\n".join(rows))
    with pytest.raises(WordprobeError, match=r"f, line 1: .*姐姐.*--format unchecked"):
        score_segmentation(gold, gold, vocabulary=vocabulary)
    assert (
        score_segmentation(gold, gold, vocabulary=vocabulary, format="unchecked")["oov_rate"] > 25
    )
