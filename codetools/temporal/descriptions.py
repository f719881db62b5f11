"""Describes a worker's tools to the machines that do not have them, and asks such workers questions."""

import os
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import timedelta
from typing import Any, NamedTuple, NoReturn

from temporalio.client import Client, WorkflowFailureError, WorkflowHandle

from codetools.errors import DefinitionError, ToolError
from codetools.execution.context import Settings
from codetools.execution.validation import fingerprint
from codetools.schemas import arrival
from codetools.temporal.history import pack, unpack
from codetools.temporal.workflows import ASK, DESCRIBE
from codetools.tools.catalog import Catalog
from codetools.tools.rendering import dumped
from codetools.tools.tool import Tool
from codetools.tools.toolkit import Toolkit
from codetools_sandbox import wire

_SETTINGS = ("read_only", "idempotent", "max_runs", "timeout", "retries", "untrusted", "sends", "takes_untrusted")
_PAGE_BYTES = 900_000

Page = tuple[int, int, bytes]  # the checksum of a whole description, its number of pages, and one of them


class RemoteTool(Tool):
    """Stands for a tool that the workers of `queue` have. They validate its calls, and they make them."""

    queue: str
    version: str  # the real tool's fingerprint
    is_judged: bool  # whether a call must be validated there before it is counted, matched or approved here


class Description(NamedTuple):
    """What a queue's workers said of themselves, and the ids, between commas, of the workflows that asked."""

    workflow_id: str
    queue: str
    facts: dict[str, Any]


def describe(catalog: Catalog, settings: Settings, heartbeat_seconds: float) -> dict[str, Any]:
    """Give what other machines need to know of this worker, as plain data."""
    tools = [
        {
            "name": (entry := catalog.entry(name)).short_name,
            "kit": entry.toolkit,
            "given": {"description": entry.description, "input_schema": entry.input_schema}
            | {"needs_approval": entry.needs_approval, "examples": dumped(list(tool.examples))}
            | {setting: getattr(tool, setting) for setting in _SETTINGS},
            "read_only_hint": tool.read_only_hint,
            "is_for_scripts": tool.is_for_scripts,
            "returns": entry.output_schema and arrival.to_data(entry.output_schema),
            "version": fingerprint(tool),
            "is_judged": not tool.read_only
            or entry.needs_approval
            or tool.run_key is not None
            or "'format': 'password'" in str(entry.input_schema),  # only its worker can mask a secret
        }
        for name, tool in catalog.tools.items()
    ]
    kits = {name: kit.guidelines for name, kit in catalog.kits.items()}
    worker = {"limits": asdict(settings.limits), "decides": settings.approve is not None, "packages": settings.packages}
    return {"tools": tools, "kits": kits, "heartbeat": heartbeat_seconds, "seal": settings.seal} | worker


def remote_tools(descriptions: Iterable[Description], own: Mapping[str, Tool | Toolkit]) -> dict[str, Tool | Toolkit]:
    """Give `own` together with stand-ins for the described tools. Raises `DefinitionError` if two have one name."""
    found = dict(own)
    for _, queue, facts in descriptions:
        members: dict[str | None, dict[str, Tool]] = {None: {}} | {kit: {} for kit in facts["kits"]}
        for each in facts["tools"]:
            if not (each["is_for_scripts"] and each["name"] in found):  # the scripts' own queue has them too
                members[each["kit"]][each["name"]] = _stand_in(queue, each)
        added = members[None] | {kit: Toolkit(kit, members[kit], text) for kit, text in facts["kits"].items()}
        if twice := added.keys() & found.keys():
            raise DefinitionError(f"The task queue {queue!r} and another both have {min(twice)!r}; rename one of them.")
        found |= added
    return found


def _stand_in(queue: str, facts: dict[str, Any]) -> Tool:
    tool = RemoteTool(lambda **_: None, name=facts["name"], **facts["given"])
    tool.queue, tool.version, tool.is_judged = queue, facts["version"], facts["is_judged"]
    tool.read_only_hint = facts["read_only_hint"]
    tool.is_for_scripts = facts["is_for_scripts"]
    if facts["returns"]:
        tool.output_schema = arrival.from_data(facts["returns"])
    return tool.routed(_never)


async def _never(_: object) -> NoReturn:
    raise ToolError("This tool is on another machine, and can only be called through its wrapper.")


async def ask(
    client: Client, task_queue: str, activity: str, queue: str, question: Any, seconds: float
) -> tuple[str, Any]:
    """Have a worker of `queue` answer, by way of `task_queue`'s. Gives the workflow's id too. Raises `TimeoutError`."""
    handle: WorkflowHandle[Any, bytes] = await client.start_workflow(
        ASK,
        args=[activity, queue, pack(question), seconds],
        id=f"codetools-ask-{os.urandom(12).hex()}",
        task_queue=task_queue,
        execution_timeout=timedelta(seconds=seconds + 1),
    )
    try:
        return handle.id, unpack(await handle.result())
    except WorkflowFailureError as error:
        raise TimeoutError(f"No worker of the task queue {queue!r} answered within {seconds:g} s") from error


def paged(facts: dict[str, Any]) -> list[Page]:
    """Compress a description, and cut it into pages that Temporal accepts."""
    data = zlib.compress(wire.encode(facts))
    starts = range(0, len(data), _PAGE_BYTES)
    return [(zlib.crc32(data), len(starts), data[start : start + _PAGE_BYTES]) for start in starts]


def from_pages(queue: str, answers: list[tuple[str, Any]]) -> Description:
    """Put a description together from each workflow's id and page. Raises `DefinitionError` if they do not fit."""
    pages = [page for _, page in answers]
    if not all(type(page) is tuple and page[0] == pages[0][0] for page in pages):
        raise DefinitionError(f"The workers of {queue!r} have other tools or releases than each other. Upgrade all.")
    facts = wire.decode(zlib.decompress(b"".join(page[2] for page in pages)))
    return Description(",".join(workflow_id for workflow_id, _ in answers), queue, facts)


async def fetch(client: Client, task_queue: str, queue: str, seconds: float) -> Description:
    """Ask a queue's workers to describe themselves. Raises `TimeoutError` or `DefinitionError`."""
    answers = [await ask(client, task_queue, DESCRIBE, queue, 0, seconds)]
    first = answers[0][1]
    for number in range(1, first[1] if type(first) is tuple else 1):
        answers.append(await ask(client, task_queue, DESCRIBE, queue, number, seconds))
    return from_pages(queue, answers)
