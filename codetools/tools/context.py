"""What a tool or a middleware can know about the call that it serves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from codetools_sandbox.limits import Limits


@dataclass(frozen=True, slots=True)
class CallContext:
    """A tool gets this through any parameter that is annotated with it. That parameter is absent from the schema.

    Attributes:
        owner: The owner of the scope in which the run began, or None for the unscoped wrapper.
        data: The scope's `data`, or what `load_data` gave for its owner.
        run_id: The id of the call's run.
        call_id: The call's id. It stays the same when the run is resumed.
        limits: The wrapper's limits.
        note: Adds a short remark for the model to the notes of the script's result.
        key: Names a write, and is the same in every retry and resume. Hand it to a service as its idempotency key.
        progress: Tells whoever is watching how far the call has got, from any thread. The model is not told.
        approved: A person has approved this call.
    """

    owner: str | None = None
    data: Any = field(default=None, repr=False)
    run_id: str = ""
    call_id: str = ""
    limits: Limits = field(default=Limits(), repr=False, compare=False)
    note: Callable[[str], None] = field(default=lambda text: None, repr=False, compare=False)
    key: str = ""
    progress: Callable[[str], None] = field(default=lambda text: None, repr=False, compare=False)
    approved: bool = False
