import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import inorder
from harness import DEADLINE, free_address, run, until
from inorder import Message, _batching, _connection


def test_sends_are_batched_and_stored_in_order(client, monkeypatch):
    requests, new_id = [], _connection.new_request_id
    monkeypatch.setattr(_connection, "new_request_id", lambda: requests.append(1) or new_id())
    with client.producer("strict") as producer:
        sent = [producer.send(str(number)) for number in range(3000)]
    ids = [confirmation.result(0).id for confirmation in sent]
    assert ids == sorted(set(ids))
    assert len(requests) < 1000


def test_large_messages_are_split_into_requests_that_fit(client):
    with client.producer("jobs", ordered=False) as producer:
        for _ in range(12):
            producer.send(bytes(1 << 20))
    assert client.count("jobs").total == 12


def test_threads_can_share_a_publisher(client):
    publisher, message = client.publisher(), Message(properties={"to": "strict"})
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: publisher.send(message).result(DEADLINE), range(100)))
    assert len({receipt.id for (receipt,) in results}) == client.count("strict").total == 100


def test_a_message_with_no_key_fails_alone_and_a_flush_reports_it_once(client):
    producer = client.producer("keyed")
    sent = [producer.send(Message(key="" if number == 7 else "k")) for number in range(20)]
    with pytest.raises(inorder.InvalidError, match="key"):
        producer.flush()
    producer.flush()
    assert [number for number, each in enumerate(sent) if each.exception(0)] == [7]
    assert client.count("keyed").total == 19


def test_a_full_backlog_holds_the_sender_and_a_cancel_withdraws(client, relay, monkeypatch):
    monkeypatch.setattr(_batching, "BACKLOG_ITEMS", 2)
    relayed = inorder.Client(relay.address)
    relayed.connect()
    relay.losing = True
    with relayed.producer("strict") as producer, ThreadPoolExecutor(1) as pool:
        first = producer.send("first")
        until(lambda: client.count("strict").total)
        assert not first.cancel()
        assert producer.send("withdrawn").cancel()
        producer.send("second")
        held = pool.submit(producer.send, "third")
        client.count("strict")
        assert not held.done()
        relay.cut()
    stored = client.receive("strict", 9, max_per_key=9)
    assert [delivery.text for delivery in stored] == ["first", "second", "third"]


def test_an_outage_fails_everything_that_waits(monkeypatch):
    monkeypatch.setattr(_batching, "BACKLOG_ITEMS", 10)
    producer, sent = inorder.Client(free_address(), retry_window=1).producer("q"), []
    with pytest.raises(inorder.UnavailableError):
        for _ in range(1000):
            sent.append(producer.send(""))
    assert all(isinstance(each.exception(DEADLINE), inorder.UnavailableError) for each in sent)


@pytest.mark.parametrize(
    "script",
    [
        "fill(inorder.Client())",
        "with inorder.Client() as client: fill(client)",
        "async def main(): fill(inorder.aio.Client())\nasyncio.run(main())",
        "async def main():\n async with inorder.aio.Client() as client: fill(client)\n"
        "asyncio.run(main())",
    ],
    ids=["plain", "plain-closed", "asyncio", "asyncio-closed"],
)
def test_a_script_that_never_flushes_loses_nothing(client, script):
    fill = """import asyncio, inorder
def fill(client):
    producer = client.producer("jobs")
    for _ in range(2500): producer.send("")
"""
    run(sys.executable, "-c", fill + script, env=os.environ | {"INORDER_ADDR": client.address})
    assert client.count("jobs").total == 2500
