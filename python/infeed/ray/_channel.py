"""Calls to an object in a worker, answered in order even if the worker is lost on the way."""

import collections
import contextlib
import itertools
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray import cloudpickle

from .. import _native
from .._errors import Error, SpecError
from ._actor import Recipe, Reply
from ._workers import CONNECTION_LOCK, Member, Workers

MOST_LOSSES = 4
"""After this many in a row with no reply, it is probably the work that kills the worker."""

_POLL_SECONDS = 0.002

_keys = itertools.count()


def recipe_of(factory: Callable[[], Callable[[int], Any]]) -> Recipe:
    """What a worker needs to call `factory`."""
    try:
        return Recipe(cloudpickle.dumps(factory), os.getcwd(), _native.VERSION)
    except Exception as error:
        raise SpecError(
            f"a function cannot be sent to the workers: {error}; let it open or make such things "
            "itself"
        ) from error


class Channel:
    """Numbers go into `asked`, and `poll` moves each, with its reply, to `answered`.

    A replacement for a lost worker makes the object anew, and gets what is left in `asked`.
    """

    def __init__(self, workers: Workers, index: int, recipe: Recipe, unit: str) -> None:
        self.asked: collections.deque[int] = collections.deque()
        self.answered: collections.deque[tuple[int, Reply]] = collections.deque()
        self.losses = 0
        self._workers, self._index, self._recipe, self._unit = workers, index, recipe, unit
        self._key = next(_keys)
        self._losses_in_a_row = 0
        # The actor that has the object, and Ray's references for the front of `asked`.
        self._member: Member | None = None
        self._sent: collections.deque[Any] = collections.deque()

    def is_ready(self) -> bool:
        """Whether a call would be sent now. If not, none is under way."""
        return self._member is not None or self._workers._members[self._index].has_started()

    def close(self) -> None:
        """Lets the worker drop the object, once it has answered what was sent."""
        member, self._member = self._member, None
        self._sent.clear()
        self.answered.clear()
        with contextlib.suppress(Exception), CONNECTION_LOCK:
            self._workers._check_usable()
            if member:
                member.actor.release.remote(self._key)

    def _send(self) -> None:
        while len(self._sent) < len(self.asked):
            recipe = None
            if self._member is None:
                member = self._workers._members[self._index]
                if not member.has_started():
                    return self._workers._check_deadline(member)
                self._member, recipe = member, self._recipe
            number = self.asked[len(self._sent)]
            self._sent.append(self._member.actor.call.remote(self._key, recipe, number))

    def _receive(self) -> None:
        try:
            reply = ray.get(self._sent.popleft())
        except ray.exceptions.RayTaskError as error:
            raise Error(f"a worker could not send {self._unit} {self.asked[0]}: {error}") from None
        except ray.exceptions.RayError as error:
            self._recover(error)
        else:
            self._losses_in_a_row = 0
            self.answered.append((self.asked.popleft(), reply))

    def _recover(self, cause: Exception) -> None:
        lost, self._member = self._member, None
        assert lost
        self._sent.clear()
        self._workers._replace(self._index, lost)
        self.losses += 1
        self._losses_in_a_row += 1
        if self._losses_in_a_row == MOST_LOSSES:
            raise Error(
                f"a Ray worker was lost {MOST_LOSSES} times in a row, last at {self._unit} "
                f"{self.asked[0]}; it may lack memory, or a function may crash it. Ray says: "
                f"{cause}"
            ) from None


def poll(workers: Workers, channels: Sequence[Channel], pause: float = _POLL_SECONDS) -> None:
    """Sends what was asked and takes what has arrived. If nothing has, it pauses, unlocked."""
    with CONNECTION_LOCK:
        workers._check_usable()
        for channel in channels:
            channel._send()
        waiting = {channel._sent[0]: channel for channel in channels if channel._sent}
        # Asking starts the transfers, so all workers' replies cross the network at once.
        arrived = waiting and ray.wait(list(waiting), num_returns=len(waiting), timeout=0)[0]
        for reference in arrived:
            waiting[reference]._receive()
    if not arrived:
        time.sleep(pause)
