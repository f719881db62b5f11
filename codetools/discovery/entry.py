"""What discovery is told about a tool, and what it gives back."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Entry:
    """A tool as discovery sees it. `call` is what a script writes, such as `tools.git.git_log` or `tools["a-b"]`.

    `examples` holds the arguments of sample calls. `observed` is the shape of its results so far, if it declares none.
    """

    name: str
    call: str
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None = None
    toolkit: str | None = None
    guidelines: str = ""
    needs_approval: bool = False
    examples: tuple[dict[str, Any], ...] = ()
    observed: str = ""

    @property
    def short_name(self) -> str:
        """The name without its toolkit."""
        return self.name.removeprefix(f"{self.toolkit}.") if self.toolkit else self.name


@dataclass(frozen=True)
class Match:
    """A tool that a search found. Scores order the matches of one query and mean nothing across queries."""

    name: str
    signature: str
    score: float
