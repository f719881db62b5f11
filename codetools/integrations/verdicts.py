"""Reads the decisions that come as JSON: over HTTP, in a graph's resume, or in an SDK's metadata."""

from collections.abc import Collection, Mapping
from typing import Any

from codetools.results.call import Approve, Deny
from codetools.runs.record import CallRecord
from codetools.tools.catalog import Catalog, bind
from codetools.tools.rendering import MASK
from codetools_sandbox import wire

_ONLY_WITH = {True: ("arguments", "more", "within"), False: ("reason",)}
FIELDS = ("approved", "by", *_ONLY_WITH[True], *_ONLY_WITH[False])


def read_verdict(fields: Mapping[str, Any]) -> Approve | Deny:
    """Return the answer that these `FIELDS` give. Raises `ValueError` for any that cannot take effect."""
    given = {name: value for name, value in fields.items() if value is not None}
    approved = given.pop("approved", None)
    if not isinstance(approved, bool):
        raise ValueError(f"approved is {approved!r:.80}; make it true or false.")
    if stray := given.keys() - {"by", *_ONLY_WITH[approved]}:
        raise ValueError(
            f"{min(map(str, stray)):.80} cannot be used here. "
            "Give arguments, more and within only with an approval, and a reason only with a denial."
        )
    try:
        return Approve(**given) if approved else Deny(**given)
    except TypeError as error:
        raise ValueError(str(error)) from None


def whole_edit(call: CallRecord, catalog: Catalog, changed: Mapping[str, Any], keep: Collection[str]) -> dict[str, Any]:
    """Return all the arguments of an edit: the `changed` ones, and those to `keep` as the script sent them.

    JSON cannot carry back bytes, a secret or an integer key, so what is unchanged is taken from the record.
    """
    known = {name: value for name, value in call.as_asked().arguments.items() if MASK not in repr(value)}
    if call.requested.real:
        known |= wire.decode(call.requested.real)
    elif call.tool in catalog.tools:
        known |= bind(catalog.tools[call.tool], *wire.decode(call.requested.request)[1:])
    return {name: value for name, value in known.items() if name in keep or name in changed} | dict(changed)
