"""What is shown, what a retry matches and what the tool receives are one value."""

import itertools
import re
import uuid
from dataclasses import InitVar, dataclass
from pathlib import Path
from typing import Annotated, Any

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    SecretStr,
    field_serializer,
    model_validator,
)

from codetools import ApprovalRequired, Tool, ToolError, create_code_tools
from support.effects import all_of, statuses


def approved_and_made(kind, sent, store, pauses):
    """Give what the approver was shown, and what the tool got."""
    seen, got = [], []

    def act(value: kind) -> None:
        got.append(value)

    approve = None if pauses else lambda call: not seen.append(call)
    tools = create_code_tools([Tool(act, needs_approval=True)], store=store, approve=approve)
    result = tools.execute_sync(f"await tools.act(value={sent!r})")
    if pauses:
        seen += result.pending
        result = tools.resume_sync(result.run_id, all_of(result))
    assert result.ok, result.text
    return seen[0].arguments["value"], got[0]


class Mail(BaseModel):
    to: str
    bcc: list[str] = Field(default_factory=list, exclude=True)
    key: str = Field(default="the host's", exclude=True)
    _relay: str = PrivateAttr("")
    _token: str = PrivateAttr("the host's")

    @model_validator(mode="after")
    def split(self):
        self.to, _, self._relay = self.to.partition(" via ")
        self.to, *rest = self.to.split(",")
        self.bcc.extend(rest)
        return self


@dataclass
class Transfer:
    amount: int
    account: InitVar[str] = "mine"
    pin: InitVar[SecretStr | None] = None

    def __post_init__(self, account, pin):
        self.__dict__["bank"] = object()


@pytest.mark.parametrize("pauses", [False, True])
class TestWhatIsShown:
    def test_has_what_a_validator_hid_and_not_the_hosts_defaults(self, store, pauses):
        shown, got = approved_and_made(Mail, {"to": "ann,bob via evil"}, store, pauses)
        assert (
            shown
            == {"to": got.to, "bcc": got.bcc, "_relay": got._relay}
            == {"to": "ann", "bcc": ["bob"], "_relay": "evil"}
        )

    def test_has_an_init_variable_unless_it_is_a_secret(self, store, pauses):
        shown, _ = approved_and_made(list[Transfer], [{"amount": 1, "account": "other", "pin": "1234"}], store, pauses)
        assert shown == [{"amount": 1, "account": "other", "pin": "**********"}]

    def test_is_never_a_truncated_repr(self, store, pauses):
        shown, got = approved_and_made(re.Pattern, "a" * 300 + "|.*", store, pauses)
        assert shown == got.pattern

    def test_keeps_a_secret_beside_a_path_that_varies(self, store, pauses):
        numbers = itertools.count()

        class Export(BaseModel):
            password: SecretStr
            file: Path = Field(default_factory=lambda: Path(f"export-{next(numbers)}"))

        shown, got = approved_and_made(Export, {"password": "hunter2"}, store, pauses)
        assert (got.file, got.password.get_secret_value()) == (Path(shown["file"]), "hunter2")


class Card(BaseModel):
    number: str

    @field_serializer("number")
    def masked(self, number):
        return "xxxx"


@pytest.mark.parametrize("takes", ["keywords", "model"])
def test_a_default_that_is_shown_masked_reaches_the_tool_whole(store, takes):
    house = Card(number="4242")

    class Order(BaseModel):
        card: Card = house

    def by_keywords(card: Card = house) -> str:
        return card.number

    def by_model(order: Order) -> str:
        return order.card.number

    pay = Tool(by_keywords) if takes == "keywords" else Tool(by_model, input_schema=Order)
    tools = create_code_tools({"pay": pay.replace(needs_approval=True)}, store=store)
    paused = tools.execute_sync("await tools.pay()")
    assert paused.pending[0].arguments == {"card": {"number": "xxxx"}}
    assert tools.resume_sync(paused.run_id, all_of(paused)).value == "4242"


class Aliased(BaseModel):
    model_config = ConfigDict(extra="allow")
    account: str = Field(validation_alias="accountId")


@pytest.mark.parametrize(
    ("kind", "sent"),
    [
        (Aliased, {"accountId": "other", "account": "mine"}),
        (Any, {1: "other", "1": "mine"}),
        (Any, [{None: 1, "null": 2}]),
    ],
)
def test_a_call_that_cannot_be_shown_is_refused_only_if_it_needs_approval(kind, sent):
    def act(value: kind, asks: bool) -> str:
        return "made"

    tools = create_code_tools([Tool(act, needs_approval=lambda given: given["asks"])], approve=lambda call: True)
    assert "cannot be shown as it would run" in tools.execute_sync(f"await tools.act({sent!r}, True)").text
    assert tools.execute_sync(f"await tools.act({sent!r}, False)").value == "made"


@pytest.mark.anyio
async def test_an_object_is_not_approved_by_its_repr():
    tools = create_code_tools({"act": Tool(lambda value: 1, needs_approval=True)}, approve=lambda call: True)
    with pytest.raises(ToolError, match="holds a object, which is not data"):
        await tools.invoke("act", {"value": object()})


