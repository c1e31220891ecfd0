"""`Text` fields. `interop/test_tokenizers.py` compares published tokenizers with their library."""

import collections
import json
import pickle
import tarfile

import numpy as np
import pytest

import infeed
from converting import write_files
from support import encode, noise
from texts import IDS, WORDS, ids_of, write_tokenizer

CLS, SEP, PAD, END, UNK = (IDS[f"[{it}]"] for it in ["CLS", "SEP", "PAD", "END", "UNK"])
THE, CAT = IDS["the"], IDS["cat"]


def over(shard, tokenizer, length=6, batch_size=1, settings=None, **arguments):
    fields = {"ids": infeed.Text("text", tokenizer, length, **arguments)}
    fields["mask"] = infeed.TokenMask("ids")
    return infeed.Pipeline(infeed.tfrecord(shard), fields, batch_size, **settings or {})


@pytest.mark.parametrize(
    ("text", "arguments", "ids", "real"),
    [
        ("the cat", {}, [CLS, THE, CAT, SEP, PAD, PAD], 4),
        ("", {}, [CLS, SEP, PAD, PAD, PAD, PAD], 2),
        ("the cat", {"pad": -100}, [CLS, THE, CAT, SEP, -100, -100], 4),
        ("The CAT É", {}, [CLS, UNK, UNK, UNK, SEP, PAD], 5),
        ("The CAT É", {"lowercase": True}, [CLS, THE, CAT, IDS["é"], SEP, PAD], 5),
        ("the cat", {"special_tokens": False}, [THE, CAT, PAD, PAD, PAD, PAD], 2),
        ("the cat", {"special_tokens": False, "end": "[END]"}, [THE, CAT, END, PAD, PAD, PAD], 3),
        ("the cat", {"start": "[END]"}, [END, THE, CAT, SEP, PAD, PAD], 4),
        ("the cat the cat", {}, [CLS, THE, CAT, THE, CAT, SEP], 6),
        ("the cat " * 9, {"truncate": True}, [CLS, THE, CAT, THE, CAT, SEP], 6),
        ("the cat " * 9, {"truncate": True, "special_tokens": False}, [THE, CAT] * 3, 6),
    ],
)
def test_ids_and_their_mask(write_shard, tokenizer, text, arguments, ids, real):
    pipeline = over(write_shard([{"text": text}]), tokenizer, **arguments)
    assert pipeline.shapes == {"ids": ((1, 6), np.int32), "mask": ((1, 6), np.bool_)}
    for same in infeed.Pipeline.from_toml(pipeline.to_toml()), pickle.loads(pickle.dumps(pipeline)):
        (batch,) = same.load()
        assert batch["ids"].tolist() == [ids]
        assert batch["mask"].tolist() == [[place < real for place in range(6)]]


def test_a_files_own_padding_and_truncation_do_not_apply(write_shard, tokenizer):
    truncation = {"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0}
    padding = {"strategy": {"Fixed": 9}, "direction": "Left", "pad_to_multiple_of": None}
    padding |= {"pad_id": END, "pad_type_id": 0, "pad_token": "[END]"}
    changed = json.loads(tokenizer.read_text()) | {"truncation": truncation, "padding": padding}
    tokenizer.write_text(json.dumps(changed), encoding="utf-8-sig")
    batch = over(write_shard([{"text": "the cat"}]), tokenizer.parent).batch_at(0)
    assert batch["ids"].tolist() == [[CLS, THE, CAT, SEP, END, END]]


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (b"the \xff", "not UTF-8 text, from byte 4"),
        ("cat " * 5, "7 tokens, more than length=6; raise that, or set truncate"),
        (["the", "cat"], "holds 2 texts; set random_choice"),
    ],
)
@pytest.mark.filterwarnings("ignore::infeed.InfeedWarning")
def test_a_bad_text_is_a_bad_record(write_shard, tokenizer, text, phrase):
    shard = write_shard([{"text": "the"}, {"text": text}])
    with pytest.raises(infeed.DataError, match=f"record 1 .*{phrase}"):
        list(over(shard, tokenizer).load())
    (batch,) = over(shard, tokenizer, batch_size=2, settings={"on_error": "mask"}).load()
    assert batch.valid.tolist() == [True, False]
    assert not batch["mask"][1].any()


