import pytest

import inorder
from inorder import Message


def test_a_commit_takes_effect_whole_and_not_before(client):
    client.send_all("keyed", [Message("1", key="k"), Message("2", key="k"), Message("3", key="k")])
    with client.transaction() as tx:
        first, second = tx.try_dequeue("keyed"), tx.try_dequeue("keyed")
        tx.enqueue("out", first.body + second.body)
        tx.publish(Message(properties={"to": "strict"}))
        tx.set_key_state(second, "two")
        assert tx.try_dequeue("out") is None
        (receipt,) = tx.commit()
        with pytest.raises(inorder.PreconditionError, match="has ended"):
            tx.enqueue("out", "late")
    assert client.get("out", receipt.id).message.body == b"12"
    assert client.count("strict").total == 1
    (third,) = client.receive("keyed")
    assert (third.text, third.key_state) == ("3", b"two")


@pytest.mark.parametrize(
    ("queue", "expected"),
    [
        ("keyed", ["a:1", "a:13", "a:13", "b:2", "b:24"]),
        ("strict", ["a:1", "a:123", "a:1234", "b:12", "b:1234"]),
    ],
)
def test_each_dequeue_sees_the_key_state_that_the_one_before_left(client, queue, expected):
    bodies = [("a", "1"), ("b", "2"), ("a", "3"), ("b", "4"), ("a", "")]
    client.send_all(queue, [Message(body, key=key) for key, body in bodies])
    states = []
    for count in 1, 4:
        with client.transaction() as tx:
            for _ in range(count):
                delivery = tx.try_dequeue(queue)
                state = (delivery.key_state + delivery.body).decode()
                states.append(f"{delivery.key}:{state}")
                tx.set_key_state(delivery, state)
            tx.commit()
    assert sorted(states) == expected


def test_it_takes_several_instances_of_a_workflow(client):
    client.send_all("parallel", [Message(key="a"), Message(key="b")])
    with client.transaction() as tx:
        assert [tx.try_dequeue("parallel").step for _ in range(2)] == ["one", "one"]
        tx.commit()
    deliveries = client.receive("parallel", max_messages=2)
    assert [delivery.step for delivery in deliveries] == ["two", "two"]


def test_leaving_with_no_commit_is_a_peek(client, caplog):
    client.send("jobs", "1")
    with client.transaction() as tx:
        tx.enqueue("out", tx.try_dequeue("jobs").body)
    assert "no commit()" in caplog.text
    with client.transaction() as tx:
        tx.try_dequeue("jobs")
        tx.abort()
    with pytest.raises(KeyboardInterrupt), client.transaction() as tx:
        tx.try_dequeue("jobs")
        raise KeyboardInterrupt
    assert client.receive("jobs")[0].attempt == 1
    assert client.count("out").total == 0


def test_an_exception_uses_an_attempt_so_poison_runs_out(client):
    receipt = client.send("jobs", "poison")
    for _ in range(3):
        with pytest.raises(ValueError), client.transaction() as tx:
            int(tx.try_dequeue("jobs").text)
    entry = client.get("jobs", receipt.id)
    assert entry.state == inorder.State.STATE_DEAD
    assert "ValueError: invalid literal" in entry.last_error


@pytest.mark.parametrize(
    ("target", "error", "attempt"),
    [("tiny", inorder.FullError, 1), ("nope", inorder.NotFoundError, 2)],
)
def test_a_refused_commit_uses_an_attempt_unless_it_only_lacked_room(
    client, target, error, attempt
):
    client.send("jobs", "1")
    with pytest.raises(error), client.transaction() as tx:
        tx.try_dequeue("jobs")
        for queue in "out", target, target, target:
            tx.enqueue(queue, "")
        tx.commit()
    (again,) = client.receive("jobs")
    assert (again.attempt, client.count("out").total) == (attempt, 0)
    assert ("the commit was refused" in again.last_error) == (attempt == 2)


def test_another_calls_lack_of_room_uses_no_attempt(client):
    client.send("jobs", "1")
    with pytest.raises(inorder.FullError), client.transaction() as tx:
        tx.try_dequeue("jobs")
        client.send_all("tiny", ["", "", ""])
    assert client.receive("jobs")[0].attempt == 1


def test_a_message_that_is_put_back_in_its_queue_is_no_duplicate(client):
    client.send("jobs", Message("1", dedup_id="d"))
    with client.transaction() as tx:
        tx.enqueue("jobs", tx.try_dequeue("jobs").message)
        assert not tx.commit()[0].duplicate
    assert client.count("jobs").total == 1


def test_a_commit_after_the_lock_expired_is_refused(client):
    client.send("jobs", "1")
    with client.transaction(lock_duration=1) as tx:
        tx.enqueue("out", tx.try_dequeue("jobs").body)
        assert client.receive("jobs", wait=60)
        with pytest.raises(inorder.LockLostError):
            tx.commit()
    assert client.count("out").total == 0


def test_ctrl_c_is_not_held_up_by_a_sidecar_that_has_gone(dev, client, caplog):
    caplog.set_level("DEBUG", "inorder")
    client.send("jobs", "1")
    with pytest.raises(KeyboardInterrupt), client.transaction() as tx:
        tx.try_dequeue("jobs")
        dev.kill()
        raise KeyboardInterrupt
    assert "left to expire" in caplog.text and "repeating" not in caplog.text
