"""Invented text in the sizes and layouts of the sources of the preset `paper`.

Characters and words follow Zipf's law, and words follow each other at random. So it has more
different bigrams than real text, and means nothing.
"""

import json
import zipfile
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

CHARACTERS = [chr(0x4E00 + number) for number in range(5000)]
WORD_TYPES = 100_000
SPLITS = ("train", "dev", "test")
# Lines and characters: the paper's Table 2, where the training file also holds the dev set.
SIGHAN = {
    "pku": ((19_000, 1_823_000), (1_940, 172_000)),
    "msr": ((86_890, 4_047_000), (3_980, 184_000)),
    "cityu": ((53_000, 2_398_000), (1_490, 67_600)),
    "as": ((708_800, 8_366_000), (14_400, 197_000)),
}
TREEBANKS = {
    "ctb9": ((93_500, 2_620_000), (9_280, 217_000), (13_000, 361_000)),
    "pos": ((18_100, 805_000), (350, 11_500)),
    "chunking": ((14_500, 650_000), (350, 11_500)),
}
ENTITIES = ((15_700, 492_000), (4_300, 200_000))
# Rows for training and for dev.
CLUE = {
    "cmnli": (391_783, 12_241),
    "tnews": (53_360, 10_000),
    "afqmc": (34_334, 4_316),
    "wsc": (1_244, 304),
    "csl": (20_000, 3_000),
}
PASSAGES = (2_403, 848)
TAGS = ("NN", "VV", "AD", "NR", "P", "CD", "M", "JJ", "DEG", "VA")

Settings = dict[str, Any]


class Language:
    def __init__(self) -> None:
        random = self.random = np.random.default_rng(0)
        # Common words are short, which gives about 1.6 characters a word.
        lengths = 1 + random.binomial(3, np.log(np.arange(WORD_TYPES) + 1) / 32)
        letters = iter(random.choice(CHARACTERS, lengths.sum(), p=_zipf(len(CHARACTERS), 20)))
        self._lexicon = ["".join(next(letters) for _ in range(length)) for length in lengths]
        self._word_length = lengths @ _zipf(WORD_TYPES, 3)
        self._words = self._stream()

    def words(self, characters: float) -> list[str]:
        """A sentence with that many characters on average."""
        size = 1 + round(
            self.random.gamma(2, max(characters - 1 - self._word_length, 1) / 2 / self._word_length)
        )
        return [*(next(self._words) for _ in range(size)), "。"]

    def text(self, characters: float) -> str:
        return "".join(self.words(characters))

    def sentences(self, lines: int, characters: int) -> Iterator[list[str]]:
        return (self.words(characters / lines) for _ in range(lines))

    def _stream(self) -> Iterator[str]:
        for _ in count():
            drawn = self.random.choice(WORD_TYPES, 2**18, p=_zipf(WORD_TYPES, 3))
            yield from (self._lexicon[number] for number in drawn.tolist())


def _zipf(size: int, offset: int) -> np.ndarray:
    weights = 1 / (np.arange(size) + offset)
    return weights / weights.sum()


def write_sources(params: Settings, project: Path, mirror: Path) -> None:
    """Put the licensed files in `project`, and the archives in `mirror`."""
    language = Language()
    data = params["corpus"] | {name: task["data"] for name, task in params["task"].items()}

    def archive(source: Settings, text: str) -> None:
        path = mirror / source["url"].rpartition("/")[2]
        with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
            zipped.writestr(source["member"], text)

    for name, sizes in SIGHAN.items():
        space = "\u3000" if name == "as" else "  "
        for split, size in zip(("train", "test"), sizes, strict=True):
            lines = (space.join(words) + "\r\n" for words in language.sentences(*size))
            archive(data[name][split], "".join(lines))
    for name, sizes in TREEBANKS.items():
        for split, size in zip(SPLITS, sizes, strict=False):
            _write_trees(list(language.sentences(*size)), data[name][split], project)
    for split, size in zip(SPLITS, ENTITIES, strict=False):
        path = project / data["ner"][split]["path"]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(map(_entity_rows, language.sentences(*size))), "utf-8")
    for name, make_row in _clue_rows(language).items():
        for split, rows in zip(SPLITS, CLUE[name], strict=False):
            lines = (json.dumps(make_row(row), ensure_ascii=False) + "\n" for row in range(rows))
            archive(data[name][split], "".join(lines))
    for split, passages in zip(SPLITS, PASSAGES, strict=False):
        articles = [{"paragraphs": [_passage(language)]} for _ in range(passages)]
        archive(data["qa"][split], json.dumps({"data": articles}, ensure_ascii=False))


def _write_trees(sentences: list[list[str]], source: Settings, project: Path) -> None:
    bounds = [part.split("-") for part in source["files"].split(",")]
    numbers = [n for ends in bounds for n in range(int(ends[0]), int(ends[-1]) + 1)]
    folder = project / source["path"] / "data" / "bracketed"
    folder.mkdir(parents=True, exist_ok=True)
    for index, number in enumerate(numbers):
        trees = enumerate(map(_tree, sentences[index :: len(numbers)]))
        body = "".join(f"<S ID={line}>\n{tree}\n</S>\n" for line, tree in trees)
        (folder / f"chtb_{number:04}.nw").write_text(f"<DOC>\n{body}</DOC>\n", source["encoding"])


def _tree(words: list[str]) -> str:
    leaves = [f"({TAGS[ord(word[0]) % len(TAGS)]} {word})" for word in words[:-1]]
    phrases = (
        f"({('NP-SBJ', 'VP', 'PP')[start % 3]} {' '.join(leaves[start : start + 2])})"
        for start in range(0, len(leaves), 2)
    )
    return "( (IP " + "\n      ".join(phrases) + " (PU 。)) )"


def _entity_rows(words: list[str]) -> str:
    rows = []
    for word in words:
        kind = ("PER", "LOC", "ORG", "GPE")[ord(word[0]) % 4]
        tags = [f"{place}-{kind}" for place in "BME"] if len(word) == 3 else ["O"] * len(word)
        rows += [f"{character} {tag}\n" for character, tag in zip(word, tags, strict=True)]
    return "".join(rows)


def _clue_rows(language: Language) -> dict[str, Callable[[int], Settings]]:
    text = language.text

    def winograd(row: int) -> Settings:
        first, second = text(35), text(35)
        target = {"span1_text": first[:1], "span1_index": 0}
        target |= {"span2_text": second[:1], "span2_index": len(first)}
        return {
            "target": target,
            "idx": row,
            "label": ("true", "false")[row % 2],
            "text": first + second,
        }

    def inference(row: int) -> Settings:
        label = ("neutral", "entailment", "contradiction")[row % 3]
        return {"sentence1": text(38), "sentence2": text(18), "label": label}

    return {
        "cmnli": inference,
        "tnews": lambda row: {"label": str(100 + row % 15), "sentence": text(22), "keywords": ""},
        "afqmc": lambda row: {"sentence1": text(13), "sentence2": text(13), "label": str(row % 2)},
        "wsc": winograd,
        "csl": lambda row: {
            "id": row,
            "abst": text(250),
            "keyword": language.words(8),
            "label": str(row % 2),
        },
    }


def _passage(language: Language) -> Settings:
    context = "".join(language.text(50) for _ in range(10))
    starts = language.random.integers(len(context) - 8, size=4).tolist()
    answers = ([{"text": context[start : start + 8], "answer_start": start}] for start in starts)
    return {
        "context": context,
        "qas": [{"question": language.text(16), "answers": a} for a in answers],
    }
