"""Loads `codetools serve` on loopback, checks every reply, and watches its memory. Needs Linux, for /proc.

    python benchmarks/service_load.py [--clients 50] [--seconds 60]

Each request carries a random value of its own, so a reply that reached the wrong client is noticed. The exit status is
1 if any reply was wrong, or if memory grew by more than 5%.
"""

import argparse
import asyncio
import contextlib
import hashlib
import http.client
import json
import os
import random
import secrets
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

MOST_GROWTH = 1.05
MIX = {"sync call": 4, "async call": 4, "invalid call": 1, "script": 1}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


async def slow_echo(text: str) -> str:
    await asyncio.sleep(random.random() / 100)  # so that replies finish out of order
    return text


tools = [digest, slow_echo]


def question(kind: str) -> tuple[str, dict[str, Any], int, str]:
    """A tool, its arguments, the right status, and the right result or a part of the right error."""
    text = secrets.token_hex(random.randint(8, 500))
    if kind == "sync call":
        return "digest", {"text": text}, 200, digest(text)
    if kind == "async call":
        return "slow_echo", {"text": text}, 200, text
    if kind == "invalid call":
        return "digest", {"text": text, text[:16]: 1}, 422, text[:16]
    return "execute_tools", {"code": f"await tools.digest(await tools.slow_echo({text!r}))"}, 200, digest(text)


def client(port: int, token: str, until: float) -> tuple[list[tuple[str, float]], list[str]]:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    timings, faults = [], []
    while (began := time.monotonic()) < until:
        [kind] = random.choices(list(MIX), list(MIX.values()))
        tool, parameters, status, expected = question(kind)
        body = json.dumps({"tool": tool, "parameters": parameters}).encode()
        try:
            connection.request("POST", "/tools/invoke", body, {"Authorization": f"Bearer {token}"})
            reply = connection.getresponse()
            said = json.loads(reply.read())
            fits = said["result"] == expected if reply.status == 200 else expected in said["error"]["message"]
            if reply.status != status or not fits:
                faults.append(f"{kind}: {reply.status} {said}")
        except (OSError, ValueError, KeyError, http.client.HTTPException) as error:
            faults.append(f"{kind}: {error!r}")
            connection.close()
        timings.append((kind, time.monotonic() - began))
    connection.close()
    return timings, faults


def resident_pages(pid: int) -> int:
    """Of the service and its children, such as the fork server. That one's own children each live for one script."""
    family, pages = [str(pid)], 0
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):  # the thread has ended
            family += file.read_text().split()
    for member in family:
        with contextlib.suppress(OSError):
            pages += int(Path(f"/proc/{member}/statm").read_text().split()[1])
    return pages


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=60)
    arguments, token = parser.parse_args(), secrets.token_hex()
    if arguments.clients < 1 or arguments.seconds < 2:
        parser.error("give at least 1 client and 2 seconds")
    start = [sys.executable, "-c", "from codetools.cli import main; main()", "serve", "--port", "0"]
    start += ["--tools", f"{__file__}:tools"]
    with subprocess.Popen(start, env=os.environ | {"CODETOOLS_TOKEN": token}, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            port = int(server.stdout.readline().rpartition(b":")[2])
            until, memory = time.monotonic() + arguments.seconds, []
            with ThreadPoolExecutor(arguments.clients) as threads:
                clients = [threads.submit(client, port, token, until) for _ in range(arguments.clients)]
                while time.monotonic() < until:
                    memory.append(resident_pages(server.pid))
                    time.sleep(arguments.seconds / 120)
        finally:
            server.terminate()
    timings = [each for done in clients for each in done.result()[0]]
    faults = [each for done in clients for each in done.result()[1]]

    print(f"{arguments.clients} clients, {arguments.seconds:g} s: {len(timings):,} replies, {len(faults)} wrong")
    for kind in MIX:
        if times := sorted(seconds * 1000 for each, seconds in timings if each == kind):
            median, tail = statistics.median(times), times[len(times) * 99 // 100]
            print(f"  {kind:<13}{len(times):>8,}  median {median:5.0f} ms  99th percentile {tail:5.0f} ms")
    sixths = [statistics.median(memory[len(memory) * n // 6 : len(memory) * (n + 1) // 6]) for n in range(6)]
    print("Memory in each sixth of the run, over the second:", *(f"{each / sixths[1]:.3f}" for each in sixths))
    for fault in faults[:10]:
        print(fault[:300])
    return 1 if faults or sixths[-1] / sixths[1] > MOST_GROWTH else 0


if __name__ == "__main__":
    sys.exit(main())
