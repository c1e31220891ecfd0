"""Prints the mean duty cycle of this host's TPUs, from 0 to 1, five times a second."""

import sys

# The working folder may be someone else's dataset, so nothing is imported from it.
sys.path = [folder for folder in sys.path if folder]


def main() -> None:
    import contextlib
    import os
    import statistics
    import time

    import grpc
    from tpu_info.proto import tpu_metric_service_pb2 as messages
    from tpu_info.proto import tpu_metric_service_pb2_grpc as services

    # With several processes on a host, each serves the figures of its own chips.
    ports = (os.environ.get("TPU_RUNTIME_METRICS_PORTS") or "8431").split(",")
    credentials, direct = grpc.local_channel_credentials(), [("grpc.enable_http_proxy", 0)]
    channels = [grpc.secure_channel(f"localhost:{int(it)}", credentials, direct) for it in ports]
    request = messages.MetricRequest(metric_name="tpu.runtime.tensorcore.dutycycle.percent")
    parent = os.getppid()
    while os.getppid() == parent:
        percents = []
        for channel in channels:
            with contextlib.suppress(grpc.RpcError):
                answer = services.RuntimeMetricServiceStub(channel).GetRuntimeMetric(request, 1)
                percents += [chip.gauge.as_double for chip in answer.metric.metrics]
        if percents:
            print(statistics.fmean(percents) / 100, flush=True)
        time.sleep(0.2)


main()
