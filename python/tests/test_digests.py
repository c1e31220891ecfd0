"""Every released spec gives the bytes that it gave at its release. See `digests.py`."""

import json
import re

import pytest

import infeed
from digests import SHARDS, TOPICS, contents, digests, seeds, specs, steps, stored
from infeed import ops

CASES = [(topic, name) for topic in TOPICS for name in specs(topic)]

pytestmark = pytest.mark.filterwarnings("ignore::infeed.InfeedWarning")


@pytest.fixture(autouse=True)
def among_the_shards_with_an_empty_cache(monkeypatch, tmp_path):
    monkeypatch.chdir(SHARDS)
    monkeypatch.setenv("INFEED_CACHE", str(tmp_path))


@pytest.mark.parametrize(("topic", "name"), CASES)
def test_a_spec_gives_its_pinned_batches_however_it_is_run(topic, name, monkeypatch):
    pipeline = infeed.Pipeline.from_toml(specs(topic)[name])
    assert name in stored(topic), "run python/tests/digests.py to pin the new spec"
    pinned = stored(topic)[name]

    run = list(steps(pipeline, threads=3))
    assert digests(run) == pinned["batches"], "from an empty cache"
    assert digests(steps(pipeline, hosts=2, io="read")) == pinned["batches"], "on two hosts"
    assert digests(steps(pipeline, resume=pinned["first_state"])) == digests(run[1:]), "resumed"
    assert digests([contents([pipeline.batch_at(1)])]) == digests(run[1:2]), "made directly"
    assert seeds(pipeline, threads=1) == pinned["seeds"]
    assert pipeline.steps_per_epoch == pinned["steps_per_epoch"]
    assert pipeline.state_at(1) == json.loads(pinned["first_state"])
    for instructions in "avx2", "portable":
        monkeypatch.setenv("INFEED_SIMD", instructions)
        assert digests(steps(pipeline)) == pinned["batches"], instructions


@pytest.mark.parametrize("cache", ["1GiB", "24KiB"])
@pytest.mark.parametrize(("topic", "name"), CASES)
def test_the_sample_cache_changes_no_byte(topic, name, cache):
    pipeline = infeed.Pipeline.from_toml(specs(topic)[name])
    for run in ["filling", "filled"]:
        assert digests(steps(pipeline, cache=cache)) == stored(topic)[name]["batches"], run


@pytest.mark.parametrize("topic", TOPICS)
def test_no_pinned_spec_was_removed(topic):
    assert set(stored(topic)) <= set(specs(topic))


def test_the_pinned_photos_are_decoded_through_seek_points():
    pipeline = infeed.Pipeline.from_toml(specs("ops")["training"])
    list(pipeline.load())
    loader = pipeline.load()
    list(loader)
    assert loader.stats()["seek_hits"] >= 14


def test_every_op_field_and_selection_is_pinned():
    text = "".join(spec for topic in TOPICS for spec in specs(topic).values())

    def used(tag):
        return set(re.findall(rf'\b{tag} = "(\w+)"', text))

    with pytest.raises(infeed.SpecError) as refusal:
        infeed.Pipeline.from_toml('dataset = { tfrecord = "x", select = [{ by = "?" }] }')
    selections = set(re.findall(r"`(\w+)`", str(refusal.value).split("expected")[1]))
    assert selections >= {"filter", "fraction", "fold"}
    assert selections - used("by") == set()
    assert {kind.__name__ for kind in ops.Op.__subclasses__()} - used("op") == set()
    assert {kind.__name__ for kind in infeed.Field.__subclasses__()} - used("type") == set()
