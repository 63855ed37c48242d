"""A toy language of our own, tiny random models for it, and a tiny study."""

import base64
import gzip
import json
import os
import random
import re
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import numpy as np
import yaml

import wordprobe
from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.records import Sentence
from wordprobe.jobs import Job, OpenModel, Origin
from wordprobe.models.settings import Loading
from wordprobe.project.pipeline import Project
from wordprobe.project.runner import run_stage
from wordprobe.report.files import read_rows
from wordprobe.runs.params import read_yaml

ROOT = Path(__file__).parents[1]
RELEASED_RECORDS = ROOT / "tests/stored/format1_records"
HOSTILE = r"=1+<script>alert('猫')</script> & 100% $x$ \input{a}|_"
BARE = Loading(start_token=False)  # to compare with stock transformers, which adds none
LEXICON = {
    "r": ["我", "你", "他们", "大家"],
    "d": ["很", "也", "已经", "常常", "不"],
    "v": ["看", "学", "喜欢", "学习", "打开", "研究", "生产"],
    "a": ["大", "好", "安静", "红彤彤", "生动"],
    "n": ["猫", "书", "学生", "大学", "图书馆", "计算机", "研究生", "公共汽车", "家"],
    "ns": ["北京", "长江", "哈尔滨"],
}
CHARACTERS = sorted(
    {c for words in LEXICON.values() for word in words for c in word} | set("。，_[]")
)


def sentences(count, seed=0):
    rng = random.Random(seed)
    made = []
    for _ in range(count):
        tags = []
        for _ in range(rng.randint(1, 3)):
            tags += ["r", *["d"] * rng.randint(0, 1), "v", "a", rng.choice(["n", "n", "ns"]), "w"]
        words = [rng.choice(LEXICON.get(tag, ["。"])) for tag in tags]
        made.append(Sentence(tuple(words), tuple(tags)))
    return made


def as_words(corpus):
    return "".join(" ".join(sentence.words) + "\n" for sentence in corpus)


def as_tagged(corpus):
    lines = (" ".join(map("/".join, zip(s.words, s.tags, strict=True))) for s in corpus)
    return "".join(line + "\n" for line in lines)


def as_penn(corpus):
    def tree(s):
        leaves = [f"({t.upper()} {w})" for w, t in zip(s.words, s.tags, strict=True)]
        return f"( (IP (NP-SBJ {leaves[0]})\n (VP {' '.join(leaves[1:-1])}) {leaves[-1]}) )"

    return "<DOC>\n" + "".join(f"<S ID={i}>\n{tree(s)}\n</S>\n" for i, s in enumerate(corpus))


def as_entities(corpus):
    lines = []
    for sentence in corpus:
        for word, tag in zip(sentence.words, sentence.tags, strict=True):
            places = "B" + "M" * (len(word) - 2) + "E"
            lines += [
                f"{c} {places[i]}-GPE" if tag == "ns" else f"{c} O" for i, c in enumerate(word)
            ]
        lines.append("")
    return "\n".join(lines)


def reviews(count, seed=0):
    """Learnable: the label says whether the text starts with 我 or 你."""
    return [(s.text, int(s.text[0] in "我你")) for s in sentences(count, seed)]


def as_table(examples):
    return "text,label\n" + "".join(f"{text},{label}\n" for text, label in examples)


def squad(count, seed=0):
    """Learnable: the answer is the one place name."""
    paragraphs = []
    for sentence in sentences(8 * count, seed):
        if sentence.tags.count("ns") == 1:
            answer = sentence.words[sentence.tags.index("ns")]
            answers = [{"text": answer, "answer_start": sentence.text.index(answer)}]
            paragraphs.append(
                {"context": sentence.text, "qas": [{"question": "看", "answers": answers}]}
            )
    return json.dumps({"data": [{"paragraphs": paragraphs[:count]}]}, ensure_ascii=False)


