"""Gives a model the same tasks with plain tool calling and with code mode, and checks how each ends.

    python benchmarks/tasks.py MODEL [--base-url URL] [--suite agentdojo] [--repeats N] [--parse-json]

MODEL is served by any OpenAI-compatible endpoint, whose key is in OPENAI_API_KEY. The tasks are those of lending.py, or
AgentDojo's, which need `pip install agentdojo`. Each attempt starts with fresh data and a fresh wrapper, so it is a
first contact with the tools.
"""

import argparse
import importlib
import os
import sys
from dataclasses import dataclass
from fnmatch import fnmatch

import openai

from codetools import create_code_tools

MODES = ("plain", "code")
META_TOOLS = ("discover_tools", "execute_tools")
SUITES = {"lending": "lending", "agentdojo": "dojo"}  # each module has TASKS and a Trial


@dataclass
class Attempt:
    """A turn is one request to the model. `tokens` is None if the endpoint reports no usage."""

    solved: bool = False
    turns: int = 0
    failed_scripts: int = 0
    tokens: int | None = 0


def attempt(client, model, trial, mode, *, max_turns, parse_json):
    outcome = Attempt()

    def count_failure(event):
        outcome.failed_scripts += mode == "code" and event.kind == "script_ended" and event.result.status == "failed"

    with create_code_tools(trial.tools, keep=mode == "plain", parse_json=parse_json, on_event=count_failure) as tools:
        offered = [each for each in tools.for_openai() if (each["function"]["name"] in META_TOOLS) == (mode == "code")]
        names = [each["function"]["name"] for each in offered]
        messages = [{"role": "system", "content": trial.system}, {"role": "user", "content": trial.request}]
        while outcome.turns < max_turns:
            reply = client.chat.completions.create(model=model, messages=messages, tools=offered)
            outcome.turns += 1
            is_counted = reply.usage and outcome.tokens is not None
            outcome.tokens = outcome.tokens + reply.usage.total_tokens if is_counted else None
            messages.append(message := reply.choices[0].message)
            if not message.tool_calls:
                outcome.solved = trial.is_solved(message.content or "")
                break
            for call in message.tool_calls:
                name, arguments = call.function.name, call.function.arguments
                text = tools.call_sync(name, arguments) if name in names else f"Error: the tools are {names}."
                messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
    return outcome


def row(name, mode, attempts):
    """Write a line of the table: the attempts that were solved, and the means of the rest."""

    def mean(measure, form):
        values = [getattr(each, measure) for each in attempts]
        return "n/a" if None in values else format(sum(values) / len(values), form)

    solved = f"{sum(each.solved for each in attempts)} of {len(attempts)}"
    cells = name, mode, solved, mean("turns", ".1f"), mean("failed_scripts", ".1f"), mean("tokens", ",.0f")
    return f"| {' | '.join(cells)} |"


def ratio(totals, measure):
    """Write code mode's total of a measure as a share of plain calling's."""
    plain, code = ([getattr(each, measure) for each in totals[mode]] for mode in MODES)
    share = "n/a" if None in plain + code or not sum(plain) else f"{sum(code) / sum(plain):.2f}"
    return f"{share} of the {measure}"


def positive(text):
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return number


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--base-url", help="by default OPENAI_BASE_URL, or OpenAI's own")
    parser.add_argument("--suite", choices=SUITES, default="lending")
    parser.add_argument("--tasks", nargs="+", default=["*"], help="names, or patterns such as 'banking/*'")
    parser.add_argument("--repeats", type=positive, default=1)
    parser.add_argument("--max-turns", type=positive, default=40, help="an attempt that needs more is not solved")
    parser.add_argument("--parse-json", action="store_true", help="wrap the tools with parse_json=True")
    options = parser.parse_args()
    try:
        suite = importlib.import_module(SUITES[options.suite])
    except ModuleNotFoundError as error:
        parser.error(f"this suite needs a package: pip install {error.name}")
    for pattern in options.tasks:
        if not any(fnmatch(name, pattern) for name in suite.TASKS):
            parser.error(f"no task matches {pattern!r}; the tasks are {', '.join(suite.TASKS)}")
    names = [name for name in suite.TASKS if any(fnmatch(name, pattern) for pattern in options.tasks)]
    client = openai.OpenAI(base_url=options.base_url, api_key=os.environ.get("OPENAI_API_KEY", "none"))
    settings = {"max_turns": options.max_turns, "parse_json": options.parse_json}
    print("| task | mode | solved | turns | failed scripts | tokens |\n|---|---|--:|--:|--:|--:|")
    totals = {mode: [] for mode in MODES}
    for name in names:
        for mode in MODES:
            try:
                trials = [suite.Trial(name) for _ in range(options.repeats)]
                done = [attempt(client, options.model, trial, mode, **settings) for trial in trials]
            except openai.OpenAIError as error:
                sys.exit(f"The request to {client.base_url} failed: {error}")
            totals[mode] += done
            print(row(name, mode, done), flush=True)
    for mode in MODES:
        print(row("all", mode, totals[mode]))
    print(f"\nAgainst plain calling, code mode took {ratio(totals, 'turns')} and {ratio(totals, 'tokens')}.")


if __name__ == "__main__":
    main()
