"""The life of a run's calls, as a state machine. It decides; it never waits, reads a clock or touches a store.

The rules for writes:

1. A write's key is its chain, its tool and arguments, and the lowest number that no identical call of this run holds.
   A call frees its number unless it is done, and also if it is cancelled before its script saw the result.
2. Writes start only in a turn, while the worker is blocked. A turn's requests and cancellations are taken in the
   script's order, and nothing starts until all are taken.
3. Only a key that is absent or not made starts. A call whose key is started waits for that write, and one whose key is
   done gets its result. An unknown write refuses every identical call, unless its tool is idempotent.
4. Once a write has started, a script's cancellation stops the waiting and never the write.

And for retries:

5. A read is answered from the record while a later write is done and unmatched, and the script calls that write's tool.
6. No new write goes to a tool that has an unmatched write which may be the same one with other arguments. That is so
   if both runs drew, or if two joined runs had different results for a read, and this run was given the other's.
7. A script is stopped before it repeats a write of a failed run that it does not continue.
8. `again` sets a tool's earlier results and doubts aside, for rules 3 and 5 to 7.

And for approval:

9. A decision on a foreseen call is for the k-th request with that tool and exactly those arguments, and is used once.
10. A standing approval covers later calls within its bounds, unless untrusted text has come in since it was given,
    or a person has denied an identical call of the chain.
11. A run is exposed from the moment that it starts or reuses a call whose outcome is untrusted.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Literal, NamedTuple

from codetools.errors import ToolErrorKind
from codetools.results.reply import written
from codetools.runs.effects import Chain, Made, Quota, digest, drawn_name
from codetools.runs.entries import (
    Asked,
    Cancelled,
    Decided,
    Entry,
    Exposed,
    Reach,
    Requested,
    Settled,
    Slot,
    Started,
    Woken,
)
from codetools.runs.record import CallRecord, Record, sight_of
from codetools.runs.siblings import SharedSlots
from codetools.runs.states import CallState
from codetools.schemas.bounds import Bounds
from codetools_sandbox.handles import PLACEHOLDER

HOST_STOPPED = "The host stopped during the call, which may have had its effect."
STRAY = "Sealed text is passed to"  # how `Requested.why` begins where a tool does not expect any
NOT_REACHED = "The script ended before the call was made."


class Request(NamedTuple):
    """A call that the script has asked for, with what validation has added to its `entry`.

    Attributes:
        outcome: That of a call whose arguments are invalid.
        decided: An approval that was given elsewhere.
    """

    entry: Requested
    shown: bytes | None = None
    names: tuple[str, ...] = ()
    counts_as: str | None = None
    outcome: Settled | None = None
    decided: Decided | None = None


class Turn(NamedTuple):
    """The worker is blocked, or its script has ended. It has done these things since its last turn."""

    steps: Sequence[Request | Cancelled] = ()


class Resumed(NamedTuple):
    """These calls of a run that had stopped are to go on in the next turn."""

    calls: Sequence[int]


class Judged(NamedTuple):
    """The tool's rule has said whether a call needs approval."""

    call: int
    needs_approval: bool


class Ready(NamedTuple):
    """A call has its place within every limit, so many seconds into the run and `at` this time."""

    call: int
    seconds: float = 0.0
    at: float | None = None


class Wake(NamedTuple):
    """The turn is over, and the script is to be given the outcomes that it has not had."""


class Close(NamedTuple):
    """The run ends here, so no call that is left will be made."""


# A `Decided` is the answer to "consult", and a `Settled` is how a call that was judged or queued has ended.
Event = Turn | Resumed | Judged | Decided | Ready | Settled | Wake | Close

Verb = Literal[
    "judge",  # ask the tool's rule, and answer with `Judged`
    "consult",  # ask the `approve` function
    "queue",  # wait for a place, and answer with `Ready`
    "enter",  # store the entries so far, and enter the tool
    "end",  # the call has settled; stop any work on it
    "deliver",  # give the script its outcome
    "stop",  # stop the script, which would repeat a write of the run `Machine.repeated`, or cannot look further
]
Command = tuple[Verb, CallRecord]


