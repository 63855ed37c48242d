"""A masked model run the slow way, a sentence and a layer at a time, to check ours against."""

import math

import torch
import transformers

from wordprobe.models.masking import clozes


class PlainModel:
    """For BERT and its like, fed a token a character. Nothing of wordprobe's runs in it."""

    def __init__(self, folder):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.network = transformers.AutoModelForMaskedLM.from_pretrained(
            folder, attn_implementation="eager"
        ).requires_grad_(False)

    def ids(self, text, masked=()):
        tokens = ["[MASK]" if place in masked else c for place, c in enumerate(text)]
        return torch.tensor([self.tokenizer.convert_tokens_to_ids(["[CLS]", *tokens, "[SEP]"])])

    def layers(self, text, masked, cut=(), cut_layers=(), edit=None):
        """Each layer's [characters, width]. `cut` has pairs of characters; -1 is [CLS]."""
        ids = self.ids(text, masked)
        blocked = torch.zeros(1, 1, ids.shape[1], ids.shape[1])
        for first, second in cut:
            blocked[0, 0, first + 1, second + 1] = blocked[0, 0, second + 1, first + 1] = -math.inf
        states = self.network.base_model.embeddings(input_ids=ids)
        found = [states[0, 1:-1]]
        for number, layer in enumerate(self.network.base_model.encoder.layer, 1):
            states = layer(states, blocked if number in cut_layers else None)
            if edit:
                states[0, 1:-1] = edit(number, states[0, 1:-1])
            found.append(states[0, 1:-1])
        return found

    def bits(self, text, masked, **changes):
        """The loss on each masked character."""
        logits = self.network.cls(self.layers(text, masked, **changes)[-1])
        wanted = self.ids(text)[0, 1:-1]
        return [
            -logits[place].log_softmax(0)[wanted[place]].item() / math.log(2) for place in masked
        ]


def masked_characters(encoder, sentence, seed=0):
    return [int(c) for cloze in clozes(encoder.aligner, [sentence], seed) for c in cloze.characters]


def stock_loss(folder, encoder, sentences):
    """The mean bits that transformers itself reports for the masked characters."""
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    nats = count = 0
    for sentence in sentences:
        ids = torch.tensor([encoder.aligner.framed(encoder.aligner.tokens(sentence.text).ids)])
        if places := [1 + character for character in masked_characters(encoder, sentence)]:
            labels = torch.full_like(ids, -100)
            labels[0, places] = ids[0, places]
            ids[0, places] = encoder.aligner.tokenizer.mask_token_id
            nats += model(input_ids=ids, labels=labels).loss.item() * len(places)
            count += len(places)
    return nats / count / math.log(2)
