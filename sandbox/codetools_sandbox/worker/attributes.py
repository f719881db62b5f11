"""The attributes of library objects that a script may use, by type. An unlisted type has none.

A class also has what its bases are given here, and a named tuple has its fields. Left out on purpose: str.format and
format_map (their fields read attributes) and the clock's now, today and utcnow, which `namespace` replaces;
AttributeError.obj, property.fget, dict_keys.mapping and every frame, code or loop object, which lead out.
"""

import abc
import asyncio
import builtins
import calendar
import collections
import collections.abc as abstract
import csv
import dataclasses
import datetime
import decimal
import difflib
import enum
import fractions
import functools
import hashlib
import io
import itertools
import json
import pprint
import random
import re
import statistics
import string
import sys
import textwrap
import time
import types
import typing
import urllib.parse
import uuid

from codetools_sandbox.language.rules import words
from codetools_sandbox.worker.files import RawFile

_TEXT = """capitalize center count endswith expandtabs find index isalnum isalpha isascii isdigit islower isspace
    istitle isupper join ljust lower lstrip maketrans partition removeprefix removesuffix replace rfind rindex rjust
    rpartition rsplit rstrip split splitlines startswith strip swapcase title translate upper zfill"""
_UNICODE = f"{_TEXT} casefold encode isdecimal isidentifier isnumeric isprintable"
_LIST = "append clear copy count extend index insert pop remove reverse sort"
_DICT = "clear copy fromkeys get items keys pop popitem setdefault update values"
_FROZENSET = "copy difference intersection isdisjoint issubset issuperset symmetric_difference union"
_NUMBER = "as_integer_ratio conjugate denominator from_number imag is_integer numerator real"
_CLOCK_FACE = "dst fold fromisoformat hour isoformat max microsecond min minute replace resolution second strftime"
_ARITHMETIC = """canonical compare compare_signal compare_total compare_total_mag copy_abs copy_negate copy_sign exp fma
    is_canonical is_finite is_infinite is_nan is_normal is_qnan is_signed is_snan is_subnormal is_zero ln log10 logb
    logical_and logical_invert logical_or logical_xor max max_mag min min_mag next_minus next_plus next_toward normalize
    number_class quantize radix remainder_near rotate same_quantum scaleb shift sqrt to_eng_string to_integral
    to_integral_exact to_integral_value"""
_PRECISION = "Emax Emin capitals clamp flags prec rounding traps"
_STREAM = """close closed flush read readable readline readlines seek seekable tell truncate writable write
    writelines"""
_FILE = f"{_STREAM} isatty mode name"  # no buffer, raw, detach or fileno, which lead beneath it
_HASH = "block_size copy digest digest_size hexdigest name update"
_DIALECT = "delimiter doublequote escapechar lineterminator quotechar quoting skipinitialspace strict"
_WRAPPING = """break_long_words break_on_hyphens drop_whitespace expand_tabs fix_sentence_endings initial_indent
    max_lines placeholder replace_whitespace subsequent_indent tabsize width"""
_URL = "decode encode geturl hostname password port username"

