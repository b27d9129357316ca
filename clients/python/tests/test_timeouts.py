"""Handlers that take too long, and event loops that stand still."""

import asyncio
import sys
import threading
import time

import pytest

import inorder
from harness import DEADLINE, drained, program, until
from inorder import Done, Interrupt, Message, State
from inorder._worker import timeouts


@pytest.fixture
def timed(dev):
    queue = {"name": "timed", "order": "PerKey", "timeout": "2s", "maxAttempts": 1}
    dev.declare(queues=[queue | {"onExhausted": "DeadLetter"}, {"name": "tiny", "maxMessages": 1}])
    return "timed"


def test_a_hung_handler_frees_its_key_and_its_place(client, working, timed):
    heard, end = [], threading.Event()

    def handler(job):
        if job.text == "hung":
            heard.append((job.timeout, job.wait_for_interrupt(DEADLINE)))
            end.wait(DEADLINE)

    hung, _ = client.send_all(timed, [Message("hung", key="k"), Message("next", key="k")])
    with working(client.address, timed, handler):
        drained(client, timed)
        end.set()
    entry = client.get(timed, hung.id)
    assert (entry.state, heard) == (State.STATE_DEAD, [(2, Interrupt.TIMED_OUT)])
    assert "timed out" in entry.last_error


def test_an_asyncio_handler_is_cancelled_and_its_late_result_is_void(client, timed):
    worker, stop = inorder.aio.Client(client.address).worker(timed), asyncio.Event()

    @worker.handler
    async def handle(job):
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            stop.set()

    receipt = client.send(timed, Message(key="k"))
    asyncio.run(worker.run_until(stop))
    assert "timed out" in client.get(timed, receipt.id).last_error


@pytest.mark.parametrize("keys", ["abcd", "aaaa"], ids=["prefetched", "run"])
def test_waiting_for_a_handler_is_not_work(client, working, timed, keys):
    client.send_all(timed, [Message(key=key) for key in keys])
    with working(client.address, timed, lambda job: time.sleep(0.8), prefetch=9, max_per_key=9):
        drained(client, timed)
    assert client.count(timed).dead == 0


def test_waiting_for_room_is_not_work(client, working, timed):
    filler, receipt = client.send("tiny", ""), client.send(timed, Message(key="k"))
    with working(client.address, timed, lambda job: Done().send("tiny", "")):
        assert client.wait_for(timed, receipt.id, 3).state == State.STATE_LOCKED
        client.cancel("tiny", filler.id)
        drained(client, timed)
    assert (client.count(timed).dead, client.count("tiny").total) == (0, 1)


def test_too_many_stuck_threads_end_the_worker_with_their_number(client, timed, monkeypatch):
    monkeypatch.setattr(timeouts, "STUCK_MAX", 0)
    worker, end = client.worker(timed, concurrency=2), threading.Event()
    worker.handler(lambda job: end.wait(DEADLINE))
    client.send_all(timed, [Message(key=key) for key in "ab"])
    with pytest.raises(inorder.Error, match="2 handlers timed out and never returned"):
        worker.run_until(threading.Event())
    end.set()


def test_a_stuck_thread_does_not_keep_the_process_from_ending(client, timed):
    script = """import threading, inorder
worker = inorder.Client().worker("timed")
worker.handler(lambda job: print("started") or threading.Event().wait())
worker.run()"""
    client.send(timed, Message(key="k"))
    with program(sys.executable, "-c", script, address=client.address) as worker:
        assert worker.stdout.readline() == "started\n"
        worker.terminate()
        assert worker.wait(DEADLINE) == 0


def test_a_blocked_event_loop_is_named_as_the_cause_of_a_lost_lock(client, caplog):
    worker = inorder.aio.Client(client.address).worker("jobs", lock_duration=1)
    stop = asyncio.Event()

    @worker.handler
    async def handle(job):
        until(lambda: client.count("jobs").ready)
        stop.set()

    receipt = client.send("jobs", "")
    asyncio.run(worker.run_until(stop))
    assert f"message {receipt.id} lost its lock, because the event loop was blocked" in caplog.text
