"""What the tests of `infeed.diagnose` share.

Each case is lopsided by a factor of ten or more, so that no busy machine can turn its verdict.
Close calls are tested on figures, beside the code that judges them.
"""

import time

import infeed
from infeed import ops

SECONDS = 0.6


def light(shard, **settings):
    """A feed of tiny images, which outruns any real step."""
    fields = {"image": infeed.Image("image", [ops.RandomCrop(8)]), "label": infeed.Int("label")}
    dataset = infeed.tfrecord(shard).samples_per_epoch(4000)
    return infeed.Pipeline(dataset, fields, 4, shuffle=True, **settings)


def costly(shard):
    """The same batches' shapes, from a feed that any small step outruns."""
    blurred = [ops.Resize((384, 384)), *[ops.GaussianBlur(31)] * 8, ops.Resize((8, 8))]
    pipeline = light(shard)
    return pipeline.replace(fields={**pipeline.fields, "image": infeed.Image("image", blurred)})


def quick(batch, rng):
    return batch


def dawdle(sample, rng):
    time.sleep(0.05)
    return sample


def with_a_slow_function(shard):
    return light(shard).map_samples(dawdle).map_batches(quick)


def check_verdicts(shard, adapt, heavy_step, small_step):
    """Returns the report on the heavy step."""
    heavy = infeed.diagnose(adapt(light(shard)), heavy_step, seconds=SECONDS)
    assert heavy["bottleneck"] == "model", heavy
    starved = infeed.diagnose(adapt(costly(shard)), small_step, seconds=SECONDS)
    assert starved["bottleneck"] == "augment", starved
    assert "`GaussianBlur`" in str(starved["advice"])
    slowed = infeed.diagnose(adapt(with_a_slow_function(shard)), small_step, seconds=SECONDS)
    assert slowed["bottleneck"] == "python", slowed
    assert "`dawdle`" in slowed["verdict"]
    assert set(slowed["feed"]["function_seconds_per_sample"]) == {"dawdle", "quick"}
    return heavy
