"""The package's one thread pool.

`ThreadPoolExecutor` will not do. The interpreter's exit waits for its threads, and so for a user's
function that hangs, and Ctrl-C can leave the lock of one of its futures held.
"""

import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")
_Result = TypeVar("_Result")

_POLL_SECONDS = 0.02
"""How soon a wait notices that the pool was closed."""

_JOIN_SECONDS = 0.5
"""How long closing waits for a user's function, which nothing can interrupt."""


class Closed(Exception):
    """The pool was closed before the work was done."""


class Task(Generic[_Result]):
    """A call, and in time its result or its exception."""

    def __init__(self, function: Callable[[], _Result], closed: threading.Event) -> None:
        self._function = function
        self._closed = closed
        self._outcome: tuple[Any, BaseException | None] | None = None
        self._running = threading.Lock()
        self._running.acquire()

    def run(self) -> None:
        """Makes the call, on one of the pool's threads."""
        try:
            self._outcome = self._function(), None
        except BaseException as error:
            self._outcome = None, error
        del self._function
        self._running.release()

    def result(self) -> _Result:
        """Waits for the call. After Ctrl-C, or a success, it may be asked again."""
        while self._outcome is None:
            if self._closed.is_set():
                raise Closed
            self._running.acquire(timeout=_POLL_SECONDS)
        result: _Result = self._outcome[0]
        if error := self._outcome[1]:
            raise error
        return result


class ThreadPool:
    """Daemon threads that start tasks in order, until the pool is closed or dropped."""

    def __init__(self, threads: int, name: str) -> None:
        self._closed = threading.Event()
        self._queue: queue.SimpleQueue[Task[Any] | None] = queue.SimpleQueue()
        self._stop = weakref.finalize(self, _stop, self._queue, self._closed)
        self._stop.atexit = False
        arguments = self._queue, self._closed
        self._threads = [
            threading.Thread(target=_work, args=arguments, name=f"infeed-{name}", daemon=True)
            for _ in range(threads)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, function: Callable[[], _Result], tasks: list[Task[_Result]]) -> None:
        """Starts a call and appends its task to `tasks`. Ctrl-C cannot part the two."""
        task = Task(function, self._closed)
        tasks += [task]  # Python handles signals after a call, such as `append`.
        self._queue.put(task)

    def map(self, function: Callable[[_T], _Result], items: Iterable[_T]) -> Iterator[_Result]:
        """The results in order. A pool of no threads makes the calls on this one."""
        tasks: list[Task[_Result]] = []
        for item in items:
            if self._closed.is_set():
                raise Closed
            if not self._threads:
                yield function(item)
                continue
            self.submit(lambda item=item: function(item), tasks)  # type: ignore[misc]
            # Few results wait at a time, since each is a copy of a part of the batch.
            if len(tasks) == 2 * len(self._threads):
                yield tasks.pop(0).result()
        while tasks:
            yield tasks.pop(0).result()

    def stop(self) -> None:
        """Starts no more tasks, and ends every wait for one."""
        self._stop()


def close(*pools: ThreadPool) -> None:
    """Stops pools, and gives the calls that are running a moment to end."""
    for pool in pools:
        pool.stop()
    deadline = time.monotonic() + _JOIN_SECONDS
    for pool in pools:
        for thread in pool._threads:
            if thread is not threading.current_thread():
                thread.join(max(deadline - time.monotonic(), 0))


def _work(tasks: "queue.SimpleQueue[Task[Any] | None]", closed: threading.Event) -> None:
    while (task := tasks.get()) and not closed.is_set():
        task.run()
        del task
    tasks.put(None)  # For the next thread.


def _stop(tasks: "queue.SimpleQueue[Task[Any] | None]", closed: threading.Event) -> None:
    closed.set()
    tasks.put(None)
