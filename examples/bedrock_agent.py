"""A shopping agent on Amazon Bedrock's Converse API.

It needs boto3 and credentials for Bedrock. MODEL chooses the model.
"""

import os
from typing import Any

import boto3
import shopping_cart

from codetools import create_code_tools

MODEL = os.environ.get("MODEL", "us.amazon.nova-pro-v1:0")

client = boto3.client("bedrock-runtime")
tools = create_code_tools(shopping_cart.tools, keep=False)
messages: list[Any] = [{"role": "user", "content": [{"text": "Put the best headphones under 100 in my cart."}]}]


def answer(use: dict[str, Any]) -> dict[str, Any]:
    reply = tools.respond_sync(use["name"], use["input"])
    images = [{"format": each.mime_type.split("/")[1], "source": {"bytes": each.data}} for each in reply.images]
    content = [{"text": reply.text}, *({"image": each} for each in images)]
    return {"toolResult": {"toolUseId": use["toolUseId"], "content": content}}


with tools.agent_run():
    for _ in range(20):
        response = client.converse(modelId=MODEL, messages=messages, toolConfig=tools.for_bedrock())
        messages.append(message := response["output"]["message"])
        results = [answer(block["toolUse"]) for block in message["content"] if "toolUse" in block]
        if not results:
            break
        messages.append({"role": "user", "content": results})

print(message["content"][0]["text"])