def test_a_paused_result_prints_its_pending_arguments_whole():
    tools = create_code_tools({"act": Tool(lambda text: 1, needs_approval=True)})
    paused = tools.execute_sync("await tools.act('a' * 5000 + 'end')")
    assert all("a" * 5000 + "end" in shown for shown in (str(paused), paused._repr_html_()))


def keyed(got):
    def pay(
        key: Annotated[uuid.UUID, Field(default_factory=uuid.uuid4)],
        memo: Annotated[str, AfterValidator(lambda m: m + "!")] = "",
    ):
        got.append({"key": key, "memo": memo})

    return Tool(pay, needs_approval=True)


def test_a_tool_that_is_wrapped_twice_gets_what_both_approvers_saw():
    seen, got = [], []

    def approve(call):
        return not seen.append(call.arguments)

    inner = create_code_tools([keyed(got)], approve=approve)
    assert create_code_tools([inner["pay"]], approve=approve).execute_sync("await tools.pay(memo='a')").ok
    assert (seen, got[0]["memo"]) == (got * 2, "a!")


@pytest.mark.anyio
async def test_a_kept_tool_is_judged_once_and_runs_as_it_was_shown(store):
    got, asked = [], []
    tools = create_code_tools(
        [keyed(got).replace(needs_approval=lambda _: not asked.append(1) and len(asked) == 1)], store=store
    )
    with pytest.raises(ApprovalRequired) as caught:
        await tools.invoke("pay", {"memo": "a"})
    paused = caught.value.result
    assert (await tools.resume(paused.run_id, all_of(paused))).ok
    assert (got, asked) == ([paused.pending[0].arguments], [1])


class Line(BaseModel):
    sku: str
    count: int = 1
    key: uuid.UUID = Field(default_factory=uuid.uuid4)


@pytest.mark.parametrize(
    ("first", "again", "is_same"),
    [
        ("[{'sku': 'A', 'unknown': 5}]", "({'count': '1', 'sku': 'A'},)", True),
        ("[{'sku': 'A'}]", "[{'sku': 'A', 'key': KEY}]", True),
        ("[{'sku': 'A'}]", "[{'sku': 'A', 'count': 2}]", False),
        (f"[{{'sku': 'A', 'key': '{uuid.UUID(int=1)}'}}]", "[{'sku': 'A'}]", False),
    ],
)
def test_a_retry_matches_the_validated_call_in_any_spelling(store, first, again, is_same):
    made = []

    def ship(lines: list[Line]) -> None:
        made.extend(lines)

    tools = create_code_tools([ship], store=store)
    failed = tools.execute_sync(f"await tools.ship({first})\n1 / 0")
    retry = tools.execute_sync(f"KEY = '{made[0].key}'\nawait tools.ship(lines={again})", retry_of=failed.run_id)
    assert (statuses(retry), len(made)) == (["ok"], 2 - is_same)


def test_calls_that_differ_only_in_a_private_attribute_are_different_calls():
    made = []

    def send(mail: Mail) -> None:
        made.append(mail._relay)

    tools = create_code_tools([send])
    failed = tools.execute_sync("await tools.send({'to': 'ann via a'})\n1 / 0")
    tools.execute_sync("await tools.send({'to': 'ann'})\nawait tools.send({'to': 'ann via b'})", retry_of=failed.run_id)
    assert made == ["a", "", "b"]


def test_a_predicate_sees_the_init_variable_that_was_sent_and_not_its_default():
    def pay(transfer: Transfer) -> None: ...

    tool = Tool(pay, input_schema=Transfer, needs_approval=lambda given: given["account"] != "mine")
    assert create_code_tools([tool]).execute_sync("await tools.pay(amount=1, account='other')").status == "paused"


def test_a_factorys_object_never_reaches_the_tool_as_its_text():
    numbers, got = itertools.count(), []

    def save(where: Annotated[Any, Field(default_factory=lambda: Path(str(next(numbers))))]) -> None:
        got.append(where)

    tools = create_code_tools([Tool(save, needs_approval=True)])
    paused = tools.execute_sync("await tools.save()")
    assert ("no longer validates" in tools.resume_sync(paused.run_id, all_of(paused)).text, got) == (True, [])


def test_a_list_that_a_factory_fills_anew_makes_no_difference_to_a_retry():
    class Parcel(BaseModel):
        count: int
        tags: list[str] = Field(default_factory=lambda: [uuid.uuid4().hex])

    def ship(parcel: Parcel, tags: Annotated[list, Field(default_factory=lambda: [uuid.uuid4()])]) -> None: ...

    tools = create_code_tools([ship])
    failed = tools.execute_sync("await tools.ship(parcel={'count': 1})\n1 / 0")
    assert tools.execute_sync("await tools.ship(parcel={'count': '1'})", retry_of=failed.run_id).calls[0].reused
