"""Functions before the mix, and the fields that show what the mix did."""

import pickle

import numpy as np
import pytest

import infeed
import infeed.jax
from infeed import ops
from support import assert_same_batches

BOTH = infeed.Mix(mixup_alpha=1, cutmix_alpha=1, p=0.8, group_size=4)


def mixed(source, mix=BOTH, image=None, **more):
    fields = {
        "image": image or infeed.Image("image", [ops.RandomCrop((12, 16))]),
        "label": infeed.Int("label", one_hot=3),
        "index": infeed.RecordIndex(),
        "partner": infeed.MixPartner("index"),
        "partners_label": infeed.MixPartner("label"),
        "weight": infeed.MixWeight(),
        "name": infeed.Bytes("name"),
        **more,
    }
    settings = {"shuffle": True, "remainder": "pad", "epochs": 2}
    return infeed.Pipeline(infeed.tfrecord(source), fields, 8, mix=mix, **settings)


def unchanged(fields, rng):
    return fields


def test_partners_and_weights_account_for_the_labels(numbered):
    pipeline, kinds = mixed(numbered), set()
    for batch in pipeline.load():
        own, other = (np.eye(3)[batch[name] % 3] for name in ("index", "partner"))
        weight, valid = batch["weight"][:, None], batch.valid
        expected = weight * own + (1 - weight) * other
        np.testing.assert_allclose(batch["label"][valid], expected[valid], atol=1e-6)
        np.testing.assert_array_equal(batch["partners_label"][valid], other[valid])
        assert ((batch["partner"] == batch["index"]) == (batch["weight"] == 1))[valid].all()
        assert (batch["partner"][~valid] == -1).all() and not batch["weight"][~valid].any()
        kinds.update(batch["weight"] == 1)
    assert kinds == {True, False}
    assert infeed.Pipeline.from_toml(pipeline.to_toml()).fields == pipeline.fields


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32"])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_a_function_that_changes_nothing_leaves_the_engines_bytes(numbered, dtype, layout):
    image = infeed.Image("image", [ops.RandomCrop((12, 16))], dtype=dtype, layout=layout)
    plain = mixed(numbered, image=image)
    deferred = plain.map_samples(unchanged, before_mix=True).map_batches(unchanged, before_mix=True)
    for options in {}, {"host": (1, 2)}, {"resume": plain.state_at(9)}:
        assert_same_batches(deferred.load(**options), plain.load(**options))
    assert_same_batches([pickle.loads(pickle.dumps(deferred)).batch_at(8)], [plain.batch_at(8)])
    assert deferred.samples_at(3) == plain.samples_at(3)


def test_masks_are_cut_and_adapters_mix_too(numbered):
    mask = infeed.Mask("image", "image", channels=3)
    plain = mixed(numbered, infeed.Mix(cutmix_alpha=1), mask=mask)
    deferred = plain.map_batches(unchanged, before_mix=True)
    assert_same_batches(infeed.jax.Loader(deferred, epoch=1), plain.load(epoch=1))


def test_normalisation_and_pseudo_labels_see_one_photo_each(numbered):
    teacher = np.random.default_rng(0).dirichlet([1] * 5, 50)

    def prepare(sample, rng):
        image = sample["image"][::2, ::2]
        flat = np.full(image.shape, image.mean())
        return sample | {"image": flat, "soft": teacher[sample["index"]], "mean": image.mean()}

    def later(batch, rng):
        return batch | {"seen": batch["image"].mean(axis=(1, 2, 3))}

    pipeline = mixed(numbered).map_batches(later).map_samples(prepare, threads=2, before_mix=True)
    for batch in pipeline.load():
        weight, valid = batch["weight"][:, None], batch.valid
        soft = weight * teacher[batch["index"]] + (1 - weight) * teacher[batch["partner"]]
        np.testing.assert_allclose(batch["soft"][valid], soft[valid], atol=1e-6)
        np.testing.assert_allclose(batch["seen"], batch["mean"], rtol=1e-4)
        assert (batch["image"].shape, batch["image"].dtype) == ((8, 6, 8, 3), np.float32)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda b: b | {"image": b["image"].transpose(0, 3, 1, 2)}, "axes must stay"),
        (lambda b: b | {"image": b["image"].astype(np.int32)}, "int32, which cannot be blended"),
        (lambda b: b | {"image": b["image"][:, :0]}, "changed each sample"),
        (lambda b: b | {"edges": b["image"]}, '"edges".*declare a field'),
        (lambda b: b | {"label": b["label"].argmax(1)}, "mixed labels need float32"),
        (lambda b: b | {"label": b["label"][:4]}, "one row for each sample"),
        (lambda b: {name: it[:4] for name, it in b.items()}, "keep the number of rows"),
        (lambda b: {"label": b["label"], "index": b["index"]}, "no image field"),
        (lambda b: {"label": b["label"], "image": b["image"]}, 'no rows of "index"'),
    ],
)
def test_what_cannot_be_mixed_is_refused(numbered, change, message):
    with pytest.raises(infeed.SpecError, match=message):
        mixed(numbered).map_batches(lambda batch, rng: change(batch), before_mix=True).batch_at(0)


def test_mistakes_in_the_spec_are_refused(numbered):
    with pytest.raises(infeed.SpecError, match="no mix"):
        mixed(numbered, mix=None)
    for follows in "image", "name", "weight", "nothing":
        with pytest.raises(infeed.SpecError, match=r'field "wrong".*Int, Float, Tensor or Record'):
            mixed(numbered, wrong=infeed.MixPartner(follows))
    with pytest.raises(infeed.SpecError, match="splits a mixing group of 4"):
        mixed(numbered).map_batches(unchanged, before_mix=True).load(host=(0, 4))
