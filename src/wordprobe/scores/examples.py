"""Sentences of our own, which can be shown where a corpus's text must not be.

Their words are model-labelled, and follow no corpus's standard. No score rests on them.
"""

from collections.abc import Iterable

from wordprobe.corpora.letters import has_script, share
from wordprobe.corpora.records import Sentence
from wordprobe.storage import Record

BY_LANGUAGE = {
    "Chinese": (
        "小猫 把 手套 叼 到 了 图书馆 门口 。",
        "学生会 的 学生 会 修 自行车 。",
        "研究生 也 喜欢 研究 计算机 。",
        "他 从 马 上 下来 ， 马上 去 打 电话 。",
        "气象台 说 明天 山区 有 暴风雪 。",
        "老 木匠 一丝不苟 地 修理 那 把 椅子 。",
        "这 条 高速公路 全长 三百 公里 。",
    ),
    "traditional Chinese": (
        "小貓 把 手套 叼 到 了 圖書館 門口 。",
        "學生會 的 學生 會 修 腳踏車 。",
        "他 從 馬 上 下來 ， 馬上 去 打 電話 。",
        "氣象台 說 明天 山區 有 暴風雪 。",
    ),
    "Japanese": (
        "猫 が 窓 の そば で ゆっくり 眠る 。",
        "子供 は 公園 で 友達 と 遊ぶ 。",
        "明日 の 朝 は 冷たい 雨 が 降る 。",
    ),
    "Thai": ("แมว นอน อยู่ ใต้ โต๊ะ", "ครู อ่าน หนังสือ ให้ เด็ก ฟัง", "พ่อ ซื้อ ปลา ที่ ตลาด"),
}


class Cuts(Record):
    """One sentence, as its words by each way of cutting it."""

    gold: list[str] | None
    tokens: list[str]
    layers: dict[int, list[str]]
    best_layer: int


def examples_like(sentences: Iterable[Sentence]) -> list[Sentence]:
    """Those of the language whose letters `sentences` have most of, if any."""
    met = set("".join(sentence.text for sentence in sentences))

    def overlap(lines: tuple[str, ...]) -> float:
        return share(letter in met for letter in set("".join(lines)) if has_script(letter))

    lines = max(BY_LANGUAGE.values(), key=overlap)
    return [Sentence(tuple(line.split())) for line in lines] if overlap(lines) > 0.1 else []
