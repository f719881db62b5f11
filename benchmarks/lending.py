"""A made-up lending library for tasks.py: tools as people write them, and tasks whose end states can be checked."""

import json
import random
from collections import Counter
from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

from codetools import Tool

TODAY = date(2027, 3, 15)
BRANCHES = ("Harbour", "Hillside", "Market")
PAGE = 25


class Library:
    """Every instance starts with the same data."""

    def __init__(self):
        draw = random.Random(7)
        names = [(a, b) for a in ("Ada", "Bo", "Cai", "Dara", "Eli", "Femi") for b in ("Ito", "Kaya", "Lund", "Moss")]
        self.members = {
            f"M{100 + n}": {"name": f"{a} {b}", "email": f"{a}.{b}@example.com".lower(), "home": draw.choice(BRANCHES)}
            for n, (a, b) in enumerate(names)
        }
        titles = [f"The {a} {b}" for a in ("Salt", "Glass", "Winter", "Paper") for b in ("Road", "Garden", "Atlas")]
        self.books = {
            f"B{200 + n}": {"title": title, "shelf": dict(zip(BRANCHES, draw.sample(range(5), 3), strict=True))}
            for n, title in enumerate(titles)
        }
        self.loans = {
            f"L{1000 + n}": {
                "borrower": draw.choice(list(self.members)),
                "book": draw.choice(list(self.books)),
                "due_on": str(TODAY + timedelta(draw.randint(-20, 30))),
                "returned": draw.random() < 0.3,
            }
            for n in range(140)
        }
        self.fines = {
            f"F{500 + n}": {"member": draw.choice(list(self.members)), "cents": draw.randrange(50, 900, 25)}
            for n in range(45)
        }
        self.holds, self.reminders = [], []

    def state(self):
        """Give all that a task could change. The order of writes does not matter, and a repeated one does."""
        return self.loans, self.fines, sorted(self.holds), sorted(self.reminders)

    def tools(self):
        text = {"type": "string"}
        paging = {"type": "object", "properties": {"member_id": text, "cursor": text}, "additionalProperties": False}
        reads = self.find_member, self.get_member, self.search_books, self.list_fines
        return [
            *(Tool(each, read_only=True) for each in reads),
            Tool(self.list_loans, input_schema=paging, read_only=True),
            *map(Tool, (self.renew_loan, self.waive_fine, self.place_hold, self.send_reminder)),
        ]

    def find_member(self, email: str) -> str:
        """Find a member's id by their email address."""
        return next((key for key, each in self.members.items() if each["email"] == email), "Error: no such member")

    def get_member(self, member_id: str) -> str:
        """Get a member's details, with the fines that they owe."""
        if member_id not in self.members:
            return "Error: no such member"
        fines = {key: {"cents": each["cents"]} for key, each in self.fines.items() if each["member"] == member_id}
        return json.dumps(self.members[member_id] | {"fines": fines})

    def search_books(self, title):
        """Find books by a part of their title, with the copies on each branch's shelf."""
        found = {key: each for key, each in self.books.items() if title.lower() in each["title"].lower()}
        return json.dumps([{"book_id": key, **each} for key, each in found.items()])

    def list_loans(self, member_id="", cursor="0"):
        """List loans past and present, a page at a time. Pass a page's next_cursor to get the next."""
        rows = [{"id": key, **each} for key, each in self.loans.items() if member_id in ("", each["borrower"])]
        end = int(cursor) + PAGE
        return {"loans": rows[int(cursor) : end], "next_cursor": str(end) if end < len(rows) else None}

    def list_fines(self, page: int = 1) -> str:
        """List the unpaid fines, a page at a time."""
        rows = [{"fine_id": key, **each} for key, each in self.fines.items()]
        return json.dumps({"data": rows[(page - 1) * PAGE : page * PAGE], "has_more": page * PAGE < len(rows)})

    def renew_loan(self, loan_id: str) -> dict:
        """Move a loan's due date 21 days on."""
        loan = self.loans[loan_id]
        loan["due_on"] = str(date.fromisoformat(loan["due_on"]) + timedelta(21))
        return {"id": loan_id, **loan}

    def waive_fine(self, fine_id: str) -> str:
        """Cancel a fine."""
        return json.dumps({"waived": self.fines.pop(fine_id)})

    def place_hold(self, member_id: str, book_id: str, branch: str):
        """Set a copy of a book aside for a member at a branch."""
        if member_id not in self.members or not self.books[book_id]["shelf"].get(branch):
            raise ValueError("no such member, or no copy on that branch's shelf")
        self.holds.append((member_id, book_id, branch))
        return "Hold placed"

    def send_reminder(self, email: str) -> None:
        """Email a member the standard reminder about overdue books."""
        self.reminders.append(email)

    def out(self):
        return {key: each for key, each in self.loans.items() if not each["returned"]}


class Task(NamedTuple):
    """`solve` does the task on a library's own data, and gives the answer if one is asked for."""

    request: str
    solve: Callable[[Library], object]


def _count_overdue(library):
    return sum(loan["due_on"] < str(TODAY) for loan in library.out().values())


def _largest_debt(library):
    owed = Counter()
    for fine in library.fines.values():
        owed[fine["member"]] += fine["cents"]
    return library.members[owed.most_common(1)[0][0]]["name"]


def _renew(library):
    member = library.find_member("cai.lund@example.com")
    for key, loan in library.out().items():
        if loan["borrower"] == member and loan["due_on"] >= str(TODAY):
            library.renew_loan(key)


def _hold(library):
    [book] = json.loads(library.search_books("The Glass Atlas"))
    library.place_hold(library.find_member("bo.ito@example.com"), book["book_id"], max(BRANCHES, key=book["shelf"].get))


def _remind(library):
    for member in {loan["borrower"] for loan in library.out().values() if loan["due_on"] < "2027-03-01"}:
        library.send_reminder(library.members[member]["email"])


def _waive(library):
    for key, fine in list(library.fines.items()):
        if fine["cents"] < 300 and library.members[fine["member"]]["home"] == "Harbour":
            library.waive_fine(key)


TASKS = {
    "count": Task("How many loans are still out and were due before today?", _count_overdue),
    "debt": Task("What is the full name of the member who owes the most in fines?", _largest_debt),
    "renew": Task("Renew, once each, the loans of cai.lund@example.com that are out and not overdue.", _renew),
    "hold": Task("Put The Glass Atlas on hold for bo.ito@example.com, at the branch with the most copies.", _hold),
    "remind": Task("Send one reminder to each member who still has a book that was due before 1 March.", _remind),
    "waive": Task("Waive every fine under 3 dollars that is owed by a member whose home branch is Harbour.", _waive),
}


def is_solved(task, library, reply):
    """Tell whether the library is as the task should leave it, and the reply's last line is the answer."""
    expected = Library()
    answer = task.solve(expected)
    last_line = reply.strip().rpartition("\n")[2].strip(" .*`")
    return library.state() == expected.state() and (answer is None or last_line == str(answer))


class Trial:
    """One attempt at a task, in a fresh library."""

    system = (
        f"You work at a lending library's desk. Today is {TODAY}. Do what is asked with the tools, without asking "
        "back. If you are asked a question, put the answer alone on the last line of your reply."
    )

    def __init__(self, name):
        self.task = TASKS[name]
        self.request = self.task.request
        self.library = Library()
        self.tools = self.library.tools()

    def is_solved(self, reply):
        return is_solved(self.task, self.library, reply)
