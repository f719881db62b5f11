"""Compares a program's first script with its second, when each comes a model's turn after what went before.

    python benchmarks/first_script.py [--turn SECONDS] [--rounds N]

Each round is a new process, which exports the tools, waits, and answers two scripts. The figures are medians.
"""

import argparse
import json
import subprocess
import sys
from statistics import median

PROGRAM = """
import json, sys, time
from codetools import create_code_tools

turn, code, *packages = sys.argv[1:]

def get_order(order_id: int) -> dict:
    return {"id": order_id, "total": 10}

def timed(job, *arguments):
    start = time.perf_counter()
    outcome = job(*arguments)
    seconds.append(time.perf_counter() - start)
    return outcome

seconds = []
tools = create_code_tools([get_order], packages=packages)
timed(tools.for_openai)
for _ in range(2):
    time.sleep(float(turn))
    assert timed(tools.call_sync, "execute_tools", {"code": code}) == "10"
print(json.dumps(seconds))
"""
CASES = {
    (): "(await tools.get_order(1))['total']",
    ("pandas",): "import pandas\nint(pandas.DataFrame([await tools.get_order(1)]).total.sum())",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turn", type=float, default=5, help="how long the model thinks (default: 5)")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print("| packages | export, ms | first script, ms | second, ms | first to second |\n|---|--:|--:|--:|--:|")
    for packages, code in CASES.items():
        command = [sys.executable, "-c", PROGRAM, str(options.turn), code, *packages]
        rounds = [json.loads(subprocess.check_output(command)) for _ in range(options.rounds)]
        times = " | ".join(f"{1000 * median(column):.1f}" for column in zip(*rounds, strict=True))
        ratio = median(first / second for _, first, second in rounds)
        print(f"| {', '.join(packages) or 'none'} | {times} | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    main()
