"""Drives the machine alone, with no process, store or sleep, and compares each call's fate with a simple model.

The model is the manual's rules, written out with plain dicts and no regard for cost.
"""

import itertools
import random

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from codetools.runs import entries, machine
from codetools.runs.effects import Chain, Ledger, Quota, name_of
from codetools.runs.entries import Cancelled, Decided, Requested, Settled
from codetools.runs.machine import Machine
from codetools.runs.record import Record
from codetools_sandbox import wire

KINDS = {"look": "read", "pay": "write", "refund": "write", "upsert": "idempotent"}
STEPS = 400


class World:
    """One agent run: a machine for each script, and what the rules say that it must do."""

    def __init__(self, choose):
        self.choose, self.serial = choose, itertools.count()
        self.ledger, self.failed_chains = Ledger(Quota("agent run")), []
        self.new_chain()

    def new_chain(self):
        self.runs, self.keys, self.made_at = [], {}, {}
        self.history = []  # of the finished runs: (slot, state, payload, whether its run drew, its maker's line)
        self.sources = []  # beside it: the run of each, and the slot of that run's newest write if it was made later
        self.open_run(again=())

    def open_run(self, again):
        self.again, self.drew, self.stopped, self.reused = again, False, False, {}
        self.named = tuple(tool for tool in KINDS if self.choose.random() < 0.9)
        self.own, self.made, self.slots, self.holding, self.cancelled = {}, {}, {}, {}, set()
        self.tasks, self.waiting, self.approved, self.steps, self.in_turn = {}, {}, set(), [], False
        self.record, self.journal = Record(f"run{next(self.serial)}"), []
        chain = self.runs[0].run_id if self.runs else self.record.run_id
        code, line = self.choose.choice("ab"), self.choose.choice("xy")  # as if the chain were two that had joined
        self.add(entries.Opened(entries.VERSION, code=code, chain=chain, again=again, lines=(line,)))
        self.add(entries.Checked(self.named, True))
        self.add(*[entries.Continues(run.run_id) for run in self.runs[-1:]])
        self.boot()

    def boot(self):
        chain = Chain(self.runs)
        guarded = {run: names for run, names in self.ledger.guarded(0).items() if run not in chain.runs}
        terms = machine.Terms(Quota("script"), lambda _: None, lambda tool: tool == "refund", guarded=guarded)
        self.machine, self.resumed = Machine(self.record, chain, terms), sorted(self.record.moving)

    def add(self, *added):
        for entry in added:
            self.record.apply(entry)
            self.journal.append(entry)

    def step(self, event):
        added, commands = self.machine.step(event)
        self.journal += added
        for verb, call in commands:
            if verb == "enter":
                self.entered(call)
            elif verb == "end":
                assert self.tasks.pop(call.number, None) != "running" or not call.is_write, "a write was stopped"
            elif verb in ("judge", "queue"):
                self.tasks[call.number] = verb
        return commands

    # The model

    def earlier(self):
        """The chain's table, as this run sees it."""
        table = {slot: (state, payload) for slot, state, payload, *_ in self.history if slot[0] != "look"}
        return {slot: each for slot, each in table.items() if slot[0] not in self.again}

    def is_matched(self, slot):
        return slot in self.holding.values() or slot in self.own

    def in_doubt(self, slot):
        table = self.earlier() | self.own
        return slot[0] != "upsert" and any(at[:2] == slot[:2] and each[0] == "unknown" for at, each in table.items())

    def recorded_read(self, slot):
        ahead = [
            at
            for at, (other, state, *_) in enumerate(self.history)
            if other[0] != "look" and state == "done" and self.is_ahead(other)
            if other[0] in self.named or other[0] in self.unnamed()
        ]
        reads = [at for at, each in enumerate(self.history) if each[0] == slot and "look" not in self.again]
        following = [at for at in ahead if reads and at > reads[0]]
        resent = [at for at in reads if self.sources[at][0].opened.code == self.record.opened.code]
        own = [at for at in resent if self.sources[at][1] and self.is_ahead(self.sources[at][1])]
        return following and self.history[own[-1] if own else max(at for at in reads if at < following[0])]

    def is_ahead(self, slot):
        return slot[0] not in self.again and not self.is_matched(slot)

    def is_rival(self, run):
        """Whether a run wrote after it had another line's result for a read that this run has reused."""
        reads = [each for each, (by, last) in zip(self.history, self.sources, strict=True) if by is run and last]
        pairs = [(read, mine) for read in reads for mine in self.reused.values() if read[0] == mine[0]]
        return any(read[2] != mine[2] and read[4] != mine[4] for read, mine in pairs)

    def unnamed(self):
        calls = [(run, call) for run in self.runs for call in run.calls if call.reach in ("done", "unknown")]
        return {call.tool for run, call in calls if not call.source and call.tool not in run.checked.tools}

    def fate(self, number):
        """What must become of a call now: it goes on, waits, is refused or stopped, or gets an earlier outcome."""
        slot = self.slots[number]
        if number < len(self.record.calls) and self.record.calls[number].is_denied:
            return "refused"
        if slot[0] == "look":
            if not (read := self.recorded_read(slot)):
                return "goes on"
            self.reused[number] = read
            return read[1:3]
        state, payload = (self.earlier() | self.own).get(slot, (None, None))
        if state in ("started", "done"):
            return "waits" if state == "started" else (state, payload)
        if self.in_doubt(slot):
            return "refused"
        if state or slot[0] in self.again:
            return "goes on"
        if any(slot[:2] in made or (self.drew and slot[0] in made) for made in self.failed_chains):
            return "stopped"
        alike = [
            other
            for at, (other, _, _, drew, _) in enumerate(self.history)
            if other[0] == slot[0] and ((drew and self.drew) or self.is_rival(self.sources[at][0]))
        ]
        return "goes on" if all(map(self.is_matched, alike)) else "refused"

    def expect(self, number, fate, commands):
        call = self.record.calls[number]
        if fate == "goes on":
            assert ("queue", call) in commands or ("judge", call) in commands
        elif fate == "waits":
            assert not call.settled and number not in self.tasks
        elif fate == "stopped":
            assert ("stop", call) in commands
        elif fate == "refused":
            assert call.reach == "skipped"
        else:
            assert call.source and (call.reach, call.payload) == fate

    def entered(self, call):
        number, slot = call.number, self.slots[call.number]
        if call.is_write and self.own.get(slot) != ("started", number):
            assert self.in_turn and number not in self.cancelled and not self.in_doubt(slot)
            assert (self.earlier() | self.own).get(slot, ("unknown",))[0] == "unknown"
            assert call.tool != "refund" or number in self.approved
            is_new = call.tool in self.again and any(each[0] == slot for each in self.history)
            if is_new and slot not in self.own:
                assert call.requested.key != self.keys[slot]
                self.keys[slot, number] = call.requested.key
            elif not is_new:
                assert self.keys.setdefault(slot, call.requested.key) == call.requested.key
            assert [at for at, key in self.keys.items() if key == call.requested.key and slot not in (at, at[0])] == []
            self.own[slot] = "started", number
        self.tasks[number] = "running"

    def ended(self, number, state, payload=None):
        """Note in the model that a call which was made has its outcome."""
        slot = self.slots[number]
        self.made[number] = slot, state, payload
        if slot[0] != "look":
            self.own[slot] = state, payload
            if state == "failed":
                del self.own[slot]
            if state != "done":
                self.holding.pop(number, None)

    # What can happen

    def request(self):
        tool, argument = self.choose.choice(list(KINDS)), self.choose.randrange(2)
        body, name = wire.encode(((tool,), (), {"n": argument})), name_of(tool, argument)
        self.steps.append((machine.Request(Requested(tool, body, kind=KINDS[tool]), names=(name,)), tool, argument))

    def cancel(self):
        count = len(self.record.calls) + sum(len(step) > 1 for step in self.steps)
        if count:
            self.steps.append((Cancelled(self.choose.randrange(max(count - 4, 0), count)),))

    def draw(self):
        if not self.drew and self.choose.random() < 0.2:
            self.drew = True
            self.add(entries.Drew())

    def turn(self):
        steps, self.steps, self.in_turn = self.steps, [], True
        numbers = itertools.count(first_new := len(self.record.calls))
        for step, *what in steps:
            if what:
                free = (slot for n in itertools.count() if (slot := (*what, n)) not in self.holding.values())
                number = next(numbers)
                self.slots[number] = self.holding[number] = next(free)
            else:
                self.cancelled.add(step.call)
                self.holding.pop(step.call, None)
                self.waiting.pop(step.call, None)
        resumed, self.resumed = self.resumed, []
        resumed = [n for n in resumed if not self.record.calls[n].settled]
        started = [n for n in resumed if self.record.calls[n].started is not None]
        for number in started:
            if KINDS[self.slots[number][0]] == "write":
                self.ended(number, "unknown")
        due = [n for n in (*resumed, *range(first_new, next(numbers))) if n not in self.cancelled and n not in started]
        self.record_fates(due, machine.Turn([step[0] for step in steps]))
        for number in self.cancelled:
            assert self.record.calls[number].settled or self.own.get(self.slots[number]) == ("started", number)

    def record_fates(self, due, event):
        """Give the machine an event after which these calls are due, and compare their fates with the model's."""
        fates = {}
        for number in due:
            fates[number] = fate = self.fate(number)
            if fate == "stopped":
                self.stopped = True
                break
            if fate == "waits":
                self.waiting[number] = self.own[self.slots[number]][1]
            elif fate == "refused":
                del self.holding[number]
        commands = self.step(event)
        for number, fate in fates.items():
            self.expect(number, fate, commands)
        self.forget_refused()

    def forget_refused(self):
        """A call that waited for a turn may have come into doubt meanwhile."""
        for number in [n for n in self.holding if self.record.calls[n].reach == "skipped"]:
            assert self.in_doubt(self.slots[number])
            del self.holding[number]

    def work(self):
        busy = [number for number, task in self.tasks.items() if task != "held back"]
        if not busy:
            return
        number = self.choose.choice(busy)
        task = self.tasks.pop(number)
        if task == "judge":
            self.step(machine.Judged(number, True))
        elif task == "queue":
            self.tasks[number] = "held back"
            self.step(machine.Ready(number))
            assert self.tasks.get(number) != "held back" or not self.in_turn
            self.forget_refused()
        else:
            self.finish(number, self.choose.choice(["done"] * 4 + ["failed", "unknown"]))

    def finish(self, number, state):
        state = "failed" if state == "unknown" and self.slots[number][0] == "look" else state
        payload = b"%d" % next(self.serial) if state == "done" else None
        error = None if payload else ("It failed.", "tool")
        self.ended(number, state, payload)
        self.step(Settled(number, "ok" if payload else "error", state, payload, error))
        for waiter in [each for each, awaited in self.waiting.items() if awaited == number]:
            self.expect(waiter, (state, payload), [])
            del self.waiting[waiter]
            if state != "done":
                del self.holding[waiter]

    def decide(self):
        if self.record.awaiting:
            number, is_approved = self.choose.choice(list(self.record.awaiting)), self.choose.random() < 0.7
            self.approved |= {number} if is_approved else set()
            self.add(Decided(number, is_approved))
            self.resumed = [*self.resumed, number]
            self.step(machine.Resumed(self.resumed))
            self.turn()

    def wake(self):
        self.in_turn = False
        assert not any(call.number in self.cancelled for _, call in self.step(machine.Wake()))

    def crash(self):
        before, self.record = self.record, Record(self.record.run_id)
        for entry in self.journal:
            self.record.apply(entry)
        for call, known in zip(self.record.calls, before.calls, strict=True):
            call.borrow(known.payload)
        self.tasks, self.waiting, self.steps, self.in_turn = {}, {}, [], False
        self.boot()

    def end(self):
        for number in [each[1] for each in self.own.values() if each[0] == "started"]:
            self.ended(number, "unknown")
        for call in self.record.unsettled():
            if call.started is not None and not call.is_write:
                self.made[call.number] = self.slots[call.number], "failed", None
        self.tasks.clear()
        self.step(machine.Close())
        calls = self.record.calls
        self.made_at |= {call.id: next(self.serial) for call in calls}
        made_at = [self.made_at[call.source or call.id] for call in calls]
        done = [call.number for call in calls if call.is_write and call.reach == "done"]
        newest = max(done, key=made_at.__getitem__, default=None)
        made = {number: (*each, self.drew, self.record.line) for number, each in self.made.items()}
        for number, (slot, state, *rest) in sorted((made | self.reused).items()):
            is_kept = number not in self.cancelled if slot[0] == "look" else state != "failed"
            self.history += [(slot, state, *rest)] * is_kept
            self.sources += [(self.record, done and made_at[newest] > made_at[number] and self.slots[newest])] * is_kept
            if is_kept and (slot, number) in self.keys:
                self.keys[slot] = self.keys[slot, number]
        self.keys = {at: key for at, key in self.keys.items() if len(at) == 3}
        self.add(entries.crashed("It failed"))
        self.runs.append(self.record)
        self.ledger.add(self.record)
        if not self.stopped and self.choose.random() < 0.8:
            return self.open_run(again=tuple(tool for tool in KINDS if self.choose.random() < 0.1))
        writes = [(run, c) for run in self.runs for c in run.calls if c.is_write and c.reach in ("done", "unknown")]
        made = {(c.tool, c.arguments()["n"]) for _, c in writes} | {c.tool for run, c in writes if run.has_drawn}
        self.failed_chains.append(made)
        if self.choose.random() < 0.6:  # another agent run
            self.ledger, self.failed_chains = Ledger(Quota("agent run")), []
        self.new_chain()

    def go_on(self):
        if self.stopped:
            return self.end()
        blocked = {self.work: 12, self.wake: 4, self.decide: 2, self.crash: 0.2, self.end: 0.7}
        running = {self.request: 8, self.cancel: 2, self.draw: 0.5, self.turn: 5, self.work: 2, self.crash: 0.1}
        actions = blocked if self.in_turn else running
        self.choose.choices(list(actions), list(actions.values()))[0]()


