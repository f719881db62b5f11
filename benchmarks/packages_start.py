"""How long the fork server for pandas and matplotlib takes to start, and its size, against an earlier commit's.

python benchmarks/packages_start.py aeac30a
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
ROUNDS = 7
PROGRAM = """
import json, time
from pathlib import Path
from codetools import create_code_tools

began = time.perf_counter()
tools = create_code_tools([], packages=["pandas", "matplotlib"])
assert tools.execute_sync("1").ok
seconds = time.perf_counter() - began
time.sleep(1)  # it warms up once it is idle
[server] = [pid for each in Path("/proc/self/task").glob("*/children") for pid in each.read_text().split()]
status = dict(line.split(":") for line in Path(f"/proc/{server}/status").read_text().splitlines())
print(json.dumps([seconds, int(status["VmRSS"].split()[0]) / 1024]))
"""


def measure(tree):
    environment = os.environ | {"PYTHONPATH": f"{tree}{os.pathsep}{tree}/sandbox"}
    return json.loads(subprocess.check_output([sys.executable, "-P", "-c", PROGRAM], env=environment))


with tempfile.TemporaryDirectory() as earlier:
    archive = subprocess.check_output(["git", "archive", sys.argv[1], "codetools", "sandbox"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
    rounds = [(measure(ROOT), measure(earlier)) for _ in range(ROUNDS + 1)][1:]  # the first compiles
for at, what in enumerate(("seconds to the first result", "MB resident")):
    now, then = (statistics.median(each[side][at] for each in rounds) for side in (0, 1))
    print(f"{what}: {now:.1f}, against {then:.1f} at {sys.argv[1]}, a ratio of {now / then:.2f}")
