"""Keeps a call's arguments as they were shown, whatever a callback, a default or a validator does afterwards."""

import copy
from typing import Any

from codetools.errors import ToolError
from codetools.runs.deduplication import canonical
from codetools.tools.contract import Arguments, Contract, Prepared
from codetools_sandbox import wire
from codetools_sandbox.values import CannotCross, simplify

_SCALARS = (str, int, float, bool, type(None))


def snapshot(value: Any, *, undisguised: bool = False) -> bytes:
    """A copy that nothing can change, with text in the place of whatever is not plain data.

    `undisguised` gives a model's fields as a tool would read them, whatever its serializers hide or rewrite.
    """
    try:
        return wire.encode(value, convert=as_held if undisguised else _plain_or_text)
    except CannotCross as error:
        raise ToolError(f"Invalid arguments: {error.describe('arguments')}", kind="arguments") from None


def show(validated: Arguments, sent: Arguments) -> bytes:
    """The arguments for the record and the approver. A default is the host's own, and may keep its secrets."""
    shown = {
        name: value if name in sent or type(value) in _SCALARS else wire.decode(snapshot(value))
        for name, value in validated.items()
    }
    return snapshot(shown, undisguised=True)


def with_own_defaults(prepared: Prepared, sent: Arguments) -> Prepared:
    """A function's mutable default is shared by its calls, so one could change it while another awaits approval."""
    shared = {k: v for k, v in prepared.arguments.items() if k not in sent and type(v) in (list, dict, set)}
    return (
        prepared.amended(lambda v: v | private_copy(shared) if v is prepared.arguments else v) if shared else prepared
    )


def private_copy(arguments: Arguments) -> Arguments:
    """For code that looks at the arguments. A value that cannot be copied, such as a connection, is shared."""
    copied = {}
    for name, value in arguments.items():
        try:
            copied[name] = copy.deepcopy(value)
        except Exception:
            copied[name] = value
    return copied


def prepare_as_shown(contract: Contract, given: Arguments, shown: Arguments) -> Prepared:
    """Validate again, for the types that the tool expects, and put the recorded value back wherever another came."""
    prepared = contract.prepare(private_copy(given))
    if _differing(prepared, shown):
        prepared = prepared.amended(lambda value: _restored(value, shown))
    if names := _differing(prepared, shown):  # of a type that only validation can make, such as a path
        prepared = contract.prepare(given | {name: shown[name] for name in names if name in shown})
        prepared = prepared.amended(lambda value: _restored(value, shown))
    if names := _differing(prepared, shown):
        raise ToolError(
            f"The call was not made: {names[0]} no longer validates to the value that was recorded. "
            "The host can fix this by having its validator give the same result each time."
        )
    return prepared


def _differing(prepared: Prepared, shown: Arguments) -> list[str]:
    now = prepared.arguments
    return [name for name in now | shown if name not in now or name not in shown or not _same(now[name], shown[name])]


def _same(value: Any, shown: Any) -> bool:
    recorded = canonical(shown)
    return any(canonical(wire.decode(snapshot(value, undisguised=each))) == recorded for each in (True, False))


def _restored(value: Any, shown: Any) -> Any:
    if _same(value, shown):
        return value
    kind = type(value)
    if type(shown) is dict and kind is dict:
        return {key: _restored(value[key], each) if key in value else each for key, each in shown.items()}
    if type(shown) is dict and (hasattr(kind, "__pydantic_fields__") or hasattr(kind, "__dataclass_fields__")):
        fields = getattr(kind, "__pydantic_fields__", None) or kind.__dataclass_fields__
        value = copy.copy(value)
        for name, field in fields.items():
            if (key := getattr(field, "alias", None) or name) in shown and hasattr(value, name):
                object.__setattr__(value, name, _restored(getattr(value, name), shown[key]))
        return value
    if kind is type(shown) and kind in (list, tuple) and len(value) == len(shown):
        return kind(map(_restored, value, shown))
    return shown if kind is type(shown) else value


def as_held(value: Any) -> Any:
    """One step towards plain data, which reads a model's fields and not its dump."""
    if not hasattr(value, "__pydantic_fields_set__"):
        return _plain_or_text(value)
    fields = type(value).model_fields
    if type(value).__pydantic_root_model__:
        return value.root
    held = {
        field.alias or name: getattr(value, name)
        for name, field in fields.items()
        if hasattr(value, name) and (not field.exclude or name in value.model_fields_set)
    }
    return held | (value.model_extra or {})


def _plain_or_text(value: Any) -> Any:
    try:
        return simplify(value)
    except CannotCross:
        return str(value)