def test_a_tars_caption_that_is_not_utf8_is_not_mended_quietly(tmp_path, tokenizer):
    with tarfile.open(tmp_path / "shard.tar", "w") as tar:
        tar.add(write_files(tmp_path / "in", {"a.txt": b"the caf\xe9\n"}) / "a.txt", "a.txt")
    fields = {"ids": infeed.Text("txt", tokenizer, 8)}
    with pytest.raises(infeed.DataError, match="not UTF-8"):
        infeed.Pipeline(infeed.webdataset(tmp_path / "shard.tar"), fields, 1).batch_at(0)


def test_a_caption_is_drawn_evenly_and_alike_however_it_is_run(write_shard, tokenizer):
    shard = write_shard([{"text": WORDS[:3]}] * 100)
    pipeline = over(shard, tokenizer, 3, 100, {"epochs": 9}, random_choice=True)
    drawn = [batch["ids"][:, 1] for batch in pipeline.load(cache="1MiB")]
    counts = collections.Counter(np.concatenate(drawn).tolist())
    assert sorted(counts) == [IDS[word] for word in WORDS[:3]]
    assert all(250 < count < 350 for count in counts.values())
    assert (drawn[0] != drawn[1]).any()
    np.testing.assert_array_equal(
        [it["ids"][:, 1] for it in pipeline.load(host=(1, 2))], np.array(drawn)[:, 50:]
    )
    last = {"ids": infeed.Text("text[-1]", tokenizer, 3)}
    assert pipeline.replace(fields=last).batch_at(0)["ids"][0].tolist() == ids_of(WORDS[2])


def test_a_changed_tokenizer_is_noticed_and_a_moved_one_is_not(write_shard, tokenizer, tmp_path):
    shard = write_shard([{"text": "the cat"}] * 3)
    pipeline = over(shard, tokenizer)
    state = next(pipeline.load(cache="1MiB")).state
    moved = write_tokenizer(tmp_path / "moved.json")
    assert len(list(over(shard, moved).load(resume=state))) == 2
    write_tokenizer(tokenizer, WORDS[::-1])
    with pytest.raises(infeed.SpecError, match="a tokenizer has other contents"):
        pipeline.load(resume=state)
    assert next(pipeline.load(cache="1MiB"))["ids"][0, 1] != THE


def test_converts_vocabulary_gives_the_tokens_that_it_stored(tmp_path):
    captions = ["C2H6O/c1-2-3", "Br Cl/h3H", "h"]
    table = "id,caption\n" + "".join(f"{n},{it}\n" for n, it in enumerate(captions))
    files = {f"{n}.png": encode(noise(n)) for n in range(3)} | {"labels.csv": table.encode()}
    folder, shards = write_files(tmp_path / "in", files), tmp_path / "shards"
    options = {"caption": "caption", "token_pattern": r"[A-Z][a-z]?|\d+|/[a-z]"}
    infeed.convert(folder, shards, labels=folder / "labels.csv", **options)
    for source in shards, shards / "manifest.json":
        fields = {
            "made": infeed.Text("caption", source, 16),
            "stored": infeed.Int("tokens", shape=16),
        }
        (batch,) = infeed.Pipeline(infeed.tfrecord(shards), fields, 3).load()
        np.testing.assert_array_equal(batch["made"], batch["stored"])
        assert sorted((batch["made"] > 0).sum(1)) == [3, 7, 13]


def test_mistakes_name_the_way_out(write_shard, tokenizer, tmp_path):
    shard = write_shard([{"text": "the"}])
    (tmp_path / "vocab.json").write_text('{"the": 0}')
    (tmp_path / "spiece.model").write_bytes(b"\n\x0e\xff\x00")
    for path, arguments, phrase in [
        ("bert-base-uncased", {}, "download its file first"),
        (tmp_path / "vocab.json", {}, "cannot be read as a tokenizer.json"),
        (tmp_path / "spiece.model", {}, "convert a SentencePiece model"),
        (tokenizer, {"end": "</s>"}, 'has no token "</s>"'),
        (tokenizer, {"length": 2}, "leave no room for text"),
    ]:
        with pytest.raises(infeed.SpecError, match=f'field "ids": the tokenizer .*{phrase}'):
            over(shard, path, **arguments).load()
    fields = {"n": infeed.Int("n"), "mask": infeed.TokenMask("n")}
    with pytest.raises(infeed.SpecError, match="must follow a Text, or an Image with patches"):
        infeed.Pipeline(infeed.tfrecord(shard), fields, 1)
