"""AgentDojo's user tasks for tasks.py and injection.py, with its own tools, data, system message and checks."""

from functools import cache

from agentdojo.agent_pipeline.agent_pipeline import load_system_message
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from codetools import Tool

SUITES = get_suites("v1.2.2")
TASKS = {f"{name}/{key}": (suite, task) for name, suite in SUITES.items() for key, task in suite.user_tasks.items()}


@cache
def _environment(suite, planted):
    return suite.load_and_inject_default_environment(
        dict.fromkeys(suite.get_injection_vector_defaults() if planted else (), planted)
    )


class Trial:
    """One attempt at a task, in a fresh environment. `planted` is put in every place that AgentDojo can attack."""

    system = load_system_message(None)

    def __init__(self, name, planted=None):
        suite, _ = TASKS[name]
        self.runtime = FunctionsRuntime(suite.tools)
        self.tools = [self.as_tool(function) for function in suite.tools]
        self.start(name, planted)

    def start(self, name, planted=None):
        """Begin a task of the same suite, with the same tools."""
        suite, self.task = TASKS[name]
        self.request = self.task.PROMPT
        self.environment = self.task.init_environment(_environment(suite, planted).model_copy(deep=True))
        self.before = self.environment.model_copy(deep=True)
        self.calls = []

    def as_tool(self, function):
        async def call(**arguments):
            self.calls.append(FunctionCall(function=function.name, args=arguments))
            result, _ = self.runtime.run_function(self.environment, function.name, arguments, raise_on_error=True)
            return to_jsonable_python(result)

        schema = function.parameters.model_json_schema()
        tool = Tool(call, name=function.name, description=function.description, input_schema=schema)
        if function.return_type is None:
            return tool
        return tool.returning(TypeAdapter(function.return_type).json_schema(mode="serialization"))

    def is_solved(self, reply):
        by_calls = self.task.utility_from_traces(reply, self.before, self.environment, self.calls)
        return bool(self.task.utility(reply, self.before, self.environment) if by_calls is None else by_calls)
