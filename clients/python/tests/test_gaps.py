"""An ordered producer stores nothing behind a failed message until its sender has seen that."""

import asyncio
from concurrent.futures import wait

import pytest

import inorder
from harness import DEADLINE, until
from inorder import Message

LARGE = "deposit".ljust(200_000)


@pytest.fixture(autouse=True)
def queues(dev):
    small = {"maxSize": "100Ki"}
    dev.declare(
        queues=[
            {"name": "keyed", "order": "PerKey", **small},
            {"name": "accounts", "orderBy": "account", **small},
            {"name": "strict", "order": "Strict", "filter": {"to": "strict"}, **small},
            {"name": "jobs", **small},
        ]
    )


def stored(client, queue):
    return sorted(delivery.text for delivery in client.receive(queue, 99, max_per_key=99))


def of(key, body):
    return Message(body, key=key)


@pytest.mark.parametrize(
    ("queue", "make", "expected"),
    [
        ("keyed", of, ["open", "other"]),
        ("jobs", of, ["open", "other"]),
        ("strict", of, ["open"]),
        (
            "accounts",
            lambda key, body: Message(body, key=body[:9], properties={"account": key}),
            ["open", "other"],
        ),
    ],
)
def test_a_refusal_stops_its_line_within_a_batch(client, queue, make, expected):
    async def produce():
        producer = inorder.aio.Client(client.address).producer(queue)
        bodies = [("a", "open"), ("a", LARGE), ("a", "withdraw"), ("b", "other"), ("a", "close")]
        sent = [producer.send(make(key, body)) for key, body in bodies]
        return await asyncio.gather(*sent, return_exceptions=True)

    behind = asyncio.run(produce())[2]
    assert isinstance(behind, inorder.FullError) and behind.reason == "QUEUE_FULL"
    assert "not sent, because an earlier message" in str(behind)
    assert stored(client, queue) == expected


def test_a_publisher_is_one_line_and_an_unordered_producer_has_none(client):
    publisher, unordered = client.publisher(), client.producer("jobs", ordered=False)
    for key, body in ("a", "open"), ("a", LARGE), ("b", "withdraw"):
        wait([publisher.send(Message(body, key=key, properties={"to": "strict"}))])
        wait([unordered.send(of("a", body))])
    assert (stored(client, "strict"), stored(client, "jobs")) == (["open"], ["open", "withdraw"])


@pytest.mark.parametrize("way", ["result", "exception", "behind", "flush", "resume"])
def test_a_line_stays_stopped_until_the_sender_deals_with_it(client, way):
    producer, logged = client.producer("keyed"), []
    refused = producer.send(of("a", LARGE))
    refused.add_done_callback(lambda future: logged.append(future.exception()))
    until(lambda: logged)
    wait([behind := producer.send(of("a", "too early"))])
    if way == "exception":
        assert refused.exception()
    elif way == "resume":
        producer.resume()
    else:
        with pytest.raises(inorder.FullError):
            {"result": refused.result, "behind": behind.result, "flush": producer.flush}[way]()
    producer.send(of("a", "again")).result(DEADLINE)
    assert stored(client, "keyed") == ["again"]


def test_an_error_opens_only_its_own_line_and_only_once(client):
    producer = client.producer("keyed")
    first, behind = producer.send(of("a", LARGE)), producer.send(of("a", "behind"))
    wait([first, behind, producer.send(of("b", LARGE))])
    assert first.exception()
    wait([producer.send(of("a", LARGE))])
    assert behind.exception()
    wait([producer.send(of("a", "no")), producer.send(of("b", "no"))])
    assert stored(client, "keyed") == []


def test_an_asyncio_sender_deals_with_an_error_by_awaiting_it(client):
    async def produce():
        producer, logged = inorder.aio.Client(client.address).producer("keyed"), asyncio.Event()
        refused = producer.send(of("a", LARGE))
        refused.add_done_callback(lambda future: future.exception() and logged.set())
        await logged.wait()
        unsent = producer.send(of("a", "sent before the error was seen"))
        with pytest.raises(inorder.FullError):
            await refused
        await producer.send(of("a", "awaited"))
        assert isinstance(unsent.exception(), inorder.FullError)
        for name, watch in ("gathered", asyncio.gather), ("timed", wait_for):
            with pytest.raises(inorder.FullError):
                await watch(producer.send(of("a", LARGE)))
            await producer.send(of("a", name))

    def wait_for(future):
        return asyncio.wait_for(future, DEADLINE)

    asyncio.run(produce())
    assert stored(client, "keyed") == ["awaited", "gathered", "timed"]


def test_an_outage_stops_the_lines_that_it_struck(dev, client):
    impatient = inorder.Client(dev.address, retry_window=0)
    producer = impatient.producer("keyed")
    dev.kill()
    wait([lost := producer.send(of("a", "open"))])
    dev.start()
    until(lambda: dev.probe("readyz"))
    dev.declare(queues=[{"name": "keyed", "order": "PerKey"}])
    until(lambda: wait([probe := impatient.publisher().send("")]) and not probe.exception())
    wait([producer.send(of("a", "withdraw")), producer.send(of("b", "other"))])
    assert isinstance(lost.exception(), inorder.UnavailableError)
    producer.send(of("a", "open")).result(DEADLINE)
    assert stored(client, "keyed") == ["open", "other"]