class Terms(NamedTuple):
    """What the machine needs to know of its wrapper.

    Attributes:
        cap: Returns a tool's `max_runs`.
        may_ask: Says whether a tool has a rule for approval.
        consults: There is an `approve` function.
        reattaches: A write that was started before its run lost its host can be found again.
        guarded: The names of the writes of failed runs that this one does not continue, by the run to retry.
        joinable: Those of these runs whose chains a script joins if it is stopped for them.
    """

    quota: Quota
    cap: Callable[[str], int | None]
    may_ask: Callable[[str], bool]
    consults: bool = False
    reattaches: bool = False
    guarded: Mapping[str, Collection[str]] = {}
    joinable: Collection[str] = ()


class Machine:
    """Takes one run's calls from request to outcome.

    Attributes:
        undelivered: The calls whose outcomes the script waits for, and has not had.
        repeated: The failed run whose write the script was stopped for.
        notes: What the model must hear of even if its script catches the error.
    """

    def __init__(self, record: Record, chain: Chain, terms: Terms, shared: SharedSlots | None = None) -> None:
        """`shared` is for a run that a tool has started."""
        self.record = record
        self.undelivered: dict[int, CallRecord] = {}
        self.repeated: str | None = None
        self.notes: list[str] = []
        self._chain = chain
        self._terms = terms
        self._again = record.opened.again
        self._shared = shared
        self._holders: dict[Slot, str] = {}  # the id of this run's call in each slot
        self._lowest: dict[str, int] = {}  # no slot of a name is free below this number
        self._names: dict[str, str] = {}
        self._writes: dict[Slot, CallRecord] = {}  # this run's that are started, done or unknown
        self._doubts: defaultdict[str, set[Slot]] = defaultdict(set)
        self._waiters: defaultdict[int, list[CallRecord]] = defaultdict(list)  # for each write that is under way
        self._all_matched: dict[str, bool] = {}  # the tools in which rule 6 found nothing, and if the run had drawn
        self._rivals: dict[str, CallRecord] = {}  # by run, a read whose result differs from one that this has reused
        self._sights: Counter[str] = Counter()
        self._bounds: dict[int, Bounds] = {}  # of the standing approvals, by index
        self._consulting: dict[int, CallRecord] = {}
        self._grants_seen = 0
        self._in_turn = False
        self._held_back: list[Ready] = []
        self._resumed: Sequence[int] = sorted(record.moving)
        self._entries: list[Entry] = []
        self._commands: list[Command] = []
        self._recall()

    def _recall(self) -> None:
        """Stand where the record does."""
        if self._shared:
            self._shared.add(self.record)
        delivered = {number for wake in self.record.wakes for number in wake.delivered}
        for call in self.record.calls:
            self._learn(call.requested.names, call.slots[:1])
            if call.keeps_its_number and not call.is_cancelled:
                self._holders |= dict.fromkeys(call.slots, call.id)
            if call.requested.sight:
                self._sights[call.requested.sight[0]] += 1
            if call.settled and call.number not in delivered and not call.is_cancelled:
                self.undelivered[call.number] = call
            if call.is_write and call.started is not None:
                self._learn(call.decided.names if call.decided else (), call.slots[-1:])
                self._note_write(call)
            if call.source and not call.is_write:
                self._note_rivals(call)
            if self._terms.cap(call.tool) is not None:
                self._recount(call)

    def _recount(self, call: CallRecord) -> None:
        if call.started is not None or call.source:
            self._terms.quota.count(call.source or call.id, (call.tool, call.counts_as or ""))
        elif call.asked and not call.settled:  # an edit has yet to find room under its own key
            self._terms.quota.count(call.id, (call.tool, call.requested.counts_as or ""))

    def step(self, event: Event) -> tuple[list[Entry], list[Command]]:
        """Take an event. Returns the entries that have been applied to the record, and what is to be done."""
        getattr(self, _HANDLERS[type(event)])(event)
        done = self._entries, self._commands
        self._entries = []
        self._commands = []
        return done

    def unmatched(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Write lines for the earlier writes that this run has not come to: the done ones, and the unknown."""
        if not self._chain.writes:
            return (), ()
        return self._chain.unmatched("done", self._is_matched), self._chain.unmatched("unknown", self._is_matched)

    @property
    def can_join(self) -> bool:
        """Whether the script was stopped for a failed run whose chain it can join."""
        return self.repeated in self._terms.joinable

    def stopped_for(self) -> tuple[str, tuple[str, ...]] | None:
        """Return the run that the script was stopped for, with the names of its writes, unless it can be joined."""
        if not self.repeated or self.can_join:
            return None
        return self.repeated, tuple(self._terms.guarded[self.repeated])

    # Events

    def _on_turn(self, turn: Turn) -> None:
        calls = self.record.calls
        first_new = len(calls)
        for each in turn.steps:
            if type(each) is Request:
                self._take_request(each)
            elif type(each) is Cancelled and each.call < len(calls):
                self._take_cancellation(calls[each.call])
        self._in_turn = True
        resumed = [calls[number] for number in self._resumed]
        self._resumed = ()
        resumed.sort(key=lambda call: call.state is not CallState.STARTED)  # what became of these decides the rest
        for call in (*resumed, *calls[first_new:]):
            if not self.repeated:
                self._go_on(call)
        self._apply_new_grants()
        held_back = self._held_back
        self._held_back = []
        for ready in held_back:
            self._on_ready(ready)

    def _on_resumed(self, resumed: Resumed) -> None:
        self._resumed = resumed.calls

    def _on_judged(self, judged: Judged) -> None:
        call = self.record.calls[judged.call]
        if call.state is not CallState.REQUESTED:
            return
        if not judged.needs_approval:
            self._queue(call)
        elif self._is_granted(call):
            self._go_on(call)
        else:
            self._ask(call)

    def _on_decided(self, decided: Decided) -> None:
        call = self.record.calls[decided.call]
        if self._consulting.pop(call.number, None) and not call.settled:
            self._add(decided)
            self._go_on(call)
            self._apply_new_grants()

    def _on_ready(self, ready: Ready) -> None:
        call = self.record.calls[ready.call]
        if call.settled or self.repeated:
            return
        if not call.is_write or call.state is CallState.STARTED:
            self._add(Started(call.number, ready.seconds, ready.at))
        elif not self._in_turn:
            return self._held_back.append(ready)
        elif doubt := self._doubt_about(call):  # which has arisen while it waited
            return self._refuse_for(doubt, call)
        else:
            self._add(Started(call.number, ready.seconds, ready.at, self._slot_for_edit(call)))
            self._note_write(call)
        self._expose_for(call)
        self._commands.append(("enter", call))

    def _on_settled(self, outcome: Settled) -> None:
        call = self.record.calls[outcome.call]
        if not call.settled:
            self._settle(call, outcome)

    def _on_wake(self, _wake: Wake) -> None:
        self._in_turn = False
        self._add(Woken(len(self.record.calls), list(self.undelivered)))
        self._commands += [("deliver", call) for call in self.undelivered.values()]
        self.undelivered = {}

    def _on_close(self, _close: Close) -> None:
        self._in_turn = False
        for call in self.record.unsettled():
            self._on_settled(abandoned(call))

    # Rule 1

    def _take_request(self, request: Request) -> None:
        number = len(self.record.calls)
        slots, key = self._take_slots(request.entry.tool, request.names, f"{self.record.run_id}-{number + 1}")
        entry = request.entry._replace(
            shown=request.shown, names=request.names, counts_as=request.counts_as, slots=slots, key=key
        )
        if self.record.opened.looks_ahead and request.names:
            entry = entry._replace(sight=self._next_sight(entry))
        self._add(entry)
        foreseen = entry.sight and self.record.foreseen_as(self.record.calls[number])
        if decided := request.decided or (foreseen and foreseen.decided):
            self._add(decided._replace(call=number, more=0, under=None))
        if request.outcome:
            self._settle(self.record.calls[number], request.outcome._replace(call=number))

    def _take_slots(self, tool: str, names: Sequence[str], call_id: str) -> tuple[tuple[Slot, ...], str]:
        if not names:
            return (), ""
        name = self._name_for(names)
        number = self._lowest.get(name, 0)
        while not self._take((name, number), tool, call_id):
            number += 1
        self._lowest[name] = number + 1
        slot = name, number
        self._learn(names, (slot,))
        earlier = self._writes.get(slot) or self._chain.writes.get(slot)
        beside = earlier.slots if earlier else self._chain.read_order.beside(slot, self.record.opened.lines)
        slots = slot, *(each for each in beside if self._take(each, tool, call_id))
        if tool in self._again and slot not in self._writes and (earlier or self._shared):
            return slots, digest(f"{self.record.run_id} again {name} {number}")
        if not earlier:
            return slots, self._chain.keys.get(slot) or digest(f"{self.record.opened.chain} {name} {number}")
        return slots, earlier.requested.key

    def _take(self, slot: Slot, tool: str, call_id: str) -> bool:
        """Give a call a slot unless another holds it, and say whether it did."""
        if slot in self._holders:
            return False
        is_afresh = tool in self._again
        if self._shared and not self._shared.take(slot, call_id, self.record.opened.lines, is_afresh=is_afresh):
            return False
        self._holders[slot] = call_id
        return True

    def _name_for(self, names: Sequence[str]) -> str:
        for name in names:
            if known := self._chain.names.get(name) or self._names.get(name):
                return known
        return names[0]

    def _learn(self, names: Sequence[str], slots: Sequence[Slot]) -> None:
        for name in names if slots else ():
            self._names.setdefault(name, slots[0][0])

    def _slot_for_edit(self, call: CallRecord) -> Slot | None:
        """Take a slot for the arguments that a person gave, so that a retry matches the write by those as well."""
        if not call.decided or not call.decided.names:
            return None
        name = self._name_for(call.decided.names)
        if name == call.slots[0][0]:
            return None
        slots = ((name, number) for number in count())
        unwritten = (slot for slot in slots if slot not in self._writes and slot not in self._chain.writes)
        slot = next(slot for slot in unwritten if self._take(slot, call.tool, call.id))
        self._learn(call.decided.names, [slot])
        return slot

    def _free(self, call: CallRecord) -> None:
        for slot in call.slots:
            if self._holders.get(slot) == call.id:
                del self._holders[slot]
                self._lowest[slot[0]] = min(self._lowest.get(slot[0], 0), slot[1])
                if slot in self._chain.writes:
                    self._all_matched.pop(call.tool, None)

    def _is_matched(self, earlier: CallRecord) -> bool:
        if self._shared and any(self._shared.is_held(slot, but_for=self.record.opened.lines) for slot in earlier.slots):
            return True
        return any(slot in self._holders or slot in self._writes for slot in earlier.slots)

    # Rule 4

    def _take_cancellation(self, call: CallRecord) -> None:
        if call.is_cancelled:
            return
        if call.state is not CallState.STARTED and not call.settled:
            self._refuse(call, "The script cancelled the call before it was made.", reach="unmade")
        elif not call.settled and not call.is_write:
            self._refuse(call, "The script cancelled the call.", reach="failed")
        self._add(Cancelled(call.number))
        self._free(call)
        self.undelivered.pop(call.number, None)

    # Rules 3 and 5 to 8

    def _go_on(self, call: CallRecord) -> None:
        """Take the next step for a call on which nobody is working."""
        if call.settled or call.state is CallState.ASKED:
            return
        if call.state is CallState.STARTED:
            if call.requested.kind == "write" and not self._terms.reattaches:
                return self._settle(call, abandoned(call))
            return self._queue(call)
        if call.decided and not call.decided.approved:
            reason = f" Reason: {call.decided.reason}" if call.decided.reason else ""
            return self._refuse(call, f"The call was denied, and was not made.{reason}", "denied")
        is_answered = self._answer_write(call) if call.is_write else self._answer_read(call)
        if is_answered or not self._count(call):
            return
        if not call.decided and (call.requested.guard or self._terms.may_ask(call.tool)):
            self._commands.append(("judge", call))
        else:
            self._queue(call)

    def _queue(self, call: CallRecord) -> None:
        self._commands.append(("queue", call))

    def _answer_read(self, call: CallRecord) -> bool:
        """Answer a read from the record if rule 5 says so, and say whether it did."""
        if not self._chain.writes or call.tool in self._again:
            return False
        earlier = self._chain.read_for(call, self._script, self._named, self._is_ahead)
        if earlier:
            self._reuse(earlier, call)
            self._note_rivals(call)
        return earlier is not None

    @cached_property
    def _named(self) -> set[str]:
        """The tools that the script calls, which are known once it has been checked."""
        return self._chain.tools_of(self.record)

    @cached_property
    def _script(self) -> str:
        return digest(self.record.opened.code)

    def _note_rivals(self, call: CallRecord) -> None:
        for read in self._chain.reads.rivals_of(call):
            if read.run_id not in self._rivals:
                self._rivals[read.run_id] = read.origin.call
                self._all_matched.clear()

    def _is_ahead(self, write: CallRecord) -> bool:
        return write.reach == "done" and write.tool not in self._again and not self._is_matched(write)

    def _answer_write(self, call: CallRecord) -> bool:
        """Answer, delay or refuse a write that must not start, and say whether it is one."""
        slot = call.slots[0]
        is_afresh = call.tool in self._again
        earlier = self._writes.get(slot) or (None if is_afresh else self._chain.writes.get(slot))
        if not earlier and not (self._doubts or self._chain.writes or self._terms.guarded or self._shared):
            return False
        if earlier and not earlier.settled and slot in self._writes:
            self._waiters[earlier.number].append(call)
        elif earlier and (run_id := self._failed_sibling(call)):
            self._stop_for(run_id, call)  # or it would use up an earlier attempt's write that a later script needs
        elif earlier and self._refuse_alike(call, self._rival_writes_in_this_attempt(call)):
            pass  # for the same reason
        elif earlier and earlier.reach == "done":
            self._reuse(earlier, call)
        elif doubt := self._doubt_about(call):
            self._refuse_for(doubt, call)
        elif is_afresh or earlier:
            return False
        elif run_id := self._guard_of(call):
            self._stop_for(run_id, call)
        else:
            return self._refuse_if_alike(call)
        return True

    def _failed_sibling(self, call: CallRecord) -> str | None:
        """Return the failed run that this call has passed over, on its way to a slot that is new to its attempt."""
        if not self._shared or (run_id := self._guard_of(call)) not in self._terms.joinable:
            return None
        name, _ = call.slots[0]
        has_passed = self._shared.is_held((name, 0), but_for=self.record.opened.lines)
        return run_id if has_passed and self._shared.is_first(call) else None

    def _stop_for(self, run_id: str, call: CallRecord) -> None:
        self.repeated = run_id
        self._commands.append(("stop", call))

    def _doubt_about(self, call: CallRecord) -> str | None:
        """Return the id of an unknown write that is identical to this call, as it was asked for or as it was edited."""
        if call.requested.kind == "idempotent":
            return None
        name = self._name_for(call.decided.names) if call.decided and call.decided.names else call.slots[0][0]
        for slot in self._doubts.get(name, ()):
            return self._writes[slot].id
        if call.tool in self._again:
            return None
        for slot in self._chain.doubts.get(name, ()):
            return self._chain.writes[slot].id
        return self._shared.doubt(name) if self._shared else None

    def _refuse_for(self, doubt: str, call: CallRecord) -> None:
        self._refuse(
            call,
            f"Not made: an identical call ({doubt}) may have had its effect, and its outcome is unknown. "
            f'Check that first. To make it regardless, send a script with again=["{call.tool}"].',
        )

    def _guard_of(self, call: CallRecord) -> str | None:
        if not self._terms.guarded:
            return None
        names = {*call.requested.names, *[drawn_name(call.tool)] * self.record.has_drawn}
        return next((run_id for run_id, made in self._terms.guarded.items() if any(n in made for n in names)), None)

    def _refuse_if_alike(self, call: CallRecord) -> bool:
        has_drawn = self.record.has_drawn
        if not (has_drawn or self._rivals) or self._all_matched.get(call.tool) is has_drawn:
            return False
        if self._refuse_alike(call, self._chain.writes_to(call.tool)):
            return True
        self._all_matched[call.tool] = has_drawn
        return False

    def _rival_writes_in_this_attempt(self, call: CallRecord) -> list[Made]:
        """Return the writes that stood in this call's way in the earlier attempt, if its slot is new to this one."""
        if not (self._rivals and self._shared and self._shared.is_first(call)):
            return []
        writes = (made for made in self._chain.writes_to(call.tool) if made.run_id in self._rivals)
        return [made for made in writes if self._shared.is_held(made.call.slots[0], but_for=())]

    def _refuse_alike(self, call: CallRecord, writes: Iterable[Made]) -> bool:
        for made in writes:
            if not self._is_matched(made.call) and (why := self._why_alike(made)):
                message = f"Not made: an earlier run made {written(made.call.public(), 1000)}, {why}"
                self.notes = self.notes or [message]
                self._refuse(call, message)
                return True
        return False

    def _why_alike(self, made: Made) -> str | None:
        """Say why a new write may be this one with other arguments, and what the model can do."""
        if self.record.has_drawn and made.run_drew:
            return (
                "and this script draws its ids, random numbers or time anew, so this may be the same call. Send the "
                f'earlier arguments as literals to reuse it, or again=["{made.call.tool}"] to make a further call.'
            )
        if read := self._rivals.get(made.run_id):
            return (
                f"and had another result for {written(read.public())} than this script was given, so this may be "
                "the same call. To reuse it, leave out that read and send the earlier arguments as literals. "
                f'To make a further call from a fresh result, send again=["{read.tool}"].'
            )
        return None

    def _count(self, call: CallRecord) -> bool:
        """Count a call against its tool's `max_runs`, or refuse it. Says whether it may go on."""
        cap = self._terms.cap(call.tool)
        if cap is None or self._terms.quota.count(call.id, (call.tool, call.counts_as or ""), cap):
            return True
        each = " for one run_key" if call.counts_as else ""
        message = (
            f"It may run only {cap} time{'s' * (cap != 1)}{each} in one {self._terms.quota.extent}, so "
            "this call was not made. The host can raise this with the tool's max_runs."
        )
        self._refuse(call, message, "limit", reach="unmade")
        return False

    # Rules 9 to 11

    def _ask(self, call: CallRecord) -> None:
        if self._terms.consults and not self.record.opened.dry_run:
            self._consulting[call.number] = call
            self._commands.append(("consult", call))
        else:
            self._add(Asked(call.number))

    def _next_sight(self, entry: Requested) -> tuple[str, int] | None:
        if not (entry.guard or self._terms.may_ask(entry.tool)):
            return None
        sight = sight_of(entry)
        self._sights[sight] += 1
        return sight, self._sights[sight] - 1

    def _is_granted(self, call: CallRecord) -> bool:
        """Approve a call under the first standing approval that covers it, and say whether one does."""
        requested = call.requested
        if any(name in self.record.denied or name in self._chain.denied for name in requested.names):
            return False
        for index, grant in enumerate(self.record.grants):
            knows_why = not requested.why or (grant.knows_exposure and not requested.why.startswith(STRAY))
            if grant.more <= 0 or grant.tool != call.tool or not knows_why:
                continue
            bounds = self._bounds.get(index) or self._bounds.setdefault(index, Bounds(grant.within or {}))
            if self.record.is_after_grant(call, index) and bounds.hold(call.arguments()):
                self._add(Decided(call.number, True, grant.by, under=index))
                return True
        return False

    def _apply_new_grants(self) -> None:
        """Let a new standing approval cover the calls that wait already."""
        if self._grants_seen == len(self.record.grants):
            return
        self._grants_seen = len(self.record.grants)
        for call in [*self.record.awaiting.values(), *self._consulting.values()]:
            if not call.settled and self._is_granted(call):
                self._consulting.pop(call.number, None)
                self._go_on(call)

    def _expose_for(self, call: CallRecord) -> None:
        if call.requested.exposes and not self.record.exposed:
            self._add(Exposed(f"Untrusted text has been read with {call.tool} (call {call.id})"))

    # Outcomes

    def _reuse(self, earlier: CallRecord, call: CallRecord) -> None:
        outcome = earlier.settled or abandoned(earlier)
        status, error = outcome.status, outcome.error
        if not earlier.payload and not error:
            status, error = "error", ("The call was made earlier, and its result was too large to keep.", "tool")
        is_stored_apart = earlier.number >= 0  # a carried call is in no run of its own
        payload = None if is_stored_apart else earlier.payload
        shown = earlier.shown if earlier.edited else None
        self._settle(call, Settled(call.number, status, outcome.reach, payload, error, source=earlier.id, shown=shown))
        call.borrow(earlier.payload)
        self._expose_for(call)
        if call.counts_as is not None and earlier.started is not None:
            self._terms.quota.count(earlier.id, (call.tool, call.counts_as))

    def _refuse(
        self, call: CallRecord, message: str, kind: ToolErrorKind = "tool", *, reach: Reach = "skipped"
    ) -> None:
        self._settle(
            call, Settled(call.number, "denied" if kind == "denied" else "error", reach, error=(message, kind))
        )

    def _settle(self, call: CallRecord, outcome: Settled) -> None:
        was_started = call.state is CallState.STARTED
        self._add(outcome)
        if self._shared:
            self._shared.note(call, self.record.line)
        if not call.keeps_its_number:
            self._free(call)
        if call.started is None:
            self._terms.quota.refund(call.id)
        if not call.is_cancelled:
            self.undelivered[call.number] = call
        self._commands.append(("end", call))
        if was_started and call.is_write:
            self._note_write(call)
            for waiter in self._waiters.pop(call.number, ()):
                if not waiter.settled:
                    self._reuse(call, waiter)

    def _note_write(self, call: CallRecord) -> None:
        """Bring the table up to date with a write of this run that has started or settled."""
        for slot in call.slots:
            if not call.may_have_written:
                self._writes.pop(slot, None)
                continue
            self._writes[slot] = call
            if call.settled and call.reach == "unknown":
                self._doubts[slot[0]].add(slot)
            elif self._doubts:
                self._doubts[slot[0]].discard(slot)

    def _add(self, entry: Entry) -> None:
        self.record.apply(entry)
        self._entries.append(entry)


class Foresight(Machine):
    """The machine of a copy that looks ahead. It gives each write a placeholder, and asks nobody.

    It stops at a read that needs approval, or that has a `max_runs` to use up.
    """

    def _on_resumed(self, resumed: Resumed) -> None:
        for number in resumed.calls:
            self._stand_in(self.record.calls[number])

    def _ask(self, call: CallRecord) -> None:
        if call.is_write:
            self._add(Asked(call.number))
        self._stand_in(call)

    def _queue(self, call: CallRecord) -> None:
        is_free = not call.is_write and not call.decided and self._terms.cap(call.tool) is None
        if is_free:
            super()._queue(call)
        else:
            self._stand_in(call)

    def _stand_in(self, call: CallRecord) -> None:
        if call.is_write:
            self._settle(call, Settled(call.number, "ok", "done", PLACEHOLDER))
            self._terms.quota.count(call.id, (call.tool, call.counts_as or ""))
        else:
            self._commands.append(("stop", call))


_HANDLERS: dict[type, str] = {
    Turn: "_on_turn",
    Resumed: "_on_resumed",
    Judged: "_on_judged",
    Decided: "_on_decided",
    Ready: "_on_ready",
    Settled: "_on_settled",
    Wake: "_on_wake",
    Close: "_on_close",
}


def abandoned(call: CallRecord) -> Settled:
    """Return the outcome of a call that nobody will go on with."""
    if call.is_denied:
        return Settled(call.number, "denied", "skipped", error=("The call was denied, and was not made.", "denied"))
    if call.state is not CallState.STARTED:
        return Settled(call.number, "error", "skipped", error=(NOT_REACHED, "tool"))
    if call.is_write:
        return Settled(call.number, "unknown", "unknown", error=(HOST_STOPPED, "unknown"))
    return Settled(call.number, "error", "failed", error=("The host stopped during the call.", "tool"))
