"""`Tool`: the one form that every definition is read into."""

import contextlib
import copy
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar, Self

from codetools.errors import DefinitionError, ToolError
from codetools.schemas import normalize
from codetools.schemas.callee import Callee
from codetools.schemas.docstring import summary
from codetools.schemas.json_text import is_text, is_undeclared
from codetools.tools.context import CallContext
from codetools.tools.contract import Arguments, Contract
from codetools.tools.rate import parse_rate

Route = Callable[[Arguments], Awaitable[Any]]
SchemaSource = Mapping[str, Any] | type | object  # JSON Schema, or a class or an annotation that pydantic can read

# The keys that a tool answers to, and the attribute behind each.
_KEYS = {"name": "name", "description": "description", "inputSchema": "input_schema", "execute": "execute"}
_KEYS_WHEN_SET = {"outputSchema": "output_schema"} | {
    name: name
    for name in (
        "needs_approval",
        "read_only",
        "idempotent",
        "max_runs",
        "run_key",
        "defaults",
        "untrusted",
        "sends",
        "safe_when",
    )
}
_ALL_KEYS = _KEYS | _KEYS_WHEN_SET | {"input_schema": "input_schema", "parameters": "input_schema"}
_ALL_KEYS["output_schema"] = "output_schema"


class Tool(Mapping[str, Any]):
    """A callable, with what a model needs to know about it and the rules for calling it.

    Args:
        execute: A sync or async function. A parameter annotated with `CallContext` is filled in by the wrapper.
        name: The function's name if left out.
        description: The function's docstring if left out.
        input_schema: JSON Schema, a pydantic model, a TypedDict or a dataclass. The function's signature if left out.
        output_schema: The same for the result, which is checked against it.
        needs_approval: A bool, or a sync or async function of the validated arguments.
        read_only: The tool has no effect, so a retry of a script calls it afresh.
        idempotent: The tool hands `CallContext.key` to its service, so a write in doubt can safely be sent again.
        max_runs: The most calls in one script, session or agent run.
        run_key: A function of the arguments. `max_runs` is counted apart for each value that it gives.
        defaults: Arguments for a call that leaves them out.
        validate_output: False shows `output_schema` to the model without enforcing it.
        timeout: Seconds for each attempt at a call, in the place of `Limits.tool_seconds`.
        concurrency: The most calls at once, across all of a wrapper's scripts and scopes.
        rate: The most calls in a period, such as "5/s" or "100/min", across the same.
        retries: How often a call that fails is tried again, with back-off. Only for a `read_only` tool.
        parse_json: Whether text that is a JSON object or array becomes data. The wrapper's choice if left out.
        examples: The arguments of sample calls, which searches show.
        untrusted: The fields of its result, at any depth, that hold text from outsiders; or True for all of it.
        sends: Its arguments reach outsiders, although it is `read_only`.
        takes_untrusted: The parameters that may be given sealed text with no approval.
        safe_when: A sync or async function of the arguments. If it gives True, exposure alone needs no approval.
            A dict of JSON Schemas for some of the parameters does as well.

    Raises:
        DefinitionError: The tool cannot work as written. The message names the remedy.
    """

    route: Route | None = None  # the wrapper's own path for a call, if this tool came from one
    read_only_hint = False  # its MCP server says that it only reads, which is believed except for approval
    is_for_scripts = False  # it is not offered to the model directly
    guard: str | None = None  # the wrapper's own reason for a rule in `needs_approval`, in a copy of `unguarded`
    unguarded: "Tool | None" = None
    _enveloped: ClassVar[bool] = False
    _returns: Mapping[str, Any] | None = None

    def __init__(
        self,
        execute: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        input_schema: SchemaSource | None = None,
        output_schema: SchemaSource | None = None,
        needs_approval: bool | Callable[[Arguments], bool | Awaitable[bool]] = False,
        read_only: bool = False,
        idempotent: bool = False,
        max_runs: int | None = None,
        run_key: Callable[[Arguments], object] | None = None,
        defaults: Mapping[str, Any] | None = None,
        validate_output: bool = True,
        timeout: float | None = None,
        concurrency: int | None = None,
        rate: str | None = None,
        retries: int = 0,
        parse_json: bool | None = None,
        examples: Sequence[Mapping[str, Any]] = (),
        untrusted: bool | Sequence[str] = False,
        sends: bool = False,
        takes_untrusted: Sequence[str] = (),
        safe_when: Callable[[Arguments], bool | Awaitable[bool]] | Mapping[str, Any] | None = None,
    ) -> None:
        self._given: dict[str, Any] = {
            "execute": execute,
            "name": name,
            "description": description,
            "input_schema": input_schema,
            "output_schema": output_schema,
            "needs_approval": needs_approval,
            "read_only": read_only,
            "idempotent": idempotent,
            "max_runs": max_runs,
            "run_key": run_key,
            "defaults": defaults,
            "validate_output": validate_output,
            "timeout": timeout,
            "concurrency": concurrency,
            "rate": rate,
            "retries": retries,
            "parse_json": parse_json,
            "examples": examples,
            "untrusted": untrusted,
            "sends": sends,
            "takes_untrusted": takes_untrusted,
            "safe_when": safe_when,
        }
        self.needs_approval = needs_approval
        if callable(needs_approval) and not bool(needs_approval):  # an empty set with a `__call__` is still a rule
            self.needs_approval = partial(needs_approval)
        self.read_only = read_only
        self.idempotent = idempotent
        self.max_runs = max_runs
        self.run_key = run_key
        self.function = execute
        self.untrusted = untrusted
        self.sends = sends
        self.takes_untrusted = takes_untrusted
        self.timeout, self.concurrency, self.rate, self.retries = timeout, concurrency, rate, retries
        try:
            _check_settings(self._given)
            self._callee = Callee(execute, CallContext)
            self.name = name or self._callee.name
            self.defaults = dict(defaults or {})
            self.contract = Contract(
                self._callee,
                input_schema,
                output_schema,
                self.defaults,
                enveloped=self._enveloped,
                enforces_result=validate_output,
            )
            self.contract = self.contract.parsing_json() if parse_json else self.contract
            self.examples = tuple(_read_example(self.contract, each) for each in examples)
            self.safe_when = _within(safe_when) if isinstance(safe_when, Mapping) else safe_when
        except DefinitionError as error:
            raise DefinitionError(f"Tool {name or getattr(execute, '__name__', execute)!r}: {error}.") from None

    @cached_property
    def description(self) -> str:
        given: str | None = self._given["description"]
        if given is None and self._given["input_schema"] is not None and not self._callee.docstring:
            return str(self.input_schema.get("description", ""))
        return summary(self._callee.docstring) if given is None else given

    @property
    def input_schema(self) -> dict[str, Any]:
        return self.contract.input_schema

    @cached_property
    def output_schema(self) -> dict[str, Any] | None:
        """The JSON Schema of the result. Text that is parsed has none, since it may turn out to be anything."""
        schema = self.contract.output_schema
        if self._returns and self._given["output_schema"] is None:
            with contextlib.suppress(DefinitionError):
                schema = normalize(self._returns)
        return None if self.contract.parses_json and is_text(schema) else schema

    @property
    def declares_result(self) -> bool:
        """Whether its result's type says more than `dict`, `list`, `Any` or `str`."""
        return not is_undeclared(self.output_schema)

    async def execute(self, arguments: Arguments | None = None, /) -> Any:
        """Validate the arguments, run the tool and give its checked result. Raises `ToolError`, or what the tool does.

        A tool that was taken from a `CodeTools` is called through that wrapper, with all of its safeguards.
        """
        arguments = {} if arguments is None else arguments
        if self.route:
            return await self.route(arguments)
        prepared = self.contract.prepare(self.contract.without_nulls(arguments))
        needs = self.needs_approval
        if await _settled(needs(prepared.arguments) if callable(needs) else needs):
            raise ToolError(
                f"{self.name or 'This tool'} needs approval; call it through create_code_tools(..., approve=...)",
                kind="denied",
            )
        if self.contract.is_async:
            result = prepared.invoke()
        else:
            import anyio.to_thread

            result = await anyio.to_thread.run_sync(prepared.invoke)
        return self.contract.finish(await _settled(result))[0]

    def replace(self, **changes: Any) -> Self:
        """Give a copy with these arguments of the constructor changed. Raises `DefinitionError`."""
        check_setting_names(self.name, changes)
        changed = type(self).__new__(type(self))
        vars(changed).update(vars(self))
        for cached in ("description", "output_schema"):
            vars(changed).pop(cached, None)
        settings: dict[str, Any] = {**self._given, "name": self.name, **changes}
        Tool.__init__(changed, **settings)
        if "execute" in changes:
            changed.route = None
        return changed

    def returning(self, schema: Mapping[str, Any] | None) -> Self:
        """Give a copy that shows this JSON Schema for its result, but leaves checking it to the tool's owner."""
        described = copy.copy(self)
        described._returns = schema
        vars(described).pop("output_schema", None)
        return described

    def parsing_json(self) -> Self:
        """Give a copy with `parse_json`, unless the tool has a setting of its own."""
        if self._given["parse_json"] is not None:
            return self
        changed = copy.copy(self)
        changed._given, changed.contract = self._given | {"parse_json": True}, self.contract.parsing_json()
        if is_text(vars(changed).get("output_schema")):
            changed.output_schema = None
        return changed

    def routed(self, call: Route, name: str | None = None) -> Self:
        """Give a copy whose every call becomes `await call(arguments)`."""
        routed = copy.copy(self)
        routed.route, routed.name = call, name or self.name
        return routed

    def __getitem__(self, key: str) -> Any:
        return getattr(self, _ALL_KEYS[key])

    def __iter__(self) -> Iterator[str]:
        yield from _KEYS
        for key, name in _KEYS_WHEN_SET.items():
            if self._given[name] is not None and self._given[name] is not False:
                yield key

    def __len__(self) -> int:
        return sum(1 for _ in self)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<Tool {self.name}({', '.join(self.contract.parameters)})>"


