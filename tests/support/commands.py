"""Runs the real `codetools` command, through pipes or on a terminal."""

import os
import pty
import select
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

COMMAND = [sys.executable, "-m", "codetools"]
MODULE = Path(__file__).with_name("counter_tools.py")
TOOLS = ["--tools", f"{MODULE}:tools"]


def codetools(*words, stdin=b""):
    data = stdin.encode() if isinstance(stdin, str) else stdin
    done = subprocess.run([*COMMAND, *map(str, words)], input=data, capture_output=True, timeout=120)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def effects():
    return Path("effects").read_text().splitlines() if Path("effects").exists() else []


class Terminal:
    def __init__(self, descriptor, process):
        self.process, self._descriptor, self._unread = process, descriptor, b""

    def expect(self, text):
        """Everything up to and including `text`."""
        while text.encode() not in self._unread:
            assert select.select([self._descriptor], [], [], 60)[0], self._unread
            try:
                self._unread += os.read(self._descriptor, 65536)
            except OSError:
                raise AssertionError(f"{text!r} is not in {self._unread!r}") from None
        seen, found, self._unread = self._unread.partition(text.encode())
        return (seen + found).decode()

    def answer(self, prompt, line):
        seen = self.expect(prompt)
        os.write(self._descriptor, line.encode() + b"\n")
        return seen


@contextmanager
def terminal(*words, **variables):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    process = subprocess.Popen([*COMMAND, *words], stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    try:
        yield Terminal(ours, process)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
