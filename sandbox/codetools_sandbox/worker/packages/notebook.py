"""A notebook's ways: `display`, `%matplotlib` lines, and libraries' warnings in the output."""

import ast
import logging
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any

from codetools_sandbox.language import modules
from codetools_sandbox.worker import namespace, output, preload, script

_MAGIC = re.compile(r"^([ \t]*)%(matplotlib|config +InlineBackend)\b.*")
_UNSHOWN = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning, SyntaxWarning)

displays: dict[type, Callable[[Any], object]] = {}  # how to show the values of packages that are not shown as text

_logged: set[str] = set()


def install() -> None:
    namespace.BUILTINS["display"] = display
    facade = namespace.FACADES["IPython.display"] = namespace.Module("IPython.display")
    vars(facade)["display"] = display
    namespace.MEMBERS["IPython.display"] = ("display",)
    modules.MODULES["IPython.display"] = ""
    script.preparers.append(_without_magic)
    script.starters.append(_start)
    preload.afterwards.append(_show_warnings)


def display(*values: Any) -> None:
    """Show each value as a notebook would: a chart as an image, and anything else as text."""
    for value in values:
        show = next((show for kind, show in displays.items() if isinstance(value, kind)), None)
        if show:
            show(value)
        else:
            output.print_(repr(value))


def _without_magic(source: str) -> str:
    """Replace the lines that set up a notebook's charts. A line like them within a string is left as it is."""
    lines = source.split("\n")
    while "%" in source and any(map(_MAGIC.match, lines)):
        try:
            ast.parse("\n".join(lines))
        except SyntaxError as error:
            at = min(error.lineno or 1, len(lines)) - 1
            lines[at], count = _MAGIC.subn(r"\1pass", lines[at])
            if count:
                continue
        except (ValueError, RecursionError, MemoryError):  # the compiler will report it
            pass
        break
    return "\n".join(lines)


def _show_warnings() -> None:
    """Set the filters that CPython starts with."""
    warnings.resetwarnings()
    for category in _UNSHOWN:
        warnings.simplefilter("ignore", category)
    warnings.filterwarnings("default", category=DeprecationWarning, module="__main__")
    vars(warnings)["showwarning"] = _show_warning
    if logging.lastResort:
        logging.lastResort.addFilter(_is_new)


def _show_warning(message: object, category: type, *_: object, **__: object) -> None:
    output.print_(f"{category.__name__}: {str(message).strip()}")


def _is_new(record: logging.LogRecord) -> bool:
    """Say whether a library's logged warning is new to this script. One for a missing font comes with every label."""
    message = record.getMessage()
    is_new = message not in _logged
    _logged.add(message)
    return is_new


def _start() -> None:
    vars(sys)["stderr"] = output.STDERR
    _logged.clear()
    with warnings.catch_warnings():  # this makes CPython forget which warnings a session's earlier scripts were shown
        pass
