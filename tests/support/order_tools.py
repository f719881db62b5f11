"""A few ordinary tools, which keep a list of the emails that they send."""

import datetime
import uuid
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel

from codetools import Toolkit, create_code_tools

SEND = 'await tools.send_email(to="a@example.com", body="hi")\n'


class Line(BaseModel):
    sku: str


class Invoice(BaseModel):
    id: uuid.UUID
    total: Decimal
    due: datetime.date
    lines: list[Line]


def shop(**options):
    """(the wrapper, the emails sent)."""
    outbox = []

    async def get_order(order_id: int) -> dict[str, Any]:
        """Look up one order."""
        if order_id < 0:
            raise LookupError(f"there is no order {order_id}")
        return {"id": order_id, "items": [{"sku": "A"}], "customer": {"email": "a@example.com"}}

    def list_orders(status: Literal["open", "paid"] = "paid", limit: int = 3) -> list[dict[str, Any]]:
        """List orders."""
        return [{"id": n, "status": status} for n in range(limit)]

    def get_invoice(order_id: int) -> Invoice:
        """Fetch an invoice."""
        due = datetime.date(2027, 1, 31)
        return Invoice(id=uuid.UUID(int=order_id), total=Decimal("19.99"), due=due, lines=[Line(sku="A")])

    def send_email(to: str, body: str) -> bool:
        """Send an email."""
        outbox.append(to)
        return True

    def echo(value: Any) -> Any:
        return value

    def log(limit: int = 1) -> int:
        """Show commits."""
        return limit

    tools = [get_order, list_orders, get_invoice, send_email, echo, Toolkit("git", [log], "Read only.")]
    return create_code_tools(tools, **options), outbox
