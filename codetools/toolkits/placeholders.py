"""Puts a statement's `:name` parameters in its driver's style.

SQLAlchemy's `text` also finds them inside quotes and comments. PyMySQL writes each value into the statement, so there
the value's own quotes would close the string around it, and the value would become SQL.
"""

import datetime as dt
import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID

from codetools.errors import ToolError
from codetools.results.json_form import jsonable

Bound = tuple[Any, ...]  # the arguments of a driver's `execute`

# For each driver's database: what is in quotes, and how a comment to the end of the line begins.
_LEXICONS = {
    "pysqlite": (r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^]]*]""", "--"),
    "psycopg": (r"""\bE'(?:\\.|''|[^'\\])*'|'[^']*'|"[^"]*"|(?<![\w$])(?P<tag>\$\w*\$).*?(?P=tag)""", "--"),
    "pymysql": (r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`""", r"#|--(?=\s)"),
}
_PLACEHOLDER = r"(?P<in>\bIN\s*(?P<open>\(\s*)?)?(?<![:\w]):(?P<name>\w+)(?(open)\s*\))"
_TOKENS = {
    driver: re.compile(rf"(?P<quoted>{quoted})|(?:{comment})[^\n]*|/\*.*?\*/|{_PLACEHOLDER}", re.I | re.S)
    for driver, (quoted, comment) in _LEXICONS.items()
}


def bind(driver: str, statement: str, parameters: Mapping[str, Any] | None) -> Bound:
    """Rewrite the placeholders for the driver. Without any parameters, a colon or a percent sign means nothing."""
    if not parameters:
        return (statement,)
    sqlite = driver == "pysqlite"
    values: dict[str, Any] = {}
    written: dict[tuple[str, bool], str] = {}  # PostgreSQL infers one type from all of a parameter's uses
    quoted: set[str] = set()

    def mark(value: Any) -> str:
        values[key := f"p{len(values)}"] = _adapted(value, sqlite)
        return f":{key}" if sqlite else f"%({key})s"

    def replace(token: re.Match[str]) -> str:
        quoted.update(re.findall(r":(\w+)", token["quoted"] or ""))
        if (name := token["name"]) is None or (name.isdecimal() and name not in parameters):  # as in array[:3]
            return token[0]
        if name not in parameters:
            raise ToolError(f"The statement needs the parameter {name!r}; add it to `parameters`.", kind="arguments")
        value, listed = parameters[name], bool(token["in"])
        members = value if listed and isinstance(value, list | tuple | set) else [value]
        if not members:
            raise ToolError(f"The parameter {name!r} is empty, and SQL has no IN (); leave it out.", kind="arguments")
        if (name, listed) not in written:
            written[name, listed] = ", ".join(map(mark, members))
        return f"IN ({written[name, listed]})" if listed else written[name, listed]

    text = _TOKENS[driver].sub(replace, statement if sqlite else statement.replace("%", "%%"))
    if idle := (quoted & parameters.keys()) - {name for name, _ in written}:
        raise ToolError(
            f":{min(idle)} is inside quotes, where it is only text. Write it bare, as in LIKE :{min(idle)}, "
            "and put any % in its value.",
            kind="arguments",
        )
    return text, values


def _adapted(value: Any, sqlite: bool) -> Any:
    """Give a value that the driver would refuse, as its database keeps such values."""
    if isinstance(value, dict) or (sqlite and isinstance(value, list | tuple)):
        return json.dumps(jsonable(value), ensure_ascii=False)
    if sqlite and isinstance(value, Decimal):  # as text, it would compare as greater than any sum
        return int(value) if value.is_finite() and value.as_tuple().exponent == 0 else float(value)
    return str(value) if sqlite and isinstance(value, UUID | dt.date | dt.time) else value
