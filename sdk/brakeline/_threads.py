"""Runs the SDK's blocking work for async callers, so that the logic exists once and belongs to no event loop.

The standard executor will not do: the application may have filled it, and exit waits for its threads.
"""

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import TypeVar

from brakeline.transport import MAX_CONNECTIONS

T = TypeVar("T")


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0

    def submit(self, job: Callable[[], None]) -> None:
        with self._lock:
            self._unfinished += 1
            if self._threads < min(self._unfinished, MAX_CONNECTIONS):
                threading.Thread(target=self._work, name="brakeline-check", daemon=True).start()
                self._threads += 1
        self._jobs.put(job)

    def _work(self) -> None:
        while True:
            self._jobs.get()()
            with self._lock:
                self._unfinished -= 1


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


async def off_loop(work: Callable[[], T], undo: Callable[[T], None] | None = None) -> T:
    """If the caller is cancelled the work still ends, and `undo` gets the result that nobody is waiting for."""
    import asyncio

    loop = asyncio.get_running_loop()
    done = loop.create_future()
    results: list[T] = []
    errors: list[BaseException] = []

    def abandon() -> None:
        while undo and results:
            undo(results.pop())

    def wake() -> None:
        if done.cancelled():
            abandon()
        else:
            done.set_result(None)

    def job() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        try:
            loop.call_soon_threadsafe(wake)
        except RuntimeError:  # The loop has closed.
            abandon()

    _pool.submit(job)
    try:
        await done
    except asyncio.CancelledError:
        if not done.cancelled():
            abandon()
        raise
    if errors:
        raise errors.pop()
    return results.pop()
