"""The quick way of reading a usual OpenAPI schema gives what the full translation does."""

from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from codetools import DefinitionError
from codetools.integrations.openapi import schemas

NAMES = st.sampled_from("ab")
ANYTHING = st.sampled_from([None, True, False, 0, 1.5, "", "3", "true", "binary", [], ["a"], [None], {}])


def nodes(inner):
    fitting = {
        "additionalProperties": inner,
        "anyOf": st.lists(inner, max_size=2),
        "items": inner,
        "properties": st.dictionaries(NAMES, inner),
        "required": st.lists(NAMES, max_size=3),
        "type": st.sampled_from([*schemas._USUAL_TYPES, "file", "int"]),
        "nullable": st.booleans(),
    }
    pairs = [st.tuples(st.just(key), fitting.get(key, ANYTHING) | ANYTHING) for key in sorted(schemas._USUAL_KEYS)]
    return st.lists(st.one_of(pairs), max_size=4).map(dict)


def read(schema):
    try:
        return schemas.Schemas({})._repaired(schema, "#")
    except DefinitionError as error:
        return str(error)


@settings(max_examples=1000, deadline=None, derandomize=True, database=None)
@given(nodes(nodes(nodes(st.booleans()))))
def test_a_usual_schema_reads_the_same_either_way(schema):
    quickly = read(schema)
    with patch.object(schemas, "_is_usual", return_value=False):
        assert quickly == read(schema)
