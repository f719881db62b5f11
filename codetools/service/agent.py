"""A ReAct loop: ask the model, make its calls, and go round until it answers or its turns are used up."""

import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from codetools.api.create import create_code_tools
from codetools.api.sync import run_sync
from codetools.api.wrapper import CodeTools
from codetools.extras import require
from codetools.integrations.loop import on_asyncio
from codetools.integrations.web import fits_a_header, is_address
from codetools.service.config import AgentConfig, ConfigError
from codetools.service.sources import selected_tools
from codetools.tools.catalog import META_TOOLS
from codetools_sandbox.host.tasks import in_thread

MOST_LISTED = 20  # with more tools than this, the model is shown the two meta-tools and searches for the rest
_NO_KEY = "none"  # the client insists on one, and local servers ignore it


@dataclass(frozen=True)
class Step:
    """What the model said beside its calls, a call with its arguments as `text`, or what that call gave."""

    kind: Literal["thought", "call", "result"]
    turn: int
    text: str
    tool: str | None = None


@dataclass(frozen=True)
class AgentResult:
    """`answer` is None if it stopped at "max_turns". At "length", the endpoint cut the answer short."""

    answer: str | None
    stopped: Literal["answer", "length", "max_turns"]
    turns: int
    steps: list[Step]


class ModelError(Exception):
    """The model's endpoint failed. `steps` holds what the agent had done by then."""

    def __init__(self, message: str, steps: list[Step]) -> None:
        super().__init__(message)
        self.steps = steps


async def run_agent(
    prompt: str,
    config: AgentConfig | str | os.PathLike[str],
    *,
    tools: Any = None,
    services: Iterable[str] = (),
    base_url: str | None = None,
    api_key: str | None = None,
    on_step: Callable[[Step], Any] | None = None,
) -> AgentResult:
    """Answer `prompt` with the configuration's model and tools. `on_step` is told of each step as it happens.

    `tools`, a `CodeTools` or what `create_code_tools` takes, replaces the configuration's. Secrets in the environment
    go only where the caller says: CODETOOLS_TOKEN to `services` and to a service whose console saved the file, and
    OPENAI_API_KEY to `base_url`, to OPENAI_BASE_URL, or else to OpenAI.
    """
    config = config if isinstance(config, AgentConfig) else AgentConfig.load(config)
    model = _Model(config, base_url, api_key)
    try:
        if tools is None:
            tools = await in_thread(selected_tools, config, services)
        tools = tools if isinstance(tools, CodeTools) else create_code_tools(tools)
        with tools.agent_run():
            return await _converse(prompt, config, model, tools, on_step or (lambda step: None))
    finally:
        await on_asyncio(model.client.close())


def run_agent_sync(prompt: str, config: AgentConfig | str | os.PathLike[str], **options: Any) -> AgentResult:
    """As `run_agent`, from synchronous code."""
    return run_sync(partial(run_agent, prompt, config, **options))


async def _converse(
    prompt: str, config: AgentConfig, model: "_Model", tools: CodeTools, on_step: Callable[[Step], Any]
) -> AgentResult:
    steps: list[Step] = []

    def note(step: Step) -> None:
        steps.append(step)
        on_step(step)

    offered: list[Any] = list(tools.for_openai())
    if len(offered) > MOST_LISTED + len(META_TOOLS):
        offered = [each for each in offered if each["function"]["name"] in META_TOOLS]
    messages: list[Any] = [{"role": "system", "content": config.instructions}] if config.instructions else []
    messages.append({"role": "user", "content": prompt})
    for turn in range(1, config.max_turns + 1):
        choice = await model.ask(messages, offered, steps)
        said, calls = choice.message.content or getattr(choice.message, "refusal", "") or "", choice.message.tool_calls
        if not calls:
            return AgentResult(said, "length" if choice.finish_reason == "length" else "answer", turn, steps)
        if said:
            note(Step("thought", turn, said))
        # Sent back whole: some endpoints add fields, such as a reasoning signature, that they want to see again.
        messages.append(choice.message.model_dump(exclude_unset=True, warnings=False))
        for call in calls:
            name, given = call.function.name, call.function.arguments
            note(Step("call", turn, given if isinstance(given, str) else json.dumps(given), name))
            note(Step("result", turn, text := await tools.call(name, given), name))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
    return AgentResult(None, "max_turns", config.max_turns, steps)


class _Model:
    def __init__(self, config: AgentConfig, base_url: str | None, api_key: str | None) -> None:
        self._openai, self._name = require("openai", "openai"), config.model
        named = base_url or os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
        self._url = (base_url or config.base_url or named).strip().rstrip("/")
        if not is_address(self._url):
            raise ConfigError("The model's endpoint is not a URL. Write it as in http://localhost:11434/v1.")
        self._key_withheld = not api_key and self._url != named.strip().rstrip("/")
        key = (api_key or ("" if self._key_withheld else os.environ.get("OPENAI_API_KEY", ""))).strip()
        if not fits_a_header(key):
            raise ConfigError("The API key holds characters that a header cannot; check OPENAI_API_KEY.")
        if not key and not (base_url or config.base_url or os.environ.get("OPENAI_BASE_URL")):
            raise ConfigError("Set OPENAI_API_KEY, or name another endpoint: --base-url http://localhost:11434/v1.")
        self.client = self._openai.AsyncOpenAI(base_url=self._url, api_key=key or _NO_KEY)

    async def ask(self, messages: list[Any], tools: list[Any], steps: list[Step]) -> Any:
        request = self.client.chat.completions.create(model=self._name, messages=messages, tools=tools)
        try:
            reply = await on_asyncio(request)
        except self._openai.APIConnectionError as error:
            problem = f"cannot be reached ({error.__cause__ or error}). Check the URL, and that it is running."
        except self._openai.APIStatusError as error:
            problem = f"refused the request: {error.message:.500}"
            if error.status_code in (401, 403):
                remedy = f"To send it OPENAI_API_KEY, name it yourself: --base-url {self._url}"
                problem += f"\n{remedy if self._key_withheld else 'Check OPENAI_API_KEY.'}"
        except (self._openai.OpenAIError, ValueError) as error:
            problem = f"gave a reply that cannot be read ({error})."
        else:
            if (choices := getattr(reply, "choices", None)) and _is_usable(getattr(choices[0], "message", None)):
                return choices[0]
            problem = "gave no chat completion. Check the URL, which usually ends in /v1."
        raise ModelError(f"The model's endpoint at {self._url} {problem}", steps)


def _is_usable(message: Any) -> bool:
    """The client does not check what an endpoint sends."""
    return hasattr(message, "tool_calls") and all(
        isinstance(getattr(getattr(call, "function", None), "name", None), str) for call in message.tool_calls or ()
    )
