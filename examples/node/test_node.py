from pathlib import Path

import pytest

import inorder
from harness import DEADLINE, Cluster, program, until
from inorder import Message

HERE = Path(__file__).parent


@pytest.fixture
def dev(tmp_path):
    with Cluster(tmp_path, HERE / "queueset.yaml") as cluster:
        yield cluster.dev()


def test_it_retries_renews_outlasts_a_restart_and_stops_cleanly(dev):
    client = inorder.Client(dev.address)
    with program("node", HERE / "worker.js", address=dev.address) as worker:
        _, bad, _ = client.send_all("naps", [Message(body, key="a") for body in ("1", "x", "2")])
        until(lambda: client.count("naps").total == 0)
        assert '"x" is not a number' in client.get("naps", bad.id).last_error

        dev.kill()
        dev.start()
        # The first nap outlasts its lock, and the second must not start.
        _, kept = client.send_all("naps", [Message("4000", key="b"), Message("3", key="b")])
        assert [worker.stdout.readline().strip() for _ in range(6)] == [
            "start a 1, attempt 1",
            *(f"start a x, attempt {attempt}" for attempt in (1, 2, 3)),
            "start a 2, attempt 1",
            "start b 4000, attempt 1",
        ]
        worker.terminate()
        assert (worker.wait(DEADLINE), worker.stdout.read()) == (0, "")
    assert [(each.id, each.attempt) for each in client.receive("naps", 9)] == [(kept.id, 1)]


def test_it_keeps_to_the_timeout_and_resumes_when_its_queue_returns(dev, tmp_path):
    def apply(old: str, new: str) -> None:
        changed = tmp_path / "changed.yaml"
        changed.write_text((HERE / "queueset.yaml").read_text().replace(old, new))
        dev.cli("apply", "-f", changed)

    client = inorder.Client(dev.address)
    with program("node", HERE / "worker.js", address=dev.address) as worker:
        client.send("naps", Message("1", key="a"))
        until(lambda: client.count("naps").total == 0)
        apply("name: naps", "name: other")
        until(lambda: "naps" not in dev.cli("queues"))
        apply("timeout: 1m", "timeout: 1s")

        # Four hung naps take every slot, so the last message runs only if they are stopped.
        hung = client.send_all("naps", [Message("3600000", key=key) for key in "abcd"])
        client.send("naps", Message("1", key="a"))
        until(lambda: client.count("naps").total == 0)
        assert client.count("naps").dead == 4
        assert "timed out" in client.get("naps", hung[0].id).last_error.lower()
        worker.terminate()
        assert worker.wait(DEADLINE) == 0
