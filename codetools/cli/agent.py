"""Run an agent on any OpenAI-compatible endpoint. Its steps go to standard error, and its answer to standard output.

codetools agent "What did order 7 cost?" --config agent.json
codetools agent "What did order 7 cost?" --model llama3.2 --base-url http://localhost:11434/v1 --tools shop.py:tools

With --config, the file alone selects the tools, and --tools URL lets that service of the file have CODETOOLS_TOKEN.
"""

import argparse
from dataclasses import asdict

from codetools.api.wrapper import CodeTools
from codetools.cli import options
from codetools.cli.outcome import ask, can_ask
from codetools.cli.terminal import UsageError, claim_stdout, complain, remark
from codetools.results.clip import clip_text
from codetools.service.agent import ModelError, Step, run_agent_sync
from codetools.service.config import AgentConfig, ModelSettings, is_url
from codetools.service.documents import Unreadable
from codetools.service.sources import selected_tools


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", metavar="PROMPT")
    parser.add_argument(
        "--config", metavar="FILE", help="the agent's file, as the console of `codetools serve` saves it"
    )
    parser.add_argument("--model", help="the model's name; this and the next three override the file")
    parser.add_argument("--base-url", metavar="URL", help="the endpoint, which gets OPENAI_API_KEY if that is set")
    parser.add_argument("--max-turns", type=int, metavar="N", help="ask the model at most so many times (10)")
    parser.add_argument("--instructions", metavar="TEXT", help="the system message")
    options.add_tools(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    output, config = claim_stdout(), _config(arguments)
    with _tools(arguments, config) as tools:
        try:
            result = run_agent_sync(arguments.prompt, config, tools=tools, base_url=arguments.base_url, on_step=_show)
        except ModelError as error:
            complain(str(error))
            if arguments.json:
                output.json({"answer": None, "stopped": "error", "steps": [asdict(step) for step in error.steps]})
            return 1
    if arguments.json:
        output.json(asdict(result))
    elif result.answer is not None:
        output.say(result.answer)
    if result.stopped == "max_turns":
        complain(f"Stopped at max_turns ({result.turns}) with no answer. The calls above stand. Raise --max-turns.")
    elif result.stopped == "length":
        complain("The endpoint cut the answer short. Raise the model's limit on tokens, or ask for less.")
    return 0 if result.stopped == "answer" else 1


def _config(arguments: argparse.Namespace) -> AgentConfig:
    if not arguments.prompt.strip():
        raise UsageError("The prompt is empty; say what the agent should do.")
    if not arguments.config and not (arguments.model and arguments.tools):
        raise UsageError("Give --config FILE, or both --model NAME and --tools SOURCE.")
    given = {name: value for name in ModelSettings.model_fields if (value := getattr(arguments, name)) is not None}
    saved = AgentConfig.load(arguments.config) if arguments.config else None
    try:
        checked = AgentConfig.read(({"model": saved.model} if saved else {}) | given)
    except Unreadable as error:
        raise UsageError(f"An option is wrong: {error}.") from None
    return saved.model_copy(update=given) if saved else checked


def _tools(arguments: argparse.Namespace, config: AgentConfig) -> CodeTools:
    approve = ask if can_ask() else None
    if not arguments.config:
        return options.open_tools(arguments, approve=approve)
    sources = {tool.source.rstrip("/") for tool in config.tools}
    if strange := [source for source in arguments.tools if source.rstrip("/") not in sources]:
        raise UsageError(f"No tool in {arguments.config} comes from {strange[0]}. Edit the file, or leave out --tools.")
    limits, services = options.read_limits(arguments.limit), filter(is_url, arguments.tools)
    return selected_tools(config, services, approve=approve, limits=limits, store=arguments.store)


def _show(step: Step) -> None:
    if step.kind == "result":
        remark("    " + clip_text(step.text, 1000).replace("\n", "\n    "), "dim")
    elif step.kind == "call":
        remark(f"[{step.turn}] {step.tool} {clip_text(step.text, 2000)}", "cyan")
    else:
        remark(f"[{step.turn}] {step.text}")
