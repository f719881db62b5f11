"""The limits on one script, and the messages for a script that exceeds them."""

import math
from dataclasses import dataclass, fields

_WHAT = {
    "cpu_seconds": "The script used more than {} s of CPU time",
    "wall_seconds": "The script ran for more than {} s",
    "tool_seconds": "The call took more than {} s, and may still have had its effect",
    "memory_mb": "The script needed more than {} MB of memory",
    "max_calls": "The script made more than {} tool calls",
    "max_code_chars": "The script is longer than {} characters",
    "max_transfer_mb": "More than {} MB had to cross between the script and its host",
}
_WHOLE = ("max_calls", "max_concurrency", "max_output_chars", "max_code_chars")


@dataclass(frozen=True)
class Limits:
    """The bounds on one script.

    Waiting for a tool is not CPU time, and waiting for an approval counts against nothing. `max_concurrency` queues
    calls and fails none. `max_output_chars` bounds the text for the model. `max_transfer_mb` bounds each tool result,
    and the total that a script sends out as arguments, output and value.
    """

    cpu_seconds: float = 10
    wall_seconds: float = 300
    tool_seconds: float = 60
    memory_mb: float = 512
    max_calls: int = 2000
    max_concurrency: int = 32
    max_output_chars: int = 20_000
    max_code_chars: int = 100_000
    max_transfer_mb: float = 64

    def __post_init__(self) -> None:
        for field in fields(self):
            value, whole = getattr(self, field.name), field.name in _WHOLE
            number = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
            if not number or not math.isfinite(value) or value < 0 or (value == 0 and field.name != "max_calls"):
                wanted = "a positive whole number" if whole else "a positive, finite number"
                raise ValueError(f"Limits({field.name}={value!r}) cannot work; make it {wanted}.")

    @property
    def transfer_bytes(self) -> int:
        return min(int(self.max_transfer_mb * 2**20), 2**32 - 1)

    def exceeded(self, name: str) -> str:
        """Return the message for an exceeded limit, which names it and says how to raise it."""
        return f"{_WHAT[name].format(getattr(self, name))}. The host can raise this with Limits({name}=...)."
