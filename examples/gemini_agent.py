"""A shopping agent on Gemini's automatic function calling.

It needs the gemini extra and GEMINI_API_KEY. MODEL chooses the model.
"""

import os

import shopping_cart
from google import genai

from codetools import create_code_tools

MODEL = os.environ.get("MODEL", "gemini-flash-latest")

client = genai.Client()
tools = create_code_tools(shopping_cart.tools, keep=False)
chat = client.chats.create(model=MODEL, config={"tools": tools.for_gemini()})
with tools.agent_run():
    response = chat.send_message("Put the best headphones under 100 in my cart.")

print(response.text)
