"""Keeps an ordered producer from storing anything behind a message that failed.

A failure stops its line. Once the sender has seen it, the line is open to what is sent from then
on. Tickets number the `send` calls.
"""

import math
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from ._errors import Error
from .v1 import queue_pb2 as pb

# The line of every message, where there is only one or the queue's rule is not known.
ONLY_LINE = ""

Describe = Callable[[], Awaitable[pb.CountResponse]]


@dataclass(slots=True)
class Stop:
    ticket: int
    cause: Exception
    # The first ticket that may pass.
    until: float = math.inf


class Stops:
    """Senders only leave notes. The one pump reads them, once it knows what the lines are."""

    def __init__(self, describe: Describe | None) -> None:
        self._describe = describe
        self._queue = pb.CountResponse()
        self._notes: deque[Callable[[], None]] = deque()
        self._stops: dict[str, Stop] = {}
        self._rule_is_stale = False

    def failed(self, ticket: int, message: pb.Message, cause: Exception) -> None:
        self._rule_is_stale = self._rule_is_stale or not self._stops
        self._notes.append(partial(self._stop, ticket, message, cause))

    def seen(self, ticket: int, message: pb.Message, next_ticket: int) -> None:
        self._notes.append(partial(self._open, ticket, message, next_ticket))

    def resume(self, next_ticket: int) -> None:
        self._notes.append(partial(self._open_all, next_ticket))

    async def catch_up(self) -> None:
        if self._rule_is_stale and self._describe is not None:
            self._rule_is_stale = False
            try:
                self._queue = await self._describe()
            except Exception:
                self._queue = pb.CountResponse()
        while self._notes:
            # Taken off only once it has had its effect, for `is_clear` in another thread.
            self._notes[0]()
            self._notes.popleft()

    def forget_before(self, ticket: int) -> None:
        self._stops = {line: stop for line, stop in self._stops.items() if stop.until > ticket}

    def is_clear(self) -> bool:
        return not (self._notes or self._stops)

    def error_for(self, ticket: int, message: pb.Message) -> Exception | None:
        """Why the message may not be sent, as the same kind of error as its cause."""
        line = self._line(message)
        if line is None or (stop := self._stops.get(line)) is None or ticket >= stop.until:
            return None
        of_key = f" of key {line!r}" if line else ""
        text = f"not sent, because an earlier message{of_key} failed: {stop.cause}"
        cause = stop.cause
        return type(cause)(text, cause.reason) if isinstance(cause, Error) else Error(text)

    def _line(self, message: pb.Message) -> str | None:
        """None for a message that is in order with no other."""
        lines, order_by = self._queue.lines, self._queue.order_by
        if lines not in (pb.CountResponse.LINES_NONE, pb.CountResponse.LINES_PER_KEY):
            return ONLY_LINE
        return (order_by and message.properties.get(order_by)) or message.key or None

    def _stop(self, ticket: int, message: pb.Message, cause: Exception) -> None:
        if (line := self._line(message)) is not None:
            stop = self._stops.get(line)
            if stop is None or ticket >= stop.until:
                self._stops[line] = Stop(ticket, cause)

    def _open(self, ticket: int, message: pb.Message, next_ticket: int) -> None:
        line = self._line(message)
        # An old error that is looked at again says nothing of a newer one.
        if line is not None and (stop := self._stops.get(line)) and stop.ticket <= ticket:
            stop.until = min(stop.until, next_ticket)

    def _open_all(self, next_ticket: int) -> None:
        for stop in self._stops.values():
            stop.until = min(stop.until, next_ticket)
