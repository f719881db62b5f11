"""Hypothesis strategies for the values that cross between host and script."""

from datetime import timedelta, timezone
from zoneinfo import ZoneInfo

from hypothesis import strategies as st

_offsets = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
_zones = st.none() | _offsets | st.sampled_from(["UTC", "Europe/Oslo"]).map(ZoneInfo)

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(2**200), 2**200),
    st.floats(allow_nan=False),
    st.text(st.characters(), max_size=10),
    st.binary(max_size=10),
    st.decimals(allow_nan=False, min_value=-(10**20), max_value=10**20),
    st.uuids(),
    st.dates(),
    st.times(timezones=st.none() | _offsets),
    st.datetimes(timezones=_zones),
    st.timedeltas(),
)
_keys = scalars | st.tuples(scalars, scalars)
plain_values = st.recursive(
    scalars,
    lambda inner: st.one_of(
        st.lists(inner, max_size=4),
        st.lists(inner, max_size=3).map(tuple),
        st.dictionaries(_keys, inner, max_size=4),
        st.sets(_keys, max_size=3),
        st.frozensets(_keys, max_size=3),
    ),
    max_leaves=8,
)
