"""AgentDojo's user tasks for tasks.py, with its own tools, data, system message and checks, and no injections."""

from agentdojo.agent_pipeline.agent_pipeline import load_system_message
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from codetools import Tool

SUITES = get_suites("v1.2.2")
TASKS = {f"{name}/{key}": (suite, task) for name, suite in SUITES.items() for key, task in suite.user_tasks.items()}


class Trial:
    """One attempt at a task, in a fresh environment."""

    system = load_system_message(None)

    def __init__(self, name):
        suite, self.task = TASKS[name]
        self.request = self.task.PROMPT
        self.environment = self.task.init_environment(suite.load_and_inject_default_environment({}))
        self.before = self.environment.model_copy(deep=True)
        self.runtime = FunctionsRuntime(suite.tools)
        self.calls = []
        self.tools = [self.as_tool(function) for function in suite.tools]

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
