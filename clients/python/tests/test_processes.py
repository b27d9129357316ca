"""Forks, and workers that are killed."""

import os
import signal
import socket
import subprocess
import sys

import pytest

from harness import DEADLINE, run, until
from inorder import State

FORK = """
import asyncio, concurrent.futures, os, signal, sys, threading, inorder

def in_child(work):
    if os.fork() == 0:
        signal.alarm(60)
        try:
            work()
        except inorder.Error as error:
            print(error, flush=True)
        os._exit(0)
    assert os.wait()[1] == 0

client = inorder.Client()
client.connect()
"""


def script(client, text, **env):
    env = os.environ | {"INORDER_ADDR": client.address} | env
    return run(sys.executable, "-c", FORK + text, env=env)


def test_a_child_sends_its_own_messages_with_what_it_inherited(client):
    text = """
producer, aio = client.producer("jobs"), inorder.aio.Client()
pool = concurrent.futures.ThreadPoolExecutor()
polls = [
    pool.submit(client.receive, "out", wait=120),
    pool.submit(asyncio.run, aio.receive("out", wait=120)),
]

def child():
    producer.send("child").result()
    producer.flush()
    client.send("jobs", "child")
    asyncio.run(aio.send("jobs", "child"))
    client.close()

for _ in range(5):
    for _ in range(1500):
        producer.send("parent")
    in_child(child)
producer.flush()
client.send_all("out", ["1", "2"])
print(*sorted(poll.result()[0].text for poll in polls))
"""
    assert script(client, text) == "1 2\n"
    assert client.count("jobs").total == 5 * 1503


@pytest.mark.parametrize(
    ("text", "env", "cause"),
    [
        ("own = inorder.Client(channel=client.channel); in_child(own.connect)", {}, "new client"),
        ("in_child(client.connect)", {"GRPC_ENABLE_FORK_SUPPORT": "0"}, "FORK_SUPPORT is off"),
        (
            "inorder._process.QUIET_SECONDS = 0\n"
            "with inorder._process.Turn(False): in_child(client.connect)",
            {},
            "forked amid a call",
        ),
        (
            "in_child(inorder._runtime.THREADS.confirmation().result)",
            {},
            "only the process that forked",
        ),
    ],
    ids=["own-channel", "fork-support-off", "amid-a-call", "parents-future"],
)
def test_what_cannot_work_in_a_child_fails_at_once(client, text, env, cause):
    assert cause in script(client, text, **env)


def test_each_process_has_its_own_name_on_its_locks(client):
    text = """
worker, stop = client.worker("jobs"), threading.Event()
worker.handler(lambda job: print(client.get("jobs", job.id).consumer, flush=True) or stop.set())

def work():
    stop.clear()
    client.send("jobs", "")
    worker.run_until(stop)

work(), in_child(work), in_child(work), work()
"""
    first, *children, last = script(client, text, POD_NAME="").split()
    assert first == last and len({first, *children}) == 3
    assert first.startswith(socket.gethostname() + "/")


def test_only_the_message_that_kills_its_worker_is_given_up(client):
    text = """import os, signal, inorder
worker = inorder.Client().worker("jobs", prefetch=20, lock_duration=1)

@worker.handler
def handle(job):
    if job.text == "culprit":
        os.kill(os.getpid(), signal.SIGKILL)
    return inorder.Done().send("out", job.body)

worker.run()"""
    culprit, *_ = client.send_all("jobs", ["culprit"] + ["healthy"] * 20)
    env = os.environ | {"INORDER_ADDR": client.address}
    while client.count("jobs").total:
        with subprocess.Popen([sys.executable, "-c", text], env=env) as worker:
            try:
                until(lambda: worker.poll() is not None or client.count("jobs").total == 0)
                assert worker.poll() in (None, -signal.SIGKILL)
            finally:
                worker.kill()
        # Or else the next worker would start before the locks that this one held have expired.
        until(lambda: client.count("jobs").locked == 0)
    assert client.wait_for("jobs", culprit.id, DEADLINE).state == State.STATE_DEAD
    assert (client.count("jobs").dead, client.count("out").total) == (1, 20)
