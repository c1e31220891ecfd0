"""Steps compiled by the real libtpu, which `scripts/install-plugin tpu` installs."""

import json
import os
from pathlib import Path

import jax
import pytest

import convnet
import infeed.jax
from support import ROOT, pipeline_bench

# Each has 8 devices: a v3 chip shows as two.
TOPOLOGIES = {"v3:2x2": "TPU v3", "v5e:2x4": "TPU v5 lite", "v6e:2x4": "TPU v6 lite"}
BATCH_SIZE = 64

pytestmark = pytest.mark.skipif(
    not (os.environ.get("TPU_LIBRARY_PATH") or (ROOT / ".plugins/libtpu/libtpu.so").exists()),
    reason="no libtpu: run `scripts/install-plugin tpu`, or set TPU_LIBRARY_PATH",
)


@pytest.fixture(autouse=True)
def offline():
    # libtpu looks for a metadata server as it loads, so it must have no way out.
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert all(route.startswith("lo") for route in routes), "run this under scripts/offline"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("convnet")
    batch = {
        "image": jax.ShapeDtypeStruct((BATCH_SIZE, 224, 224, 3), "uint8"),
        "label": jax.ShapeDtypeStruct((BATCH_SIZE,), "int32"),
    }
    state = convnet.initial_state(classes=10)
    infeed.jax.export_step(convnet.train_step, state, batch, folder, platform="tpu")
    return folder


def compile_for(topology, *arguments):
    report = json.loads(pipeline_bench("--compile-for", topology, "--json", *arguments))
    assert (report["device_kind"], report["devices"]) == (TOPOLOGIES[topology], 8)
    image = report["inputs"][0]
    assert image["shape"] == [BATCH_SIZE // 8, 224 * 224 * 3]
    assert image["row_major"]
    assert image["padding"] <= 1.15
    assert BATCH_SIZE // 8 * 224 * 224 * 3 < report["bytes_per_device"] < 8 << 30
    return report


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_the_built_in_step_compiles_and_libtpu_agrees_with_its_flops(topology):
    report = compile_for(topology, "--step-gflops", "2")
    assert report["compiler_flops_per_step"] == pytest.approx(report["flops_per_step"], rel=0.05)


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_an_exported_convnet_compiles_and_is_saved(topology, exported, tmp_path):
    report = compile_for(topology, "--step", exported, "--save-compiled", tmp_path)
    # Each convolution runs forwards and for its kernel's gradient, and all but the first for its
    # input's gradient too.
    layers = [(112, 3, 16, 2), (56, 16, 32, 3), (28, 32, 64, 3)]
    by_hand = sum(2 * 9 * side**2 * ins * outs * runs for side, ins, outs, runs in layers)
    assert report["flops_per_step"] == pytest.approx(BATCH_SIZE * by_hand, rel=0.1)

    manifest = json.loads((tmp_path / "step.json").read_text())
    assert manifest["compiled"] == {"device_kind": TOPOLOGIES[topology], "devices": 8}
    assert (tmp_path / "step.bin").stat().st_size > 0


def test_an_unknown_topology_is_explained():
    with pytest.raises(AssertionError, match='no topology "v9:3"'):
        pipeline_bench("--compile-for", "v9:3")
