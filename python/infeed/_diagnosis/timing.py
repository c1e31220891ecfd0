"""The timed loops. Their lengths are agreed between processes, since a step may be a collective."""

import math
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

from .feed import Feed
from .host import Framework, Step

_MOST_STEPS = 20_000
"""A bound on the memory that a run's timeline takes."""


def repeat_for(
    framework: Framework, run: Callable[[int], None], seconds: float, most: int = sys.maxsize
) -> int:
    """Calls `run(count)` for about `seconds`, or up to `most` in all. Returns the total."""
    start, done, count = time.perf_counter(), 0, min(2, most)
    while count:
        run(count)
        done += count
        elapsed = time.perf_counter() - start
        fitting = int(done * (seconds - elapsed) / elapsed) if elapsed < 0.9 * seconds else 0
        # The first ones may have been ready and waiting, so their rate is not trusted far.
        count = framework.agree(min(fitting, 2 * done, most - done))
    return done


def step_alone(framework: Framework, run: Callable[[], object], seconds: float) -> dict[str, Any]:
    """The time from step to step on a resident batch, and how the host and the device share it."""

    def steps(count: int) -> None:
        for _ in range(count):
            run()
            framework.end_step()
        framework.finish()

    # Frameworks compile and tune during the first few calls.
    steps(2)
    warm_up = time.perf_counter()
    done = repeat_for(framework, steps, seconds / 4)
    start = time.perf_counter()
    count = framework.agree(max(3, int(seconds * done / (start - warm_up))))
    start = time.perf_counter()
    steps(count)
    period = (time.perf_counter() - start) / count
    return {"seconds": period, **framework.split_step(run, period)}


def together(framework: Framework, step: Step, feed: Feed, steps: int) -> dict[str, Any]:
    """The loop as the user would write it."""
    first = last = None
    for _ in range(2):
        last = _loss(step(next(feed)))
        first = last if first is None else first
        framework.end_step()
    # Batches piled up while those calls warmed up, which would flatter a slow feed.
    framework.finish()
    for _ in range(min(4, steps // 4)):
        next(feed)

    start, moments = time.perf_counter(), []
    for _ in range(min(steps, _MOST_STEPS)):
        asked = time.perf_counter()
        batch = next(feed)
        got = time.perf_counter()
        last = _loss(step(batch))
        framework.end_step()
        moments.append([asked - start, got - start, time.perf_counter() - start])
    framework.finish()
    seconds = time.perf_counter() - start
    losses = {"first_loss": _number(first), "last_loss": _number(last)}
    return {"seconds": seconds, "moments": moments, **losses}


def _loss(result: Any) -> Any:
    """A step's result if it is one number, or its `loss`. Reading it would wait for the device."""
    loss = result.get("loss") if isinstance(result, Mapping) else result
    is_array = getattr(loss, "shape", None) == () and hasattr(loss, "item")
    return loss if is_array or isinstance(loss, float) else None


def _number(loss: Any) -> float | None:
    try:
        number = float(loss.item() if hasattr(loss, "item") else loss)
    except (RuntimeError, TypeError, ValueError):
        # There is none, or it was state that a later step took over.
        return None
    return number if math.isfinite(number) else None
