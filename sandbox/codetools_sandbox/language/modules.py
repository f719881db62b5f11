"""The modules that a script may import, and their members. A name that this Python lacks is passed over.

A member marked * is supplied by `worker.facades` in a guarded or repeatable form. Any other is the real thing.
"""

import sys

_ABSTRACT = """AsyncGenerator AsyncIterable AsyncIterator Awaitable Callable Collection Container Coroutine Generator
    Hashable ItemsView Iterable Iterator KeysView Mapping MappingView MutableMapping MutableSequence MutableSet
    Reversible Sequence Set Sized ValuesView"""

MODULES = {
    "abc": "ABC ABCMeta* abstractmethod",
    "ast": "literal_eval",  # no parse: a script has no use for a tree that it cannot compile
    # No streams, subprocesses, threads or executors, and no call graphs, which hold frames.
    # The loop that a script sees has three methods.
    "asyncio": """ALL_COMPLETED BoundedSemaphore CancelledError Condition Event FIRST_COMPLETED FIRST_EXCEPTION Future*
        InvalidStateError LifoQueue Lock PriorityQueue Queue QueueEmpty QueueFull QueueShutDown Semaphore Task*
        TaskGroup TimeoutError all_tasks as_completed* create_task current_task ensure_future gather get_event_loop*
        get_running_loop* iscoroutine iscoroutinefunction* run* shield sleep timeout timeout_at wait wait_for""",
    "asyncio.exceptions": "CancelledError InvalidStateError TimeoutError",
    "base64": """a85decode a85encode b16decode b16encode b32decode b32encode b32hexdecode b32hexencode b64decode
        b64encode b85decode b85encode decodebytes encodebytes standard_b64decode standard_b64encode urlsafe_b64decode
        urlsafe_b64encode z85decode z85encode""",
    "binascii": """Error Incomplete a2b_base64 a2b_hex a2b_qp a2b_uu b2a_base64 b2a_hex b2a_qp b2a_uu crc32 crc_hqx
        hexlify unhexlify""",
    "bisect": "bisect bisect_left bisect_right insort insort_left insort_right",
    "calendar": """JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER MONDAY TUESDAY
        WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY Calendar Day IllegalMonthError IllegalWeekdayError Month TextCalendar
        calendar day_abbr day_name firstweekday isleap leapdays month month_abbr month_name monthcalendar monthrange
        setfirstweekday standalone_month_abbr standalone_month_name timegm weekday weekheader""",
    "cmath": """acos acosh asin asinh atan atanh cos cosh e exp inf infj isclose isfinite isinf isnan log log10 nan nanj
        phase pi polar rect sin sinh sqrt tan tanh tau""",
    "collections": "ChainMap Counter OrderedDict UserDict UserList UserString defaultdict deque namedtuple*",
    "collections.abc": _ABSTRACT,
    "contextlib": "aclosing asynccontextmanager closing contextmanager nullcontext suppress",
    "copy": "Error copy deepcopy*",
    "csv": """Dialect DictReader DictWriter Error QUOTE_ALL QUOTE_MINIMAL QUOTE_NONE QUOTE_NONNUMERIC QUOTE_NOTNULL
        QUOTE_STRINGS Sniffer excel excel_tab field_size_limit list_dialects reader register_dialect unix_dialect
        writer""",
    # No make_dataclass: it builds a class from a dict that nobody has vetted.
    "dataclasses": """FrozenInstanceError InitVar KW_ONLY MISSING asdict astuple dataclass* field fields is_dataclass
        replace""",
    "datetime": "MAXYEAR MINYEAR UTC date datetime time timedelta timezone tzinfo",
    "decimal": """BasicContext Clamped Context ConversionSyntax Decimal DecimalException DecimalTuple DefaultContext
        DivisionByZero DivisionImpossible DivisionUndefined ExtendedContext FloatOperation Inexact InvalidContext
        InvalidOperation MAX_EMAX MAX_PREC MIN_EMIN MIN_ETINY Overflow ROUND_05UP ROUND_CEILING ROUND_DOWN ROUND_FLOOR
        ROUND_HALF_DOWN ROUND_HALF_EVEN ROUND_HALF_UP ROUND_UP Rounded Subnormal Underflow getcontext localcontext
        setcontext IEEEContext""",
    "difflib": """Differ IS_CHARACTER_JUNK IS_LINE_JUNK Match SequenceMatcher context_diff diff_bytes get_close_matches
        ndiff restore unified_diff""",
    "enum": "Enum Flag IntEnum IntFlag StrEnum auto member nonmember unique",
    "fnmatch": "filter filterfalse fnmatch fnmatchcase translate",
    "fractions": "Fraction",
    # No singledispatch: it evaluates annotations that are given as text.
    "functools": """Placeholder cache cached_property cmp_to_key lru_cache* partial reduce total_ordering*
        update_wrapper* wraps*""",
    "hashlib": """algorithms_available algorithms_guaranteed blake2b blake2s md5 new pbkdf2_hmac sha1 sha224 sha256
        sha384 sha3_224 sha3_256 sha3_384 sha3_512 sha512 shake_128 shake_256""",
    "heapq": """heapify heapify_max heappop heappop_max heappush heappush_max heappushpop heappushpop_max heapreplace
        heapreplace_max merge nlargest nsmallest""",
    "html": "escape unescape",
    "io": "BytesIO StringIO",  # in memory, for csv and json
    "itertools": """accumulate batched chain combinations combinations_with_replacement compress count cycle dropwhile
        filterfalse groupby islice pairwise permutations product repeat starmap takewhile tee zip_longest""",
    "json": "JSONDecodeError JSONDecoder JSONEncoder dump dumps load loads",
    "json.decoder": "JSONDecodeError JSONDecoder",
    "math": """acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees dist e erf erfc exp exp2
        expm1 fabs factorial floor fma fmod frexp fsum gamma gcd hypot inf isclose isfinite isinf isnan isqrt lcm ldexp
        lgamma log log10 log1p log2 modf nan nextafter perm pi pow prod radians remainder sin sinh sqrt sumprod tan tanh
        tau trunc ulp fmax fmin isnormal issubnormal signbit""",
    "operator": """abs add and_ attrgetter* call concat contains countOf delitem eq floordiv ge getitem gt iadd iand
        iconcat ifloordiv ilshift imatmul imod imul index indexOf inv invert ior ipow irshift is_ is_not isub itemgetter
        itruediv ixor le length_hint lshift lt matmul methodcaller* mod mul ne neg not_ or_ pos pow rshift setitem sub
        truediv truth xor is_none is_not_none""",
    "pprint": "PrettyPrinter isreadable isrecursive pformat pp pprint saferepr",
    # No SystemRandom: a resumed run must draw the same numbers.
    "random": """Random* betavariate binomialvariate choice choices expovariate gammavariate gauss getrandbits getstate
        lognormvariate normalvariate paretovariate randbytes randint random randrange sample seed* setstate shuffle
        triangular uniform vonmisesvariate weibullvariate""",
    "re": """A ASCII DOTALL I IGNORECASE L LOCALE M MULTILINE Match NOFLAG Pattern PatternError RegexFlag S U UNICODE
        VERBOSE X compile error escape findall finditer fullmatch match prefixmatch purge search split sub subn""",
    "statistics": """NormalDist StatisticsError correlation covariance fmean geometric_mean harmonic_mean kde
        linear_regression mean median median_grouped median_high median_low mode multimode pstdev pvariance quantiles
        stdev variance""",
    # No Formatter: its fields read attributes.
    "string": """Template ascii_letters ascii_lowercase ascii_uppercase capwords digits hexdigits octdigits printable
        punctuation whitespace""",
    # Nothing that leads to modules, frames or hooks, or that tells of the machine.
    "sys": "exit float_info maxsize maxunicode stderr* stdout* version_info",
    "textwrap": "TextWrapper dedent fill indent shorten wrap",
    "time": """altzone asctime* ctime* daylight gmtime* localtime* mktime monotonic* monotonic_ns* perf_counter*
        perf_counter_ns* sleep* strftime* strptime struct_time time* time_ns* timezone tzname""",
    "tomllib": "TOMLDecodeError load loads",
    # No get_type_hints, ForwardRef or evaluate_forward_ref: they evaluate text.
    "typing": f"""{_ABSTRACT} AbstractSet Annotated Any AnyStr AsyncContextManager BinaryIO ChainMap ClassVar
        Concatenate ContextManager Counter DefaultDict Deque Dict Final FrozenSet Generic IO List Literal LiteralString
        Match NamedTuple Never NewType NoReturn NotRequired Optional OrderedDict ParamSpec Pattern Protocol ReadOnly
        Required Self SupportsAbs SupportsFloat SupportsIndex SupportsInt TYPE_CHECKING Text TextIO Tuple Type
        TypeAlias TypeGuard TypeIs TypeVar TypeVarTuple TypedDict Union Unpack assert_never cast final get_args
        get_origin overload override runtime_checkable NoExtraItems TypeForm""",
    "unicodedata": """bidirectional category combining decimal decomposition digit east_asian_width is_normalized lookup
        mirrored name normalize numeric unidata_version block isxidcontinue isxidstart""",
    "urllib": "",
    "urllib.parse": """DefragResult ParseResult SplitResult parse_qs parse_qsl quote quote_from_bytes quote_plus unquote
        unquote_plus unquote_to_bytes urldefrag urlencode urljoin urlparse urlsplit urlunparse urlunsplit""",
    # No uuid1, uuid6 or getnode, which tell the machine's address, and no uuid7 or uuid8, which a replay would change.
    "uuid": "MAX NAMESPACE_DNS NAMESPACE_OID NAMESPACE_URL NAMESPACE_X500 NIL UUID uuid3 uuid4* uuid5",
    "zoneinfo": "ZoneInfo* ZoneInfoNotFoundError available_timezones*",
}
if sys.version_info >= (3, 14):
    MODULES["string.templatelib"] = "Interpolation Template convert"

_UNADVERTISED = ("asyncio.exceptions", "json.decoder", "string.templatelib", "urllib")
IMPORTABLE = ", ".join(name for name in MODULES if name not in _UNADVERTISED)
IMPORT_HINT = f"Scripts can import: {IMPORTABLE}. For files, the network or anything else, use a tool."

# These have submodules, or members, that a worker has not loaded.
_PARTLY_LOADED = ("asyncio", "html", "json", "sys", "urllib")


def cpython_lacks(module: str, name: str) -> bool:
    """Whether `from module import name` is sure to be an ImportError on this Python, and not merely forbidden."""
    is_listed = name in MODULES[module].split()
    return name[0] != "_" and (is_listed or module not in _PARTLY_LOADED) and not hasattr(sys.modules[module], name)
