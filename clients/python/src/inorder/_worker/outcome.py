"""What a handler returns, and the settlements that its results and exceptions stand for."""

from .._delivery import Delivery, completion
from .._errors import is_trouble
from .._failure import Reject, Release, Retry, decisive
from .._message import Sendable, add_send, pass_on, to_wire
from ..v1 import queue_pb2 as pb


class Done:
    """Success, and what happens exactly once with it.

    Later steps of a workflow can read `output`, and `finish` skips them. `key_state` replaces the
    key's state, which its next message is delivered with; empty clears it.
    """

    def __init__(
        self,
        output: bytes | str = b"",
        *,
        key_state: bytes | str | None = None,
        finish: bool = False,
    ) -> None:
        self._complete = completion(output, key_state, finish)
        self._outgoing = pb.CommitRequest()

    def send(self, queue: str, message: Sendable) -> "Done":
        """Sends in the same commit as the completion. If there is no room, the commit waits."""
        add_send(self._outgoing, queue, message)
        return self

    def publish(self, notification: Sendable) -> "Done":
        """Publishes a notification in the same commit as the completion."""
        self._outgoing.notifications.append(to_wire(notification))
        return self


Result = Done | bytes | str | None
Outcome = tuple[pb.Settlement, pb.CommitRequest | None]
"""A settlement, and what is sent and published with it, if anything."""


def succeeded(wire: pb.Delivery, result: object) -> Outcome:
    lock = wire.lock
    if result is None:
        settlement = pb.Settlement(lock=lock)
        settlement.complete.SetInParent()
        return settlement, None
    if isinstance(result, bytes | str):
        return Delivery(wire).complete(result), None
    if isinstance(result, Done):
        outgoing = None
        if result._outgoing.ByteSize():
            # A copy, since a handler may return one `Done` many times.
            outgoing = pb.CommitRequest()
            outgoing.CopyFrom(result._outgoing)
            pass_on(wire, outgoing)
        return pb.Settlement(lock=lock, complete=result._complete), outgoing
    raise TypeError(f"a handler returns None, bytes, str or Done, not {type(result).__name__}")


def failed(wire: pb.Delivery, error: BaseException) -> pb.Settlement:
    delivery, cause = Delivery(wire), decisive(error)
    if isinstance(cause, Release) or is_trouble(cause):
        return delivery.release()
    if isinstance(cause, Reject):
        return delivery.reject(error, dead_letter=cause.dead_letter)
    return delivery.abandon(error, delay=cause.delay if isinstance(cause, Retry) else None)
