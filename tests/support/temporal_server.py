"""Temporal's development server on loopback, and external storage in a folder."""

import dataclasses
import hashlib
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, ExternalStorage, StorageDriver, StorageDriverClaim


class Server:
    """With a file, it keeps its workflows across `stop` and `start`."""

    def __init__(self, program, file=None):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.address = f"127.0.0.1:{port}"
        self._check = [program, "operator", "namespace", "describe", "-n", "default", "--address", self.address]
        self._command = [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
        self._command += ["--db-filename", str(file)] if file else []

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.pid, deadline = self._process.pid, time.monotonic() + 60
        while subprocess.run(self._check, capture_output=True).returncode:
            assert self._process.poll() is None and time.monotonic() < deadline, "Temporal did not start"
            time.sleep(0.1)

    def stop(self):
        self._process.kill()
        self._process.wait()


@contextmanager
def serving(program, file=None):
    server = Server(program, file)
    try:
        server.start()
        yield server
    finally:
        server.stop()


class Folder(StorageDriver):
    def __init__(self, path):
        self._path = Path(path)

    def name(self):
        return "folder"

    async def store(self, context, payloads):
        claims = []
        for data in (each.SerializeToString() for each in payloads):
            (self._path / (key := hashlib.sha256(data).hexdigest())).write_bytes(data)
            claims.append(StorageDriverClaim({"key": key}))
        return claims

    async def retrieve(self, context, claims):
        return [Payload.FromString((self._path / each.claim_data["key"]).read_bytes()) for each in claims]


def with_storage(folder):
    return dataclasses.replace(DataConverter.default, external_storage=ExternalStorage([Folder(folder)]))
