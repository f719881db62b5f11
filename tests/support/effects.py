"""Tools whose effects a test can count, and a store that fails or stalls on cue."""

from codetools import Tool, create_code_tools
from codetools.runs.stores import open_store


class Shop:
    def __init__(self):
        self.made = []

    async def write(self, n: int, note: str = "") -> int:
        """Gives how many effects there have been, so that a repeat shows in the result too."""
        self.made.append(n)
        return len(self.made)

    async def refund(self, order: int) -> str:
        self.made.append(f"refund {order}")
        return f"refunded {order}"

    def definitions(self, write=None, refund=None):
        return Tool(self.write, **write or {}), Tool(self.refund, **{"needs_approval": True} | (refund or {}))

    def tools(self, *others, write=None, refund=None, **settings):
        return create_code_tools([*self.definitions(write, refund), *others], **settings)


def all_of(result, approved=True):
    return {call.id: approved for call in result.pending}


def statuses(result):
    return [call.status for call in result.calls]


class WatchedStore:
    """A real store that calls `before` and `after` around each append, with the status to be written."""

    def __init__(self, where, before=lambda status: None, after=lambda status: None):
        self.real, self.before, self.after = open_store(where), before, after
        self.read, self.runs, self.prune, self.close = self.real.read, self.real.runs, self.real.prune, self.real.close

    def claim(self, run_id):
        claim = self.real.claim(run_id)
        return claim and _WatchedClaim(self, claim)


class _WatchedClaim:
    def __init__(self, store, claim):
        self._store, self._claim, self.release, self.set_owner = store, claim, claim.release, claim.set_owner

    def append(self, entries, status):
        self._store.before(status)
        self._claim.append(entries, status)
        self._store.after(status)