class SpecTool(Tool):
    """A tool that wraps its reply in `{"tool_name", "content", "success", "metadata"}`."""

    _enveloped = True


_SETTINGS = tuple(inspect.signature(Tool).parameters)


def check_setting_names(tool: str, settings: Mapping[str, Any]) -> None:
    """Raise `DefinitionError` for a name that is no argument of `Tool`."""
    if unknown := settings.keys() - _SETTINGS:
        raise DefinitionError(
            f"Tool {tool!r} has no setting {min(unknown)!r}; the settings are {', '.join(_SETTINGS)}."
        )


async def _settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _within(schemas: Mapping[str, Any]) -> Callable[[Arguments], bool]:
    from codetools.schemas.bounds import Bounds

    try:
        return Bounds(schemas).hold
    except ValueError as error:
        raise DefinitionError(str(error).replace("within", "safe_when", 1).removesuffix(".")) from None


def _takes_one_argument(function: Any) -> bool:
    try:
        inspect.signature(function).bind({})
    except ValueError:  # some builtins have no signature
        return True
    except TypeError:
        return False
    return True


def _are_names(value: object) -> bool:
    return isinstance(value, list | tuple | set | frozenset) and all(isinstance(each, str) for each in value)


def _read_example(contract: Contract, example: Mapping[str, Any]) -> Arguments:
    """Copy a sample call's arguments. One that would be refused is a mistake, since models copy what they are shown."""
    faults = [f"{name} is missing" for name in sorted(contract.required - example.keys())]
    faults += filter(None, (contract.rejects(name, value) for name, value in example.items()))
    if faults:
        raise DefinitionError(f"an example does not fit ({faults[0]}); correct it or remove it")
    return dict(example)


