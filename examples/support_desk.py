"""A support desk for many users on FastAPI. Run it to see a conversation, or serve `app` with uvicorn.

It needs fastapi, sqlalchemy and httpx. The scripts at the end stand for what a model would write.
"""

import re
import tempfile
from collections.abc import Iterator
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Header, HTTPException
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session

from codetools import Approve, CallContext, Limits, Tool, ToolError, create_code_tools

folder = tempfile.TemporaryDirectory()
database = create_engine(f"sqlite:///{folder.name}/desk.db")
with database.begin() as connection:
    connection.execute(text("CREATE TABLE orders (id, owner, total, card, refunded CHECK (refunded <= total))"))
    rows = "(7, 'alice', 120, '4242 4242 4242 4242', 0), (8, 'bob', 60, '5555 5555 5555 4444', 0)"
    connection.execute(text(f"INSERT INTO orders VALUES {rows}"))
USERS, MANAGERS = {"alice-token": "alice", "bob-token": "bob"}, {"kim-token": "kim"}


def orders(context: CallContext) -> list[dict]:
    """List the customer's orders."""
    query = text("SELECT id, total, card, refunded FROM orders WHERE owner = :owner")
    return [dict(row) for row in context.data.execute(query, {"owner": context.owner}).mappings()]


def refund(context: CallContext, order: int, amount: int) -> str:
    """Refund part or all of one of the customer's orders."""
    query = text("UPDATE orders SET refunded = refunded + :amount WHERE id = :order AND owner = :owner")
    if not context.data.execute(query, {"order": order, "amount": amount, "owner": context.owner}).rowcount:
        raise ToolError(f"There is no order {order}.")
    context.data.commit()
    return f"Refunded {amount}."


async def track(order: int) -> str:
    """Ask the carrier where an order is."""
    return f"Order {order} is out for delivery."


async def redact(call, context, proceed):
    """Keep card numbers and the database's own words from the model."""
    try:
        result = await proceed()
    except ToolError:
        raise
    except Exception:
        raise ToolError("The desk could not do that.") from None
    return (
        [row | {"card": re.sub(r"\d{4} ", "**** ", row["card"])} for row in result] if call.tool == "orders" else result
    )


tools = create_code_tools(
    [
        Tool(orders, read_only=True),
        Tool(refund, needs_approval=True),
        Tool(track, read_only=True, rate="5/s", timeout=5, retries=2),
    ],
    limits=Limits(max_concurrency=1),  # a script's calls share one database session, so they take turns
    middleware=[redact],
    store=f"{folder.name}/runs.db",
)
app = FastAPI()


def session() -> Iterator[Session]:
    with Session(database) as opened:
        yield opened


def one_of(known: dict[str, str]):
    def name(authorization: Annotated[str, Header()]) -> str:
        if found := known.get(authorization.removeprefix("Bearer ")):
            return found
        raise HTTPException(401)

    return Annotated[str, Depends(name)]


User, Manager, Db = one_of(USERS), one_of(MANAGERS), Annotated[Session, Depends(session)]


@app.post("/scripts")
async def run_script(code: Annotated[str, Body(embed=True)], user: User, db: Db):
    return (await tools.scoped(user, data=db).execute(code)).as_dict()


@app.post("/refunds/{owner}/{call_id}")
async def approve_refund(owner: str, call_id: str, arguments: dict[str, int], manager: Manager, db: Db):
    decisions = {call_id: Approve(arguments, by=manager)}
    return (await tools.scoped(owner, data=db).resume(call_id.partition("-")[0], decisions)).as_dict()


if __name__ == "__main__":
    from fastapi.testclient import TestClient

    def post(who, path, body):
        reply = TestClient(app).post(path, json=body, headers={"Authorization": f"Bearer {who}-token"}).json()
        print(f"{who}: {reply['text']}\n")
        return reply

    post("bob", "/scripts", {"code": "[(o, await tools.track(o['id'])) for o in await tools.orders()]"})
    paused = post("alice", "/scripts", {"code": "await tools.refund(order=7, amount=120)"})
    post("kim", f"/refunds/alice/{paused['pending'][0]['id']}", {"order": 7, "amount": 50})
    post("alice", "/scripts", {"code": "await tools.orders()"})
    database.dispose()
    tools.close()
