"""The values of pandas, numpy and SQLAlchemy as plain data. It imports none of them: whoever made the value has."""

import sys
from collections.abc import Iterable
from typing import Any


def from_numpy(value: Any) -> Any:
    """Give an array as nested lists, and a scalar as Python's. Alone, `tolist` makes integers of nanosecond times."""
    kind = value.dtype.kind
    if kind in "mM" and value.dtype.str.endswith(("ns]", "ps]", "fs]", "as]")):
        value = value.astype(f"{kind}8[us]")
    elif value.dtype.char in "gG":  # long doubles, which `tolist` leaves as they are
        value = value.astype(float if kind == "f" else complex)
    return value.tolist()


def has_pandas() -> bool:
    """Say whether pandas is imported. It sets its version last, and another thread may be importing it."""
    return hasattr(sys.modules.get("pandas"), "__version__")


def from_pandas(value: Any) -> Any:
    """Give a DataFrame as row dicts, and a Series as a dict or a list. Any value not of pandas is given back."""
    pandas = sys.modules["pandas"]
    if isinstance(value, pandas.DataFrame):
        return _rows(value)
    if isinstance(value, pandas.Series):
        index = value.index
        if _is_positions(index):
            return cells(value)
        if index.is_unique and index.nlevels == 1 and len(set(map(_as_it_arrives, keys := cells(index)))) == len(keys):
            return dict(zip(keys, cells(value), strict=True))
        return _rows(value.to_frame("value" if value.name is None else value.name))
    if isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
        return cells(value)
    if value is pandas.NA or value is pandas.NaT:
        return None
    as_text = pandas.Period, pandas.Interval, pandas.api.extensions.ExtensionDtype, sys.modules["numpy"].dtype
    return str(value) if isinstance(value, as_text) else value


def cells(column: Any) -> list[Any]:
    """Give a column's values, with None for each that is missing."""
    values: list[Any] = column.tolist()
    if getattr(column, "nlevels", 1) == 1:
        for position in sys.modules["numpy"].flatnonzero(column.isna()).tolist():
            values[position] = None
    return values


def _as_it_arrives(key: Any) -> Any:
    """Give a label as Python has it, with no nanoseconds, and with both passes of a repeated hour equal."""
    pandas = sys.modules["pandas"]
    if isinstance(key, pandas.Timestamp):
        return key.to_pydatetime(warn=False)
    return key.to_pytimedelta() if isinstance(key, pandas.Timedelta) else key


def _is_positions(index: Any) -> bool:
    """Say whether an index only counts the rows from 0. Any other holds data, such as years or row numbers."""
    is_plain = index.names == [None] and (index.dtype.kind in "iu" or not len(index))
    return is_plain and bool(index.equals(sys.modules["pandas"].RangeIndex(len(index))))


def _rows(frame: Any) -> list[dict[Any, Any]]:
    names = ["_".join(filter(None, map(str, each))) if type(each) is tuple else each for each in cells(frame.columns)]
    columns = [cells(column) for _, column in frame.items()]
    levels = [] if _is_positions(frame.index) else map(frame.index.get_level_values, range(frame.index.nlevels))
    for level in reversed(list(levels)):
        name, values = "index" if level.name is None else level.name, cells(level)
        if not (name in names and columns[names.index(name)] == values):
            names, columns = [name, *names], [values, *columns]
    keys = distinct(names)
    return [dict(zip(keys, row)) for row in zip(*columns)] if columns else [{} for _ in frame.index]  # noqa: B905


def distinct(names: Iterable[Any]) -> list[Any]:
    """Number the repeats among columns' names, as in id and id.1, so that a dict loses none of them."""
    found: dict[Any, int] = {}
    for name in names:
        key = name
        while key in found:
            found[name] += 1
            key = f"{name}.{found[name]}"
        found[key] = 0
    return list(found)
