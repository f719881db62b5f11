"""A shopping agent on LangChain.

It needs the langchain extra, the packages langchain and langchain-openai, and OPENAI_API_KEY. MODEL chooses the model.
"""

import os
from typing import Any

import shopping_cart
from langchain.agents import create_agent

from codetools import create_code_tools


def main(model: Any) -> None:
    tools = create_code_tools(shopping_cart.tools, keep=False)
    agent = create_agent(model, tools=tools.for_langchain())
    state = agent.invoke({"messages": [("user", "Put the best headphones under 100 in my cart.")]})
    print(state["messages"][-1].text)


if __name__ == "__main__":
    main(os.environ.get("MODEL", "openai:gpt-6.1-sol"))
