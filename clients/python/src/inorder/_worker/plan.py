"""A worker's settings and handlers."""

import inspect
from collections.abc import Callable
from typing import Any

from .. import _process
from .._connection import Connection
from .._errors import InvalidError
from .._limits import BATCH_ITEMS
from .._message import Seconds, wire_duration
from .._runtime import ASYNCIO
from ..v1 import queue_pb2 as pb
from .job import Job

Handler = Callable[[Job], Any]


class Plan:
    def __init__(
        self,
        connection: Connection,
        queue: str,
        concurrency: int,
        prefetch: int,
        max_per_key: int,
        lock_duration: Seconds | None,
        consumer: str,
        wait_for_queue: bool,
    ) -> None:
        if concurrency < 1 or max_per_key < 1 or prefetch < 0:
            raise InvalidError("concurrency and max_per_key must be at least 1, and prefetch 0")
        self.connection = connection
        self.is_async = connection.runtime is ASYNCIO
        self.concurrency = concurrency
        self.prefetch = prefetch
        self.wait_for_queue = wait_for_queue
        # Every receive is this one with a count.
        self.receive = pb.ReceiveRequest(
            queue=queue,
            max_per_key=max_per_key,
            lock_duration=wire_duration(lock_duration),
            consumer=consumer,
        )
        # By step. The one under None takes all that have no other.
        self.handlers: dict[str | None, Handler] = {}

    def add(self, step: str | None, handler: Handler) -> None:
        if step in self.handlers:
            raise InvalidError(f"the worker already has a handler for {step or 'every message'!r}")
        if _is_async(handler) != self.is_async:
            raise InvalidError(
                "a handler of inorder.aio must be an `async def`; for others use inorder.Client"
                if self.is_async
                else "an `async def` handler needs the worker of inorder.aio.Client"
            )
        self.handlers[step] = handler

    def request(self, runs: int) -> pb.ReceiveRequest:
        """Asks for this many runs."""
        max_messages = min(runs * self.receive.max_per_key, BATCH_ITEMS)
        request = pb.ReceiveRequest(max_messages=max_messages, max_keys=runs)
        request.MergeFrom(self.receive)
        request.consumer = request.consumer or _process.current().consumer
        if None not in self.handlers:
            request.steps.extend(filter(None, self.handlers))
        return request


def _is_async(handler: Handler) -> bool:
    return any(map(inspect.iscoroutinefunction, [handler, type(handler).__call__]))
