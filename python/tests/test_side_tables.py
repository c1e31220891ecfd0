"""`join`, `take`, `weighted`, keyed splits, and the fields that read labels."""

import collections
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import infeed
from converting import write_files
from support import encode, noise

CLEAN = 'image_id,place,soft\n000123,"Köln, Süd",0.25\nb,Genève,1.5\n'


def column(dataset, feature, **settings):
    batches = infeed.Pipeline(dataset, {"x": infeed.Int(feature)}, 10, **settings).load()
    return [int(it) for batch in batches for it in batch["x"][batch.valid]]


@pytest.fixture
def numbers(write_shard):
    return infeed.tfrecord(
        write_shard({"id": f"p{n}", "n": n, "label": int(n % 10 == 0)} for n in range(100))
    )


def test_a_join_adds_and_replaces_features_and_moves_no_fold(numbers, tmp_path):
    order = list(range(99, -1, -1))
    columns = {
        "id": [f"p{n}.jpg" for n in order],
        "label": order,
        "soft": np.eye(100)[order][:, :3],
    }
    pq.write_table(pa.table({**columns, "soft": list(columns["soft"])}), tmp_path / "a.parquet")
    for table in columns, tmp_path / "a.parquet", pq.read_table(tmp_path / "a.parquet"):
        joined = numbers.join(table)
        assert joined[1] == {"id": [b"p1"], "n": [1], "label": [1], "soft": [0, 1, 0]}
        assert column(joined.filter("label", at_least=98), "n") == [98, 99]
        assert joined.fold(0, 5)[1].ids().tolist() == numbers.fold(0, 5)[1].ids().tolist()
    pipeline = infeed.Pipeline(joined.rename(label="y"), {"y": infeed.Int("y")}, 4)
    assert infeed.Pipeline.from_toml(pipeline.to_toml()).batch_at(1)["y"].tolist() == [4, 5, 6, 7]


def test_an_edited_table_is_read_again(numbers, tmp_path):
    for shift in 0, 1:
        (tmp_path / "folds.csv").write_text(
            "N,fold\n" + "".join(f"{n},{(n + shift) % 50}\n" for n in range(100))
        )
        chosen = numbers.join(tmp_path / "folds.csv", on="n").filter("fold", equals=3)
        assert column(chosen, "n") == [3 - shift, 53 - shift]


def test_what_finds_no_partner_is_reported(numbers):
    with pytest.warns(infeed.InfeedWarning) as heard:
        assert len(numbers.join({"id": ["p1", "q"], "x": [1, 2]})) == 100
    assert 'no record matches 1 row, such as "q"' in str(heard[0].message)
    assert 'no row for 99 records, such as "p0"' in str(heard[1].message)
    assert column(numbers.join({"id": ["p1"], "x": [5]}).filter("x", present=True), "x") == [5]
    for table, message in [
        ({"id": ["1"], "x": [1]}, 'no row matches any record; the table has "1".*records "p0"'),
        ({"id": ["p1", "p1"], "x": [1, 2]}, "already has a row"),
        ({"name": ["p1"]}, 'no column "id"'),
        ({"id": ["p1"], "x": [1, 2]}, "has 2"),
    ]:
        with pytest.raises(infeed.Error, match=message):
            len(numbers.join(table))


@pytest.mark.filterwarnings("ignore:.*(was read as)")
@pytest.mark.parametrize(
    "table",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        f"Scores\nsaved,2024,\n\n{CLEAN}".replace("image_id", " Image ID").encode(),
        b',image_id,place,soft\n0,000123,"K\xc3\xb6ln, S\xc3\xbcd",0.25\n1,b,Gen\xc3\xa8ve,1.5\n',
        "image_id;place;soft\n000123;Köln, Süd;0,25\nb;Genève;1,5\n".encode(),
        "image_id\tplace\tsoft\n000123\tKöln, Süd\t0.25\n\nb\tGenève\t1.5\n".encode(),
    ],
)
def test_tables_as_people_save_them_join_as_they_convert(tmp_path, write_shard, table):
    photo = encode(noise(0))
    write_files(tmp_path, {"images/000123.png": photo, "images/b.png": photo, "t.csv": table})
    shard = infeed.tfrecord(write_shard([{"id": "000123"}, {"id": "b"}]))
    infeed.convert(tmp_path / "images", tmp_path / "out", labels=tmp_path / "t.csv", shuffle=False)
    for dataset in (
        shard.join(tmp_path / "t.csv", column="image_id"),
        infeed.tfrecord(tmp_path / "out"),
    ):
        assert [(it["place"][0].decode(), it["soft"]) for it in dataset] == [
            ("Köln, Süd", [0.25]),
            ("Genève", [1.5]),
        ]


