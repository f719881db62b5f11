"""A made-up order desk, to try the service and its console with. It keeps everything in memory.

codetools serve --tools examples/order_desk.py:tools
"""

import asyncio
from typing import Literal

from codetools import Tool, ToolError

ORDERS = {
    1041: {"item": "kettle", "total": 39.0, "city": "Oslo", "days_late": 0},
    1042: {"item": "grinder", "total": 65.0, "city": "Oslo", "days_late": 6},
    1043: {"item": "teapot", "total": 24.0, "city": "Oslo", "days_late": 1},
    1044: {"item": "scale", "total": 29.0, "city": "Oslo", "days_late": 0},
    1045: {"item": "mug", "total": 9.0, "city": "Lima", "days_late": 2},
}


async def find_orders(city: str, limit: int = 20) -> list[int]:
    """Find the orders that go to a city.

    Args:
        city: Such as Oslo or Lima.
        limit: The most orders to give.
    """
    await asyncio.sleep(0.04)  # the pauses here stand in for other systems
    return [number for number, order in ORDERS.items() if order["city"] == city][:limit]


async def get_order(order_id: int) -> dict:
    """Get an order's item, total and delivery state."""
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}.")
    await asyncio.sleep(0.03 + 0.015 * (order_id % 4))
    return {"id": order_id, **ORDERS[order_id]}


def quote_shipping(city: str, kilos: float, speed: Literal["standard", "express"] = "standard") -> float:
    """Quote the price of sending a parcel.

    Args:
        city: Where it goes.
        kilos: Its weight.
        speed: Express costs double.
    """
    return round((4 if city == "Oslo" else 11) + 1.5 * kilos, 2) * (2 if speed == "express" else 1)


def refund(order_id: int, amount: float, reason: str) -> str:
    """Pay money back for an order."""
    ORDERS[order_id]["refunded"] = ORDERS[order_id].get("refunded", 0) + amount
    return f"Refunded {amount:.2f} on order {order_id}: {reason}"


tools = [
    *(Tool(each, read_only=True) for each in (find_orders, get_order, quote_shipping)),
    Tool(refund, needs_approval=True),
]