def _check_settings(given: dict[str, Any]) -> None:
    max_runs, needs_approval = given["max_runs"], given["needs_approval"]
    timeout, concurrency, rate, retries = (given[name] for name in ("timeout", "concurrency", "rate", "retries"))
    rules = {
        "execute": (callable(given["execute"]), "a function"),
        "name": (isinstance(given["name"], str | None), "a string"),
        "description": (isinstance(given["description"], str | None), "a string"),
        "needs_approval": (
            isinstance(needs_approval, bool) or _takes_one_argument(needs_approval),
            "a bool or a function of the argument dict",
        ),
        "read_only": (isinstance(given["read_only"], bool), "a bool"),
        "idempotent": (isinstance(given["idempotent"], bool), "a bool"),
        "untrusted": (
            isinstance(given["untrusted"], bool) or _are_names(given["untrusted"]),
            "a bool, or a list of the result's field names",
        ),
        "sends": (isinstance(given["sends"], bool), "a bool"),
        "takes_untrusted": (_are_names(given["takes_untrusted"]), "a list of parameters' names"),
        "safe_when": (
            _takes_one_argument(given["safe_when"]) or isinstance(given["safe_when"], Mapping | None),
            "a function of the argument dict",
        ),
        "max_runs": (max_runs is None or (type(max_runs) is int and max_runs >= 0), "a whole number, or None"),
        "run_key": (
            given["run_key"] is None or _takes_one_argument(given["run_key"]),
            "a function of the argument dict",
        ),
        "defaults": (isinstance(given["defaults"], Mapping | None), "a dict of arguments"),
        "validate_output": (isinstance(given["validate_output"], bool), "a bool"),
        "parse_json": (isinstance(given["parse_json"], bool | None), "a bool"),
        "examples": (
            isinstance(examples := given["examples"], list | tuple) and all(isinstance(e, Mapping) for e in examples),
            "a list of dicts, each with the arguments of one call",
        ),
        "timeout": (timeout is None or (type(timeout) in (int, float) and 0 < timeout < 1e9), "a number of seconds"),
        "concurrency": (concurrency is None or (type(concurrency) is int and concurrency > 0), "1 or more, or None"),
        "rate": (rate is None or bool(parse_rate(rate)), 'calls in a period, such as "5/s", "100/min" or "1/10s"'),
        "retries": (
            type(retries) is int and (retries == 0 or (retries > 0 and given["read_only"] is True)),
            "a whole number, and 0 unless the tool is read_only, since a write that failed may have had its effect",
        ),
    }
    for setting, (holds, wanted) in rules.items():
        if not holds:
            raise DefinitionError(f"{setting} is {given[setting]!r}; make it {wanted}")
