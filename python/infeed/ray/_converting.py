"""`convert`, with the shards written by workers."""

import collections
import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from .. import _native
from .._errors import Error
from .._spec import plain
from .._tools import Path, Progress, Sources, _listed, _settings
from ._channel import MOST_LOSSES, Channel, poll, recipe_of
from ._workers import Workers, checked


def convert(
    inputs: Sources,
    output: Path,
    workers: Workers,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Does what `infeed.convert` does, byte for byte, with each shard written by a worker.

    All nodes must see the same input and output. A lost worker's shard is written again, and if
    the call is interrupted, the same call continues it, with or without Ray.

    Args:
        inputs: As for `infeed.convert`. Each worker lists them once.
        output: The folder to write to.
        workers: The actors that write the shards.
        threads: The threads of each worker; by default, its `num_cpus`.
        progress: Called after each shard with the records done and their total.
        **options: The other options of `infeed.convert`.
    """
    checked(workers)
    settings, threads, _ = _settings(options, threads, None)
    job = _listed(inputs), plain(output, "output"), settings
    with contextlib.ExitStack() as stack:
        coordinator = stack.enter_context(contextlib.closing(_native.Coordinator(*job, threads)))
        writer = functools.partial(_writer, *job, threads or workers._threads, coordinator.ticket)
        recipe = recipe_of(writer)
        channels = [Channel(workers, index, recipe, "shard") for index in range(len(workers))]
        for channel in channels:
            stack.callback(channel.close)
        return coordinator.finish(_write(dict(coordinator.missing), workers, channels, progress))


def _writer(*arguments: Any) -> Callable[[int], str]:
    return _native.ShardWriter(*arguments).write


def _write(
    records: dict[int, int],
    workers: Workers,
    channels: Sequence[Channel],
    progress: Progress | None,
) -> dict[int, str]:
    """Hands the shards that `records` counts to idle workers, and returns their receipts."""
    left, done, total = collections.deque(records), 0, sum(records.values())
    receipts: dict[int, str] = {}
    handed_back: collections.Counter[int] = collections.Counter()
    warned: set[str] = set()
    while len(receipts) < len(records):
        workers._check_usable()
        # A lost worker's shard waits for its replacement only if no other worker is left.
        ready = [channel for channel in channels if channel.is_ready()] or channels
        for channel in channels:
            if channel.asked and channel not in ready:
                shard = channel.asked.pop()
                left.appendleft(shard)
                handed_back[shard] += 1
                if handed_back[shard] == MOST_LOSSES + len(channels):
                    raise Error(
                        f"shard {shard} has lost its Ray worker again and again; the workers may "
                        "lack memory for one of its images"
                    )
        for channel in ready:
            if left and not channel.asked:
                channel.asked.append(left.popleft())
        poll(workers, channels)
        for channel in channels:
            while channel.answered:
                shard, reply = channel.answered.popleft()
                receipts[shard] = reply.unwrap(warned)
                done += records[shard]
                if progress:
                    progress(done, total)
    return receipts
