"""`infeed.diagnose` with JAX and with no framework. See also interop/test_diagnose.py."""

import html
import json
import re
import socket
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import diagnosing
import infeed
import infeed.jax
import manual
from diagnosing import SECONDS, light
from infeed._diagnosis.frameworks import first_step
from support import output_of, pipeline_bench, pipeline_over, run_python, start_python, threads_left

SIDE, LAYERS = 512, 12


@jax.jit
def heavy(weights, images):
    x = weights + images.mean() / 1e3
    return jax.lax.fori_loop(0, LAYERS, lambda _, it: jnp.tanh(it @ weights), x)


small = jax.jit(lambda images: images.mean())


def test_the_verdicts_on_jax_steps(numbered):
    state = {"weights": jnp.eye(SIDE)}

    def heavy_step(batch):
        # It returns at once and keeps its result, so only a real wait shows its cost.
        state["weights"] = heavy(state["weights"], batch["image"])

    one_device = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("batch",))
    report = diagnosing.check_verdicts(
        numbered,
        lambda pipeline: infeed.jax.Loader(pipeline, one_device),
        heavy_step,
        lambda batch: small(batch["image"]),
    )
    device = report["device"]
    assert device["flops_per_step"] == LAYERS * 2 * SIDE**3
    achieved = device["flops_per_step"] * device["capacity_samples_per_second"] / 4
    assert device["mxu_utilization_with_perfect_feed"] == pytest.approx(
        min(achieved / device["peak_flops_per_second"], 1)
    )
    assert "FLOP/s of a peak of" in report["advice"][0]["text"]
    assert not isinstance(state["weights"], jax.core.Tracer)


def test_slow_python_around_a_small_program_is_the_dispatch(numbered, monkeypatch):
    # On a busy machine, the time that the step waits for a core would pass for the device's.
    monkeypatch.setattr(time, "thread_time", time.perf_counter)

    def step(batch):
        until = time.thread_time() + 0.05
        while time.thread_time() < until:
            pass
        return small(batch["image"])

    report = infeed.diagnose(light(numbered), step, seconds=SECONDS, flops=1e6, threads=1)
    assert report["bottleneck"] == "dispatch", report
    assert "waits for Python" in report["verdict"]
    assert (report["device"]["flops_per_step"], report["feed"]["threads"]) == (1e6, 1)
    assert 0 < report["device"]["last_loss"] < 255


def test_jax_is_noticed_in_a_step_that_leaves_no_array(numbered):
    product = jax.jit(lambda images: (jnp.eye(64) * images.mean() @ jnp.eye(64)).sum())
    report = infeed.diagnose(light(numbered), lambda it: float(product(it["image"])), seconds=0.2)
    assert report["device"]["flops_per_step"] == 2 * 64**3


def test_the_loader_keeps_its_place_even_in_the_middle_of_a_pass(numbered):
    pipeline = pipeline_over(numbered, shuffle=True)
    expected = [it.ids.tolist() for it in pipeline.replace(epochs=2).load()]
    loader, seen = infeed.jax.Loader(pipeline), []
    donating = jax.jit(lambda images: images + 1, donate_argnums=0)
    for _ in range(2):
        for batch in loader:
            seen.append(batch.ids.tolist())
            if len(seen) == 3:
                before = loader.state_dict(), loader.epoch, loader.stats()["batches"]
                report = infeed.diagnose(loader, lambda it: donating(it.pop("image")), seconds=0.1)
                assert (loader.state_dict(), loader.epoch, loader.stats()["batches"]) == before
    assert seen == expected
    assert report["device"]["count"] == 4
    # This is the pipeline's first load, so it warns of no repeat.
    infeed.diagnose(pipeline, len, seconds=0.05)
    pipeline.load().close()


def keys(value):
    return {
        name: keys(it) if name in ("dataset", "feed", "device", "memory", "first_pass") else None
        for name, it in value.items()
    }


