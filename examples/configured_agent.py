"""Run the agent in ./agent.json, which the console of `codetools serve` saves. It needs the model that the file names.

python examples/configured_agent.py
"""

from codetools.service import run_agent_sync

result = run_agent_sync("Which orders are there?", "agent.json", on_step=print)
print(result.answer if result.stopped == "answer" else f"Stopped: {result.stopped}")
