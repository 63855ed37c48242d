"""A language in which one character ends some words and not others, and models that learn it."""

import random
from collections import defaultdict
from itertools import pairwise

import tokenizers
import torch
import transformers

from wordprobe.corpora.records import Sentence

CHARACTERS = [chr(0x4E00 + 7 * number) for number in range(16)]
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
IDS = {token: number for number, token in enumerate(SPECIAL + CHARACTERS)}
_chance = random.Random(0)
WORDS = sorted(
    {
        "".join(_chance.choices(CHARACTERS, k=_chance.choice([1, 2, 2, 3, 3, 3, 4, 4])))
        for _ in range(40)
    }
)


def sentences(count, seed=0):
    chance = random.Random(seed)
    return [Sentence(tuple(chance.choices(WORDS, k=chance.randint(5, 9)))) for _ in range(count)]


def texts_of_words(count):
    return [sentence.text for sentence in sentences(count, seed=100)]


def texts_of_bigrams(count):
    """The language's pairs of characters, and nothing else of it."""
    texts, following, chance = texts_of_words(count), defaultdict(list), random.Random(0)
    for first, second in (pair for text in texts for pair in pairwise(text)):
        following[first].append(second)

    def chained(length, text):
        while len(text) < length:
            text += chance.choice(following[text[-1]])
        return text

    return [chained(len(text), text[0]) for text in texts]


def save_model(folder, kind="decoder", texts=(), seed=0):
    """A decoder that is trained on `texts`, if there are any, or an encoder of random weights."""
    torch.manual_seed(seed)
    size = {
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "hidden_size": 48,
        "vocab_size": len(IDS),
    }
    if kind == "encoder":
        model = transformers.BertForMaskedLM(transformers.BertConfig(intermediate_size=96, **size))
        tokenizer = transformers.BertTokenizer(IDS, do_lower_case=False)
    else:
        model = transformers.LlamaForCausalLM(
            transformers.LlamaConfig(intermediate_size=96, **size)
        )
        backend = tokenizers.Tokenizer(tokenizers.models.BPE(IDS, [], unk_token="[UNK]"))
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=backend, bos_token="[CLS]", unk_token="[UNK]"
        )
    optimiser = torch.optim.AdamW(model.parameters(), 5e-3)
    for start in range(0, len(texts), 32):
        batch = [[IDS["[CLS]"], *map(IDS.get, text)] for text in texts[start : start + 32]]
        ids = torch.tensor([row[: min(map(len, batch))] for row in batch])
        optimiser.param_groups[0]["lr"] = 5e-3 * (1 - start / len(texts))
        model(ids, labels=ids).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
