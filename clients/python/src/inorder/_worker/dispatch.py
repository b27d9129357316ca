"""A worker's loop: it starts runs, and picks the next call."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Protocol

from .._errors import Error, InvalidError
from .._limits import BATCH_ITEMS, batch_len
from .calls import Deliveries, WorkerCalls
from .lanes import Lanes
from .locks import TICK_SECONDS, Locks
from .plan import Plan
from .run import Report

# Enough to fill one Settle while another is on its way. More would only make batches smaller.
SETTLES_IN_FLIGHT = 2


class Flag(Protocol):
    """Such as a `threading.Event` or an `asyncio.Event`."""

    def is_set(self) -> bool: ...


async def work(plan: Plan, stop: Flag) -> None:
    """The first cancellation is a clean stop. A second leaves the locks to expire."""
    if not plan.handlers:
        raise InvalidError("the worker has no handler; give it one")
    dispatch = Dispatch(plan, stop)
    working = asyncio.create_task(dispatch.work())
    try:
        await asyncio.shield(working)
    except asyncio.CancelledError:
        dispatch.stop()
        await working
        raise
    if dispatch.lanes.exit is not None:
        raise dispatch.lanes.exit


@dataclass(slots=True)
class Call:
    # Empty for a poll.
    batch: list[Report]
    # How many runs its receive has room for.
    reserved: int


class Dispatch:
    def __init__(self, plan: Plan, stop: Flag) -> None:
        self._plan = plan
        self._stop = stop
        self._wake = asyncio.Event()
        self.lanes = Lanes(plan, self._wake)
        self._sidecar = WorkerCalls(plan)
        self._locks = Locks(plan.is_async)
        self._outbox = self._locks.outbox
        self._calls: dict[asyncio.Task[Deliveries], Call] = {}
        self._stopping = False
        self._error: Error | None = None

    async def work(self) -> None:
        self._tick()
        try:
            while True:
                self._wake.clear()
                self._advance()
                is_idle = not (self._locks.held or self._calls) and self.lanes.is_idle()
                if self._stopping and is_idle:
                    break
                await self._wake.wait()
        finally:
            self._timer.cancel()
            self.lanes.close()
            self._sidecar.stop()
            for task, call in self._calls.items():
                task.cancel()
                _end(call.batch)
            _end([*self._outbox, *self._locks.parked(), *self.lanes.take_reports()])
        if self._error is not None:
            raise self._error

    def stop(self) -> None:
        if not self._stopping:
            self._stopping = self.lanes.stopping = True
            self._sidecar.stop()
            self._locks.retry_all()
            self._wake.set()

    def _advance(self) -> None:
        """Starts whatever there is room for. A receive rides on a settlement when it can."""
        for task in [task for task in self._calls if task.done()]:
            self._answered(task, self._calls.pop(task))
        if self._stop.is_set() or self.lanes.exit is not None:
            self.stop()
        if self._stopping:
            self.lanes.release_unstarted()
        for report in self.lanes.take_reports():
            self._locks.take(report)
        if self._stopping:
            self._locks.release_parked()
        self.lanes.start()
        while self._outbox and self._may_settle():
            batch = self._next_batch()
            # Room made by a settlement that is still in the outbox is not free yet.
            room = 0 if self._outbox else self._room()
            receive = self._plan.request(room) if room else None
            self._begin(self._sidecar.settle(batch, receive), Call(batch, room))
        polling = any(not call.batch for call in self._calls.values())
        if not polling and not self._outbox and (room := self._room()):
            self._begin(self._sidecar.poll(self._plan.request(room)), Call([], room))

    def _begin(self, work: Coroutine[Any, Any, Deliveries], call: Call) -> None:
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self._wake.set())
        self._calls[task] = call

    def _may_settle(self) -> bool:
        """A run's settlements must apply in order, and calls in flight together may not."""
        heads = [call.batch[0] for call in self._calls.values() if call.batch]
        if self._plan.receive.max_per_key > 1:
            return not heads
        settles = sum(head.outgoing is None for head in heads)
        return self._outbox[0].outgoing is not None or settles < SETTLES_IN_FLIGHT

    def _next_batch(self) -> list[Report]:
        plain = takewhile(lambda report: not report.goes_alone(), self._outbox)
        count = batch_len(report.settlement.ByteSize() for report in plain)
        return [self._outbox.popleft() for _ in range(max(count, 1))]

    def _room(self) -> int:
        taken = self._locks.room_taken() + sum(call.reserved for call in self._calls.values())
        room = self._plan.concurrency + self._plan.prefetch - taken
        return 0 if self._stopping else max(0, min(room, BATCH_ITEMS))

    def _answered(self, task: "asyncio.Task[Deliveries]", call: Call) -> None:
        try:
            deliveries = task.result()
        except Error as error:
            self._error = self._error or error
            self.stop()
            _end(call.batch)
            if error.is_transient:
                # Each batch would wait out the retry window again.
                _end(list(self._outbox))
                self._outbox.clear()
        else:
            self._locks.answered(call.batch)
            self.lanes.unstarted.extend(self._locks.hold(deliveries))

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick)
        self._wake.set()
        self._locks.tick()


def _end(reports: list[Report]) -> None:
    for report in reports:
        report.end()
