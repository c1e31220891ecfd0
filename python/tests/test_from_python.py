"""`infeed.from_python`. What it shares with other sources is in test_sources.py."""

import datetime
import gc
import io
import pickle
import threading
import time
import weakref

import numpy as np
import PIL.Image
import pytest

import infeed
from support import encode, noise, run_python


class Items:
    def __init__(self, fault=None):
        self.fault, self.inside, self.most_inside, self.threads = fault, 0, 0, set()

    def __len__(self):
        return 40

    def __getitem__(self, index):
        self.inside += 1
        time.sleep(0.001)
        self.most_inside, self.inside = max(self.most_inside, self.inside), self.inside - 1
        with open(f"/proc/self/task/{threading.get_native_id()}/comm") as name:
            self.threads.add(name.read().strip())
        if index == 7 and self.fault:
            raise self.fault("no seven")
        return {
            "photo": PIL.Image.fromarray(noise(index)),
            "meta": {"n": index, "weights": np.float64([index, 0.5]), "none": None},
        }


FIELDS = {
    "photo": infeed.Image("photo", shape=(24, 32, 3)),
    "n": infeed.Int("meta/n"),
    "weights": infeed.Float("meta/weights", shape=2),
}


def test_items_arrive_whole_and_no_decoding_thread_asks_for_them():
    items = Items()
    pipeline = infeed.Pipeline(infeed.from_python(items), FIELDS, 8, shuffle=True)
    for copy in (
        pipeline,
        pickle.loads(pickle.dumps(infeed.Pipeline(infeed.from_python(Items()), FIELDS, 8))),
    ):
        rows = [row for batch in copy.load() for row in zip(*batch.values(), strict=True)]
        assert sorted(n for _, n, _ in rows) == list(range(40))
        assert all((photo == noise(n)).all() and weights[0] == n for photo, n, weights in rows)
    assert items.most_inside == 1
    assert any("read" in name for name in items.threads)
    assert not any("work" in name for name in items.threads)
    with pytest.raises(infeed.SpecError, match="pickle"):
        pipeline.to_toml()


def test_an_exception_is_a_bad_record_unless_it_is_the_storages():
    def load(fault, **settings):
        return list(infeed.Pipeline(infeed.from_python(Items(fault)), FIELDS, 8, **settings).load())

    with pytest.raises(
        infeed.DataError, match=r"from_python\(Items\), record 7: ValueError: no seven"
    ):
        load(ValueError)
    with pytest.warns(infeed.InfeedWarning):
        assert load(ValueError, on_error="mask")[0].valid.tolist() == [True] * 7 + [False]
    with pytest.raises(infeed.StorageError, match="no seven"):
        load(OSError, on_error="mask")
    with pytest.raises(infeed.DataError, match="give a dict"):
        infeed.from_python([(1, 2)])[0]


def test_the_object_lives_as_long_as_its_loader_and_no_longer():
    items = Items()
    loader, alive = infeed.Pipeline(infeed.from_python(items), FIELDS, 8).load(), weakref.ref(items)
    del items
    gc.collect()
    assert len(list(loader)) == 5
    del loader
    gc.collect()
    infeed.encode_example({})
    assert alive() is None


def test_the_interpreter_exits_and_forks_while_items_are_asked_for():
    code = """
        import os, time, infeed
        class Slow:
            def __len__(self): return 10**6
            def __getitem__(self, n):
                time.sleep(0.001)
                return {"n": n}
        pipeline = infeed.Pipeline(infeed.from_python(Slow()), {"n": infeed.Int("n")}, 4)
        loader = pipeline.load()
        next(loader)
        if not (child := os.fork()):
            os._exit(int(pipeline.batch_at(2)["n"][0]))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_python(code).split() == ["8"]


def test_lists_of_dicts_gaps_and_dates_become_features():
    item = {
        "objects": [{"area": 1.5, "name": "a"}, {"name": "b"}],
        "files": [{"bytes": b"x", "path": None}, None],
        "day": datetime.date(2020, 2, 29),
    }
    record = infeed.from_python([item])[0]
    np.testing.assert_array_equal(record["objects/area"], [1.5, np.nan])
    assert list(record["objects/name"]) == [b"a", b"b"]
    assert list(record["files"]) == [b"x", b""]
    assert list(record["day"]) == [b"2020-02-29"]


def test_a_truncated_pillow_image_is_a_bad_record():
    image = PIL.Image.open(io.BytesIO(encode(noise(0))[:-900]))
    with pytest.raises(infeed.DataError, match="truncated"):
        infeed.Pipeline(infeed.from_python([{"x": image}]), {"x": infeed.Bytes("x")}, 1).batch_at(0)


class Labels:
    values = (0, 1)

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return {"label": self.values[index]}


def test_an_unpickled_object_is_selected_from_anew(monkeypatch):
    ones = infeed.from_python(Labels()).filter("label", equals=1)
    assert len(ones) == 1
    monkeypatch.setattr(Labels, "values", (1, 1))
    assert len(pickle.loads(pickle.dumps(ones))) == 2


def test_a_dataset_and_its_unpickled_copy_each_read_their_own_object():
    rows = [{"n": 1}, {"n": 2}]
    mixed = infeed.mixture([infeed.from_python(rows), infeed.from_python([{"n": 3}])])
    original = infeed.Pipeline(mixed, {"n": infeed.Int("n")}, 3)
    copy = pickle.loads(pickle.dumps(original))
    rows[0] = {"n": 9}
    assert sorted(next(original.load())["n"]) == [2, 3, 9]
    assert sorted(next(copy.load())["n"]) == [1, 2, 3]
    del copy
    gc.collect()
    assert sorted(next(original.load())["n"]) == [2, 3, 9]


def test_an_item_is_copied_before_the_next_is_asked_for():
    class Slow(dict):
        def items(self):
            time.sleep(0.001)
            return super().items()

    class Reusing(list):
        buffer = np.zeros(1, int)

        def __getitem__(self, index):
            self.buffer[0] = index
            return Slow(n=self.buffer)

    dataset = infeed.from_python(Reusing(range(64)))
    (batch,) = infeed.Pipeline(dataset, {"n": infeed.Int("n")}, 64).load()
    assert batch["n"].tolist() == list(range(64))


@pytest.mark.parametrize("order", "<>")
def test_a_pillow_image_keeps_sixteen_bits_in_either_byte_order(order):
    pixels = np.arange(0, 60_000, 5_000).reshape(3, 4).astype(f"{order}u2")
    dataset = infeed.from_python([{"image": PIL.Image.fromarray(pixels)}])
    field = infeed.Image("image", shape=(3, 4, 1), dtype="uint16")
    batch = infeed.Pipeline(dataset, {"image": field}, 1).batch_at(0)
    np.testing.assert_array_equal(batch["image"][0, ..., 0], pixels)
