"""Sentences, and a small tokenizer for them."""

import json

import numpy as np

SPECIAL = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[END]"]
WORDS = ["the", "a", "cat", "dog", "bird", "sees", "hears", "likes", "and", ".", "é", "猫"]
IDS = {token: number for number, token in enumerate(SPECIAL + WORDS)}


def write_tokenizer(path, words=WORDS):
    """A `tokenizer.json` that has an id for each word, and puts [CLS] and [SEP] around a text."""

    def template(*names):
        kinds = ("Sequence" if name in "AB" else "SpecialToken" for name in names)
        return [{kind: {"id": it, "type_id": 0}} for kind, it in zip(kinds, names, strict=True)]

    vocabulary = {token: number for number, token in enumerate(SPECIAL + words)}
    processor = {
        "type": "TemplateProcessing",
        "single": template("[CLS]", "A", "[SEP]"),
        "pair": template("[CLS]", "A", "[SEP]", "B", "[SEP]"),
        "special_tokens": {it: {"id": it, "ids": [IDS[it]], "tokens": [it]} for it in SPECIAL},
    }
    tokenizer = {
        "version": "1.0",
        **dict.fromkeys(["truncation", "padding", "normalizer", "decoder"]),
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": processor,
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    path.write_text(json.dumps(tokenizer))
    return path


def sentence(seed):
    """One to four clauses."""
    rng = np.random.default_rng(seed)
    parts = WORDS[:2], WORDS[2:5], WORDS[5:8], WORDS[:2], WORDS[2:5]
    clauses = (" ".join(rng.choice(it) for it in parts) for _ in range(rng.integers(1, 5)))
    return " and ".join(clauses) + " ."


def ids_of(text):
    return [IDS[word] for word in ["[CLS]", *text.split(), "[SEP]"]]
