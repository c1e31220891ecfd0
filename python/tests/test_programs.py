"""The console scripts."""

import json
import signal

from support import our_threads, run_python, start_python, wait_until

CALL = "import sys; from infeed import _programs; sys.exit(_programs.{}())"


def test_the_data_tool_runs_and_reports_failure(numbered):
    assert "50" in run_python(CALL.format("infeed"), "index", numbered, "--json")
    process = start_python(CALL.format("infeed"), "index", "no-such-shard")
    assert "no-such-shard" in process.communicate()[1]
    assert process.returncode > 0


def test_the_benchmark_runs(numbered):
    options = "--device", "none", "--seconds", "0.1", "--batch-size", "4", "--json"
    report = json.loads(run_python(CALL.format("pipeline_bench"), numbered, *options))
    assert report["feed"]["samples_per_second"] > 0


def test_ctrl_c_ends_a_program(numbered):
    code = "import signal, infeed; signal.signal(2, signal.default_int_handler);"
    options = "--device", "none", "--seconds", "1000", "--batch-size", "4"
    process = start_python(code + CALL.format("pipeline_bench"), numbered, *options)
    try:
        wait_until(lambda: our_threads(process.pid))
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=10) == -signal.SIGINT
    finally:
        process.kill()
