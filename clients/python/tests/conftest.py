import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import inorder
from harness import DEADLINE, Cluster, Relay


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path, Path(__file__).with_name("queueset.yaml")) as cluster:
        yield cluster


@pytest.fixture
def dev(cluster):
    return cluster.dev()


@pytest.fixture
def client(dev):
    with inorder.Client(dev.address) as client:
        yield client


@pytest.fixture
def relay(dev):
    with closing(Relay(dev.address)) as relay:
        yield relay


@pytest.fixture(params=["plain", "asyncio"])
def working(request):
    """Runs a worker of each form in the background, with plain handlers. Yields its stop flag."""
    is_plain = request.param == "plain"

    def adapt(handler):
        async def adapted(job):
            return await asyncio.to_thread(handler, job)

        return handler if is_plain else adapted

    @contextmanager
    def working(address, queue, handler=None, steps=None, retry_window=None, **settings):
        form = inorder if is_plain else inorder.aio
        client = form.Client(address, retry_window=retry_window)
        worker, stop = client.worker(queue, **settings), threading.Event()
        if handler:
            worker.handler(adapt(handler))
        for name, step in (steps or {}).items():
            worker.step(name)(adapt(step))
        with closing(client), ThreadPoolExecutor(1) as pool:
            if is_plain:
                ended = pool.submit(worker.run_until, stop)
            else:
                ended = pool.submit(asyncio.run, worker.run_until(stop))
            try:
                yield stop
            finally:
                stop.set()
                ended.result(DEADLINE)

    return working