_READABLE: dict[typing.Any, str] = {
    int: f"{_NUMBER} bit_count bit_length from_bytes to_bytes",
    float: f"{_NUMBER} fromhex hex",
    complex: _NUMBER,
    str: _UNICODE,
    bytes: f"{_TEXT} decode fromhex hex",
    bytearray: f"{_TEXT} {_LIST} decode fromhex hex resize take_bytes",
    list: _LIST,
    tuple: "count index",
    range: "count index start step stop",
    slice: "indices start step stop",
    dict: _DICT,
    types.MappingProxyType: "copy get items keys values",
    type({}.keys()): "isdisjoint",
    type({}.items()): "isdisjoint",
    frozenset: _FROZENSET,
    set: f"{_FROZENSET} add clear difference_update discard intersection_update pop remove update"
    " symmetric_difference_update",
    property: "deleter getter setter",
    types.GeneratorType: "close send throw",
    types.CoroutineType: "close",
    types.AsyncGeneratorType: "aclose asend athrow",
    BaseException: "add_note args with_traceback",
    BaseExceptionGroup: "derive exceptions message split subgroup",
    StopIteration: "value",
    SystemExit: "code",
    SyntaxError: "end_lineno end_offset filename lineno msg offset text",
    OSError: "errno filename filename2 strerror",
    **dict.fromkeys((AttributeError, NameError, ImportError), "name"),
    **dict.fromkeys((UnicodeDecodeError, UnicodeEncodeError), "encoding end object reason start"),
    abstract.Mapping: "get items keys values",
    abstract.MutableMapping: "clear pop popitem setdefault update",
    abstract.Sequence: "count index",
    abstract.MutableSequence: "append clear extend insert pop remove reverse",
    abstract.Set: "isdisjoint",
    abstract.MutableSet: "add clear discard pop remove",
    collections.ChainMap: f"{_DICT} maps new_child parents",
    collections.Counter: "elements most_common subtract total",
    collections.OrderedDict: "move_to_end",
    collections.UserDict: f"{_DICT} data",
    collections.UserList: f"{_LIST} data",
    collections.UserString: f"{_UNICODE} data",
    collections.defaultdict: "default_factory",
    collections.deque: f"{_LIST} appendleft extendleft maxlen popleft rotate",
    asyncio.Future: "add_done_callback cancel cancelled done exception remove_done_callback result",
    asyncio.Task: "cancelling get_name set_name uncancel",
    asyncio.TaskGroup: "cancel create_task",
    asyncio.Timeout: "expired reschedule when",
    **dict.fromkeys((asyncio.Lock, asyncio.Semaphore), "acquire locked release"),
    asyncio.Condition: "acquire locked notify notify_all release wait wait_for",
    asyncio.Event: "clear is_set set wait",
    asyncio.Queue: "empty full get get_nowait join maxsize put put_nowait qsize shutdown task_done",
    calendar.Calendar: """firstweekday getfirstweekday itermonthdates itermonthdays itermonthdays2 itermonthdays3
        itermonthdays4 iterweekdays monthdatescalendar monthdays2calendar monthdayscalendar setfirstweekday
        yeardatescalendar yeardays2calendar yeardayscalendar""",
    calendar.TextCalendar: "formatmonth formatyear",
    type(csv.reader([])): "line_num",
    type(csv.writer(io.StringIO())): "writerow writerows",
    csv.Dialect: _DIALECT,
    csv.DictReader: "fieldnames line_num restkey restval",
    csv.DictWriter: "fieldnames writeheader writerow writerows",
    csv.Sniffer: "has_header sniff",
    dataclasses.Field: "compare default default_factory doc hash init kw_only metadata name repr type",
    datetime.date: """ctime day fromisocalendar fromisoformat fromordinal fromtimestamp isocalendar isoformat isoweekday
        max min month replace resolution strftime strptime timetuple toordinal weekday year""",
    datetime.datetime: f"""{_CLOCK_FACE} astimezone combine date strptime time timestamp timetz tzinfo tzname
        utcfromtimestamp utcoffset utctimetuple""",
    datetime.time: f"{_CLOCK_FACE} strptime tzinfo tzname utcoffset",
    datetime.timedelta: "days max microseconds min resolution seconds total_seconds",
    datetime.tzinfo: "dst fromutc key tzname utcoffset",
    datetime.timezone: "max min utc",
    type(datetime.date.min.isocalendar()): "week weekday year",
    decimal.Decimal: f"{_ARITHMETIC} adjusted as_integer_ratio as_tuple conjugate from_float from_number imag real",
    decimal.Context: f"""{_ARITHMETIC} {_PRECISION} Etiny Etop abs add clear_flags clear_traps copy copy_decimal
        create_decimal create_decimal_from_float divide divide_int divmod minus multiply plus power remainder subtract
        to_sci_string""",
    difflib.Differ: "compare",
    difflib.SequenceMatcher: """a b b2j bjunk bpopular find_longest_match get_grouped_opcodes get_matching_blocks
        get_opcodes quick_ratio ratio real_quick_ratio set_seq1 set_seq2 set_seqs""",
    enum.Enum: "_generate_next_value_ _missing_ _name_ _value_ name value",
    fractions.Fraction: f"{_NUMBER} from_decimal from_float limit_denominator",
    functools.partial: "args func keywords",
    type(functools.cache(len)): "cache_clear cache_info cache_parameters",
    **dict.fromkeys(map(type, (hashlib.sha256(), hashlib.shake_128(), hashlib.blake2b(), hashlib.blake2s())), _HASH),
    **dict.fromkeys((io.StringIO, io.BytesIO), f"{_STREAM} getvalue"),
    **dict.fromkeys((io.BufferedReader, io.BufferedWriter, io.BufferedRandom), f"{_FILE} peek read1 readinto"),
    io.TextIOWrapper: f"{_FILE} encoding errors newlines",
    RawFile: f"{_FILE} readall readinto",
    itertools.chain: "from_iterable",
    json.JSONDecoder: "decode raw_decode",
    json.JSONEncoder: "default encode item_separator iterencode key_separator",
    pprint.PrettyPrinter: "isreadable isrecursive pformat pprint",  # no format, which is handed the printer's own state
    random.Random: """betavariate binomialvariate choice choices expovariate gammavariate gauss getrandbits getstate
        lognormvariate normalvariate paretovariate randbytes randint random randrange sample seed setstate shuffle
        triangular uniform vonmisesvariate weibullvariate""",
    re.Pattern: "findall finditer flags fullmatch groupindex groups match pattern prefixmatch search split sub subn",
    re.Match: "end endpos expand group groupdict groups lastgroup lastindex pos re regs span start string",
    re.RegexFlag: "A ASCII DOTALL I IGNORECASE M MULTILINE NOFLAG S U UNICODE VERBOSE X",
    statistics.NormalDist: """cdf from_samples inv_cdf mean median mode overlap pdf quantiles samples stdev variance
        zscore""",
    string.Template: "get_identifiers is_valid safe_substitute substitute template",
    type(sys.float_info): "dig epsilon mant_dig max max_10_exp max_exp min min_10_exp min_exp radix rounds",
    type(sys.version_info): "major micro minor releaselevel serial",
    textwrap.TextWrapper: f"{_WRAPPING} fill wrap",
    time.struct_time: "tm_gmtoff tm_hour tm_isdst tm_mday tm_min tm_mon tm_sec tm_wday tm_yday tm_year tm_zone",
    typing.ParamSpec: "args kwargs",
    **dict.fromkeys((urllib.parse.DefragResult, urllib.parse.ParseResult, urllib.parse.SplitResult), _URL),
    uuid.UUID: """bytes bytes_le clock_seq clock_seq_hi_variant clock_seq_low fields hex int node time time_hi_version
        time_low time_mid urn variant version""",
}

