"""Throwaway servers: PostgreSQL and MariaDB on a socket in a private folder, and Gitea on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from support.programs import need

START_SECONDS = 90


@contextmanager
def postgres() -> Iterator[str]:
    """Run a server, and give the `postgresql://` URL of its superuser."""
    import psycopg

    initdb = need("initdb")
    server = Path(initdb).resolve().with_name("postgres")
    with _home() as home:
        _run([initdb, "-D", home / "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "-N"], home)
        url = f"postgresql://postgres@/postgres?host={home}"
        command = [server, "-D", home / "data", "-k", home, "-c", "listen_addresses=", "-c", "fsync=off"]
        with _serving(command, home, lambda: psycopg.connect(url).close(), psycopg.OperationalError, signal.SIGINT):
            yield url


@contextmanager
def mariadb() -> Iterator[str]:
    """Run a server, and give the SQLAlchemy URL of its superuser in an empty database."""
    import pymysql

    install, server = need("mariadb-install-db"), need("mariadbd")
    with _home() as home:
        options = ["--no-defaults", f"--datadir={home}/data", "--innodb-log-file-size=8M"]
        _run([install, *options, "--auth-root-authentication-method=normal", "--skip-test-db"], home)

        def create_database() -> None:
            with pymysql.connect(user="root", unix_socket=f"{home}/socket") as connection:
                connection.cursor().execute("CREATE DATABASE tests")

        command = [server, *options, f"--socket={home}/socket", "--skip-networking"]
        with _serving(command, home, create_database, pymysql.OperationalError, signal.SIGTERM):
            yield f"mysql+pymysql://root@localhost/tests?unix_socket={home}/socket"


@contextmanager
def gitea() -> Iterator[tuple[str, str]]:
    """Run a server that reaches no other host, and give its URL and the token of its user `ann`."""
    import httpx

    program = need("gitea")
    need("git")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        url = f"http://127.0.0.1:{(port := probe.getsockname()[1])}"
    with _home() as home:
        (home / "app.ini").write_text(
            f"[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {url}/\nOFFLINE_MODE = true\n"
            f"DISABLE_SSH = true\n[database]\nDB_TYPE = sqlite3\nPATH = {home}/gitea.db\n"
            "[security]\nINSTALL_LOCK = true\n"
            "[cron]\nENABLED = false\n[cron.update_checker]\nENABLED = false\n[actions]\nENABLED = false\n"
            "[oauth2]\nENABLED = false\n[indexer]\nISSUE_INDEXER_TYPE = db\n"
        )
        (home / "app.ini").chmod(0o666)
        # A copy, since the server's account may not reach the folder where it is installed.
        command = ["env", f"HOME={home}", shutil.copy(program, home), "--work-path", home, "--config", home / "app.ini"]
        account = ["--username", "ann", "--password", "only-for-a-test", "--email", "ann@example.com"]
        _run([*command, "migrate"], home)
        _run([*command, "admin", "user", "create", *account, "--must-change-password=false"], home)
        with _serving(
            [*command, "web"], home, lambda: httpx.get(url, trust_env=False), httpx.TransportError, signal.SIGKILL
        ):
            wanted, login = {"name": "tests", "scopes": ["all"]}, ("ann", "only-for-a-test")
            yield (
                url,
                httpx.post(f"{url}/api/v1/users/ann/tokens", json=wanted, auth=login, trust_env=False).json()["sha1"],
            )


def _account() -> dict[str, Any]:
    """Whom the server runs as: both refuse to run as root."""
    if os.geteuid() != 0:
        return {}
    import pwd  # Windows has none

    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@contextmanager
def _home() -> Iterator[Path]:
    # Not under pytest's folder: a socket's path must be short, and the server's account must reach it.
    with tempfile.TemporaryDirectory(prefix="codetools-db-", dir="/tmp") as folder:
        if account := _account():
            os.chown(folder, account["user"], account["group"])
        yield Path(folder)


def _run(command: list[str | Path], home: Path) -> None:
    done = subprocess.run(command, cwd=home, capture_output=True, text=True, **_account())
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


@contextmanager
def _serving(
    command: list[str | Path], home: Path, connect: Callable[[], None], not_yet: type[Exception], stop: signal.Signals
) -> Iterator[None]:
    log = home / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=home, stdout=output, stderr=output, **_account())
    try:
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                connect()
                break
            except not_yet:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}") from None
                time.sleep(0.05)
        yield
    finally:
        process.send_signal(stop)
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
