"""`infeed.diagnose`: times the user's own loop, for `pipeline-bench`'s code to judge."""

import contextlib
import html
import json
import math
import numbers
import sys
import time
from collections.abc import Callable
from typing import Any

from .. import _native
from .._adapter import Adapter
from .._errors import SpecError
from .._pipeline import Pipeline
from .feed import Feed
from .frameworks import first_step
from .host import Framework, Step
from .timing import repeat_for, step_alone, together

_RESTARTS_WORTH_A_NOTE = 0.2


class Diagnosis(dict[str, Any]):
    """A report with the keys of `pipeline-bench --json`. It prints as that program's text."""

    html: str
    """The page that `pipeline-bench --html` would write, which a notebook shows inline."""
    _text: str

    def __repr__(self) -> str:
        return self._text.rstrip()

    def _repr_html_(self) -> str:
        # In a frame, so that the page's styles and the notebook's leave each other alone.
        style = "width: 100%; height: 720px; border: 0"
        page = html.escape(self.html)
        return f'<iframe sandbox title="Diagnosis" style="{style}" srcdoc="{page}"></iframe>'


def diagnose(
    loader: Adapter | Pipeline,
    step: Callable[[Any], object],
    *,
    seconds: float = 5,
    flops: float | None = None,
    **options: Any,
) -> Diagnosis:
    """Says whether the device waits for its input, for Python or for the step, and what to do.

    It times the step alone on a batch that stays on the device, then the loader alone, and then
    both together. **It really runs `step`**, many times and often on the same batch, so a step that
    trains changes its model. The loader keeps its place. In a job of several processes, call it in
    every one.

    Args:
        loader: A `Pipeline`, or an adapter for JAX, PyTorch or Keras.
        step: Does what the loop does with one item of `loader`. It may return the loss.
        seconds: How long each of the main measurements runs.
        flops: The operations in one step over all hosts, in place of the framework's count.
        **options: For a `Pipeline`, the options of its `load`.

    Returns:
        A dict with the keys of `pipeline-bench --json`. It prints as a report and shows as a page
        in a notebook. Its attribute `html` holds that page.
    """
    if not callable(step):
        raise SpecError(f"step must be a function of one batch, not a {type(step).__name__}")
    seconds = _positive(seconds, "seconds")
    flops = None if flops is None else _positive(flops, "flops")
    with contextlib.closing(Feed(loader, options)) as feed:
        # The first call may change or donate its batch, so the resident one is another.
        first = next(feed)
        rows, resident = feed.rows, next(feed)
        feed.close()
        framework = first_step(step, first)
        share = rows / feed.pipeline.batch_size
        measured = _measure_step(framework, step, resident, seconds / 3, share, flops)
        del first, resident
        measured |= _measure_feed(framework, step, feed, seconds, measured["alone"]["seconds"])
    measured |= {"source": repr(feed.pipeline.dataset), "rows": rows}
    if len(feed.pipeline.possible_shapes) > 1:
        framework.notes.append(
            "The step alone was timed at one aspect bucket's size. The loop met the others too, so "
            "its figures may include compiling for them; run the step on each shape first."
        )
    measured["warnings"] = framework.notes
    figures, text, page = _native.diagnosis(feed.pipeline._engine, json.dumps(measured))
    report = Diagnosis(json.loads(figures))
    report._text, report.html = text, page
    return report


def _positive(value: object, name: str) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not 0 < float(value) < math.inf
    ):
        raise SpecError(f"{name} must be a number above 0, not {value!r}")
    return float(value)


def _measure_step(
    framework: Framework, step: Step, batch: Any, seconds: float, share: float, flops: float | None
) -> dict[str, Any]:
    """All that needs no feed. `share` is this process's part of each batch."""
    upload_bytes, upload_seconds = framework.time_upload(batch)
    step_uploads = framework.is_on_host(batch)
    run = framework.on_resident(step, batch)
    if step_uploads and framework.is_on_host(run.batch):
        # The step's own time then includes the upload.
        step_uploads, upload_seconds = False, None
    alone = step_alone(framework, run, seconds)
    flops = flops * share if flops else framework.count_flops(run)
    return {
        "platform": framework.platform,
        "kind": framework.kind,
        "count": len(framework.ordinals),
        "alone": alone,
        "flops": flops or None,
        "probe_flops_per_second": framework.probe_peak(seconds / 3) if flops else None,
        "upload_bytes": upload_bytes,
        "upload_seconds": upload_seconds,
        "step_uploads": step_uploads,
    }


def _measure_feed(
    framework: Framework, step: Step, feed: Feed, seconds: float, step_seconds: float
) -> dict[str, Any]:
    """The feed alone and then with the step, with no pause in which batches could pile up."""

    def take(batches: int) -> None:
        for _ in range(batches):
            feed.wait_for(next(feed), framework.wait_for)

    counters = _native.DutyCycle(
        framework.platform, framework.ordinals, sys.executable or "python3"
    )
    with contextlib.closing(counters):
        start, epoch = feed.mark(), feed.steps_per_epoch
        done = repeat_for(framework, take, seconds / 2, most=epoch)
        first_pass = [start, feed.mark()]
        # Records are quicker the second time, so the two runs to come must be on the same side of
        # the epoch's end.
        if epoch <= 5 * done:
            take(epoch - done)
        repeat_for(framework, take, min(seconds / 5, 1))

        start, restarts = feed.mark(), feed.restart_seconds
        began = time.perf_counter()
        batches = repeat_for(framework, take, seconds)
        elapsed, later = time.perf_counter() - began, [start, feed.mark()]
        if (restarts := (feed.restart_seconds - restarts) / elapsed) > _RESTARTS_WORTH_A_NOTE:
            framework.notes.append(
                f"An epoch has only {epoch:,} steps, and the feed spends {restarts:.0%} of its "
                "time on each epoch's first batch. `samples_per_epoch` makes epochs longer."
            )
        steps = framework.agree(max(4, int(seconds / max(elapsed / batches, step_seconds))))
        both = together(framework, step, feed, steps)
        duty_cycle = counters.over_last(both["seconds"])
    return {"first_pass": first_pass, "later": later, "together": both, "duty_cycle": duty_cycle}
