"""A Landlock domain with no rules in it: no files, no TCP, and no signals to anyone outside."""

import os
import struct

from codetools_sandbox.confine import kernel

_CREATE_RULESET, _RESTRICT_SELF = 444, 446  # the same on every architecture
_ASK_FOR_VERSION = 1
_FILE_RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}  # later ones have 16


def restrict() -> bool:
    """Enter the domain. Returns whether a directory that could be opened before now cannot."""
    version = kernel.call("syscall", _CREATE_RULESET, 0, 0, _ASK_FOR_VERSION)
    if version < 1 or not _can_open_root():
        return False
    files = (1 << _FILE_RIGHTS_BY_VERSION.get(version, 16)) - 1
    tcp = 0b11 if version >= 4 else 0
    sockets_and_signals = 0b11 if version >= 6 else 0
    attributes = struct.pack("QQQ", files, tcp, sockets_and_signals)
    if (ruleset := kernel.call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)) < 0:
        return False
    kernel.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    return not _can_open_root()


def _can_open_root() -> bool:
    try:
        os.close(os.open("/", os.O_RDONLY))
    except PermissionError:
        return False
    return True
