"""What counts, and what is shown, when a handler's exception is wrapped or chained."""

import asyncio
import sys

import pytest

import inorder
from harness import DEADLINE
from inorder import Reject, Release, Retry, State
from inorder._failure import error_text
from inorder._worker.outcome import failed
from inorder.v1 import queue_pb2 as pb

if sys.version_info < (3, 11):
    from exceptiongroup import ExceptionGroup


def caused(error, cause):
    error.__cause__ = cause
    return error


def handling(error, context):
    error.__context__ = context
    return error


def group(*members):
    return ExceptionGroup("unhandled errors in a TaskGroup", members)


FULL = inorder.FullError("no room")


@pytest.mark.parametrize(
    ("error", "action", "text"),
    [
        (group(group(KeyError("k"))), "abandon", "KeyError: 'k'"),
        (group(OSError("a"), Reject("b")), "reject", "OSError: a; and b"),
        (group(Release("r"), OSError("a")), "abandon", "r; and OSError: a"),
        (group(FULL, Release()), "release", ""),
        (caused(OSError("a"), FULL), "release", ""),
        (caused(OSError("a"), group(Reject("b"))), "reject", "OSError: a; caused by b"),
        (caused(OSError("a"), KeyError("b")), "abandon", "OSError: a; caused by KeyError: 'b'"),
        (caused(Retry("a"), Reject("b")), "abandon", "a; caused by b"),
        (caused(Reject("it is late"), OSError("is late")), "reject", "it is late"),
        (handling(OSError("a"), Reject("b")), "abandon", "OSError: a; while handling b"),
        (caused(TimeoutError(), asyncio.CancelledError()), "abandon", "TimeoutError"),
        (Reject(group(OSError("a"))), "reject", "OSError: a"),
        (Retry(FULL), "abandon", "inorder._errors.FullError: no room"),
        (Reject("two\nlines: here "), "reject", "two\nlines: here "),
    ],
)
def test_the_real_cause_decides_and_is_shown(error, action, text):
    settlement = failed(pb.Delivery(), error)
    assert settlement.WhichOneof("action") == action
    assert settlement.abandon.error + settlement.reject.error == text


def test_no_wrapper_crowds_out_its_cause_and_no_cycle_hangs():
    cause = KeyError("the cause")
    wrapper = caused(OSError("€" * 9000), cause)
    cause.__cause__ = wrapper
    assert failed(pb.Delivery(), wrapper).abandon.error.endswith("KeyError: 'the cause'")
    assert len(error_text(group(*(OSError("x" * 999) for _ in range(999)))).encode()) <= 4096


@pytest.mark.skipif(sys.version_info < (3, 11), reason="TaskGroup is new in Python 3.11")
def test_an_outcome_counts_from_inside_a_task_group(client):
    worker, stop = inorder.aio.Client(client.address).worker("jobs"), asyncio.Event()

    async def later():
        raise Retry("the bank is closed", delay=3600)

    @worker.handler
    async def handle(job):
        stop.set()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(asyncio.sleep(DEADLINE))
            tasks.create_task(later())

    receipt = client.send("jobs", "")
    asyncio.run(worker.run_until(stop))
    entry = client.get("jobs", receipt.id)
    assert (entry.state, entry.last_error) == (State.STATE_DELAYED, "the bank is closed")
