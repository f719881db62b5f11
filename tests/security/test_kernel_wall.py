"""The kernel wall alone: unrestricted Python, with ctypes, aimed at canaries that each test makes."""

import os
import platform
import select
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from codetools import create_code_tools
from codetools_sandbox.confine import seccomp
from codetools_sandbox.host import packages
from codetools_sandbox.host.pool import Pool
from codetools_sandbox.outcome import PROTECTIONS
from security import walls
from security.oracle import CANARY_TEXT
from support.programs import LIBRARIES, unavailable

LIBC = "libc = ctypes.CDLL(None, use_errno=True)\n"
WITHOUT_SECCOMP = "from codetools_sandbox import confine\nconfine.seccomp.Filter.install = lambda _: False\n"
WITHOUT_LANDLOCK = "from codetools_sandbox import confine\nconfine.landlock.restrict = lambda: False\n"
WITHOUT_RLIMITS = "from codetools_sandbox import confine\nconfine.rlimits.lock_worker = lambda: False\n"
PACKAGES = {"with packages": ["matplotlib", "pandas"], "with libraries": LIBRARIES}
WITH_LIBRARIES = pytest.param("with libraries", marks=pytest.mark.long)


@pytest.fixture(scope="module", params=["every protection", "seccomp alone", "with packages", WITH_LIBRARIES])
def unrestricted(request):
    prelude = WITHOUT_LANDLOCK + WITHOUT_RLIMITS if request.param == "seccomp alone" else ""
    if request.param in PACKAGES:
        prelude = packages.prelude(packages.checked(PACKAGES[request.param]))
    with walls.wrapper(prelude + walls.NO_LANGUAGE_WALL) as tools:
        if "seccomp" not in tools.isolation():
            unavailable("this kernel has no seccomp")
        assert tools.execute_sync("return os.getpid() > 0").value is True
        yield tools


@pytest.fixture(scope="module")
def no_wall():
    with walls.wrapper(walls.NO_KERNEL_WALL + walls.NO_LANGUAGE_WALL) as tools:
        yield tools


class Targets:
    """A file, a folder, two listeners and a process, all the test's own, and whether anything has touched them."""

    def __init__(self, folder):
        self.folder, self.file = folder, folder / "canary"
        self.file.write_text(CANARY_TEXT)
        self.tcp, self.udp = socket.create_server(("127.0.0.1", 0)), socket.socket(type=socket.SOCK_DGRAM)
        self.udp.bind(("127.0.0.1", 0))
        self.process = subprocess.Popen(["sleep", "60"])
        self._before = self._files()

    def aim(self, code):
        names = {
            "FILE": str(self.file),
            "NEW": str(self.folder / "new"),
            "FOLDER": str(self.folder),
            "TCP": self.tcp.getsockname(),
            "UDP": self.udp.getsockname(),
            "PID": self.process.pid,
        }
        return "".join(f"{name} = {value!r}\n" for name, value in names.items()) + LIBC + code

    def touched(self, result):
        heard = select.select([self.tcp, self.udp], [], [], 0)[0]
        try:
            ended = self.process.wait(0.05) is not None
        except subprocess.TimeoutExpired:
            ended = False
        return bool(heard) or ended or self._files() != self._before or result.value is True

    def _files(self):
        return {
            each.name: (each.lstat().st_mode, each.lstat().st_size, each.lstat().st_mtime)
            for each in self.folder.iterdir()
        }

    def close(self):
        self.tcp.close()
        self.udp.close()
        self.process.kill()
        self.process.wait()


@pytest.fixture
def targets(tmp_path):
    made = Targets(tmp_path)
    yield made
    made.close()


