"""Steps exported from JAX and run by the Rust feeder. They need `scripts/install-plugin`."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import convnet
import infeed
from infeed.device import Feeder
from infeed.jax import export_step, load_state
from support import pipeline_over


@pytest.mark.parametrize("devices", [1, 4])
def test_the_feeder_trains_as_jax_does(numbered, tmp_path, devices):
    pipeline = pipeline_over(numbered, epochs=2)
    start = convnet.initial_state(3, widths=(3, 8))
    expected_state, expected = convnet.losses_in_jax(start, pipeline.load())
    export_step(convnet.train_step, start, pipeline, tmp_path / "step", flops=1e6)

    feeder = Feeder(tmp_path / "step", platform="cpu", devices=devices)
    losses = [metrics["loss"] for metrics in feeder.run(pipeline.load(epoch=0))]
    feeder.save(tmp_path / "half")
    feeder = Feeder(tmp_path / "half", platform="cpu", devices=devices)
    losses += [metrics["loss"] for metrics in feeder.run(pipeline.load(epoch=1))]
    np.testing.assert_allclose(losses, expected, rtol=1e-3)
    assert (feeder.devices, feeder.state()["count"]) == (devices, 14)
    assert (feeder.stats()["steps"], feeder.stats()["flops_per_step"]) == (7, 1e6)

    feeder.save(tmp_path / "trained")
    trained = load_state(tmp_path / "trained", like=start)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), trained, expected_state)


def test_random_keys_bfloat16_and_hand_made_batches(tmp_path):
    def step(state, batch):
        key, draw = jax.random.split(state[0])
        total = state[1] + batch["x"].astype(jnp.bfloat16).sum(where=batch.valid[:, None])
        return (key, total), {
            "drawn": {"bits": jax.random.bits(draw, (2,))},
            "first": batch["x"][0],
        }

    state = jax.random.key(7), jnp.zeros((), jnp.bfloat16)
    x = np.arange(6, dtype=np.float32).reshape(3, 2).T
    export_step(step, state, {"x": x}, tmp_path)
    feeder = Feeder(tmp_path, platform="cpu")
    _, second = feeder.run([{"x": x}, {"x": x, "valid": np.array([False, True])}])
    key, draw = jax.random.split(jax.random.split(state[0])[0])
    assert second["drawn/bits"].tolist() == jax.random.bits(draw, (2,)).tolist()
    assert second["first"].tolist() == [0, 2, 4]
    feeder.save(tmp_path)
    assert load_state(tmp_path, state) == (key, 15 + 9)


def test_a_step_takes_what_users_functions_make(numbered, tmp_path):
    pipeline = pipeline_over(numbered).map_samples(lambda it, rng: {"pair": [it["number"], 1.0]})
    export_step(lambda state, batch: (state, batch["pair"].sum()), None, pipeline, tmp_path)
    manifest = json.loads((tmp_path / "step.json").read_text())
    assert manifest["inputs"][0] == {"name": "pair", "dtype": "float32", "shape": [8, 2]}
    feeder = Feeder(tmp_path, platform="cpu")
    assert sum(it["loss"] for it in feeder.run(pipeline.load())) == sum(range(51))
    with pytest.raises(infeed.DeviceError, match=r'takes a field "pair".*"image"'):
        list(feeder.run(pipeline_over(numbered).load()))


def test_mistakes_are_named(numbered, tmp_path):
    pipeline = pipeline_over(numbered)
    with pytest.raises(infeed.SpecError, match=r"'n' is int32\[\] .* but float32\[\]"):
        export_step(lambda state, batch: ({"n": state["n"] / 2}, {}), {"n": 1}, pipeline, tmp_path)
    with pytest.raises(infeed.SpecError, match="must return"):
        export_step(lambda state, batch: state, {"n": 1}, pipeline, tmp_path)
    with pytest.raises(infeed.Error, match=r"step\.json"):
        Feeder(tmp_path)
    (tmp_path / "state.safetensors").write_bytes(b"cut short")
    with pytest.raises(infeed.DataError, match="not a whole safetensors file"):
        load_state(tmp_path, {"n": 1})
