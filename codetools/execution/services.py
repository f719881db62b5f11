"""What all of a wrapper's runs share."""

from typing import NamedTuple

from codetools.execution.approval import Approver
from codetools.execution.invoker import Invoker, LocalInvoker
from codetools.execution.settings import Settings
from codetools.execution.validation import Validator
from codetools_sandbox.host.tasks import Threads


class Services(NamedTuple):
    """`threads` run the user's sync code. Each wrapper has its own, so tools that hang can stall no other."""

    settings: Settings
    threads: Threads
    validator: Validator
    invoker: Invoker
    approver: Approver | None

    @classmethod
    def of(cls, settings: Settings) -> "Services":
        threads = Threads()
        invoker = LocalInvoker(settings.middleware, settings.limits.tool_seconds, threads)
        return cls(
            settings,
            threads,
            Validator(threads),
            invoker,
            None if settings.approve is None else Approver(settings.approve, threads),
        )
