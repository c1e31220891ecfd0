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
from support import pipeline_bench, pipeline_over, run_python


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


def counted(function, folder, **shapes):
    """The FLOPs that `export_step` counts in a function of arrays, and those that XLA does."""
    batch = {name: jax.ShapeDtypeStruct(shape, "float32") for name, shape in shapes.items()}
    step = lambda state, it: (state, function(*(it[name] for name in batch)))  # noqa: E731
    export_step(step, None, batch, folder)
    ours = json.loads((folder / "step.json").read_text()).get("flops")
    return ours, jax.jit(function).lower(*batch.values()).cost_analysis().get("flops")


@pytest.mark.parametrize("seed", range(6))
def test_products_and_convolutions_are_counted_as_xla_counts_them(tmp_path, seed):
    groups, stride, reach, spread, ins, outs = (
        np.random.default_rng(seed).integers(1, 4, 6).tolist()
    )

    def convolve(x, kernel):
        layout = "NHWC", "OHWI", "NHWC"
        return jax.lax.conv_general_dilated(
            x, kernel[:, 0], (stride, 1), "VALID", None, (1, spread), layout, groups
        )

    samples = groups * outs
    shapes = {"x": (samples, 9, 11, groups * ins), "kernel": (samples, 1, reach, 2, ins)}
    ours, xlas = counted(convolve, tmp_path, **shapes)
    assert ours == xlas
    product = lambda a, b: jnp.einsum("bijk,bkjl->bil", a, b)  # noqa: E731
    ours, xlas = counted(product, tmp_path, a=(2, ins, reach, 5), b=(2, 5, reach, outs))
    assert ours == xlas


def test_loops_branches_and_dead_code_are_counted_as_they_run(tmp_path):
    def count(function):
        return counted(function, tmp_path, x=(8, 8))[0]

    product = 2 * 8**3
    assert (
        count(lambda x: jax.lax.scan(lambda it, _: (it @ x, None), x, length=5)[0]) == 5 * product
    )
    assert (
        count(lambda x: jax.lax.cond(x[0, 0] > 0, lambda: x @ x @ x, lambda: x @ x)) == 2 * product
    )
    assert count(lambda x: (x @ x @ x, jax.checkpoint(jax.jit(jnp.matmul))(x, x))[1]) == product
    assert count(jnp.sin) is None


def test_a_convnets_own_count_drives_a_modelled_tpu(numbered, tmp_path):
    pipeline = pipeline_over(numbered)
    export_step(convnet.train_step, convnet.initial_state(3, (3, 8, 16)), pipeline, tmp_path)
    (tmp_path / "spec.toml").write_text(pipeline.to_toml())
    arguments = ["--simulate-tpu", "v5e", "--seconds", "0.05", "--json", "--step"]
    report = json.loads(pipeline_bench(tmp_path / "spec.toml", *arguments, tmp_path))
    # Each layer runs forwards and for its kernel's gradient, and all but the first for its input's.
    by_hand = 2 * (2 * 8**2 * 9 * 3 * 8 + 3 * 4**2 * 9 * 8 * 16 + 3 * 16 * 3)
    assert report["device"]["flops_per_step"] == 8 * by_hand


def test_a_batch_may_be_overwritten_as_soon_as_it_is_pushed(numbered, tmp_path):
    pipeline = pipeline_over(numbered)
    export_step(lambda state, batch: (state, batch["image"]), None, pipeline, tmp_path)
    feeder, returned = Feeder(tmp_path, platform="cpu", devices=2), []
    for batch in pipeline.load(epoch=0):
        returned += feeder.push(batch)
        batch["image"][:] = 0
    expected = [batch["image"] for batch in pipeline.load(epoch=0)]
    np.testing.assert_array_equal([it["loss"] for it in returned + feeder.finish()], expected)


def test_exporting_for_a_platform_leaves_its_devices_free(tmp_path):
    # JAX is set to a platform that it cannot open, so any try would fail.
    code = """
        import sys, jax, numpy as np, infeed.jax
        from infeed._jax_state import started_jax

        step = lambda state, batch: (state + batch["x"].sum(), state)
        infeed.jax.export_step(step, np.float32(1), {"x": np.ones(2)}, sys.argv[1], platform="tpu")
        feeder = infeed.device.Feeder(sys.argv[1], platform="cpu")
        losses = [float(it["loss"]) for it in feeder.run([{"x": np.ones(2)}] * 2)]
        print(started_jax(), jax.config.jax_platforms, losses)
    """
    assert run_python(code, tmp_path, JAX_PLATFORMS="absent") == "None absent [1.0, 3.0]\n"


def test_a_feeder_says_when_jax_holds_its_devices(tmp_path, monkeypatch):
    export_step(lambda state, batch: (state, 1.0), None, {"x": np.ones(2)}, tmp_path)
    absent = tmp_path / "absent-tpu-or-cuda.so"
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    with pytest.raises(infeed.DeviceError, match=r"JAX holds this host's TPUs.*jax_platforms"):
        Feeder(tmp_path, plugin=absent)
    assert Feeder(tmp_path, platform="cpu").devices == 1
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    warning = pytest.warns(infeed.InfeedWarning, match="most of the GPU's memory")
    with warning, pytest.raises(infeed.DeviceError, match="absent"):
        Feeder(tmp_path, platform="cuda", plugin=absent)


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
