"""Digests of what a spec gives, and the stored ones in tests/fixtures/digests.

Each TOML file there holds specs by name, and the JSON file beside it holds what they gave when
they were added. Neither a spec nor its digests is ever changed. To pin something new, add a spec
and run this file, which fills in only the digests that are missing.
"""

import hashlib
import json
import os
import sys
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np

import infeed

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib  # pytest brings it

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "digests"
SHARDS = FOLDER / "shards"
TOPICS = sorted(path.stem for path in FOLDER.glob("*.toml"))


def specs(topic):
    return tomllib.loads((FOLDER / f"{topic}.toml").read_text())


def stored(topic):
    path = FOLDER / f"{topic}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def steps(pipeline, hosts=1, **options):
    """Each global batch as a dict, joined from the hosts' slices. A `DataError` is the last."""
    loaders = [pipeline.load(host=(host, hosts), **options) for host in range(hosts)]
    try:
        for slices in zip(*loaders, strict=True):
            yield contents(slices)
    except infeed.DataError:
        yield {"(error)": "DataError"}


def contents(slices):
    first = slices[0]
    assert all(batch.state == first.state for batch in slices)
    return {name: np.concatenate([batch[name] for batch in slices]) for name in first} | {
        "(ids)": np.concatenate([batch.ids for batch in slices]),
        "(valid)": np.concatenate([batch.valid for batch in slices]),
        "(state)": [first.step, first.epoch, first.state],
    }


def digests(steps):
    """One digest for each name in the steps, so that a difference points at its field."""
    totals = defaultdict(hashlib.sha256)
    for step in steps:
        for name, value in step.items():
            totals[name].update(_as_bytes(value))
    return {name: total.hexdigest()[:16] for name, total in totals.items()}


def _as_bytes(value):
    if not isinstance(value, np.ndarray):
        return json.dumps(value, sort_keys=True).encode()
    if value.dtype.hasobject:
        return _as_bytes([value.shape, [string.hex() for string in value.flat]])
    return _as_bytes([value.shape, value.dtype.name]) + value.tobytes()


def seeds(pipeline, **options):
    """A digest of the random numbers that users' functions get. NumPy keeps raw streams stable."""

    def draw(rng):
        return np.uint64(rng.bit_generator.random_raw())

    drawing = pipeline.map_samples(lambda _, rng: {"sample": draw(rng)}).map_batches(
        lambda batch, rng: {"seeds": batch["sample"] ^ draw(rng)}
    )
    return digests(steps(drawing, **options))["seeds"]


def pin(spec):
    pipeline = infeed.Pipeline.from_toml(spec)
    run = list(steps(pipeline))
    return {
        "steps_per_epoch": pipeline.steps_per_epoch,
        "batches": digests(run),
        "seeds": seeds(pipeline),
        "first_state": json.dumps(run[0]["(state)"][-1]),
    }


if __name__ == "__main__":
    os.chdir(SHARDS)
    warnings.simplefilter("ignore", infeed.InfeedWarning)
    with tempfile.TemporaryDirectory() as os.environ["INFEED_CACHE"]:
        for topic in TOPICS:
            old = stored(topic)
            new = {name: pin(spec) for name, spec in specs(topic).items() if name not in old}
            (FOLDER / f"{topic}.json").write_text(json.dumps(old | new, indent=1) + "\n")
            print(f"{topic}: pinned {', '.join(new) or 'nothing new'}")
