"""Calls a handler beside its lane, so that the lane can go on if the handler does not return."""

import asyncio
import concurrent.futures
import contextvars
import queue
import threading
import time
from collections.abc import Callable
from functools import partial

from .._connection import log
from .._errors import Error
from .._runtime import Future
from .job import Job
from .plan import Handler

# For a handler that has timed out to end, before its lane starts another beside it.
GRACE_SECONDS = 1.0
# Beyond the worker's concurrency. Each may hold a thread and a connection for good.
STUCK_MAX = 64


class TimedOutError(Exception):
    def __init__(self, job: Job, timeout: float, ended: Future) -> None:
        super().__init__(f"timed out after {timeout:g} s")
        self.job = job
        # Rounded up, so that the sidecar finds it no less than the timeout.
        self.worked = timeout + 0.001
        self.ended = ended


class Helper:
    """A thread that is used again, as thread-local connections need. No exit waits for it."""

    def __init__(self) -> None:
        self.work: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="inorder-handler", daemon=True).start()

    def _serve(self) -> None:
        while work := self.work.get():
            work()


class Timeouts:
    def __init__(self, concurrency: int) -> None:
        self._stuck_max = concurrency + STUCK_MAX
        self._stuck: set[Future] = set()
        self._idle: list[Helper] = []

    async def call(self, handler: Handler, job: Job, is_async: bool) -> object:
        timeout = job.timeout or 0.0
        job._deadline = time.monotonic() + timeout
        ended: Future
        if is_async:
            ended = await self._in_task(handler, job, timeout)
        else:
            ended = self._in_thread(handler, job, timeout)
        # A handler that returns because it was told of the timeout has not finished its work.
        if not ended.done() or time.monotonic() >= job._deadline:
            raise TimedOutError(job, timeout, ended)
        result, error = ended.result()
        if error is not None:
            raise error
        return result

    async def write_off(self, overrun: TimedOutError) -> Error | None:
        """Returns what ends the worker, once too many handlers are stuck."""
        ended = overrun.ended
        if isinstance(ended, asyncio.Future):
            await asyncio.wait([ended], timeout=GRACE_SECONDS)
        else:
            concurrent.futures.wait([ended], GRACE_SECONDS)
        if ended.done():
            return None
        self._stuck.add(ended)
        ended.add_done_callback(self._stuck.discard)
        count = len(self._stuck)
        log.error(
            "the handler of %r has not stopped, and is left running; %d are", overrun.job, count
        )
        if count < self._stuck_max:
            return None
        return Error(f"{count} handlers timed out and never returned; restart the process")

    def close(self) -> None:
        while self._idle:
            self._idle.pop().work.put(None)

    async def _in_task(self, handler: Handler, job: Job, timeout: float) -> Future:
        async def call() -> tuple[object, BaseException | None]:
            try:
                return await handler(job), None
            except BaseException as error:
                return None, error

        task = asyncio.create_task(call())
        try:
            await asyncio.wait([task], timeout=timeout)
        finally:
            task.cancel()
        return task

    def _in_thread(self, handler: Handler, job: Job, timeout: float) -> Future:
        ended: concurrent.futures.Future[object] = concurrent.futures.Future()

        def call() -> None:
            try:
                ended.set_result((handler(job), None))
            except BaseException as error:
                ended.set_result((None, error))

        try:
            helper = self._idle.pop()
        except IndexError:
            helper = Helper()
        helper.work.put(partial(contextvars.copy_context().run, call))
        if concurrent.futures.wait([ended], timeout).done:
            self._idle.append(helper)
        else:
            helper.work.put(None)
        return ended
