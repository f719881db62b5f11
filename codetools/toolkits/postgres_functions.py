"""Refuses a PostgreSQL query that could change something from inside a read-only transaction.

Such a transaction does not stop functions that act outside it. Before PostgreSQL 16, a query can also end it:
`set_config` with NULL resets `transaction_read_only` unchecked, and a rollback does not undo what `setval` does next.
A function can be called only by its name, so the words of the query are enough, with those of the views and functions
that it names. No SQL is parsed, and a word in a string or a comment counts too.
"""

import re
from typing import Any

from codetools.errors import ToolError

_WORD = re.compile(r'(?i)u&"|[^\W\d][\w$]*')
_ACTS_OUTSIDE = re.compile(
    r'u&"'  # an escaped name could be any of the others
    r"|dblink\w*|pg_(terminate|cancel)_backend|pg_logical_emit_message|pg_logical_slot_get\w*|pg_stat\w*_reset\w*"
    r"|pg_(create|copy|drop)\w*_replication_slot|pg_replication_slot_advance"
    r"|brin_(de)?summarize_\w+|gin_clean_pending_list"
)
# These change a setting, or run SQL that is put together at run time.
_MAY_RESET = re.compile(r"set_config|query_to_xml\w*|ts_stat|ts_rewrite|crosstab\d?|connectby|xpath_table")
_MAY_RESET_IN_A_FUNCTION = re.compile(rf"{_MAY_RESET.pattern}|execute|reset|transaction_read_only")
_FIRST_WITHOUT_RESET = 160000

_SOURCES = """
SELECT proname, true, pg_get_functiondef(p.oid) FROM pg_proc p JOIN pg_language l ON l.oid = prolang
WHERE pronamespace <> 'pg_catalog'::regnamespace AND prokind = 'f' AND lanname NOT IN ('c', 'internal')
  AND lower(proname) = ANY(%(words)s)
UNION ALL
SELECT relname, false, pg_get_viewdef(oid) FROM pg_class
WHERE relnamespace <> 'pg_catalog'::regnamespace AND relkind = 'v' AND lower(relname) = ANY(%(words)s)
"""


def refuse_unsafe_functions(connection: Any, query: str) -> None:
    """Raise `ToolError` if the query names such a function, itself or through a view or a function."""
    can_reset = connection.info.server_version < _FIRST_WITHOUT_RESET
    sources, seen = [("", False, query)], set[str]()
    while sources:
        fresh: set[str] = set()
        for name, is_function, source in sources:
            words = {word.lower() for word in _WORD.findall(source)}
            may_reset = _MAY_RESET_IN_A_FUNCTION if is_function else _MAY_RESET
            for word in sorted(words):
                if _ACTS_OUTSIDE.fullmatch(word) or (can_reset and may_reset.fullmatch(word)):
                    raise ToolError(
                        f"A select runs one read-only query, and {word}{f' (in {name})' if name else ''} could change "
                        "the database. Use write for that; if it is only text, pass it as a parameter."
                    )
            fresh |= words - seen
        seen |= fresh
        sources = connection.execute(_SOURCES, {"words": list(fresh)}).fetchall()
