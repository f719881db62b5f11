"""Tools with effects that a test can count."""

from codetools import Tool, create_code_tools

TWO_PAUSES = """
import asyncio
await tools.note(text="began")
first = await asyncio.gather(tools.refund(order=1), tools.refund(order=2), return_exceptions=True)
return [str(each) for each in first], await tools.refund(order=3)
"""
ONE_PAUSE = 'await tools.note(text="began")\nreturn await tools.refund(order=1)'


class Bank:
    def __init__(self):
        self.effects = []

    async def note(self, text: str) -> str:
        """Write in the log."""
        self.effects.append(text)
        return "noted"

    async def refund(self, order: int) -> str:
        """Refund an order."""
        self.effects.append(order)
        return f"refunded {order}"

    def tools(self, *, notes=None, **settings):
        refund = Tool(self.refund, needs_approval=lambda arguments: arguments["order"] > 0)
        return create_code_tools([Tool(self.note, max_runs=notes), refund], **settings)
