"""A call's one value: validated once, and then shown, matched, stored and given to the tool without change."""

import copy
import marshal
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from codetools.errors import ToolError
from codetools.schemas.canonical import canonical
from codetools.tools.context import CallContext
from codetools.tools.contract import Arguments, Prepared
from codetools.tools.rendering import (
    LEFT_OUT,
    Member,
    Renderer,
    dumped,
    entries_beside,
    is_atom,
    is_record,
    members,
    snapshot,
)
from codetools.tools.tool import Tool
from codetools_sandbox import wire


class Pinned(dict[str, Any]):
    """Arguments as they were sent, which must validate to a value that has already been shown to someone."""

    def __init__(self, sent: Arguments, shown: bytes, context: CallContext | None = None) -> None:
        """`context` is that of the call in another wrapper, if that is where they come from."""
        super().__init__(sent)
        self.shown, self.context = shown, context


class Frozen(NamedTuple):
    """A validated call. Only the tool ever gets the objects in it; all other code gets copies.

    Attributes:
        shown: The value as plain data, or None if it is exactly what was sent.
        identities: What a retry matches, where that is not `shown`: secrets count, and generated defaults need not.
        fault: Why `shown` is not everything that the tool will read. Nobody may be asked to approve such a call.
        stood_in_for: The types of the values that `shown` has as something else.
        is_pinned: The value has been recorded elsewhere, so it cannot be edited.
    """

    tool: Tool
    sent: Arguments
    prepared: Prepared
    shown: bytes | None = None
    identities: tuple[bytes, ...] = ()
    fault: str | None = None
    stood_in_for: tuple[type, ...] = ()
    is_pinned: bool = False

    def copy(self) -> Arguments:
        """Give the validated arguments to code that only looks at them."""
        return private_copy(self.prepared.arguments)

    def invoke(self, context: CallContext) -> Any:
        """Enter the tool, and give its result or its awaitable. Another wrapper's tool is held to the same value."""
        if route := self.tool.route:
            return route(self.sent if self.shown is None else Pinned(self.sent, self.shown, context))
        if self.tool.retries:  # an attempt may change what it is given
            return self.prepared.amended(lambda value: private_copy({"it": value})["it"]).invoke(context)
        return self.prepared.invoke(context)


def freeze(tool: Tool, sent: Arguments) -> Frozen:
    """Validate a call's arguments. Raises `ToolError`."""
    if isinstance(sent, Pinned):
        return restore(tool, dict(sent), wire.decode(sent.shown))._replace(is_pinned=True)
    written, sent = sent, tool.contract.without_nulls(sent)
    if not tool.needs_approval and not tool.route:
        prepared = tool.contract.prepare(sent)
        if _is_same_data(prepared.payload, written):
            return Frozen(tool, sent, prepared)
    else:
        prepared = _prepare_apart(tool, sent)
    return _frozen(tool, sent, prepared)


def restore(tool: Tool, sent: Arguments, shown: Arguments, *, legacy: bool = False) -> Frozen:
    """Give the value that was shown for a call, in the types that its tool expects. Raises `ToolError`.

    The arguments are validated again, and wherever a default or a validator gives another value, the shown one is put
    back. `legacy` is for a call in journal format 1, which was shown as its arguments dump.
    """
    given = sent = tool.contract.without_nulls(sent)
    differing: list[Any] = []
    kinds = None
    for _ in range(2):
        prepared = _prepare_apart(tool, given).amended(lambda value: _put_back(tool, value, sent, shown, top=True))
        frozen = _frozen(tool, sent, prepared)
        if kinds not in (None, frozen.stood_in_for):  # the tool would get the text in the place of the object
            break
        now, kinds = wire.decode(frozen.shown or b""), frozen.stood_in_for
        differing = [name for name in now | shown if _differs(now, shown, name)]
        if legacy:
            dump = dumped(prepared.arguments)
            differing = [name for name in differing if _differs(dump, shown, name)]
        if not differing:
            return frozen
        given = _filled(sent, now, shown)  # for a type that only validation can make, such as a path
    raise ToolError(
        f"The call was not made: {differing[0]} no longer validates to the value that was recorded. "
        "The host can fix this by having its validator give the same result each time."
    )


def storable(frozen: Frozen) -> bytes:
    """Encode arguments that came from Python code, so that `restore` gives this call again. Raises `ToolError`."""
    renderer = Renderer(private=False)
    sent = snapshot(renderer.render(frozen.sent, None))
    fault, plain = "one is a secret" if renderer.masked else renderer.fault, wire.decode(sent)
    try:
        repr(plain)  # Python will not write out a huge integer, and a person has to read it
        if not fault and not frozen.tool.route and not _is_same_data(plain, frozen.sent):
            restore(frozen.tool, plain, wire.decode(frozen.shown or sent))
    except (ToolError, ValueError) as error:
        fault = str(error)
    if fault:
        raise ToolError(
            f"The call was not made: it needs approval, and a paused run cannot hold its arguments ({fault}). "
            "Pass plain values, or give the wrapper an approve function.",
            kind="arguments",
        )
    return sent


