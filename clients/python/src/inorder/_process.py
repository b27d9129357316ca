"""This process: the name on its locks, and what a fork does to its calls.

gRPC may hang or crash in a child that is forked amid a call, so forks and calls take turns. A fork
waits for short calls, and interrupts long polls, which are then repeated.
"""

import os
import secrets
import socket
import threading
import time
from typing import Any

import grpc

from ._limits import cut

# Leaves room, in the 256 bytes of a consumer's name, for what tells processes apart.
HOST_BYTES = 200
# How long a fork waits for the calls in flight.
QUIET_SECONDS = 2.0
FORK_VARIABLE = "GRPC_ENABLE_FORK_SUPPORT"


class Turn:
    """One call's time inside gRPC, as a `with` block."""

    def __init__(self, is_poll: bool) -> None:
        self.is_poll = is_poll
        self.call: grpc.Future[Any] | None = None
        self._process = _current

    def __enter__(self) -> "Turn":
        with self._process.door:
            self._process.turns.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        if self.call is None:
            self._process.turns.discard(self)

    def last_until_done(self, call: "grpc.Future[Any]") -> None:
        """Whoever awaits the call may be the one that forks, so the call itself ends the turn."""
        self.call = call
        call.add_done_callback(lambda _: self._process.turns.discard(self))


class Process:
    """A forked child has a new one, so comparing with `current()` tells what was inherited."""

    def __init__(self, obstacle: str = "") -> None:
        host = cut(os.environ.get("POD_NAME") or socket.gethostname(), HOST_BYTES)
        # A restarted container has the same pid, and must not be taken for the one that died.
        self.consumer = f"{host}/{os.getpid()}-{secrets.token_hex(2)}"
        # Why gRPC cannot be used here.
        self.obstacle = obstacle
        self.has_dialled = False
        self.door = threading.RLock()
        self.turns: set[Turn] = set()

    def before_fork(self) -> None:
        self.door.acquire()
        end = time.monotonic() + QUIET_SECONDS
        while self.turns and time.monotonic() < end:
            for turn in list(self.turns):
                if turn.is_poll and turn.call is not None:
                    turn.call.cancel()
            time.sleep(0.001)

    def child(self) -> "Process":
        is_off = os.environ.get(FORK_VARIABLE, "").lower() in ("0", "f", "false", "n", "no")
        if self.has_dialled and is_off:
            return Process(f"{FORK_VARIABLE} is off; unset it")
        if self.turns:
            return Process("it was forked amid a call that the sidecar had not answered")
        return Process(self.obstacle)


_current = Process()


def current() -> Process:
    return _current


def _become_child() -> None:
    global _current
    _current = _current.child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _current.before_fork(),
        after_in_parent=lambda: _current.door.release(),
        after_in_child=_become_child,
    )
