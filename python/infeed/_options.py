"""The arguments of `Pipeline.load`, as the engine takes them."""

import json
from collections.abc import Mapping
from typing import Any

from ._batch import Batch
from ._errors import SpecError
from ._spec import counts, optional_count, plain


def load_options(
    host: object = None,
    threads: object = None,
    memory: object = None,
    epoch: object = None,
    resume: object = None,
    prefetch: object = None,
    io: object = "auto",
    disk_cache: object = None,
    cache: object = None,
) -> dict[str, Any]:
    """The arguments of `Pipeline.load` as the engine takes them."""
    return {
        "host": counts(host, "host", "index, count"),
        "threads": optional_count(threads, "threads"),
        "memory": None if memory is None else str(memory),
        "epoch": optional_count(epoch, "epoch"),
        "resume": None if resume is None else state_json(resume),
        "prefetch": optional_count(prefetch, "prefetch"),
        "io": str(io),
        "disk_cache": None if disk_cache is None else str(disk_cache),
        "cache": None if cache is None else str(cache),
    }


def state_json(state: object) -> str:
    """A saved state as text."""
    if isinstance(state, str):
        return state
    if isinstance(state, Batch) or not isinstance(state, Mapping):
        raise SpecError(f"resuming takes a batch's state, not a {type(state).__name__}")
    # Checkpoint libraries hand numbers back as arrays.
    return json.dumps(_plain_state(state))


def _plain_state(state: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _plain_state(value)
        if isinstance(value, Mapping)
        else plain(value, key, "the state's ")
        for key, value in state.items()
    }
