"""Gives up privileges for good, which matters when the host runs as root."""

import ctypes
import struct

from codetools_sandbox.confine import kernel

_SET_DUMPABLE, _SET_NO_NEW_PRIVS, _GET_NO_NEW_PRIVS = 4, 38, 39
_CAPABILITY_VERSION_3 = 0x20080522


def drop() -> bool:
    """Drop every capability and set no_new_privs, which Landlock and seccomp need. Returns whether it is set."""
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0))
    kernel.call("capset", header, bytes(24))  # with no capabilities, root cannot raise a hard limit
    kernel.prctl(_SET_DUMPABLE, 0)
    kernel.prctl(_SET_NO_NEW_PRIVS, 1)
    return kernel.prctl(_GET_NO_NEW_PRIVS) == 1
