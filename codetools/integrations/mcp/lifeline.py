"""A program that runs a server, and ends it and all that it started when the host ends, even by SIGKILL.

Usage: lifeline.py HOST_PID COMMAND [ARGUMENT ...], as the leader of a new process group.
"""

import os
import signal
import subprocess
import sys
import threading

_POLL_SECONDS = 0.2
_GRACE_SECONDS = 1


def main(host: int, command: list[str]) -> None:
    if os.getpgrp() != os.getpid():
        os.setpgid(0, 0)
    asked_to_stop: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: asked_to_stop.append(number))
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")
    # Only the server may hold the pipes, or the host would not see them close.
    os.close(0)
    os.close(1)
    running = threading.Thread(target=server.wait)
    running.start()
    while running.is_alive() and os.getppid() == host and not asked_to_stop:
        running.join(_POLL_SECONDS)
    running.join(_GRACE_SECONDS)  # most servers leave by themselves once their input closes
    os.killpg(0, signal.SIGTERM)
    running.join(_GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
