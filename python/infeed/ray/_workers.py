"""A fixed number of actors, each replaced when it is lost."""

import contextlib
import math
import os
import threading
import time
from typing import Any

import ray

from .._errors import Error, SpecError
from .._spec import count as whole_number
from ._actor import Actor

CONNECTION_LOCK = getattr(ray._private.worker, "_connect_or_shutdown_lock", threading.RLock())
"""Holds `ray.shutdown` off. Ray ends the process if another thread calls it during a shutdown."""


class Workers:
    """Ray actors for `attach` and `convert`. Making them waits until all have started.

    Any number of pipelines can share them, so training and validation need only one set. They
    end when this is closed, leaves a `with` block, or is dropped along with all that use it.

    Args:
        count: The number of actors. One with many cores does better than many with one.
        num_cpus: The cores that Ray reserves for each, and its default number of threads.
        start_timeout: The seconds to wait for room in the cluster, now or for a lost actor.
        **actor_options: Ray's other options, such as `resources` or `runtime_env`. By default the
            actors are spread over the nodes.
    """

    def __init__(
        self, count: int, *, num_cpus: float = 1, start_timeout: float = 600, **actor_options: Any
    ) -> None:
        if whole_number(count, "count") == 0:
            raise SpecError("count must be at least 1")
        if ours := sorted({"max_concurrency", "max_restarts", "name"} & actor_options.keys()):
            raise SpecError(f"infeed orders the calls and replaces actors; leave {ours[0]} out")
        self._options = {"scheduling_strategy": "SPREAD", **actor_options, "num_cpus": num_cpus}
        try:
            self._class = ray.remote(**self._options)(Actor)
        except (TypeError, ValueError) as error:
            raise SpecError(f"Ray refuses the actors' options: {error}") from None
        self._threads = max(math.ceil(num_cpus), 1)
        self._start_timeout = float(start_timeout)
        self._process = os.getpid()
        self._is_closed = False
        self._members = [Member(self._class, self._start_timeout) for _ in range(count)]
        self._connection = _connection()
        try:
            for member in self._members:
                while not member.has_started(timeout=0.05):
                    self._check_deadline(member)
                if member.failure:
                    raise Error(
                        "a Ray worker could not start; every node needs infeed and the same "
                        f"Python. Ray says: {member.failure}"
                    )
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        """The number of actors."""
        return len(self._members)

    def close(self) -> None:
        """Ends the actors. A loader that still needs them raises an error."""
        if self._process != os.getpid():
            return
        with CONNECTION_LOCK:
            if not self._is_closed:
                self._is_closed = True
                for member in self._members:
                    member.kill()

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Workers({len(self)}, num_cpus={self._options['num_cpus']})"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("Workers belong to one process and cannot be pickled; make new ones there")

    def _check_process(self) -> None:
        if self._process != os.getpid():
            raise SpecError(
                "these workers were started before a fork, which Ray does not survive; load in "
                "the process that made them"
            )

    def _check_usable(self) -> None:
        self._check_process()
        if self._is_closed:
            raise SpecError("the Ray workers were closed; keep them open while they are in use")
        # Without a connection, any call of Ray's would start a new cluster on this machine.
        if not ray.is_initialized() or _connection() != self._connection:
            raise SpecError("Ray was shut down, and the workers with it; make new ones")

    def _check_deadline(self, member: "Member") -> None:
        if time.monotonic() > member.deadline:
            raise Error(
                f"a Ray worker with {self._options} did not start in {self._start_timeout:g} "
                f"seconds, and the cluster has {ray.available_resources()} free; add nodes, ask "
                "for less, or raise start_timeout"
            )

    def _replace(self, index: int, lost: "Member") -> None:
        """Starts another actor, unless another user of the lost one already has."""
        with CONNECTION_LOCK:
            self._check_usable()
            if self._members[index] is lost:
                lost.kill()
                self._members[index] = Member(self._class, self._start_timeout)


class Member:
    """One actor, from before it has found room."""

    def __init__(self, actor_class: Any, start_timeout: float) -> None:
        self.actor = actor_class.remote()
        self.deadline = time.monotonic() + start_timeout
        self.failure: Exception | None = None
        self._start = self.actor.start.remote()

    def has_started(self, timeout: float = 0) -> bool:
        """Whether it runs, or has failed to."""
        if (start := self._start) is not None and ray.wait([start], timeout=timeout)[0]:
            try:
                ray.get(start)
            except ray.exceptions.RayError as error:
                self.failure = error
            self._start = None
        return self._start is None

    def kill(self) -> None:
        # The handle may be from a cluster that is gone.
        with contextlib.suppress(Exception):
            if ray.is_initialized():
                ray.kill(self.actor)


def _connection() -> tuple[str, str]:
    """Differs after `ray.shutdown` and another `ray.init`."""
    context = ray.get_runtime_context()
    return context.get_node_id(), context.get_job_id()


def checked(workers: object) -> Workers:
    """The argument `workers`."""
    if not isinstance(workers, Workers):
        raise SpecError(f"workers must be made by infeed.ray.Workers(...), not be {workers!r}")
    workers._check_usable()
    return workers
