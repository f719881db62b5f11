"""Tools as an HTTP service with a console, and the agent that the console configures. The core never imports this.

`app` puts the `routes` behind the `guards`. `config` is the agent's file, `editor` the console's changes to it,
`sources` the tools that it selects, and `agent` the loop. The server and the agent need different extras, so each is
imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from codetools.extras import require

if TYPE_CHECKING:
    from codetools.service.agent import AgentResult, ModelError, Step, run_agent, run_agent_sync
    from codetools.service.app import create_app
    from codetools.service.config import AgentConfig, ConfigError
    from codetools.service.sources import selected_tools

__all__ = [
    "AgentConfig",
    "AgentResult",
    "ConfigError",
    "ModelError",
    "Step",
    "create_app",
    "run_agent",
    "run_agent_sync",
    "selected_tools",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "create_app":
        require("starlette", "service")
    homes = {"create_app": "app", "AgentConfig": "config", "ConfigError": "config", "selected_tools": "sources"}
    return getattr(import_module(f"{__name__}.{homes.get(name, 'agent')}"), name)