def save_model(kind, folder):
    """`bert` has a character vocabulary, `xlmr` SentencePiece's unigrams, `gpt2` byte-level BPE."""
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    size = {"num_hidden_layers": 3, "num_attention_heads": 4, "hidden_size": 32}
    size["initializer_range"] = 0.1  # so that attention is far from even
    words = [word for own in LEXICON.values() for word in own if len(word) > 1]
    if kind in ("bert", "wordpiece"):
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *CHARACTERS, *"ab12", "12", "##2"]
        pieces += [f"##{piece}" for piece in CHARACTERS + words] * (kind == "wordpiece")
        tokenizer = transformers.BertTokenizer(
            {piece: number for number, piece in enumerate(pieces)},
            do_lower_case=False,
            tokenize_chinese_chars=kind == "bert",
        )
        config = transformers.BertConfig(
            vocab_size=len(pieces), intermediate_size=64, max_position_embeddings=64, **size
        )
        model = transformers.BertForPreTraining(config)
    elif kind == "xlmr":
        pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *CHARACTERS, *words, "ab", "12", "<mask>"]
        tokenizer = transformers.XLMRobertaTokenizer([(piece, -1.0) for piece in pieces])
        config = transformers.XLMRobertaConfig(
            vocab_size=len(pieces),
            intermediate_size=64,
            max_position_embeddings=66,
            type_vocab_size=1,
            **size,
        )
        model = transformers.XLMRobertaModel(config)
    else:
        bpe = tokenizers.ByteLevelBPETokenizer()
        bpe.train_from_iterator(
            [s.text for s in sentences(200)],
            380,
            show_progress=False,
            special_tokens=["<|endoftext|>"],
        )
        learned = json.loads(bpe.to_str())["model"]
        tokenizer = transformers.GPT2Tokenizer(
            learned["vocab"], [tuple(m) for m in learned["merges"]]
        )
        config = transformers.GPT2Config(
            vocab_size=len(tokenizer), n_positions=64, bos_token_id=0, eos_token_id=0, **size
        )
        model = transformers.GPT2LMHeadModel(config)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_chat_model(folder, config=None, **roles):
    """A decoder of bytes, with Qwen's marks of documents and turns as the ids 256 to 258."""
    import tokenizers
    import torch
    import transformers

    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({t: n for n, t in enumerate(letters)}, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|other|>"])
    roles = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"} | roles
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **roles).save_pretrained(folder)
    size = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    size |= {"hidden_size": 32, "intermediate_size": 64, "initializer_range": 0.1}
    torch.manual_seed(0)
    stated = {"bos_token_id": None, "eos_token_id": 258} | (config or {})
    network = transformers.Qwen2ForCausalLM(
        transformers.Qwen2Config(vocab_size=260, **size, **stated)
    )
    network.save_pretrained(folder)
    return folder


def make_project(root, model, **changes):
    """A project on the toy corpus, with the tasks `pos` and `mood`."""
    wordprobe.init_project(root)
    configure(root, model, **changes)
    return root


def released_project(root, models, format):
    """The files of a project that 03086cc, 2b85508 or f573911 made. Never make them again."""
    wordprobe.init_project(root)
    stored = ROOT / f"tests/stored/format{format}_project"
    shutil.copyfile(stored / "params.yaml", root / "params.yaml")
    shutil.copyfile(stored / "dvc.yaml", root / "dvc.yaml")
    shutil.unpack_archive(stored / "run.tar.xz", root)
    (root / "toy.txt").write_text(as_tagged(sentences(300 if format == 1 else 500)))
    (root / "mood.csv").write_text(as_table(reviews(200, 2)))
    (root / "tiny").symlink_to(models["bert"])
    (root / "tiny2").symlink_to(models["xlmr"])
    return root


