"""Starting and ending Ray workers."""

import os
import pickle
import time

import pytest

import infeed
import infeed.ray
from support import output_of, pipeline_over, start_python, threads_left


def test_what_cannot_start_is_refused(cluster):
    with pytest.raises(infeed.Error, match=r"did not start in 0\.5 seconds.*add nodes"):
        infeed.ray.Workers(1, num_cpus=1000, start_timeout=0.5)
    for mistake in {"count": 0}, {"count": 1, "cpus": 2}, {"count": 1, "max_restarts": 1}:
        with pytest.raises(infeed.SpecError):
            infeed.ray.Workers(**mistake)


def test_they_cannot_leave_their_process(numbered, workers):
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(infeed.ray.attach(pipeline_over(numbered), workers))
    with pytest.raises(infeed.SpecError, match=r"infeed\.ray\.Workers"):
        infeed.ray.attach(pipeline_over(numbered), 2)


def test_closing_ends_the_processes_and_fails_their_loaders(numbered, cluster, ask):
    with infeed.ray.Workers(1) as workers:
        (process,) = ask(workers, lambda _: os.getpid())
        loader = infeed.ray.attach(pipeline_over(numbered, epochs=None), workers).load()
        next(loader)
    with pytest.raises(infeed.SpecError, match="were closed"):
        list(loader)
    assert threads_left() == []
    deadline = time.monotonic() + 60
    while os.path.exists(f"/proc/{process}"):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_work_that_kills_every_worker_is_given_up(numbered, cluster):
    pipeline = pipeline_over(numbered).map_samples(lambda sample, rng: os._exit(1))
    with infeed.ray.Workers(1) as workers, pytest.raises(infeed.Error, match=r"4 times.*step 0"):
        next(infeed.ray.attach(pipeline, workers).load())


def test_ray_and_the_program_may_end_while_a_loader_waits(numbered, cluster):
    code = """
        import os, signal, sys, threading, time, pytest, ray, infeed, support
        stuck = support.pipeline_over(sys.argv[1]).map_samples(lambda sample, rng: time.sleep(600))
        ray.init(sys.argv[2], logging_level="ERROR")
        remote = infeed.ray.attach(stuck, infeed.ray.Workers(1))
        loader = remote.load()
        ray.shutdown()
        with pytest.raises(infeed.SpecError, match="Ray was shut down"):
            next(loader)
        assert not ray.is_initialized()
        ray.init(sys.argv[2], logging_level="ERROR")
        with pytest.raises(infeed.SpecError, match="Ray was shut down"):
            remote.load()

        loader = infeed.ray.attach(stuck, infeed.ray.Workers(1)).load()
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            next(loader)
        except KeyboardInterrupt:
            print("interrupted")
    """
    # Ray may print other processes' logs too.
    assert "interrupted\n" in output_of(start_python(code, numbered, cluster.address))
