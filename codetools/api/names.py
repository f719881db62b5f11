"""Tool names as providers accept them, and the way back."""

import hashlib
import re
from collections.abc import Iterable

_ACCEPTED = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def exported_names(names: Iterable[str]) -> dict[str, str]:
    """Each name's exported form, which every provider accepts. A name that is fine already stays as it is."""
    names = list(names)
    taken = {name for name in names if _ACCEPTED.fullmatch(name)}
    exported = {}
    for name in names:
        form = name
        if not _ACCEPTED.fullmatch(name):
            form = re.sub(r"^(?=[0-9-])|[^A-Za-z0-9_-]", "_", name)
            if form in taken or len(form) > 64 or not form.strip("_"):
                form = f"{form[:55]}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"
            taken.add(form)
        exported[name] = form
    return exported


def original_name(names: Iterable[str], exported: str) -> str:
    if exported in names:
        return exported
    return next((name for name, form in exported_names(names).items() if form == exported), exported)