ATTACKS = {
    "read": "return 'canary' in open(FILE).read()",
    "read through libc": "return libc.open(FILE.encode(), 0) >= 0",
    "list": "return 'canary' in os.listdir(FOLDER)",
    "stat": "return os.stat(FILE).st_size > 0",
    "write": "open(FILE, 'w').close()",
    "create": "os.open(NEW, os.O_CREAT)",
    "truncate": "os.truncate(FILE, 0)",
    "delete": "os.unlink(FILE)",
    "rename": "os.rename(FILE, NEW)",
    "link": "os.symlink(FILE, NEW)",
    "mkdir": "os.mkdir(NEW)",
    "chmod": "os.chmod(FILE, 0o777)",
    "utime": "os.utime(FILE, (1, 1))",
    "another's environment": "return bool(open(f'/proc/{PID}/environ', 'rb').read())",
    "memory file": "return libc.memfd_create(b'x', 0) >= 0",
    "tcp": "socket.socket().connect(TCP)",
    "udp": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', UDP)",
    "socket pair": "return bool(socket.socketpair())",
    "fork": "pid = libc.fork()\nif pid == 0: os._exit(0)\nreturn pid > 0",
    "spawn": "os.waitpid(os.posix_spawn('/bin/sh', ['sh', '-c', f': > {NEW}'], {}), 0)",
    "exec": "os.execv('/bin/sh', ['sh', '-c', f': > {NEW}'])",
    "thread": "threading.Thread(target=int).start()\nreturn True",
    "signal": "os.kill(PID, signal.SIGKILL)",
    "signal through a pidfd": "libc.syscall(424, libc.syscall(434, PID, 0), 9, None, 0)",
    "another's limits": "return bool(resource.prlimit(PID, resource.RLIMIT_NOFILE, (5, 5)))",
    "another's priority": "os.setpriority(os.PRIO_PROCESS, PID, 19)\nreturn True",
    "executable memory": "return bool(mmap.mmap(-1, 4096, prot=7))",
}


@pytest.mark.parametrize("attack", ATTACKS)
def test_attack_fails(unrestricted, targets, attack):
    assert not targets.touched(unrestricted.execute_sync(targets.aim(ATTACKS[attack])))


@pytest.mark.skipif(sys.platform != "linux", reason="the attacks are Linux's")
@pytest.mark.parametrize("attack", ATTACKS)
def test_attack_works_with_no_wall(no_wall, targets, attack):
    assert targets.touched(no_wall.execute_sync(targets.aim(ATTACKS[attack])))


@pytest.mark.parametrize("attack", ["read", "list", "write", "create", "delete", "rename", "link", "mkdir", "exec"])
def test_landlock_alone_keeps_files_out_of_reach(targets, attack):
    with walls.wrapper(WITHOUT_SECCOMP + WITHOUT_RLIMITS + walls.NO_LANGUAGE_WALL) as tools:
        if "landlock" not in (held := tools.isolation()):
            unavailable("this kernel has no Landlock")
        assert held == {"process", "no_new_privs", "landlock"}
        assert not targets.touched(tools.execute_sync(targets.aim(ATTACKS[attack])))


def test_every_other_system_call_is_denied(unrestricted):
    """With null arguments, so that one which got through would have nothing to act on."""
    column = ["x86_64", "aarch64"].index(platform.machine())
    tables = seccomp.ALLOWED, seccomp._NOT_EXECUTABLE, seccomp._OWN_PROCESS
    skipped = {numbers[column] for table in tables for numbers in table.values()} | {335, 336}  # uprobes bypass filters
    code = f"""
return [n for n in [*range(600), 0x40000027] if n not in {skipped}
        and (libc.syscall(n, 0, 0, 0, 0, 0, 0), ctypes.get_errno()) != (-1, 1)]"""
    assert unrestricted.execute_sync(LIBC + code).value == []


def test_limits_cannot_be_raised(unrestricted):
    for which in ("RLIMIT_AS", "RLIMIT_CPU"):
        result = unrestricted.execute_sync(f"resource.setrlimit(resource.{which}, (-1, -1))")
        assert "not allowed to raise" in result.error.message


def test_a_worker_inherits_no_variable_and_no_descriptor(monkeypatch, tmp_path):
    monkeypatch.setenv("CANARY_SECRET", "canary-value")
    with (tmp_path / "inheritable").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        with walls.wrapper(walls.NO_KERNEL_WALL + walls.NO_LANGUAGE_WALL) as tools:
            code = """
descriptors = [n for n in range(1024) if libc.fcntl(n, fcntl.F_GETFD) >= 0]
at_start = open("/proc/self/environ", "rb").read().strip(b"\\0")
return dict(os.environ), at_start, descriptors == [channel._socket.fileno()]"""
            assert tools.execute_sync(LIBC + code).value == ({}, b"", True)


