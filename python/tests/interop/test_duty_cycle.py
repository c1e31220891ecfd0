"""The hardware's counters, from stand-ins: a gRPC server on loopback, and two small libraries."""

import contextlib
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from tpu_info.proto import tpu_metric_service_pb2 as messages
from tpu_info.proto import tpu_metric_service_pb2_grpc as services

import diagnosing
import infeed
from infeed import _native
from infeed._diagnosis.host import Framework
from support import run_python

# CUDA's ordinals 0 and 1 are NVML's GPUs 7 and 5, which are busy 70% and 50% of the time.
DRIVER = """
#include <stdio.h>
#include <stdlib.h>
int cuDeviceGet(int* device, int ordinal) { *device = 7 - 2 * ordinal; return ordinal > 1; }
int cuDeviceGetPCIBusId(char* id, int size, int device) {
  return snprintf(id, size, "0000:%02d:00.0", device) < 0;
}
int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char* id, long* gpu) { *gpu = atoi(id + 5); return 0; }
int nvmlDeviceGetUtilizationRates(long gpu, unsigned* rates) { rates[0] = 10 * gpu; return 0; }
"""


class Libtpu(services.RuntimeMetricServiceServicer):
    def __init__(self, percents):
        self.percents, self.requests = percents, 0

    def GetRuntimeMetric(self, request, context):
        self.requests += 1
        if (
            self.percents is None
            or request.metric_name != "tpu.runtime.tensorcore.dutycycle.percent"
        ):
            context.abort(grpc.StatusCode.NOT_FOUND, "no such metric")
        answer = messages.MetricResponse()
        for chip, percent in enumerate(self.percents):
            metric = answer.metric.metrics.add()
            metric.attribute.value.int_attr, metric.gauge.as_double = chip, percent
        return answer


@pytest.fixture
def serve(monkeypatch):
    """Starts a stand-in for each list of duty cycles, and points libtpu's variable at them."""
    servers = []

    def start(*lists):
        stand_ins, ports = [Libtpu(it) for it in lists], []
        for stand_in in stand_ins:
            servers.append(server := grpc.server(ThreadPoolExecutor(1)))
            services.add_RuntimeMetricServiceServicer_to_server(stand_in, server)
            ports.append(server.add_secure_port("localhost:0", grpc.local_server_credentials()))
            server.start()
        monkeypatch.setenv("TPU_RUNTIME_METRICS_PORTS", ",".join(map(str, ports)))
        return stand_ins

    yield start
    for server in servers:
        server.stop(None).wait()


def wait_for_requests(stand_in, count):
    deadline = time.monotonic() + 120
    while stand_in.requests < count:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_tpus_of_every_process_that_answers_are_averaged(serve):
    *_, last = serve([10, 20], None, [60])
    with contextlib.closing(_native.DutyCycle("tpu", [], sys.executable)) as counters:
        wait_for_requests(last, 3)
        assert counters.over_last(1000) == (pytest.approx(0.3), "tpu-info")


@pytest.mark.parametrize("percents", [None, [], [float("nan")], [250]])
def test_counters_that_fail_or_talk_nonsense_give_no_figure(serve, percents):
    (stand_in,) = serve(percents)
    with contextlib.closing(_native.DutyCycle("tpu", [], sys.executable)) as counters:
        wait_for_requests(stand_in, 3)
        assert counters.over_last(1000) is None


def test_a_diagnosis_shows_the_figure_beside_its_own_or_does_without(serve, numbered, monkeypatch):
    (stand_in,) = serve([61])
    monkeypatch.setattr("infeed._diagnosis.first_step", lambda *_: Framework())
    monkeypatch.setattr(Framework, "platform", "tpu")
    monkeypatch.setattr(Framework, "kind", "TPU v5 lite")
    # A probe that is sized for a TPU would keep this CPU busy for minutes.
    monkeypatch.setattr(Framework, "probe_peak", lambda *_: 1e12)

    def finish(_):
        # Only readings from the second half of a run count, and the last may still be on its way.
        if started:
            wait_for_requests(stand_in, stand_in.requests + 4)

    def start(*arguments, real=_native.DutyCycle):
        started.append(True)
        return real(*arguments)

    def diagnose():
        return infeed.diagnose(diagnosing.light(numbered), len, seconds=0.1, flops=1e6)

    started = []
    with monkeypatch.context() as patch:
        patch.setattr(Framework, "finish", finish)
        patch.setattr(_native, "DutyCycle", start)
        patch.setattr("infeed._diagnosis.timing._MOST_STEPS", 4)
        report = diagnose()
    device = report["device"]
    assert (device["duty_cycle"], device["duty_cycle_source"]) == (0.61, "tpu-info")
    assert (device["peak_flops_per_second"], device["peak_source"]) == (197e12, "published")
    assert "61.0% (tpu-info)" in str(report)

    for python in ["/bin/false", "/absent"]:
        monkeypatch.setattr(sys, "executable", python)
        assert diagnose()["device"]["duty_cycle"] is None


def test_each_gpu_is_found_by_its_place_on_the_bus(tmp_path):
    for name in ["libcuda.so.1", "libnvidia-ml.so.1"]:
        command = ["cc", "-xc", "-shared", "-fPIC", "-o", tmp_path / name, "-"]
        subprocess.run(command, input=DRIVER, text=True, check=True)
    code = """
        import time
        from infeed import _native

        absent = _native.DutyCycle("cuda", [2], "unused")
        for ordinals in [[1], [0, 1]]:
            counters = _native.DutyCycle("cuda", ordinals, "unused")
            while not (reading := counters.over_last(1000)):
                time.sleep(0.05)
            print(round(reading[0], 6), reading[1])
        print(absent.over_last(1000))
    """
    printed = run_python(code, LD_LIBRARY_PATH=str(tmp_path))
    assert printed.split() == ["0.5", "nvml", "0.6", "nvml", "None"]
