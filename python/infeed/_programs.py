"""The console scripts, which run the command-line programs inside this interpreter."""

import os
import signal
import sys
from collections.abc import Callable

from . import _native


def infeed() -> int:
    """The data tool."""
    return _run("infeed", _native.infeed_tool)


def pipeline_bench() -> int:
    """The benchmark."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")
    return _run("pipeline-bench", _native.pipeline_bench)


def _run(name: str, program: Callable[[list[str]], int]) -> int:
    # Python's handler would only set a flag that nobody reads until the program returns.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The search for PJRT plugins reads this, and so finds those of this environment.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    return program([name, *sys.argv[1:]])
