"""Real `inorder` processes on loopback, and waits on conditions."""

import contextlib
import itertools
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("INORDER_BIN") or REPOSITORY / "target/debug/inorder").resolve()
# Long, because only a failing test waits this long and the machine may be very busy.
DEADLINE = 90

# All of 127/8 is loopback on Linux, so each process has its own ports, which outlast a restart.
LINUX = sys.platform == "linux"
HOST = socket.inet_ntoa((0x7F80_0000 | os.getpid()).to_bytes(4, "big")) if LINUX else "127.0.0.1"
_ports = itertools.count(10_000 + os.getpid() % 22 * 1_000)


def free_address():
    for port in _ports:
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind((HOST, port))
            return f"{HOST}:{port}"


def until(probe):
    """Returns the probe's first true result."""
    end = time.monotonic() + DEADLINE
    while not (result := probe()):
        assert time.monotonic() < end, "the condition never came true"
        time.sleep(0.02)
    return result


def drained(client, queue):
    until(lambda: client.count(queue).total == 0)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=3 * DEADLINE, **options)
    assert done.returncode == 0, f"{command} exited with {done.returncode}:\n{done.stderr}"
    return done.stdout


@contextlib.contextmanager
def program(*command, address):
    """An application of the sidecar at `address`, with its output in a pipe."""
    env = {**os.environ, "INORDER_ADDR": address, "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


class Node:
    """One process, which keeps its addresses and its directory across restarts."""

    def __init__(self, *args):
        self.address, self.metrics = free_address(), free_address()
        self.args = [*args, "--listen", self.address, "--metrics-listen", self.metrics]

    def start(self):
        self.process = subprocess.Popen([BINARY, *self.args], stdin=subprocess.DEVNULL)
        until(lambda: self.probe("livez"))
        return self

    def kill(self):
        if hasattr(self, "process"):
            self.process.kill()
            self.process.wait()

    def probe(self, path):
        assert self.process.poll() is None, "the process has exited"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError), opener.open(f"http://{self.metrics}/{path}", timeout=5):
            return True

    def cli(self, *args):
        return run(BINARY, *args, "--addr", self.address)

    def declare(self, **spec):
        """Replaces all definitions, with `queues` and `workflows` as in a QueueSet."""
        queueset = {
            "apiVersion": "inorder.dev/v1",
            "kind": "QueueSet",
            "metadata": {"name": "test"},
        }
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
            json.dump(queueset | {"spec": spec}, file)
            file.flush()
            self.cli("apply", "-f", file.name)


class Cluster(contextlib.ExitStack):
    """Processes that share a directory and a fate."""

    def __init__(self, directory, queueset):
        super().__init__()
        self.directory, self.queueset = directory, queueset
        self.replicas = {}

    def _start(self, *args):
        node = Node(*args)
        self.callback(node.kill)
        return node.start()

    def _replica(self, name, *args):
        data = ["--data-dir", self.directory / name, "--console-listen", free_address()]
        return self._start(*args, *data)

    def dev(self):
        node = self._replica("dev", "dev", "-f", self.queueset)
        until(lambda: node.probe("readyz"))
        return node

    def three_replicas_and_a_proxy(self):
        for name in "abc":
            peer = free_address()
            self.replicas[peer] = self._replica(name, "sidecar", "--peer-listen", peer)
        run(BINARY, "cluster", "init", *self.replicas)
        self.replicas[peer].cli("apply", "-f", self.queueset)
        return self._start("sidecar", "--proxy", ",".join(self.replicas))

    def leader(self):
        status = json.loads(next(iter(self.replicas.values())).cli("cluster", "status", "-ojson"))
        (leader,) = (member for member in status["members"] if member["role"] == "leader")
        return self.replicas[leader["address"]]


class Relay:
    """Stands between a client and a node, to make a call take effect and lose its answer."""

    def __init__(self, target):
        self.address = free_address()
        self.losing = False
        self._target = target
        self._listener = socket.create_server(_split(self.address))
        self._sockets = []
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Breaks the connections. New ones lose nothing."""
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
        self.losing = False

    def close(self):
        self._sockets.append(self._listener)
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(_split(self._target))
                self._sockets += [near, far]
                for ends in (near, far, False), (far, near, True):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink, answers):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if not (answers and self.losing):
                    sink.sendall(data)


def _split(address):
    host, port = address.split(":")
    return host, int(port)
