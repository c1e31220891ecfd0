"""Forks, Ctrl-C, `break` and exit: nothing hangs and no thread is left."""

import signal
import threading

import pytest

import infeed
from infeed import ops
from support import (
    is_in,
    output_of,
    pipeline_over,
    run_python,
    start_python,
    threads_left,
    wait_until,
)


def unchanged(fields, rng):
    return fields


@pytest.fixture(params=["engine alone", "with a function"])
def endless(request, numbered):
    pipeline = pipeline_over(numbered, epochs=None)
    return pipeline.map_samples(unchanged, threads=2) if "function" in request.param else pipeline


def slow_pipeline(source):
    """Its first batch takes minutes, at a few milliseconds a sample."""
    steps = [ops.Resize((700, 700)), ops.Normalize(0, 1), ops.Pad(1), ops.Resize((1, 1))]
    dataset = infeed.tfrecord(source).samples_per_epoch(100_000)
    return infeed.Pipeline(dataset, {"image": infeed.Image("image", steps)}, 100_000)


def test_break_stops_the_threads(endless):
    for _ in endless.load():
        assert threads_left(0)
        break
    assert threads_left() == []


def test_the_end_stops_the_threads(endless):
    loader = endless.load(epoch=0)
    assert len(list(loader)) == 7
    assert threads_left() == []


@pytest.mark.parametrize("ending", ["the last batch", "an error", "close"])
@pytest.mark.parametrize("mapped", [False, True])
def test_threads_that_share_a_loader_get_each_batch_once_and_all_end(write_shard, mapped, ending):
    records = [{"n": "bad" if n == 150 and ending == "an error" else n} for n in range(200)]
    epochs = None if ending == "close" else 1
    pipeline = infeed.Pipeline(
        infeed.tfrecord(write_shard(records)), {"n": infeed.Int("n")}, 2, epochs=epochs
    )
    loader = (pipeline.map_batches(unchanged) if mapped else pipeline).load()
    steps, errors, together = [], [], threading.Barrier(8)

    def consume():
        together.wait()
        try:
            for batch in loader:
                steps.append(batch.step)
                if batch.step == 100:
                    loader.close()
        except infeed.DataError as error:
            errors.append(error)

    threads = [threading.Thread(target=consume, daemon=True) for _ in range(8)]
    for thread in threads:
        thread.start()
    wait_until(lambda: not any(thread.is_alive() for thread in threads))
    expected = {"the last batch": 100, "an error": 75, "close": max(len(steps), 101)}[ending]
    assert sorted(steps) == list(range(expected))
    assert (loader.state["step"], len(errors)) == (expected, ending == "an error")


@pytest.mark.parametrize("mapped", [False, True])
def test_other_threads_run_during_a_wait_and_can_end_it(numbered, mapped):
    pipeline = slow_pipeline(numbered)
    loader = (pipeline.map_batches(unchanged) if mapped else pipeline).load(threads=1)
    trainer = threading.current_thread()

    def close():
        wait_until(lambda: is_in("result" if mapped else "peek", trainer))
        loader.close()

    threading.Thread(target=close).start()
    assert list(loader) == []
    assert threads_left() == []


@pytest.mark.parametrize(
    ("wait", "where"),
    [
        ("next(slow.load(threads=1))", "peek"),
        ("next(slow.map_batches(unchanged).load(threads=1))", "result"),
        ("next(pipeline_over(path).map_samples(lambda s, _: time.sleep(1) or s).load())", "result"),
        ("slow.batch_at(0)", "batch_at"),
        # Indexing 64 GiB of holes finds no record, and takes long over it.
        ("pipeline_over(huge, on_error='mask').load()", "_load"),
    ],
)
def test_ctrl_c_ends_any_wait(numbered, tmp_path, wait, where):
    huge = tmp_path / "huge.tfrec"
    with huge.open("wb") as file:
        file.write(numbered.read_bytes())
        file.truncate(1 << 36)
    code = f"""
        import signal, sys, threading, time
        from support import is_in, our_threads, pipeline_over, threads_left, wait_until
        from test_shutdown import slow_pipeline, unchanged
        signal.signal(signal.SIGINT, signal.default_int_handler)
        path, huge = sys.argv[1:]
        slow = slow_pipeline(path)

        def watch():
            wait_until(lambda: our_threads() and is_in({where!r}, threading.main_thread()))
            print("waiting", flush=True)

        threading.Thread(target=watch, daemon=True).start()
        try:
            {wait}
        except KeyboardInterrupt:
            print("interrupted")
        print("left:", threads_left())
    """
    process = start_python(code, numbered, huge)
    assert process.stdout.readline() == "waiting\n"
    process.send_signal(signal.SIGINT)
    assert output_of(process, timeout=20) == "interrupted\nleft: []\n"
    huge.unlink()


def test_the_interpreter_exits_under_running_loaders(numbered):
    code = """
        import sys, threading, time
        from support import pipeline_over
        pipeline = pipeline_over(sys.argv[1], epochs=None)
        loaders = [pipeline.load(), pipeline.map_samples(lambda sample, rng: sample).load()]
        kept = [next(loader) for loader in loaders]
        large = pipeline.replace(dataset=pipeline.dataset.samples_per_epoch(999), batch_size=999)
        running = threading.Event()
        slow = large.map_samples(lambda it, _: running.set() or time.sleep(99), threads=2).load()
        running.wait()
        threading.Thread(target=lambda: any(not it for it in pipeline.load()), daemon=True).start()
    """
    process = start_python(code, numbered)
    assert process.communicate(timeout=20) == ("", "")
    assert process.returncode == 0


def test_after_a_fork_new_loaders_work_and_inherited_ones_raise(numbered):
    code = """
        import os, signal, sys, infeed
        from support import assert_same_batches, pipeline_over
        pipeline = pipeline_over(sys.argv[1], epochs=None)
        expected = list(pipeline.load(epoch=0))
        loaders = [pipeline.load(threads=4), pipeline.map_batches(lambda it, rng: it).load()]
        for _ in range(40):
            kept = [next(loader) for loader in loaders]
            if (child := os.fork()) == 0:
                signal.alarm(20)
                for loader in loaders:
                    try:
                        next(loader)
                        os._exit(1)
                    except infeed.SpecError as error:
                        assert "fork" in str(error)
                    loader.close()
                del kept, loaders, loader
                assert_same_batches(pipeline.load(epoch=0, threads=4), expected)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        print(next(loaders[0]).step)
    """
    assert run_python(code, numbered) == "40\n"
