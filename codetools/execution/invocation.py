"""One call on its way to its tool: how far it has got, and the slots that it holds."""

import threading
from enum import Enum

from codetools.errors import ToolError
from codetools.runs.record import CallRecord
from codetools.tools.arguments import Frozen
from codetools_sandbox.host.tasks import Cancel, Slots


class Progress(Enum):
    """What is known of a call's effect. Middleware can change a call's result or its error, and never this."""

    WAITING = "the tool has not been entered"
    REVOKED = "the tool has not been entered, and never will be"
    ENTERED = "the tool is running, or has raised an error that leaves its effect in doubt"
    RAISED = "the tool has failed"
    RETURNED = "the tool has run to its end"


class Lease:
    """A slot that is given back when the last of its holders lets go. A tool's thread may outlast the call's task."""

    def __init__(self, slots: Slots) -> None:
        """The caller has acquired the slot, and is its first holder."""
        # A stack, since `append` and `pop` are safe between threads. The last to let go pops the slots themselves.
        self._holders: list[Slots | None] = [slots]

    def hold(self) -> None:
        self._holders.append(None)

    def release(self) -> None:
        if slots := self._holders.pop():
            slots.release()


class Invocation:
    """A call that has passed validation and has not settled."""

    __slots__ = ("_lock", "arguments", "cancel", "deadline", "has_intent", "leases", "metadata", "progress", "record")

    def __init__(self, record: CallRecord, arguments: Frozen) -> None:
        self.record, self.arguments = record, arguments
        was_started = record.started is not None and not record.read_only  # by a host that has since died
        self.progress = Progress.ENTERED if was_started else Progress.WAITING
        self.has_intent = False  # whether the journal has been told, in this process, that the call is about to start
        self.metadata: object = None
        self.leases: list[Lease] = []
        self.deadline: float | None = None
        self.cancel: Cancel | None = None
        self._lock = threading.Lock()

    def enter(self) -> None:
        """Note, from any thread, that the tool is entered now. Raises `ToolError` if the call has been given up."""
        with self._lock:
            if self.progress is Progress.REVOKED or self.record.status != "pending":  # a read may be entered again
                raise ToolError("The call was given up, and was not made.")
            self.progress = Progress.ENTERED

    def answered(self) -> None:
        """Note that the call has a result. One that middleware gave without entering the tool stands for the tool's."""
        if self.revoke() is Progress.REVOKED:
            self.progress = Progress.RETURNED

    def stop(self) -> None:
        """Cancel the call's task, once at most: a second time would cut its clean-up short."""
        cancel, self.cancel = self.cancel, None
        if cancel:
            cancel()

    def revoke(self) -> Progress:
        """Make sure that a tool which has not been entered never is, and say how far the call has got."""
        with self._lock:
            if self.progress is Progress.WAITING:
                self.progress = Progress.REVOKED
            return self.progress