def private_copy(arguments: Arguments) -> Arguments:
    """Copy arguments deeply. A value that cannot be copied, such as a connection, is shared."""
    copied = dict(arguments)
    for name, value in arguments.items():
        with suppress(Exception):
            copied[name] = copy.deepcopy(value)
    return copied


def _prepare_apart(tool: Tool, sent: Arguments) -> Prepared:
    """Validate into objects that nothing else holds: neither the caller, nor another call with the same default."""
    prepared = tool.contract.prepare(private_copy(sent))
    shared = {k: v for k, v in prepared.arguments.items() if k not in sent and not is_atom(v)}
    if shared and prepared.payload is prepared.arguments:
        return prepared.amended(lambda arguments: arguments | private_copy(shared))
    return prepared


def _is_same_data(one: Any, other: Any) -> bool:
    """Say, at the speed of C, whether two values are built-in data that is equal in type and order too."""
    try:
        return marshal.dumps(one, 2) == marshal.dumps(other, 2)
    except ValueError:
        return False


def _frozen(tool: Tool, sent: Arguments, prepared: Prepared) -> Frozen:
    def render(renderer: Renderer) -> bytes:
        return snapshot(renderer.render_members(_arguments(tool, prepared.payload, sent)))

    try:
        shown = render(renderer := Renderer(private=bool(tool.needs_approval)))
        identities = []
        if not tool.read_only and (renderer.withheld or renderer.met_generated):
            identities.append(render(Renderer(private=True, secrets=True)) if renderer.withheld else shown)
            if renderer.met_generated:
                identities.append(render(Renderer(private=True, secrets=True, generated=False)))
    except RecursionError:
        raise ToolError("Invalid arguments: they are cyclic, or nested too deeply", kind="arguments") from None
    return Frozen(tool, sent, prepared, shown, tuple(identities), renderer.fault, tuple(renderer.stood_in_for))


def _arguments(tool: Tool, payload: Any, sent: Arguments) -> Iterator[Member]:
    """Yield what the tool is given. A default is the host's own, so it is shown as it dumps, and keeps its secrets."""
    payload = payload.root if getattr(payload, "__pydantic_root_model__", False) else payload
    if is_record(payload):
        yield from members(payload, sent, tool.contract.parameters)
        return
    for name, value in payload.items():
        if name in sent:
            yield Member(name, name, value, sent[name])
        elif not is_atom(value):
            yield Member(
                name, "", dumped(value), LEFT_OUT, tool.contract.is_signature and name in tool.contract.generated
            )
        else:
            yield Member(name, name, value, LEFT_OUT, generated=name in tool.contract.generated)


def _differs(now: Arguments, shown: Arguments, name: Any) -> bool:
    return name not in now or name not in shown or canonical(now[name]) != canonical(shown[name])


def _put_back(tool: Tool, value: Any, sent: Any, shown: Any, *, top: bool = False) -> Any:
    """Give the value with the shown one in the place of each part that has the same type."""
    kind = type(value)
    if type(shown) is dict and is_record(value):
        value = copy.copy(value)
        for each in list(members(value, sent, tool.contract.parameters if top else ())):
            if each.attribute and each.key in shown:
                _store(value, each.attribute, _put_back(tool, each.value, each.sent, shown[each.key]))
        return value
    if kind is dict and type(shown) is dict:
        if top:  # a default that has parts was shown as it dumps, which is not a value to put into it
            shown = {name: each for name, each in shown.items() if name in sent or is_atom(value.get(name))}
        parts = entries_beside(value, sent)
        return {key: _put_back(tool, item, part, shown[key]) if key in shown else item for key, item, part in parts}
    if kind in (list, tuple) and kind is type(shown):
        if len(value) != len(shown):
            return value
        sent = sent if isinstance(sent, list | tuple) and len(sent) == len(value) else [None] * len(value)
        return kind(_put_back(tool, *each) for each in zip(value, sent, shown, strict=True))
    return shown if kind is type(shown) and kind not in (set, frozenset) else value


def _store(record: Any, attribute: str, value: Any) -> None:
    """Set an attribute with no validation, even on a frozen class."""
    for table in getattr(record, "__pydantic_private__", None), getattr(record, "__pydantic_extra__", None):
        if table and attribute in table and attribute not in vars(record):
            table[attribute] = value
            return
    object.__setattr__(record, attribute, value)


def _filled(sent: Any, now: Any, shown: Any) -> Any:
    """Give what was sent, with the shown value written out wherever validation has given another."""
    if type(now) is dict and type(shown) is dict:
        sent = sent if type(sent) is dict else {}
        changed = [key for key in shown if _differs(now, shown, key)]
        return sent | {key: _filled(sent.get(key), now.get(key), shown[key]) for key in changed}
    if all(isinstance(each, list | tuple) for each in (sent, now, shown)) and len(sent) == len(now) == len(shown):
        return [
            each[0] if canonical(each[1]) == canonical(each[2]) else _filled(*each)
            for each in zip(sent, now, shown, strict=True)
        ]
    return shown
