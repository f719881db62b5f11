"""Runs two small scripts against a fake host, so that the first real script finds the common paths warm."""

import marshal
import pickle
from collections.abc import Callable

from codetools_sandbox.frames import REPLY, Job, frame
from codetools_sandbox.payloads import PICKLED
from codetools_sandbox.worker import channel
from codetools_sandbox.worker.script import Interpreter

_SCRIPTS = (
    """
import asyncio
rows = [await tools.find(id=n, name="a") for n in range(2)]
first, second = await asyncio.gather(tools.get({"id": rows[0]["id"]}), tools.get(id=rows[1].id + 1))
print(f"{first.name}".upper())
return {"total": sum(row["id"] for row in rows), "names": [second.name]}
""",
    "found = await tools.find(id=1)\nfound['id'] + 1",
)
_RESULTS = [(number, PICKLED + pickle.dumps({"id": number, "name": "a"})) for number in range(4)]
_REPLY = frame(REPLY, marshal.dumps((_RESULTS, 0.0)))

for_packages: list[Callable[[], object]] = []  # each uses a package's common paths, and leaves nothing behind


class _FakeHost:
    """Takes the socket's place, and answers every turn with the same results."""

    def sendall(self, data: bytes) -> None:
        pass

    def recv(self, size: int, flags: int = 0) -> bytes:
        return _REPLY


def warm_up(times: int = 1) -> None:
    """Run the scripts. The caller must attach its own socket to the channel afterwards."""
    channel.attach(_FakeHost())  # type: ignore[arg-type]
    for script in _SCRIPTS * times:
        Interpreter().run(Job(script, 0))
    for use in for_packages * times:
        use()
