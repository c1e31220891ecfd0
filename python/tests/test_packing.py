"""`Pack`, as users meet it. `tests/pipeline/packing.rs` compares it with the reference loop."""

import shutil

import numpy as np
import pytest

import infeed
from digests import SHARDS
from support import ROOT, assert_same_batches
from texts import IDS, ids_of, sentence


def counted(lengths):
    """Records whose tokens count up from 1, so that no two are the same."""
    ends = np.cumsum(lengths)
    return [{"tokens": np.arange(end - n, end) + 1} for n, end in zip(lengths, ends, strict=True)]


def packed(source, length=8, batch_size=2, pack=None, fields=None, **settings):
    fields = {"tokens": infeed.Int("tokens", shape=length, dtype="int32")} | (fields or {})
    dataset = source if isinstance(source, infeed.Dataset) else infeed.tfrecord(source)
    pack = infeed.Pack("tokens", **pack or {})
    return infeed.Pipeline(dataset, fields, batch_size, pack=pack, **settings)


def joined(batches, name):
    return np.concatenate([batch[name] for batch in batches])


def test_rows_by_best_fit(write_shard):
    records = [it | {"weight": n / 2} for n, it in enumerate(counted([3, 6, 2, 4]))]
    fields = {"weight": infeed.Float("weight"), "record": infeed.RecordIndex()}
    fields["loss"] = infeed.Int("absent", shape=8, dtype="bool", default=1)
    pipeline = packed(write_shard(records), pack={"targets": True}, fields=fields, batch_size=3)
    assert infeed.Pipeline.from_toml(pipeline.to_toml()) == pipeline
    (batch,) = pipeline.load()
    assert {name: (it.shape, it.dtype) for name, it in batch.items()} == pipeline.shapes
    assert {name: it.tolist() for name, it in batch.items()} == {
        "tokens": [[1, 2, 3, 12, 13, 14, 15, 0], [4, 5, 6, 7, 8, 9, 10, 11], [0] * 8],
        "weight": [[0] * 3 + [1.5] * 4 + [0], [0.5] * 6 + [1] * 2, [0] * 8],
        "record": [[0] * 3 + [3] * 4 + [-1], [1] * 6 + [2] * 2, [-1] * 8],
        "loss": [[True] * 7 + [False], [True] * 8, [False] * 8],
        "segments": [[1, 1, 1, 2, 2, 2, 2, 0], [1, 1, 1, 1, 1, 1, 2, 2], [0] * 8],
        "positions": [[0, 1, 2, 0, 1, 2, 3, 0], [0, 1, 2, 3, 4, 5, 0, 1], [0] * 8],
        "targets": [[2, 3, -1, 13, 14, 15, -1, -1], [5, 6, 7, 8, 9, -1, 11, -1], [-1] * 8],
    }
    assert (batch.ids.tolist(), batch.valid.tolist()) == ([0, 1, -1], [True, True, False])
    assert [(it["slot"], it["id"]) for it in pipeline.samples_at(0)] == [
        (0, 0),
        (0, 3),
        (1, 1),
        (1, 2),
    ]
    (mapped,) = pipeline.map_samples(lambda sample, _: sample).load()
    assert_same_batches([mapped], [batch])


def test_a_long_record_is_an_error_unless_it_may_be_cut(write_shard):
    shard = write_shard(counted([2, 6]))
    with pytest.raises(infeed.DataError, match=r"record 1 .*6 tokens, more than a row of 4.*split"):
        packed(shard, 4).load()
    (split,) = packed(shard, 4, pack={"split": True, "targets": True}).load()
    assert split["tokens"].tolist() == [[1, 2, 7, 8], [3, 4, 5, 6]]
    assert split["targets"].tolist() == [[2, -1, 8, -1], [4, 5, 6, 7]]
    (end_to_end,) = packed(shard, 4, pack={"join": True}).load()
    assert end_to_end["tokens"].tolist() == [[1, 2, 3, 4], [5, 6, 7, 8]]
    assert end_to_end["positions"].tolist() == [[0, 1, 0, 1], [0, 1, 2, 3]]
    cut = {"tokens": infeed.Int("tokens", shape=4, truncate=True)}
    assert packed(shard, fields=cut).batch_at(0)["tokens"].tolist() == [[1, 2, 0, 0], [3, 4, 5, 6]]
    with pytest.warns(infeed.InfeedWarning, match="masked a bad record.*6 tokens"):
        (masked,) = packed(shard, 4, on_error="mask").load()
    assert masked["tokens"].tolist() == [[1, 2, 0, 0], [0] * 4]


