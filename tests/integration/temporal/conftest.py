import asyncio
import os

import pytest
from temporalio.client import Client

from codetools.temporal import connect, worker
from support.effects import Shop
from support.programs import need
from support.temporal_server import serving


@pytest.fixture(scope="session")
def server():
    with serving(need("temporal")) as started:
        yield started


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def queue():
    return f"test-{os.urandom(4).hex()}"


@pytest.fixture
async def cluster(server, queue):
    """Starts workers in this process, with `elsewhere` on a second queue, and connects to them."""
    workers = []

    async def start(tools, elsewhere=None, converter=None, **options):
        client = start.client = await Client.connect(
            server.address, **({"data_converter": converter} if converter else {})
        )
        workers.append(await worker(client, tools, task_queue=queue, **options).__aenter__())
        if elsewhere:
            workers.append(
                await worker(client, elsewhere, task_queue=f"{queue}-b", scripts=False, **options).__aenter__()
            )
        return await connect(client, queue, tool_queues=[f"{queue}-b"] * bool(elsewhere))

    start.workers = workers
    yield start
    await asyncio.gather(*(each.__aexit__() for each in workers))