if sys.version_info >= (3, 14):
    from string import templatelib

    _READABLE[templatelib.Template] = "interpolations strings values"
    _READABLE[templatelib.Interpolation] = "conversion expression format_spec value"
FROZEN_DICT: tuple[type, ...] = (vars(builtins)["frozendict"],) if sys.version_info >= (3, 15) else ()
_READABLE.update(dict.fromkeys(FROZEN_DICT, "copy fromkeys get items keys values"))

_WRITABLE: dict[typing.Any, str] = {
    collections.ChainMap: "maps",
    **dict.fromkeys((collections.UserDict, collections.UserList, collections.UserString), "data"),
    collections.defaultdict: "default_factory",
    csv.DictReader: "fieldnames",
    decimal.Context: _PRECISION,
    textwrap.TextWrapper: _WRAPPING,
}

READABLE = {kind: words(names) for kind, names in _READABLE.items()}
WRITABLE = {kind: words(names) for kind, names in _WRITABLE.items()}
NAMED_TUPLE = words("_asdict _field_defaults _fields _make _replace")

# What a script's class may inherit from, beside its own classes and any exception. None of these keeps anything but
# plain data on its instances, where the script could read it.
SUBCLASSABLE = frozenset(
    {
        *(object, int, float, complex, str, bytes, bytearray, list, tuple, dict, set, frozenset, abc.ABC),
        *FROZEN_DICT,
        *(collections.ChainMap, collections.Counter, collections.OrderedDict, collections.defaultdict),
        *(collections.deque, collections.UserDict, collections.UserList, collections.UserString),
        *(abstract.AsyncIterable, abstract.AsyncIterator, abstract.Collection, abstract.Container, abstract.Hashable),
        *(abstract.Iterable, abstract.Iterator, abstract.Mapping, abstract.MutableMapping, abstract.MutableSequence),
        *(abstract.MutableSet, abstract.Reversible, abstract.Sequence, abstract.Set, abstract.Sized),
        *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.tzinfo),
        *(decimal.Decimal, fractions.Fraction, json.JSONEncoder, csv.Dialect, csv.excel),
        *(enum.Enum, enum.Flag, enum.IntEnum, enum.IntFlag, enum.StrEnum),
        *(typing.Generic, typing.Protocol, vars(typing)["_NamedTuple"], vars(typing)["_TypedDict"]),
    }
)
