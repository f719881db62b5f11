"""DataFrames and Series as plain columns, for a script that has pandas. They only ever travel towards it.

A pickled DataFrame would bring along whatever objects it holds, and could not be kept in a journal.
"""

import sys
from datetime import datetime, timezone
from typing import Any

from codetools_sandbox.rows import cells, has_pandas

Parts = tuple[Any, ...]


def split(value: Any) -> Parts | None:
    """Return the parts of a DataFrame or a Series, and None for any other value."""
    if not has_pandas():
        return None
    pandas = sys.modules["pandas"]
    if isinstance(value, pandas.Series):
        return "Series", _split_index(value.index), value.name, _split_column(value)
    if isinstance(value, pandas.DataFrame):
        columns = [_split_column(column) for _, column in value.items()]
        return "DataFrame", _split_index(value.index), _split_index(value.columns), columns
    return None


def join(kind: str, index: Parts, labels: Any, data: Any) -> Any:
    """Rebuild a value from `split`."""
    import pandas

    rows = _join_index(index)
    if kind == "Series":
        return _series(data).set_axis(rows).rename(labels) if labels is not None else _series(data).set_axis(rows)
    frame = pandas.DataFrame(dict(enumerate(map(_series, data))), index=pandas.RangeIndex(len(rows)), copy=False)
    frame.index, frame.columns = rows, _join_index(labels)
    return frame


def _split_index(index: Any) -> Parts:
    if isinstance(index, sys.modules["pandas"].RangeIndex):
        return "range", index.name, index.start, index.stop, index.step
    levels = [_split_column(index.get_level_values(at)) for at in range(index.nlevels)]
    return "levels", list(index.names), levels, _frequency(index)


def _frequency(index: Any) -> str | None:
    """Give the frequency's name, if that says all there is to it. A business calendar's does not."""
    pandas = sys.modules["pandas"]
    if not isinstance(index, pandas.DatetimeIndex | pandas.TimedeltaIndex) or index.freq is None:
        return None
    name: str = index.freqstr
    return name if "<" not in name and pandas.tseries.frequencies.to_offset(name) == index.freq else None


def _join_index(parts: Parts) -> Any:
    import pandas

    if parts[0] == "range":
        return pandas.RangeIndex(parts[2], parts[3], parts[4], name=parts[1])
    _, names, columns, frequency = parts
    levels = [pandas.Index(each, dtype=each.dtype, tupleize_cols=False) for each in map(_join_column, columns)]
    if len(levels) > 1:
        return pandas.MultiIndex.from_arrays(levels, names=names)
    index: Any = levels[0].set_names(names)
    return type(index)(index, freq=frequency) if frequency else index


def _split_column(column: Any) -> Parts:
    pandas, dtype, array = sys.modules["pandas"], column.dtype, column.array
    if isinstance(dtype, sys.modules["numpy"].dtype):
        return ("objects", column.tolist()) if dtype.kind == "O" else ("array", dtype.str, column.to_numpy().tobytes())
    if isinstance(dtype, pandas.CategoricalDtype):
        return "category", _split_column(pandas.Index(array.codes)), _split_column(dtype.categories), dtype.ordered
    if isinstance(dtype, pandas.DatetimeTZDtype):
        zone = getattr(dtype.tz, "key", None) or getattr(dtype.tz, "zone", None)
        if zone or (offset := dtype.tz.utcoffset(None)) is not None:
            example = None if zone else datetime(2000, 1, 1, tzinfo=timezone(offset))
            return "zoned", _split_column(pandas.Index(array.tz_convert(None))), zone, example
        return "objects", cells(column)  # a zone with rules and no name; each value keeps its offset
    if isinstance(dtype, pandas.PeriodDtype):
        return "period", _split_column(pandas.Index(array.asi8)), str(dtype)
    if isinstance(dtype, pandas.IntervalDtype):
        return "interval", _split_column(array.left), _split_column(array.right), dtype.closed
    if isinstance(dtype, pandas.StringDtype):
        return _split_text(array) or ("typed", cells(column), dtype.name)
    is_masked = isinstance(array, pandas.arrays.IntegerArray | pandas.arrays.FloatingArray | pandas.arrays.BooleanArray)
    return "typed", cells(column), dtype.name if is_masked else None


def _split_text(array: Any) -> Parts | None:
    """Give each distinct text once, joined by NUL, and a code for each row. A list would be much slower."""
    is_arrow = array.dtype.storage != "python"  # it finds its distinct texts itself, before any is a Python object
    codes, distinct = array.factorize() if is_arrow else (None, array)
    values = sys.modules["numpy"].asarray(distinct, dtype=object)
    try:
        whole = "".join(values.tolist())
    except TypeError:  # some are missing, which takes longer to find out by asking
        whole = "".join(values[~array.isna()].tolist())
    if "\0" in whole or not (whole.isascii() or whole.encode(errors="replace").decode() == whole):
        return None  # `factorize` compares text as C strings of UTF-8
    if codes is None:
        codes, values = sys.modules["pandas"].factorize(values)
    return "text", codes.astype("<i4").tobytes(), "\0".join(values.tolist()), array.dtype.name


def _join_column(parts: Parts) -> Any:
    import numpy
    import pandas

    match parts:
        case "array", dtype, data:
            return numpy.frombuffer(data, dtype).copy()
        case "text", codes, text, dtype:
            return pandas.array(text.split("\0"), dtype=dtype).take(numpy.frombuffer(codes, "<i4"), allow_fill=True)
        case "objects", values:
            return numpy.fromiter(values, object, len(values))
        case "category", codes, categories, ordered:
            known = _join_column(categories)
            return pandas.Categorical.from_codes(_join_column(codes), pandas.Index(known, dtype=known.dtype), ordered)
        case "zoned", instants, zone, example:
            return pandas.DatetimeIndex(_join_column(instants), tz="UTC").tz_convert(zone or example.tzinfo).array
        case "period", ordinals, dtype:
            return pandas.arrays.PeriodArray(_join_column(ordinals), dtype=dtype)
        case "interval", left, right, closed:
            return pandas.arrays.IntervalArray.from_arrays(_join_column(left), _join_column(right), closed)
    return pandas.array(numpy.fromiter(parts[1], object, len(parts[1])), dtype=parts[2])


def _series(parts: Parts) -> Any:
    import pandas

    return pandas.Series(values := _join_column(parts), dtype=values.dtype, copy=False)


def restore(value: Any, mark: bytes) -> Any:
    """Rebuild the tables in a decoded value, where each stands as a tuple of `mark` and its parts."""
    if type(value) is tuple and len(value) == 2 and value[0] == mark:
        return join(*value[1])
    if type(value) is dict:
        return {key: restore(each, mark) for key, each in value.items()}
    return type(value)(restore(each, mark) for each in value) if type(value) in (list, tuple) else value