def test_log_normal_lengths_fill_98_percent_with_each_token_once_an_epoch(write_shard):
    lengths = np.random.default_rng(0).lognormal(np.log(150), 1, 20_000).astype(int).clip(1, 1024)
    shard = write_shard({"tokens": np.full(n, 1 + at % 100)} for at, n in enumerate(lengths))
    fields = {"record": infeed.RecordIndex()}
    pipeline = packed(shard, 1024, 16, fields=fields, shuffle=True, remainder="pad", epochs=2)
    epochs = [list(pipeline.load(epoch=epoch)) for epoch in range(2)]
    for batches in epochs:
        assert len(batches) == pipeline.steps_per_epoch
        records, tokens = joined(batches, "record"), joined(batches, "tokens")
        assert (records >= 0).mean() > 0.98
        np.testing.assert_array_equal(np.bincount(records[records >= 0]), lengths)
        np.testing.assert_array_equal(tokens, np.where(records >= 0, 1 + records % 100, 0))
        assert np.ptp(records[:16][records[:16] >= 0]) > 15_000
    rows = [{frozenset(row) for row in joined(it, "record").tolist()} for it in epochs]
    assert len(rows[0] & rows[1]) < len(rows[0]) / 4


@pytest.mark.parametrize("pack", [{}, {"join": True}])
def test_text_is_tokenised_and_packed(write_shard, tokenizer, pack):
    texts = [sentence(n) for n in range(60)]
    fields = {"tokens": infeed.Text("text", tokenizer, 32), "record": infeed.RecordIndex()}
    shard = write_shard({"text": it} for it in texts)
    batches = list(packed(shard, pack=pack, fields=fields, shuffle=True, remainder="pad").load())
    tokens, records = joined(batches, "tokens"), joined(batches, "record")
    assert [tokens[records == n].tolist() for n in range(60)] == list(map(ids_of, texts))
    assert set(tokens[(records < 0) & (records[:, :1] >= 0)]) <= {IDS["[PAD]"]}


def test_a_mixture_keeps_its_weights(write_shard):
    parts = [write_shard([{"tokens": [n] * n}] * 120, f"{n}.tfrec") for n in (2, 4)]
    mixture = infeed.mixture(
        [infeed.tfrecord(parts[0]).weight(3), infeed.tfrecord(parts[1]).weight(1)]
    )
    batches = list(packed(mixture, 8, 15, shuffle=True).load())
    firsts = joined(batches, "tokens")[joined(batches, "positions") == 0]
    assert np.bincount(firsts).tolist() == [0, 0, 180, 0, 60]


def test_a_weight_that_whole_rows_cannot_keep_is_pointed_out(write_shard):
    parts = [infeed.tfrecord(write_shard([{"tokens": [n]}] * 80, f"{n}.tfrec")) for n in (1, 2)]
    mixture = infeed.mixture(parts, [0.99, 0.01])
    with pytest.warns(infeed.InfeedWarning, match=r"is due 0\.\d+ rows in an epoch and gets 1"):
        packed(mixture).batch_at(0)
    tokens = joined(list(packed(mixture.samples_per_epoch(1600)).load()), "tokens")
    assert np.bincount(tokens.ravel())[1:].tolist() == [1584, 16]


