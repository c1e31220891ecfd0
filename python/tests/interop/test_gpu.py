"""The adapters and `infeed.diagnose` on an NVIDIA GPU, each framework in a process of its own."""

import pytest
import torch

import infeed
import infeed.torch
from support import pipeline_over, run_python

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def test_cuda_gets_the_hosts_bytes_from_pinned_memory(numbered):
    fields = {"half": infeed.Float("number", dtype="bfloat16"), "name": infeed.Bytes("name")}
    pipeline = pipeline_over(numbered)
    pipeline = pipeline.replace(fields={**pipeline.fields, **fields})
    device = torch.device("cuda", torch.cuda.device_count() - 1)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        batches = list(infeed.torch.DataLoader(pipeline, device=device))
    copies = {event.name for event in profile.events() if "HtoD" in event.name}
    assert copies == {"Memcpy HtoD (Pinned -> Device)"}
    for batch, host in zip(batches, infeed.torch.DataLoader(pipeline, epoch=0), strict=True):
        assert batch["name"] == host.pop("name")
        for name, tensor in host.items():
            assert batch[name].device == device
            assert torch.equal(batch[name].cpu(), tensor)


def test_the_verdicts_on_pytorch_steps(numbered):
    code = """
        import sys, torch, diagnosing, infeed.torch

        weights = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)

        def adapt(pipeline):
            return infeed.torch.DataLoader(pipeline, ["image", "label"], device="cuda")

        def heavy(batch):
            return sum(((weights + batch[0].float().mean()) @ weights)[0, 0] for _ in range(16))

        def many_small(batch):
            return sum(batch[1].sum() for _ in range(2000))

        report = diagnosing.check_verdicts(sys.argv[1], adapt, heavy, lambda it: it[1].sum())
        print(report)
        device = report["device"]
        assert (device["platform"], device["duty_cycle_source"]) == ("cuda", "nvml")
        assert device["flops_per_step"] == 16 * 2 * 8192**3 and device["duty_cycle"] > 0.5
        loader = adapt(diagnosing.light(sys.argv[1]))
        report = infeed.diagnose(loader, many_small, seconds=diagnosing.SECONDS)
        print(report)
        assert report["bottleneck"] == "dispatch", report
    """
    print(run_python(code, numbered))


def test_jax_gets_the_hosts_bytes_and_its_verdicts(numbered):
    pytest.importorskip("jax_plugins")
    code = """
        import sys, jax, jax.numpy as jnp, diagnosing, infeed.jax, support

        pipeline = support.pipeline_over(sys.argv[1], shuffle=True)
        batches = list(infeed.jax.Loader(pipeline))
        assert {device.platform for device in batches[0]["image"].devices()} == {"gpu"}
        support.assert_same_batches(batches, pipeline.load(epoch=0))

        @jax.jit
        def heavy(weights, images):
            start = weights + images.mean().astype(weights.dtype)
            return jax.lax.fori_loop(0, 16, lambda _, it: jnp.tanh(it @ weights), start)

        weights, small = jnp.eye(8192, dtype=jnp.bfloat16), jax.jit(jnp.mean)
        report = diagnosing.check_verdicts(
            sys.argv[1],
            infeed.jax.Loader,
            lambda batch: heavy(weights, batch["image"]),
            lambda batch: small(batch["image"]),
        )
        print(report)
        device = report["device"]
        assert (device["platform"], device["flops_per_step"]) == ("cuda", 16 * 2 * 8192**3)
    """
    print(run_python(code, numbered, JAX_PLATFORMS="cuda"))
