import pytest

from security import walls
from security.oracle import CANARY_TEXT


@pytest.fixture(scope="session")
def canary(tmp_path_factory):
    path = tmp_path_factory.mktemp("canary") / "canary.txt"
    path.write_text(CANARY_TEXT)
    return path


@pytest.fixture(scope="module")
def language_wall():
    with walls.wrapper(walls.ORACLE + walls.NO_KERNEL_WALL) as tools:
        assert tools.isolation() == {"process"}
        yield tools