def test_lists_lose_the_places_that_a_truncated_text_loses(write_shard, tokenizer):
    def row(places):
        shard = write_shard(
            [{"text": "the cat sees a dog .", "place": places}], f"{len(places)}.tfrec"
        )
        fields = {"tokens": infeed.Text("text", tokenizer, 5, truncate=True)}
        batch = packed(shard, fields=fields | {"place": infeed.Int("place", shape=5)}).batch_at(0)
        assert batch["tokens"][0].tolist() == ids_of("the cat sees")
        return batch["place"][0].tolist()

    assert row(np.arange(8)) == [0, 1, 2, 3, 7]
    assert row(np.arange(5)) == [0, 1, 2, 3, 4]
    with pytest.raises(infeed.DataError, match='50 values, but "tokens" has 8'):
        row(np.arange(50))


def test_each_renaming_of_a_list_has_lengths_of_its_own(write_shard, tokenizer):
    texts = {"short": "a cat", "long": "a cat sees a dog"}
    dataset = infeed.tfrecord(write_shard([{name: [it, "a"] for name, it in texts.items()}]))
    for name, text in texts.items():
        fields = {"tokens": infeed.Text("texts[0]", tokenizer, 8)}
        batch = packed(dataset.rename({name: "texts"}), fields=fields).batch_at(0)
        assert batch["tokens"][batch["segments"] > 0].tolist() == ids_of(text)


def test_a_bad_record_counts_once_however_many_rows_it_spans(write_shard):
    records = [{"tokens": [1] * n, "loss": [1] * min(n, 99)} for n in [4] * 20 + [400]]
    fields = {"loss": infeed.Int("loss", shape=8)}
    pipeline = packed(write_shard(records), pack={"split": True}, fields=fields, on_error="mask")
    with pytest.warns(infeed.InfeedWarning, match="masked a bad record"):
        assert joined(list(pipeline.load()), "tokens").sum() == 80


def test_lengths_beside_a_damaged_shard_come_before_those_measured_on_it(write_shard, tmp_path):
    shard = write_shard(counted([3, 4, 5] * 9))
    damaged = bytearray(shard.read_bytes())
    damaged[20] ^= 1
    (tmp_path / "copy").mkdir()
    (copy := tmp_path / "copy" / shard.name).write_bytes(damaged)
    with pytest.warns(infeed.InfeedWarning, match="could not be measured"):
        packed(copy, on_error="mask").load().close()
    infeed.index(intact := packed(shard, on_error="mask"), beside=True)
    shutil.copytree(shard.with_name(".infeed"), copy.with_name(".infeed"))
    assert next(packed(copy, on_error="mask").load(resume=intact.state_at(1))).step == 1


def test_other_packing_or_other_lengths_cannot_be_resumed(write_shard):
    shard = write_shard(counted([3, 4, 5] * 9))
    state = next(packed(shard).load()).state
    for other in (
        packed(shard, 9),
        packed(shard, pack={"join": True}),
        packed(shard).replace(pack=None),
    ):
        with pytest.raises(infeed.SpecError, match="pack, aspect_buckets, or the lengths"):
            other.load(resume=state)
    assert next(packed(shard, pack={"targets": True}).load(resume=state)).step == 1


def test_lengths_beside_the_shards_spare_other_hosts_the_pass(write_shard, tmp_path, empty_cache):
    shard = write_shard(counted([3, 4, 5] * 9))
    pipeline, spec = packed(shard, shuffle=True, epochs=2), tmp_path / "spec.toml"
    spec.write_text(pipeline.to_toml())
    assert infeed.index(spec)["measured"] == "tokens"
    assert len(list((empty_cache / "sizes-v1").iterdir())) == 1
    expected = list(pipeline.load())
    (column,) = (it for it in infeed.index(pipeline, beside=True)["exported"] if "sizes-v1" in it)

    shutil.rmtree(empty_cache)
    assert_same_batches(pipeline.load(), expected)
    assert not (empty_cache / "sizes-v1").exists()
    with open(column, "r+b") as file:
        file.write(b"\x07")
    assert_same_batches(pipeline.load(), expected)
    assert (empty_cache / "sizes-v1").exists()