def explore(examples):
    """Run so many seeded worlds, and return the number of steps that they took."""
    taken = itertools.count()

    @settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.integers(0, 2**64).map(random.Random))
    def check(choose):
        world = World(choose)
        for _ in range(STEPS):
            world.go_on()
            next(taken)

    check()
    return next(taken)


def test_the_machine_does_as_the_model_says():
    assert explore(300) >= 100_000


def _start_at_once(self, ready, original=Machine._on_ready):
    self._in_turn = True
    original(self, ready)


def _stop_the_write(self, call, original=Machine._take_cancellation):
    if not call.settled:
        self._refuse(call, "It was cancelled.", reach="unknown")
    original(self, call)


def _free_at_once(self, entry, original=Machine._add):
    original(self, entry)
    if isinstance(entry, Settled):
        self._free(self.record.calls[entry.call])


def _heed_no_again(self, original=Machine._recall):
    self._again = ()
    original(self)


def _heed_no_draws(self, made, original=Machine._why_alike):
    return original(self, made._replace(run_drew=False))


WITHOUT = {
    "freeing numbers": ("_free", lambda self, call: None),
    "holding numbers": ("_add", _free_at_once),
    "starting only in a turn": ("_on_ready", _start_at_once),
    "this run's table": ("_note_write", lambda self, call: None),
    "the chain's table": ("_answer_write", lambda self, call: False),
    "doubt": ("_doubt_about", lambda self, call: None),
    "letting a started write go on": ("_take_cancellation", _stop_the_write),
    "recorded reads": ("_answer_read", lambda self, call: False),
    "fresh reads": ("_is_ahead", lambda self, write: True),
    "drawn values": ("_why_alike", _heed_no_draws),
    "differing reads": ("_note_rivals", lambda self, call: None),
    "failed runs": ("_guard_of", lambda self, call: None),
    "again": ("_recall", _heed_no_again),
}


@pytest.mark.parametrize("rule", WITHOUT)
def test_the_model_notices_a_machine_without_one_of_its_rules(monkeypatch, rule):
    name, replacement = WITHOUT[rule]
    monkeypatch.setattr(Machine, name, replacement)
    with pytest.raises(AssertionError):
        explore(300)