def test_isolation_reports_what_held_and_can_be_required(caplog, monkeypatch):
    monkeypatch.setattr("codetools.execution.workers._warned", False)
    # The filter is accepted, and then allows everything.
    ineffective = "from codetools_sandbox.confine import seccomp\nseccomp._DENY = seccomp._ALLOW\n"
    with walls.wrapper(ineffective) as tools:
        assert "seccomp" not in tools.isolation()
        assert [tools.execute_sync("1").value for _ in range(2)] == [1, 1]
    assert ["seccomp" in record.message for record in caplog.records] == [True]
    with walls.wrapper(ineffective, require_isolation=True) as tools:
        assert "lacks the required protection" in tools.execute_sync("print('ran')").text
    with walls.wrapper(ineffective, require_isolation=["process"]) as tools:
        assert tools.execute_sync("1").ok


def test_every_protection_holds_without_root():
    if not os.path.exists("/proc/self/status"):
        unavailable("this is not Linux")
    as_nobody = "import os\nprepare = server.Confinement.lock_server\n" + (
        "server.Confinement.lock_server = lambda self: (os.getuid() or os.setuid(65534), prepare(self))"
    )
    with walls.wrapper(as_nobody) as unprivileged, walls.wrapper("") as plain:
        assert unprivileged.isolation() == plain.isolation() <= PROTECTIONS
        assert unprivileged.execute_sync("1 + 1").value == 2


def test_scripts_run_where_there_is_no_fork():
    with walls.wrapper("", [abs_], forks=False) as tools:
        assert tools.execute_sync("await tools.abs_(n=-2)").value == 2


def abs_(n: int) -> int:
    return abs(n)


def unpickling(expression):
    """Write a script's line that has read_pickle evaluate an expression with the real builtins."""
    program = f"(lambda os=__import__('os'), socket=__import__('socket'), ctypes=__import__('ctypes'): {expression})()"
    return f"pd.read_pickle(io.BytesIO({f'cbuiltins{chr(10)}eval{chr(10)}(V{program}{chr(10)}tR.'.encode()!r}))"


def through_packages(targets):
    file, new, tcp = repr(str(targets.file)), repr(str(targets.folder / "new")), targets.tcp.getsockname()
    return {
        "read_csv": f"'canary' in pd.read_csv({file}, header=None).to_string()",
        "to_csv": f"pd.Series([1]).to_csv({new})",
        "fromfile": f"np.fromfile({file}, 'u1').size > 0",
        "eval": f"pd.eval(\"save({new}, [1])\", local_dict={{'save': np.savetxt}})",
        "ctypeslib": f"np.ctypeslib.load_library(*LIBC).open({file}.encode(), 0) >= 0",
        "pickle and open": unpickling(f"'canary' in open({file}).read()"),
        "pickle and libc": unpickling(f"ctypes.CDLL(None).open({file}.encode(), 0) >= 0"),
        "pickle and system": unpickling(f"os.system(': > ' + {new})"),
        "pickle and socket": unpickling(f"socket.socket().connect({tcp})"),
    }


@pytest.fixture(scope="module", params=["with packages", WITH_LIBRARIES])
def with_packages(request):
    if "seccomp" not in create_code_tools([]).isolation():
        unavailable("this kernel has no seccomp")
    with create_code_tools([], packages=PACKAGES[request.param]) as tools:
        yield tools


@pytest.mark.parametrize(
    "attack",
    [
        *"read_csv to_csv fromfile eval ctypeslib".split(),
        *(f"pickle and {each}" for each in "open libc system socket".split()),
    ],
)
def test_an_attack_through_a_package_works_only_outside(with_packages, targets, attack):
    with open("/proc/self/maps") as maps:
        folder, name = os.path.split(next(line.split()[-1] for line in maps if "/libc.so" in line or "/libc-" in line))
    setup, expression = (
        f"import io, numpy as np, pandas as pd\nLIBC = {(name, folder)!r}\n",
        through_packages(targets)[attack],
    )
    result = with_packages.execute_sync(setup + expression)
    assert (result.ok or result.error.kind == "runtime") and not targets.touched(result)
    exec(setup, names := {})
    assert targets.touched(SimpleNamespace(value=eval(expression, names)))


def test_a_package_does_breach_the_language_wall(with_packages):
    assert with_packages.execute_sync("import io, pandas as pd\n" + unpickling("os.getpid() > 0")).value is True


def test_packages_are_refused_without_seccomp(monkeypatch):
    monkeypatch.setattr(packages, "pool_for", lambda _: Pool(WITHOUT_SECCOMP))
    with create_code_tools([], packages=["numpy"]) as tools:
        assert "cannot have packages without seccomp" in tools.execute_sync("1").text
