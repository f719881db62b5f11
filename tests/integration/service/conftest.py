"""One service for the tests that can share it."""

import pytest

from support.serving import TOKEN, TOOLS, serve


@pytest.fixture(scope="session")
def shared_service(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("service"), "--tools", TOOLS) as served:
        yield served


@pytest.fixture
def service(shared_service, monkeypatch):
    monkeypatch.setenv("CODETOOLS_TOKEN", TOKEN)
    for name in ("effects.txt", "agent.json", "release"):
        (shared_service.folder / name).unlink(missing_ok=True)
    return shared_service
