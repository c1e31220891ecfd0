"""Writes documents of log-normal lengths as ArrayRecord, with their text and their GPT-2 tokens.

The text is Python's standard library: English and code, which every machine has.
"""

import shutil
import sys
import sysconfig
from pathlib import Path

import numpy as np
import tensorflow as tf
from array_record.python.array_record_module import ArrayRecordWriter
from tokenizers import Tokenizer

DOCUMENTS, SHARDS, MEDIAN, ROW = 40_000, 4, 150, 1024

root = Path(sys.argv[1]) / "documents"
root.mkdir()
shutil.copy(sys.argv[2], root / "tokenizer.json")
tokenizer = Tokenizer.from_file(sys.argv[2])
files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
texts = (" ".join(file.read_text().split()) for file in files)
stream = [token for text in texts for token in tokenizer.encode(text).ids]
rng = np.random.default_rng(0)


def document() -> tuple[str, list[int]]:
    length = int(np.clip(rng.lognormal(np.log(MEDIAN), 1), 1, ROW))
    start = rng.integers(len(stream) - length)
    tokens = stream[start : start + length]
    return tokenizer.decode(tokens), tokens


def example(name: str, **values) -> bytes:
    features = tf.train.Features(feature={name: tf.train.Feature(**values)})
    return tf.train.Example(features=features).SerializeToString()


# Grain gets each in the form that costs it least to read: bare text, and bare int32.
FORMS = {
    "tokenise-infeed": lambda text, _: example("text", bytes_list={"value": [text.encode()]}),
    "tokenise-grain": lambda text, _: text.encode(),
    "pack-infeed": lambda _, tokens: example("tokens", int64_list={"value": tokens}),
    "pack-grain": lambda _, tokens: np.int32(tokens).tobytes(),
}
for shard in range(SHARDS):
    documents = [document() for _ in range(DOCUMENTS // SHARDS)]
    for name, form in FORMS.items():
        path = root / f"{name}-{shard}.array_record"
        writer = ArrayRecordWriter(str(path), "group_size:1,uncompressed")
        for text, tokens in documents:
            writer.write(form(text, tokens))
        writer.close()
