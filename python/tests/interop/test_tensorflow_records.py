"""TensorFlow reads what infeed writes, and infeed reads what TensorFlow writes."""

import numpy as np
import pytest
import tensorflow as tf

import infeed
from support import encode, noise


def features(n):
    rng = np.random.default_rng(n)
    return {
        "image": [encode(noise(n), "JPEG")],
        "ints": rng.integers(-(2**63), 2**63, n % 5).tolist(),
        "floats": rng.normal(size=1 + n % 3).astype(np.float32).tolist(),
    }


def tensorflows_example(values):
    lists = {
        "image": tf.train.Feature(bytes_list={"value": values["image"]}),
        "ints": tf.train.Feature(int64_list={"value": values["ints"]}),
        "floats": tf.train.Feature(float_list={"value": values["floats"]}),
    }
    return tf.train.Example(features={"feature": lists})


def test_tensorflow_reads_our_shards(write_shard):
    records = tf.data.TFRecordDataset(str(write_shard(map(features, range(20)))))
    parsed = [tf.train.Example.FromString(record) for record in records.as_numpy_iterator()]
    assert parsed == [tensorflows_example(features(n)) for n in range(20)]


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_we_read_tensorflows_shards(tmp_path, compression):
    with tf.io.TFRecordWriter(str(tmp_path / "shard.tfrec"), compression) as writer:
        for n in range(20):
            writer.write(tensorflows_example(features(n)).SerializeToString())
    dataset = infeed.tfrecord(tmp_path)
    assert list(dataset) == [features(n) for n in range(20)]

    fields = {
        "image": infeed.Image("image", shape=(24, 32, 3)),
        "floats": infeed.Float("floats", shape=3, dtype=tf.float64),
    }
    (batch,) = infeed.Pipeline(dataset, fields, 20).load()
    assert batch["floats"].dtype == np.float64
    for n in range(20):
        image = tf.io.decode_jpeg(features(n)["image"][0], dct_method="INTEGER_ACCURATE")
        np.testing.assert_array_equal(batch["image"][n], image)
        assert batch["floats"][n].tolist() == [*features(n)["floats"], 0, 0][:3]


def test_we_read_tensorflows_serialized_tensors(write_shard):
    tokens = tf.io.serialize_tensor(tf.constant([[1, 2], [3, 4]], tf.int64)).numpy()
    field = infeed.Tensor("tokens", shape=(3, 2), dtype="int16", pad=-1)
    pipeline = infeed.Pipeline(infeed.tfrecord(write_shard([{"tokens": tokens}])), {"x": field}, 1)
    assert pipeline.batch_at(0)["x"].tolist() == [[[1, 2], [3, 4], [-1, -1]]]
