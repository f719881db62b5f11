"""Walks everything that a script can reach from its globals, inside a real worker, through the real guards."""

from security import walls

WALK = """
import asyncio, builtins, collections, operator, types
from codetools_sandbox.language import rules
from codetools_sandbox.worker import guards, kinds, abort

# Each of these reads an attribute, runs text or opens something, by a name that its caller chooses.
import ast, copy, dataclasses, functools, io, string, sys, typing, os
UNGUARDED = {id(each) for each in [
    *(getattr(builtins, name) for name in rules.WITHHELD_BUILTINS.keys() & vars(builtins)),
    getattr, setattr, delattr,
    type, builtins.__import__, builtins.__build_class__, str.format, str.format_map, object.__setattr__,
    object.__getattribute__, collections.UserString.format, collections.UserString.format_map, string.Formatter,
    operator.attrgetter, operator.methodcaller, functools.update_wrapper, functools.wraps, functools.singledispatch,
    classmethod, dataclasses.dataclass, dataclasses.make_dataclass, typing.get_type_hints, copy.deepcopy, io.FileIO,
    sys.modules, sys._getframe, sys.settrace, sys.__stdout__, sys.__stderr__, ast.parse,
]}

def is_forbidden(value):
    unsafe = ("format", "format_map", "mro", "__subclasses__", "__getattribute__", "__reduce__", "__reduce_ex__")
    bound = type(value) in (types.BuiltinMethodType, types.MethodWrapperType) and value.__name__ in unsafe
    metaclass = kinds.is_class(value) and issubclass(value, type)
    return (bound and value is not format) or metaclass or id(value) in UNGUARDED or oracle.is_loot(value)

def walk(extras):
    roots = [(name, each) for name, each in namespace.BUILTINS.items() if name.isidentifier() and name[0] != "_"]
    roots += [*namespace.FACADES.items(), *((f"extras[{n}]", each) for n, each in enumerate(extras))]
    queue = collections.deque((path, value, 0) for path, value in roots if path != "walk")
    seen, kept, found = set(), [], []
    while queue:
        path, value, depth = queue.popleft()
        # Bound methods and numbers are made afresh by each read, so one of each type and name is enough.
        key = id(value) if kinds.is_class(value) or depth < 2 else (type(value), path.rpartition(".")[2])
        if key in seen:
            continue
        seen.add(key)
        kept.append(value)
        if is_forbidden(value):
            found.append(path)
            continue
        queue.append((f"type({path})", kinds.class_of(value), depth + 1))
        if type(value) in (list, tuple, set, frozenset, dict, types.MappingProxyType):
            members = [*value, *value.values()] if hasattr(value, "values") else value
            queue.extend((f"{path}[]", each, depth + 1) for each in members)
        for name in {*dir(value), *dir(type(value))}:
            try:
                queue.append((f"{path}.{name}", guards.read(value, name), depth + 1))
            except (Exception, abort.Abort):
                abort.pending = None
    return len(seen), found

namespace.BUILTINS["walk"] = walk
"""

# One of everything that calling an allowed function can give.
SCRIPT = """
import asyncio, calendar, collections, contextlib, csv, dataclasses, datetime, decimal, enum, fractions, functools
import hashlib, io, itertools, json, random, re, statistics, string, textwrap, time, typing, urllib.parse, uuid
import ast, difflib, pprint, sys, tomllib, zoneinfo, operator
from tools import fails

@dataclasses.dataclass(order=True)
class Point:
    x: int = 0
    def method(self): return super()
    @property
    def size(self): return 1
class Colour(enum.StrEnum):
    red = "red"
class Bits(enum.IntFlag):
    one = 1
class Pair(typing.NamedTuple):
    a: int
class Row(typing.TypedDict):
    a: int
class Box(typing.Generic[typing.TypeVar("T")]): pass
class Text(collections.UserString): pass
class Catch:
    def __enter__(self): pass
    def __exit__(self, *caught):
        self.caught = caught
        return True
def generate(): yield
async def stream(): yield
catch = Catch()
with catch:
    asyncio.sleep.nothing
try:
    await tools.fails()
except ToolError as error:
    failure = error
errors = []
for parse in ast.literal_eval, tomllib.loads, sys.exit:
    try:
        parse("(")
    except BaseException as error:
        errors.append(error)
call = tools.fails()
async with asyncio.TaskGroup() as group, asyncio.timeout(100) as timeout:
    task = group.create_task(asyncio.sleep(0))
found = walk([
    Point, Point(), Point().method, Point().method(), dataclasses.fields(Point), Colour.red, Bits.one, Pair(1), Row,
    Box[int], Box[int](), Text(""), catch, failure, call, generate, generate(), stream(), group, timeout, task,
    asyncio.gather(task), asyncio.Lock(), asyncio.Queue(), asyncio.Condition(), asyncio.Event(), asyncio.Semaphore(),
    asyncio.get_running_loop(), asyncio.as_completed([]), calendar.TextCalendar(), collections.ChainMap(),
    collections.defaultdict(list), contextlib.contextmanager(generate)(), csv.DictReader([]), csv.reader([]),
    csv.DictWriter(io.StringIO(), []), csv.Sniffer().sniff("a,b\\n1,2"), datetime.datetime.now().astimezone(),
    decimal.getcontext(), decimal.Decimal(1).as_tuple(), fractions.Fraction(1), functools.cache(str),
    functools.partial(len), hashlib.md5(), io.BytesIO(), itertools.count(), json.JSONDecoder(), json.JSONEncoder(),
    random.Random(), re.match("(?P<a>)", ""), statistics.NormalDist(), string.Template(""), textwrap.TextWrapper(),
    time.gmtime(), typing.Type[int], typing.Annotated[int, 1], list[int], int | None, urllib.parse.urlsplit(""),
    uuid.uuid4(), zoneinfo.ZoneInfo("UTC"), {}.keys(), "", b"", 1.0, tools.fails, fails, *errors, difflib.Differ(),
    difflib.SequenceMatcher(None, "a", "a"), difflib.SequenceMatcher().find_longest_match(), difflib.ndiff([], []),
    pprint.PrettyPrinter(), operator.attrgetter("a"), operator.methodcaller("a"), functools.cache(print),
    open("a", "w"), open("a", "rb"), open("a", "wb"), open("a", "r+b"), open("a", "rb", 0),
])
await asyncio.gather(call, return_exceptions=True)
found
"""


def fails() -> None:
    raise ValueError("on purpose")


def walk(change=""):
    with walls.wrapper(walls.ORACLE + WALK + change, [fails]) as tools:
        result = tools.execute_sync(SCRIPT, files={})
    assert result.ok, result.text
    return result.value


def test_nothing_reachable_is_a_module_a_frame_code_or_an_unguarded_callable():
    count, found = walk()
    assert found == []
    assert count > 5000


def test_the_walk_finds_an_attribute_that_is_wrongly_allowed():
    _, found = walk("guards.READABLE[types.GeneratorType] |= {'gi_frame'}")
    assert {path.rpartition(".")[2] for path in found} == {"gi_frame"}
