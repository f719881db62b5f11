"""Executes, pauses, decides, retries, cancels and fails the store at random, and compares effects with a simple model.

The model knows only chains of retries. Within one, a write is made as often as one script asks for it, and a refund
only as often as it has a yes. Each script may also cancel its writes, and ask for them again.
"""

import asyncio
import itertools
import re
import tempfile
from collections import Counter
from dataclasses import dataclass, field

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from codetools import StoreError, Tool, create_code_tools
from codetools.runs.journal import read
from security.fuzzing import LONG_RUN
from support.effects import WatchedStore

CALLS = st.lists(st.tuples(st.sampled_from(["write", "refund"]), st.integers(0, 2)), min_size=1, max_size=4)
FAULTS = st.sampled_from([None] * 4 + [(kind, n) for kind in ("cancel", "before", "after", "outage") for n in range(3)])
CANCELS = st.sampled_from([None, None, 0, 0.002])
PICK = st.integers(0, 50)


@dataclass
class Chain:
    number: int
    runs: list = field(default_factory=list)
    asked: Counter = field(default_factory=Counter)  # the most that one script has asked for
    approved: Counter = field(default_factory=Counter)
    is_spotless: bool = True  # no fault has touched it, so the model knows exactly what has been made
    expected: Counter = field(default_factory=Counter)
    paused: object = None


class Runs(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.store = WatchedStore(
            f"{self.folder.name}/runs.db", lambda _: self.hit("before"), lambda _: self.hit("after")
        )
        self.made, self.chains, self.fault, self.numbers = Counter(), [], None, itertools.count()

    def teardown(self):
        self.store.close()
        self.folder.cleanup()

    def hit(self, place):
        kind, count = self.fault or (None, 0)
        if kind == place or (kind, place) == ("outage", "before"):
            self.fault = (kind, count - 1)
            if count == 0 and place == "cancel":
                self.task.cancel()
            elif count == 0 or (kind == "outage" and count < 0):
                raise StoreError("The disk is full.")

    def wrapper(self):
        """A new one each time, so that only the store carries anything over."""

        def tool(name):
            async def act(chain: int, n: int) -> int:
                self.made[chain, name, n] += 1
                self.hit("cancel")
                await asyncio.sleep(0)
                return n

            return Tool(act, name=name, needs_approval=name == "refund")

        return create_code_tools([tool("write"), tool("refund")], store=self.store)

    def perform(self, chain, work, fault):
        async def main():
            self.task = asyncio.ensure_future(work(self.wrapper()))
            await asyncio.wait([self.task])
            return None if self.task.cancelled() else self.task.result()

        before, self.fault = {run.run_id for run in self.store.runs()}, fault
        chain.is_spotless &= fault is None
        try:
            result = asyncio.run(main())
        except StoreError:
            result = None
        self.fault = None
        chain.runs += sorted(
            {run.run_id for run in self.store.runs()} - before, key=[run.run_id for run in self.store.runs()].index
        )
        if result:
            assert set(re.findall(r'retry_of="(\w+)"', result.text)) <= set(chain.runs)
            for call in result.calls:
                key = chain.number, call.tool, call.arguments["n"]
                assert self.made[key] >= 1 or call.status != "ok"
        return result

    def send(self, chain, calls, fails, fault, retry_of, cancels_after):
        listed = [f"tools.{name}({chain.number}, {n})" for name, n in calls]
        code = "import asyncio\n"
        if cancels_after is not None:
            code += f"""tasks = [asyncio.create_task(each) for each in [{", ".join(c for c in listed if "write" in c)}]]
await asyncio.sleep({cancels_after})
seen = [task for task in tasks if not task.cancel()]
await asyncio.gather(*tasks, return_exceptions=True)
"""
            chain.is_spotless &= not cancels_after  # whether the script saw a result is then a matter of timing
        code += f"await asyncio.gather({', '.join(listed)}, return_exceptions=True)\n1 / {int(not fails)}"
        chain.asked |= Counter(calls + [call for call in calls if cancels_after and call[0] == "write"])
        result = self.perform(chain, lambda tools: tools.execute(code, retry_of=retry_of), fault)
        if chain.is_spotless and chain.paused:
            assert "awaits a person" in result.error.message
        elif chain.is_spotless:
            chain.expected |= Counter(call for call in calls if call[0] == "write")
            waiting = Counter(calls) - chain.expected
            assert Counter((call.tool, call.arguments["n"]) for call in result.pending) <= Counter(calls)
            assert len(result.pending) >= waiting.total()
            waiting = result.pending
            assert result.status == ("paused" if waiting else "failed" if fails else "ok")
        if result and result.status == "paused":
            chain.paused = result

    @rule(calls=CALLS, fails=st.booleans(), fault=FAULTS, cancels_after=CANCELS)
    def execute(self, calls, fails, fault, cancels_after):
        self.chains.append(chain := Chain(next(self.numbers)))
        self.send(chain, calls, fails, fault, None, cancels_after)

    @rule(which=PICK, link=PICK, calls=CALLS, fails=st.booleans(), fault=FAULTS, cancels_after=CANCELS)
    def retry_any_run_of_a_chain(self, which, link, calls, fails, fault, cancels_after):
        if chain := pick([chain for chain in self.chains if chain.runs], which):
            self.send(chain, calls, fails, fault, pick(chain.runs, link), cancels_after)

    @rule(which=PICK, answers=st.lists(st.booleans(), max_size=3), fault=FAULTS)
    def decide(self, which, answers, fault):
        if not (chain := pick([chain for chain in self.chains if chain.paused], which)):
            return
        paused, decided = chain.paused, list(zip(chain.paused.pending, answers, strict=False))
        yes = Counter(("refund", call.arguments["n"]) for call, answer in decided if answer)
        chain.approved += yes
        chain.expected += yes
        result = self.perform(chain, lambda tools: tools.resume(paused.run_id, {c.id: a for c, a in decided}), fault)
        if result:
            chain.paused = result if result.status == "paused" else None

    @rule(which=PICK)
    def resume_a_run_that_lost_its_host(self, which):
        if not (run_id := pick([run.run_id for run in self.store.runs("running")], which)):
            return
        [chain] = [chain for chain in self.chains if run_id in chain.runs]
        if (result := self.perform(chain, lambda tools: tools.resume(run_id), None)).status == "paused":
            chain.paused = result

    @invariant()
    def effects_are_the_models(self):
        for chain in self.chains:
            made = Counter({key[1:]: count for key, count in self.made.items() if key[0] == chain.number})
            assert made <= chain.asked
            assert all(count <= chain.approved[call] for call, count in made.items() if call[0] == "refund")
            assert made == chain.expected or not chain.is_spotless

    @invariant()
    def no_effect_is_hidden(self):
        for chain in self.chains:
            calls = [call.public() for run_id in chain.runs for call in read(self.store, run_id).calls]
            known = Counter((chain.number, c.tool, c.arguments["n"]) for c in calls if c.started is not None)
            assert all(count <= known[key] for key, count in self.made.items() if key[0] == chain.number)


def pick(choices, number):
    """There are no preconditions, since what a fault hits depends on timing, and hypothesis cannot replay that."""
    return choices[number % len(choices)] if choices else None


TestRuns = Runs.TestCase
TestRuns.settings = settings(
    max_examples=max(30, LONG_RUN // 50),
    stateful_step_count=16,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
