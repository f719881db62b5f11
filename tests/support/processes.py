"""Looks at processes through /proc."""

import time


def is_alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as status:
            return status.read().rpartition(")")[2].split()[0] not in "ZX"
    except OSError:
        return False


def eventually(condition):
    deadline = time.monotonic() + 20
    while not (held := condition()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return held


def children(pid):
    """List the living ones. A worker that ends just as the fork server begins to wait is reaped at its next request."""
    with open(f"/proc/{pid}/task/{pid}/children") as listing:
        return [int(each) for each in listing.read().split() if is_alive(each)]