def configure(root, model, **changes):
    (root / "toy.txt").write_text(as_tagged(sentences(500)))
    (root / "other.txt").write_text(as_words(sentences(200, seed=1)))
    (root / "mood.csv").write_text(as_table(reviews(300, 2)))
    source = {"path": "toy.txt", "shared": True}
    training = {"steps": 6, "batch_size": 8, "learning_rate": 0.003}
    edit_params(
        root,
        {
            "model.name": str(model),
            "skip": [],
            "gaps.c_choices": [],
            "steering.characters": {"train": 600, "test": 600},
            "new_words": {"items": 30},
            "compute.device": "cpu",
            "corpora": ["toy"],
            "reprobe": ["toy"],
            "tasks": ["pos", "mood"],
            "attention.characters": 1500,
            "gaps.curve": {"sizes": [500], "samples": 2, "ngram_sizes": [4000]},
            "ablation": {"corpus": "toy", "heads": 2, "draws": 2},
            "corpus": {
                "toy": {"train": source, "stand_in": "a toy", "characters": {"train": 2500}},
                "other": {"train": "other.txt"},
            },
            "task": {
                "pos": {"kind": "tagging", "data": {"train": dict(source)}, "training": training},
                "mood": {
                    "kind": "classification",
                    "data": {"train": "mood.csv"},
                    "training": dict(training),
                },
            },
        }
        | changes,
    )


def edit_params(root, changes):
    params = json.loads(json.dumps(read_yaml(root / "params.yaml")))
    for key, value in changes.items():
        *parents, last = key.split(".")
        place = params
        for parent in parents:
            place = place[parent]
        place[last] = value
    (root / "params.yaml").write_text(yaml.safe_dump(params, allow_unicode=True, sort_keys=False))


def run_here(root, *kinds):
    """The stages that are of `kinds` or have jobs of them, or all but `track`, in this process."""
    with chdir(root):
        project = Project.load()
        for stage in project.pipeline.values():
            held = {stage.kind, *(job.kind for job in project.jobs_of(stage))}
            if held & set(kinds) or (not kinds and stage.kind != "track"):
                run_stage(project, stage)


def replace(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


def cells(root):
    return read_rows(root / "metrics/cells.csv")


def page(root):
    """The report's markup, and then the data that it holds compressed."""
    markup = (Path(root) / "metrics/report.html").read_text()
    return markup + json.dumps(page_data(root), ensure_ascii=False)


def page_data(root, name="metrics/report.html"):
    markup = (Path(root) / name).read_text()
    packed = re.search('type="application/gzip">(.*?)<', markup)[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def shell(root, *command, status=0, env=None, **options):
    done = subprocess.run(
        list(map(str, command)),
        cwd=root,
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        timeout=900,
        **options,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def commit(root):
    shell(root, "git", "add", "--all")
    shell(root, "git", "commit", "--allow-empty", "--message", "Record")


def computed(output):
    """The computing stages that DVC says it ran."""
    names = {line.split("'")[1] for line in output.splitlines() if line.startswith("Running stage")}
    return names - {"check", "starts", "report", "track"}


def measured(compute, settings, model, folder, **parts):
    """The result of a measure's `compute`, on a model that is open already."""
    origin, checkpoint = Origin("test", model="base", corpus="toy"), model.checkpoint
    context = Job(origin, folder, folder / "work", checkpoint, checkpoint, model.compute)
    context.open, context.is_alone = OpenModel(model, is_given=True), True
    context.needs = {"probe.c": 0.1}
    return compute(model, Corpus.of(**parts), settings, context)


def blocks(page, language):
    """The blocks of code on a page of the manual."""
    text = (ROOT / "docs" / page).read_text()
    found = re.findall(rf"(?ms)^( *)```{language}\n(.*?)^ *```", text)
    return [re.sub(rf"(?m)^{indent}", "", block) for indent, block in found]


def each_a_unit(splits):
    return {split: np.ones(sum(map(len, part)), dtype=bool) for split, part in splits.items()}
