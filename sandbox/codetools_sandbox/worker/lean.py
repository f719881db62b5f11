"""Imports the standard library without the parts that no worker can use: sockets, processes, logging.

They would be a fifth of the fork server's start-up time and of its memory, and every fork pays for that memory.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

_IMPORTERS = ("asyncio", "uuid", "zoneinfo", "RestrictedPython")

# What those read from each of these as they load. Reading anything else loads the real module.
_BORROWED: dict[str, dict[str, Any]] = {
    "logging": {"DEBUG": 10, "getLogger": lambda name: None},
    "platform": {"system": str, "python_implementation": lambda: "CPython"},
    "socket": {"AF_UNSPEC": 0, "AI_PASSIVE": 1},
    "subprocess": {"PIPE": -1},
    "sysconfig": {"get_config_var": lambda name: None},
}
_OPTIONAL = ("ssl", "DateTime", "_uuid")  # their importers can do without them

# A worker has its own event loop, and needs only asyncio's tasks, futures, locks, queues and timeouts.
_ASYNCIO_IO = "base_events protocols runners streams subprocess threads transports unix_events windows_events".split()


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def load() -> None:
    absent: dict[str, Any] = dict.fromkeys(_OPTIONAL)
    for name, members in _BORROWED.items():
        absent[name] = _StandIn(name)
        vars(absent[name]).update(members)
    for name in _ASYNCIO_IO:  # the package takes `*` from each, and then expects to find it by its name
        absent[f"asyncio.{name}"] = empty = ModuleType(f"asyncio.{name}")
        vars(empty).update({"__all__": (name,), name: empty})
    sys.modules.update(absent)
    for name in _IMPORTERS:
        importlib.import_module(name)
    for name, stand_in in absent.items():
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]