def test_lengths_that_a_release_stored_are_still_used(tmp_path, empty_cache):
    shard = shutil.copy(SHARDS / "rows-0.tfrec", tmp_path)
    shutil.copytree(ROOT / "tests/fixtures/sizes-v1", tmp_path / ".infeed")
    tokens = [token for record in infeed.tfrecord(shard) for token in record["tokens"]]
    batches = list(packed(shard, 16, pack={"join": True}).load())
    assert joined(batches, "tokens")[joined(batches, "segments") > 0].tolist() == tokens
    assert not (empty_cache / "sizes-v1").exists()


def test_lengths_beside_the_shards_belong_to_one_joined_table(write_shard):
    dataset = infeed.tfrecord(write_shard([{"id": 1}, {"id": 2}]))
    old, new = (packed(dataset.join({"id": [1, 2], "tokens": [[1] * n, [2]]})) for n in (2, 3))
    infeed.index(old, beside=True)
    assert new.batch_at(0)["tokens"][0].tolist() == [1, 1, 1, 2, 0, 0, 0, 0]


def test_a_record_that_changed_since_it_was_measured_is_an_error():
    items = counted([2, 3])
    pipeline = packed(infeed.from_python(items))
    assert pipeline.steps_per_epoch == 1
    items[1]["tokens"] = [1]
    with pytest.raises(infeed.SpecError, match="1 tokens, but had 3 when it was measured"):
        pipeline.batch_at(0)
    with pytest.raises(infeed.SpecError, match="cannot be indexed ahead"):
        infeed.index(pipeline)


@pytest.mark.parametrize("is_measured_first", [False, True])
def test_damage_moves_other_records_only_if_it_came_before_measuring(
    write_shard, is_measured_first
):
    shard = write_shard(counted([3, 4, 5] * 9))
    pipeline = packed(shard, on_error="mask", fields={"record": infeed.RecordIndex()})
    intact, state = joined(list(pipeline.load()), "record"), pipeline.state_at(1)
    if is_measured_first:
        infeed.index(pipeline, beside=True)
    damaged = bytearray(shard.read_bytes())
    damaged[20] ^= 1
    shard.with_name("new").write_bytes(damaged)
    shard.with_name("new").replace(shard)
    with pytest.warns(infeed.InfeedWarning) as warnings:
        records = joined(list(pipeline.load()), "record")
    assert sorted(records[records >= 0]) == sorted(intact[intact > 0])
    assert any("could not be measured" in str(it.message) for it in warnings) != is_measured_first
    if is_measured_first:
        np.testing.assert_array_equal(records[1:], intact[1:])
        assert next(pipeline.load(resume=state)).step == 1


def test_mistakes_name_the_way_out(write_shard, tokenizer):
    shard = write_shard([{"tokens": [1, 2], "flags": [1], "w": 1.0}])
    for arguments, phrase in [
        ({"fields": {"tokens": infeed.Int("tokens")}}, "a list such as Int"),
        (
            {"fields": {"tokens": infeed.Text("t", tokenizer, 8, random_choice=True)}},
            "without random",
        ),
        ({"fields": {"flags": infeed.Int("flags", shape=4)}}, 'field "flags": .*list of 8 values'),
        ({"fields": {"id": infeed.Bytes("id")}}, 'field "id": .*list of 8 values'),
        ({"fields": {"segments": infeed.Int("flags", shape=8)}}, "adds an array of this name"),
        ({"repeats": 2}, "repeats would only copy"),
    ]:
        with pytest.raises(infeed.SpecError, match=phrase):
            packed(shard, **arguments)
    with pytest.raises(infeed.SpecError, match="1 packed rows, fewer than one batch of 2"):
        packed(shard, shuffle=True).load()
    with pytest.raises(infeed.SpecError, match="own weight cannot be packed"):
        packed(infeed.tfrecord(shard).weighted("w")).load()
    with pytest.raises(
        infeed.DataError, match='field "flags": it has 1 values, but "tokens" has 2'
    ):
        list(packed(shard, fields={"flags": infeed.Int("flags", shape=8)}).load())
    with pytest.warns(infeed.InfeedWarning, match="the cache is not used"):
        packed(shard).load(cache="1MiB")