def test_take_keeps_its_order_through_selections_and_mixtures(numbers):
    taken = numbers.filter("n", at_least=10).take([5, 0, 80, 0])
    assert (column(taken, "n"), taken.ids().tolist(), taken[2]["n"]) == (
        [15, 10, 90, 10],
        [15, 10, 90, 10],
        [90],
    )
    assert column(taken.filter("label", equals=1).take([1, 2]), "n") == [90, 10]
    both = infeed.mixture([taken, numbers.take([3, 2])])
    assert column(both, "n") == [15, 10, 90, 10, 3, 2]
    assert column(both.take([5, 0]).samples_per_epoch(3), "n") == [2, 15, 2]
    assert sorted(column(both, "n", shuffle=True, remainder="pad")) == [2, 3, 10, 10, 15, 90]
    assert infeed.Pipeline(taken, {"i": infeed.RecordIndex()}, 4).batch_at(0)["i"].tolist() == [
        0,
        1,
        2,
        1,
    ]
    with pytest.raises(infeed.SpecError, match="no record 4 among 4"):
        len(taken.take([4]))


def test_weights_give_each_record_its_share_of_every_epoch(numbers):
    weights = np.random.default_rng(0).exponential(size=100).astype(np.float32) * (
        np.arange(100) != 3
    )
    weighted = numbers.join({"n": range(100), "w": weights}, on="n").weighted("w")
    shares, drawn = weights / weights.sum() * 100, column(weighted, "n", shuffle=True, epochs=60)
    assert np.abs(np.bincount(drawn[:100], minlength=100) - shares).max() < 1
    assert np.abs(np.bincount(drawn) - 60 * shares).max() < 4
    assert 3 not in drawn
    with pytest.raises(infeed.DataError, match="number from 0 up"):
        len(numbers.weighted("id"))


