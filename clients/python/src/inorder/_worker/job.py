"""What a handler is given."""

import asyncio
import enum
import math
import time

from .._delivery import BaseDelivery
from .._message import Seconds, seconds
from ..v1 import queue_pb2 as pb
from .run import Run

# Word of an interrupt comes only with a renewal, so looking this often is soon enough.
WATCH_SECONDS = 0.05


class Interrupt(enum.Enum):
    """Why a handler may stop early. Only a timeout stops one, and only an asyncio one."""

    LOCK_LOST = "lock lost"
    """The lock is lost, or ran out unrenewed. Another worker may have the message."""
    CANCELLED = "cancelled"
    """Someone called `cancel`. Raise to let that take effect, or return to finish regardless."""
    TIMED_OUT = "timed out"
    """It has worked for the job's `timeout`. The attempt has failed, whatever it returns."""


# Not a `Delivery`: a handler that built a rejection and dropped it would complete the message.
class Job(BaseDelivery):
    """A locked message, and word of whether to go on with it.

    The worker settles it, by what the handler returns or raises.
    """

    __slots__ = ("_deadline", "_run")

    def __init__(self, wire: pb.Delivery, run: Run) -> None:
        self.wire = wire
        self._run = run
        self._deadline = math.inf

    @property
    def interrupt(self) -> Interrupt | None:
        """The worker learns of a lost lock or a cancel at a renewal, so within five seconds."""
        if self._deadline != math.inf and time.monotonic() >= self._deadline:
            return Interrupt.TIMED_OUT
        if self._run.lost:
            return Interrupt.LOCK_LOST
        return Interrupt.CANCELLED if self._run.cancelled_id == self.wire.id else None

    def wait_for_interrupt(self, timeout: Seconds = math.inf) -> Interrupt | None:
        """For a plain handler: a sleep that an interrupt cuts short."""
        end = time.monotonic() + seconds(timeout)
        while self.interrupt is None and (left := end - time.monotonic()) > 0:
            time.sleep(min(left, WATCH_SECONDS))
        return self.interrupt

    async def interrupted(self) -> Interrupt:
        """For an asyncio handler: returns once there is an interrupt."""
        while (interrupt := self.interrupt) is None:
            await asyncio.sleep(WATCH_SECONDS)
        return interrupt
