"""A delivery that a handler sends on is no repeat, and leaves its timers behind."""

from dataclasses import replace

import pytest

from harness import DEADLINE, drained
from inorder import Done, Message, State


@pytest.mark.parametrize(
    "again",
    [
        lambda message: replace(message, delay=0.05),
        lambda message: replace(message, body=b"changed", properties={"a": "b"}),
        lambda message: Message("built anew", dedup_id=message.dedup_id),
    ],
    ids=["delayed", "changed", "rebuilt"],
)
def test_a_message_that_a_handler_sends_to_its_own_queue_comes_back(client, working, again):
    seen = []

    def handler(job):
        seen.append(job.id)
        return Done().send("jobs", again(job.message)) if len(seen) < 3 else None

    client.send("jobs", Message("first", dedup_id="d"))
    with working(client.address, "jobs", handler):
        drained(client, "jobs")
    assert len(set(seen)) == 3
    assert client.send("jobs", Message(dedup_id="d")).duplicate


def test_a_plain_send_passes_a_delivery_on_too(client):
    client.send("jobs", Message(dedup_id="d"))
    message = client.receive("jobs")[0].message
    message.body = b"changed"
    assert not client.send("jobs", message).duplicate


def test_timers_belong_to_one_send(client):
    client.send("jobs", Message(delay=0.05, ttl=3600))
    (delivery,) = client.receive("jobs", wait=DEADLINE)
    # As release 0.1 delivers it.
    delivery.wire.message.delay.seconds = delivery.wire.message.ttl.seconds = 3600
    entry = client.get("out", client.send("out", delivery.message).id)
    assert entry.state == State.STATE_READY and not entry.message.HasField("ttl")
