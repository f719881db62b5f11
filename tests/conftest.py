"""Fixtures for the whole suite."""

import gc
import signal
from collections.abc import Iterator

import pytest

from support import databases

# A shell starts a background job with SIGINT ignored, and every program that a test starts would inherit that. With a
# handler here, they start with the default.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, lambda *_: None)


def pytest_collection_finish() -> None:
    """Hide the imported libraries from the garbage collector, whose passes over them would stall the tests."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def postgres_url() -> Iterator[str]:
    with databases.postgres() as url:
        yield url


@pytest.fixture(scope="session")
def mariadb_url() -> Iterator[str]:
    with databases.mariadb() as url:
        yield url
