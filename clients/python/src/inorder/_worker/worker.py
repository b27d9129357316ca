"""The worker as an application sees it, in its plain and its asyncio form."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from .._errors import InvalidError
from .dispatch import Flag, work
from .job import Job
from .outcome import Result
from .plan import Plan
from .signals import TERMINATION

Returns = TypeVar("Returns")


class Handlers(Generic[Returns]):
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def handler(self, handler: Callable[[Job], Returns]) -> Callable[[Job], Returns]:
        """Decorates the handler of a queue's messages, or of every step that has no other."""
        self._plan.add(None, handler)
        return handler

    def step(self, name: str) -> Callable[[Callable[[Job], Returns]], Callable[[Job], Returns]]:
        """Decorates the handler of one step. Steps with no handler are left to other workers."""
        if not (isinstance(name, str) and name):
            raise InvalidError('name the step, as in @worker.step("charge")')

        def decorate(handler: Callable[[Job], Returns]) -> Callable[[Job], Returns]:
            self._plan.add(name, handler)
            return handler

        return decorate


class Worker(Handlers[Result]):
    """Calls a handler, in a thread, for each delivery of a queue, workflow or subscription.

    A handler that returns completes its message, and one that raises abandons it. The worker renews
    locks while handlers run, and outlasts the loss of its sidecar, the quorum or its queue.
    """

    def run(self, *others: "Worker") -> None:
        """Works, beside any `others`, until SIGTERM or Ctrl-C. Then stops as `run_until` does."""
        with TERMINATION.listen() as stop:
            asyncio.run(_together([self, *others], stop))

    def run_until(self, stop: Flag) -> None:
        """Works until `stop` is set. Raises if it names an unknown queue or step at its start.

        On stopping, it releases what it has not started, lets running handlers finish, and settles
        their messages.
        """
        asyncio.run(work(self._plan, stop))


class AsyncWorker(Handlers[Awaitable[Result]]):
    """As `inorder.Worker`, with handlers that run as tasks. Cancelling it is a clean stop too."""

    async def run(self, *others: "AsyncWorker") -> None:
        """Works, beside any `others`, until SIGTERM or Ctrl-C. Then stops as `run_until` does."""
        with TERMINATION.listen() as stop:
            await _together([self, *others], stop)

    async def run_until(self, stop: Flag) -> None:
        """As `inorder.Worker.run_until`. It leaves signals to the application."""
        await work(self._plan, stop)


async def _together(workers: list[Worker] | list[AsyncWorker], stop: Flag) -> None:
    """When one worker ends, the others stop cleanly."""
    shared = _AnyEnded(stop)

    async def run(plan: Plan) -> BaseException | None:
        try:
            await work(plan, shared)
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            return error
        finally:
            shared.ended = True
        return None

    plans = [worker._plan for worker in workers]
    for error in await asyncio.gather(*map(run, plans), return_exceptions=True):
        if error is not None:
            raise error


class _AnyEnded:
    def __init__(self, stop: Flag) -> None:
        self._stop = stop
        self.ended = False

    def is_set(self) -> bool:
        return self.ended or self._stop.is_set()
