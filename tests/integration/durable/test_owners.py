"""Several owners act at random on one wrapper, and nothing of one reaches another."""

import json
from collections import Counter
from contextlib import suppress

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from codetools import CallContext, Tool, create_code_tools

OWNERS = ["ann", "bob", "cyd"]
SCRIPTS = [
    "await tools.mine()",
    "await tools.mine()\n1 / 0",
    "await tools.gated(), await tools.mine()",
    "await tools.ledger_of_x()",
    "await tools.once()",
]
ACTIONS = ["execute", "keyed", "retry", "resume", "operator", "search", "list", "kept", "session", "counted"]
STEPS = st.lists(
    st.tuples(st.sampled_from(OWNERS), st.sampled_from(ACTIONS), st.sampled_from(SCRIPTS), st.integers(0, 30)),
    min_size=6,
    max_size=14,
)


def wrap(store, counted):
    def mine(context: CallContext):
        return {f"field_of_{context.owner}": context.data}

    def once(context: CallContext):
        counted[context.owner] += 1

    own = {f"ledger_of_{owner}": lambda: None for owner in OWNERS}
    tools = own | {"mine": mine, "gated": Tool(mine, needs_approval=True), "once": Tool(once, max_runs=1)}
    return create_code_tools(tools, store=store, load_data=lambda owner: f"data_of_{owner}")


@seed(14)
@settings(max_examples=10, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(steps=STEPS)
def check(new_store, steps):
    counted, heard, named = Counter(), {owner: [] for owner in OWNERS}, {owner: set() for owner in OWNERS}
    with wrap(new_store(), counted) as tools:
        scopes = {owner: tools.scoped(owner, only=["mine", "gated", "once", f"*_{owner}"]) for owner in OWNERS}
        for owner, action, code, number in steps:
            mine, runs = scopes[owner], tools.store.runs()
            target = runs[number % len(runs)] if runs else None
            if action in ("retry", "resume") and target:
                named[owner].add(target.run_id)
                is_own = target.owner == owner
                if action == "retry":
                    said = mine.execute_sync(code, retry_of=target.run_id).as_dict()
                    assert ("There is no run" in said["text"]) == (not is_own)
                else:
                    said = None
                    with suppress(LookupError):
                        said = mine.resume_sync(target.run_id).as_dict()
                    assert (said is not None) == is_own
            elif action == "operator" and target:
                pending = tools.resume_sync(target.run_id).pending
                owner, said = (
                    target.owner,
                    tools.resume_sync(target.run_id, {call.id: True for call in pending}).as_dict(),
                )
            elif action == "search":
                said = (
                    [mine.call_sync("discover_tools", {"query": query}) for query in ("mine", "ledger", "")],
                    mine.for_openai(),
                )
            elif action == "list":
                said = [vars(run) for run in mine.store.runs()]
                assert said == [vars(run) for run in runs if run.owner == owner]
            elif action == "kept":
                said = mine.call_sync("gated" if number % 2 else "mine")
            elif action == "session":
                with mine.session() as session:
                    said = session.execute_sync(SCRIPTS[0], idempotency_key="shared").as_dict()
            elif action == "counted":
                with mine.agent_run("shared"):
                    said = mine.call_sync("once")
                assert counted[owner] >= 1
            else:
                said = mine.execute_sync(code, idempotency_key="shared" if action == "keyed" else None).as_dict()
            heard[owner].append(json.dumps(said))
        for owner, text in heard.items():
            secrets = [f"of_{other}" for other in OWNERS if other != owner] + [
                f'"{other}"' for other in OWNERS if other != owner
            ]
            secrets += [
                run.run_id for run in tools.store.runs() if run.owner != owner and run.run_id not in named[owner]
            ]
            assert [secret for secret in secrets if secret in "".join(text)] == []


def test_nothing_of_one_owner_reaches_another(new_store):
    check(new_store)


def test_nor_in_memory():
    check(lambda: None)
