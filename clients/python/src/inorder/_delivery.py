"""A locked message, and the settlements that end its lock."""

from collections.abc import Mapping
from datetime import datetime, timezone

from ._failure import error_text
from ._message import Message, Seconds, from_wire, seconds_of, to_bytes, wire_duration
from .v1 import queue_pb2 as pb


def completion(output: bytes | str, key_state: bytes | str | None, finish: bool) -> pb.Complete:
    state = None if key_state is None else to_bytes(key_state, "a key's state")
    return pb.Complete(output=to_bytes(output, "an output"), key_state=state, finish=finish)


class BaseDelivery:
    """What can be read of a locked message."""

    __slots__ = ("wire",)

    def __init__(self, wire: pb.Delivery) -> None:
        self.wire = wire

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} of {self.queue!r}, attempt {self.attempt}>"

    @property
    def queue(self) -> str:
        return self.wire.queue

    @property
    def id(self) -> int:
        return self.wire.id

    @property
    def message(self) -> Message:
        """A copy of the message, fit to be passed on: it has an `origin`, and no timers."""
        return from_wire(self.wire.message)

    @property
    def body(self) -> bytes:
        return self.wire.message.body

    @property
    def text(self) -> str:
        """The body as UTF-8."""
        return self.body.decode()

    @property
    def key(self) -> str:
        return self.wire.message.key

    @property
    def properties(self) -> Mapping[str, str]:
        # A protobuf map answers "" for a missing name, where a dict raises KeyError.
        return dict(self.wire.message.properties)

    @property
    def enqueue_time(self) -> datetime:
        return self.wire.enqueue_time.ToDatetime(timezone.utc)

    @property
    def attempt(self) -> int:
        """1 at first; one more after each failure or expired lock. Restarts with each step."""
        return self.wire.attempt

    @property
    def max_attempts(self) -> int:
        """The `attempt` that is the last. 0: unlimited."""
        return self.wire.max_attempts

    @property
    def timeout(self) -> float | None:
        """For how many seconds a handler may work on it. None: for ever."""
        return seconds_of(self.wire.timeout) if self.wire.HasField("timeout") else None

    @property
    def last_error(self) -> str:
        return self.wire.last_error

    @property
    def key_state(self) -> bytes:
        """What the key's last completion stored."""
        return self.wire.key_state

    @property
    def step(self) -> str:
        """The workflow step to run. Empty on a queue."""
        return self.wire.progress.step

    @property
    def failed_step(self) -> str:
        """In an `onFailure` step: where the instance failed or was cancelled."""
        return self.wire.progress.failed_step

    @property
    def failure(self) -> str:
        """In an `onFailure` step: why."""
        return self.wire.progress.failure

    def output(self, step: str) -> bytes | None:
        """What an earlier step of this instance returned."""
        return self.wire.progress.outputs.get(step)

    def notification(self, step: str) -> Message | None:
        """What an earlier `waitFor` step of this instance received."""
        wire = self.wire.progress.notifications.get(step)
        return None if wire is None else from_wire(wire)


class Delivery(BaseDelivery):
    """A locked message.

    The methods that return a `Settlement` only build it: pass it to `Client.settle`.
    """

    __slots__ = ()

    def complete(
        self,
        output: bytes | str = b"",
        *,
        key_state: bytes | str | None = None,
        finish: bool = False,
    ) -> pb.Settlement:
        return pb.Settlement(lock=self.wire.lock, complete=completion(output, key_state, finish))

    def abandon(self, error: BaseException | str, *, delay: Seconds | None = None) -> pb.Settlement:
        """Uses an attempt. The message returns after `delay`, or else the queue's backoff."""
        abandon = pb.Abandon(error=error_text(error), delay=wire_duration(delay))
        return pb.Settlement(lock=self.wire.lock, abandon=abandon)

    def release(self) -> pb.Settlement:
        """Puts the message back at the front, with no attempt used."""
        return pb.Settlement(lock=self.wire.lock, release=pb.Release())

    def reject(self, error: BaseException | str, *, dead_letter: bool = False) -> pb.Settlement:
        """Skips the attempts that remain. `dead_letter` holds even where the queue would block."""
        reject = pb.Reject(error=error_text(error), dead_letter=dead_letter)
        return pb.Settlement(lock=self.wire.lock, reject=reject)

    def renew(self, lock_duration: Seconds | None = None) -> pb.Settlement:
        """Extends the lock, by default by the duration that it was granted with."""
        renew = pb.Renew(lock_duration=wire_duration(lock_duration))
        return pb.Settlement(lock=self.wire.lock, renew=renew)
