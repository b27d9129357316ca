"""The runbook's commands for stuck messages. The tests of each fault run its other sections."""

import re
from pathlib import Path

from harness import runbook
from harness.queueset import QueueSet


def test_every_block_of_the_runbook_is_run_by_a_test() -> None:
    source = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    used = set(re.findall(r'"([A-Z][a-z ]+)",\s+(\d)\b', source))
    blocks = {
        (heading, str(step))
        for heading, steps in runbook.sections().items()
        for step in range(1, len(steps) + 1)
        if heading
    }
    assert blocks and blocks <= used


def test_stuck_messages_are_found_and_freed(single: QueueSet) -> None:
    client = single.client()
    _, second, _ = client.send("ledger", ["first", "second", "third"], key="acct-7")
    where = {"QUEUE": "ledger", "KEY": "acct-7", "ID": second}

    client.settle(client.receive("ledger"), "abandon", error="bank is down", delay={"seconds": 600})
    assert "bank is down" in runbook.follow(single, "High retry rate", 1, **where)
    assert "acct-7" in runbook.follow(single, "Old message", 1, **where)
    runbook.follow(single, "High retry rate", 2, **where)
    assert client.list_queues().queues[1].paused
    runbook.follow(single, "High retry rate", 3, **where)
    runbook.follow(single, "Old message", 2, **{**where, "ID": second - 1})

    client.settle(client.receive("ledger"), "reject", error="no such account")
    assert "no such account" in runbook.follow(single, "Blocked key", 1, **where)
    runbook.follow(single, "Blocked key", 2, **where)
    (retried,) = client.receive("ledger")
    assert (retried.message.body, retried.attempt) == (b"first", 1)

    client.settle([retried], "reject", error="still no such account")
    runbook.follow(single, "Blocked key", 3, **where)
    assert "still no such account" in runbook.follow(single, "Dead letters", 1, **where)
    runbook.follow(single, "Dead letters", 2, **where)
    assert client.drain("ledger") == ["second", "third", "first"]


def test_a_message_is_taken_from_a_worker_that_hangs(single: QueueSet) -> None:
    client = single.client()
    first, _ = client.send("ledger", ["first", "second"], key="acct-7")
    client.receive("ledger")
    assert "held for" in runbook.follow(single, "Lock held too long", 1, QUEUE="ledger", ID=first)
    runbook.follow(single, "Lock held too long", 2, QUEUE="ledger", ID=first)
    assert client.drain("ledger") == ["first", "second"]


def test_status_shows_instances_at_a_renamed_step_until_they_are_moved(single: QueueSet) -> None:
    def name_the_step(name: str) -> None:
        steps = [{"name": name, "timeout": "1m"}]
        single.change(workflows=[{"name": "fulfil", "steps": steps}]).wait_ready()

    name_the_step("charge")
    client = single.client()
    client.send("fulfil", ["order"])
    name_the_step("bill")
    assert "charge" in single.wait_reason("Degraded", "StepRetired")

    assert "retired step" in runbook.follow(single, "Retired step", 1, WORKFLOW="fulfil")
    runbook.follow(single, "Retired step", 2, WORKFLOW="fulfil")
    single.wait_reason("Degraded", "Healthy")
    (moved,) = client.receive("fulfil")
    assert (moved.progress.step, moved.timeout.seconds) == ("bill", 60)