def test_the_report_is_pipeline_benchs_as_a_mapping_as_text_and_as_a_page(numbered):
    def function(batch, rng):
        time.sleep(0.02)
        return batch

    function.__qualname__ = function.__name__ = '"><script>\x1b'
    report = infeed.diagnose(light(numbered).map_batches(function), len, seconds=0.2)
    arguments = "--batch-size 4 --image-size 8 --simulate-rate 1000 --seconds 0.05 --json"
    assert keys(report) == keys(json.loads(pipeline_bench(numbered, *arguments.split())))
    assert json.loads(json.dumps(report, allow_nan=False)) == report

    assert "Bottleneck: python" in str(report)
    assert '"><script>\\u{1b}' in str(report)
    frame = re.fullmatch(
        r'<iframe sandbox [^<>]* srcdoc="([^"<>]*)"></iframe>', report._repr_html_()
    )
    assert html.unescape(frame[1]) == report.html
    assert "Bottleneck: python" in report.html
    assert "&lt;script&gt;" in report.html
    assert not re.search("<script|NaN", report.html)


def test_it_starts_no_framework_and_leaves_no_thread(numbered):
    code = """
        import sys, time, diagnosing, infeed, support

        pipeline = diagnosing.light(sys.argv[1])
        report = infeed.diagnose(pipeline, lambda _: time.sleep(0.1), seconds=0.3)
        left = support.threads_left()
        print(report["bottleneck"], "jax" in sys.modules, left, report["warnings"])
    """
    assert re.match(r"model False \[\] .*pass `flops=`", run_python(code, numbered))


def test_processes_whose_step_is_a_collective_run_it_equally_often(numbered):
    code = """
        import sys, time, jax
        jax.distributed.initialize(f"localhost:{sys.argv[2]}", 2, int(sys.argv[3]))
        import diagnosing, infeed, infeed.jax

        total, calls = jax.jit(lambda it: (it.reshape(4, -1) @ jax.numpy.ones((192, 8))).sum()), []
        def step(batch):
            # Left to their own clocks, the two would differ.
            time.sleep(0.004 * jax.process_index())
            calls.append(None)
            return total(batch["image"])

        loader = infeed.jax.Loader(diagnosing.light(sys.argv[1]))
        report = infeed.diagnose(loader, step, seconds=0.3)
        print(len(calls), report["dataset"]["batch_size"], report["device"]["flops_per_step"])
    """
    with socket.create_server(("localhost", 0)) as unused:
        port = unused.getsockname()[1]
    processes = [start_python(code, numbered, port, it, JAX_NUM_CPU_DEVICES="1") for it in (0, 1)]
    first, second = (output_of(it, 120).splitlines()[-1].split() for it in processes)
    assert first == second
    assert first[1:] == ["2", str(2 * 2 * 192 * 8.0)]


def test_a_step_that_drops_its_results_is_waited_for(numbered):
    batch = next(iter(infeed.jax.Loader(light(numbered))))
    framework = first_step(lambda it: None, batch)
    for _ in range(3):
        result = heavy(jnp.eye(SIDE), batch["image"])
        # It is hidden, as if the step had dropped it.
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(jax, "live_arrays", lambda: [framework._marker])
            framework.finish()
        assert result.is_ready()


def test_the_manuals_example(numbered):
    ((_, code),) = manual.snippets("docs/tuning.md", "python")
    names = {"infeed": infeed, "loader": infeed.jax.Loader(light(numbered)), "params": 0}
    names["train_step"] = lambda params, batch: (params + 1, small(batch["image"]))
    exec(code.replace("seconds=5", "seconds=0.1"), names)
    assert names["params"] > names["report"]["device"]["steps"] >= 4


def test_mistakes_are_named_and_a_steps_error_is_its_own(numbered):
    pipeline = light(numbered)
    for arguments, options, phrase in [
        (([1, 2], len), {}, "takes a Pipeline or one of infeed's adapters, not a list"),
        ((pipeline, 3), {}, "function of one batch"),
        ((pipeline, len), {"seconds": 0}, "seconds must be a number above 0"),
        ((pipeline, len), {"flops": float("nan")}, "flops must be a number above 0"),
        ((infeed.jax.Loader(pipeline), len), {"threads": 1}, "leave threads out"),
    ]:
        with pytest.raises(infeed.SpecError, match=phrase):
            infeed.diagnose(*arguments, **options)

    before, calls = threads_left(1), iter(range(10**9))

    def failing(batch):
        time.sleep(0.05)
        return 1 / (12 - next(calls))

    with pytest.raises(ZeroDivisionError):
        infeed.diagnose(pipeline, failing, seconds=SECONDS)
    assert threads_left() == before