@pytest.mark.parametrize(
    "options", [{}, {"stratify": "label"}, {"stratify": "label", "group": "patient"}]
)
def test_keyed_folds_outlast_another_order_and_a_mended_label(write_shard, options):
    records = [
        {"id": f"p{n}", "n": n, "label": int(n % 20 == 0), "patient": n // 4} for n in range(1000)
    ]
    changed = [it | {"label": 1} if it["n"] == 7 else it | {"pad": 1} for it in records]
    random.Random(0).shuffle(changed)

    def folds(records, name):
        dataset = infeed.tfrecord(write_shard(records, name))
        return {
            n: k for k in range(5) for n in column(dataset.fold(k, 5, key="id", **options)[1], "n")
        }

    before, after = folds(records, "a"), folds(changed, "b")
    assert len(before) == 1000
    assert all(abs(size - 200) <= 8 for size in collections.Counter(before.values()).values())
    assert sum(before[n] != after[n] for n in before) <= (36 if options else 0)
    if options:
        assert set(collections.Counter(before[n] for n in range(0, 1000, 20)).values()) == {10}
    assert "group" not in options or all(before[n] == before[n // 4 * 4] for n in before)


def test_a_keyed_fraction_outlasts_another_order(write_shard):
    shards = [
        write_shard([{"n": n} for n in order], name)
        for name, order in [("a", range(50)), ("b", range(49, -1, -1))]
    ]
    first, second = (column(infeed.tfrecord(it).fraction(0.2, key="n"), "n") for it in shards)
    assert (len(first), first) == (10, second[::-1])


def test_a_validation_part_is_never_resampled_silently(numbers):
    halves = [numbers.filter("label", equals=it) for it in (0, 1)]
    for dataset in numbers.balance("label"), numbers.weighted("n"), infeed.mixture(halves, [1, 1]):
        train, validation = dataset.fold(0, 5, key="id")
        assert len(set(column(validation, "n"))) == len(validation) == 20
        assert len(set(column(train, "n"))) < len(train)
    with pytest.warns(infeed.InfeedWarning, match="validation part"):
        column(validation.balance("label"), "n")


def test_labels_as_sets_names_and_vectors(write_shard):
    records = [
        {"tags": [0, 2], "names": ["wet", "dry"], "name": "wet", "a": 1, "b": 0.5},
        {"tags": [], "names": [], "name": "dry", "b": 2},
    ]
    fields = {
        "tags": infeed.Int("tags", multi_hot=3),
        "names": infeed.Int(
            "names", classes=["dry", "hot", "wet"], multi_hot=3, dtype="uint8", default=-1
        ),
        "name": infeed.Int("name", classes=["dry", "wet"]),
        "one_hot": infeed.Int("name", classes=["dry", "wet"], one_hot=2),
        "vector": infeed.Float(["b", "a"], default=-1),
    }
    pipeline = infeed.Pipeline(infeed.tfrecord(write_shard(records)), fields, 2)
    assert {name: it.tolist() for name, it in pipeline.batch_at(0).items()} == {
        "tags": [[1, 0, 1], [0, 0, 0]],
        "names": [[1, 0, 1], [0, 0, 0]],
        "name": [1, 0],
        "one_hot": [[0, 1], [1, 0]],
        "vector": [[0.5, 1], [2, -1]],
    }
    assert infeed.Pipeline.from_toml(pipeline.to_toml()) == pipeline
    for field, message in [
        (infeed.Int("tags", multi_hot=2), "raise multi_hot"),
        (infeed.Int("name", classes=["dry"]), '"wet" is not among the classes'),
        (infeed.Int("name"), "give classes"),
        (infeed.Int(["a", "tags"]), "holds 2 values"),
    ]:
        with pytest.raises(infeed.DataError, match=message):
            pipeline.replace(fields={"x": field}).batch_at(0)


def test_a_column_replaces_its_feature_in_any_letter_case(write_shard, tmp_path):
    (tmp_path / "a.csv").write_text("ID,Target\na,7\n")
    dataset = infeed.tfrecord(write_shard([{"ID": "a", "Target": 1}]))
    assert column(dataset.join(tmp_path / "a.csv", on="ID"), "Target") == [7]


def test_keyed_folds_say_when_they_are_uneven(write_shard):
    def fold(sizes):
        groups = [{"group": n} for n, size in enumerate(sizes) for _ in range(size)]
        dataset = infeed.tfrecord(write_shard(groups, f"{sizes[0]}.tfrec"))
        return len(dataset.fold(0, len(sizes), key="group")[1])

    with pytest.raises(infeed.SpecError, match="from 0 to"):
        fold([90, 3, 3, 2, 2])
    with pytest.warns(infeed.InfeedWarning, match="from 20 to 80 records"):
        fold([80, 20])


def test_a_join_after_a_split_that_it_may_move_is_pointed_out(numbers):
    table = {"id": ["p0"], "label": [0]}
    stratified, _ = numbers.fold(0, 5, key="id", stratify="label")
    for part in stratified, infeed.mixture([numbers.filter("label", equals=0).fraction(0.5)]):
        with pytest.warns(infeed.InfeedWarning, match="split by 'label'.*join before you split"):
            part.join(table)
    numbers.fold(0, 5, key="id")[0].filter("label", equals=0).join(table)
    stratified.join({"id": ["p0"], "weight": [2]})


def test_a_join_replaces_neither_its_key_nor_a_feature_that_was_renamed_away(numbers):
    table = {"id": range(100), "file": [f"p{n}" for n in range(100)], "label": [7] * 100}
    joined = numbers.rename(label="coarse", n="label").join(table, column="file")
    assert joined[10] == {"id": [b"p10"], "input_id": [10], "n": [7], "label": [1]}
    assert set(column(joined, "label")) == {7} and set(column(joined, "coarse")) == {0, 1}


def test_a_selection_sees_rows_that_are_joined_by_a_long_text(tmp_path):
    texts = [f"{n}" + "x" * 600 * (n % 2) for n in range(8)]
    table = pa.table({"text": texts, "keep": [1] * 8})
    pq.write_table(table, tmp_path / "a.parquet", compression="none", use_dictionary=False)
    joined = infeed.parquet(tmp_path / "a.parquet").join({"text": texts, "keep": [0] * 8}, "text")
    assert len(joined.filter("keep", equals=0)) == 8


def test_repeats_that_were_taken_are_balanced_but_not_mixed_by_weight(numbers):
    balanced = numbers.take([1, 1, 1, 2, 10]).balance("label").samples_per_epoch(8)
    assert collections.Counter(column(balanced, "n")) == {1: 3, 2: 1, 10: 4}
    with pytest.raises(infeed.SpecError, match="take from its parts"):
        len(infeed.mixture([numbers, numbers], [1, 2]).take([0, 0]))
