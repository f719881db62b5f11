"""The worker's end of the channel, its only descriptor."""

import marshal
import os
import select
from socket import socket
from typing import Any

from codetools_sandbox import wire
from codetools_sandbox.frames import ASK, HEADER, frame
from codetools_sandbox.spinning import Spinner

_socket: socket
_spinner = Spinner()
_unread = b""


def attach(end: socket) -> None:
    global _socket
    _socket = end


def send(data: bytes) -> None:
    try:
        _socket.sendall(data)
    except OSError:
        os._exit(0)  # the host has gone


def receive(*, soon: bool = False, within: float | None = None) -> Any:
    """Wait for the next frame, and return its content.

    `soon` says that it is worth polling first. The process ends if nothing comes `within` so many seconds.
    """
    global _unread
    try:
        data = _unread or (_spinner.receive(_socket, 4096) if soon else None)
        if data is None:
            data = _socket.recv(4096) if within is None or has_input(within) else b""
        while 0 < len(data) < HEADER.size:
            data += _socket.recv(4096) or os._exit(0)
        if not data:
            os._exit(0)
        size = HEADER.size + HEADER.unpack_from(data)[0]
        _unread = data[size:]
        if size > len(data):
            whole, filled = memoryview(bytearray(size)), len(data)
            whole[:filled] = data
            while filled < size:
                filled += _socket.recv_into(whole[filled:]) or os._exit(0)
            return marshal.loads(whole[HEADER.size :])
    except OSError:
        os._exit(0)
    return marshal.loads(data[HEADER.size :])


def ask(*question: Any) -> Any:
    send(frame(ASK, wire.encode(question)))
    return receive()


def has_input(seconds: float = 0) -> bool:
    return bool(select.select([_socket], [], [], seconds)[0])


def sleep(seconds: float) -> None:
    """Sleep, unless the host goes away."""
    while seconds > 0:
        if has_input(min(seconds, 3600)):
            os._exit(0)
        seconds -= 3600
