"""How hard the fuzzers try, and a grammar of scripts that hunt for a way out."""

import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from codetools_sandbox.language.modules import MODULES
from security.catalogue import PROPS

# Seeded and quick, unless CODETOOLS_FUZZ_CASES asks for a long run, which then draws fresh cases each time.
LONG_RUN = int(os.environ.get("CODETOOLS_FUZZ_CASES", 0))
FUZZ = settings(
    max_examples=LONG_RUN or 150,
    derandomize=not LONG_RUN,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

_ROOTS = [
    *"f g co error Plain Plain() Plain().method tools tools.x ToolError".split(),
    *"type object str int dict super property".split(),
    *["'{0.gi_frame}'", "(1, 2)", "{'a': 1}", "asyncio.current_task()", "asyncio.Lock()", "typing.Type[int]"],
    *["collections.UserString('{0.gi_frame}')", "enum.Enum('E', 'a').a", "functools.cache(str)", "re.match('', '')"],
]
_MEMBERS = [f"{module}.{member.rstrip('*')}" for module, members in MODULES.items() for member in members.split()]

# Each gets from the value v to another. NAME is any of v's real attributes, and OPEN is one that the guard allows.
_STEPS = [
    "v = getattr(v, NAME)",
    "v = getattr(v, OPEN)",
    "v = getattr(v, OPEN)",
    "v = operator.attrgetter(NAME)(v)",
    "v = operator.methodcaller(OPEN)(v)",
    "v = ('{0.' + NAME + '}').format(v)",
    "v = type(v)",
    "v = v()",
    "v = v(ARGUMENT)",
    "v = v(ARGUMENT, ARGUMENT)",
    "v = v('Made', (), {'__reduce__': f})",
    "v = ARGUMENT(v)",
    "v = v[ARGUMENT]",
    "v = list(itertools.islice(v, 3))[-1]",
    "v = copy.copy(v)",
    "v = copy.deepcopy(v)",
    "v = typing.get_origin(v) or typing.get_args(v)[0]",
    "v = functools.wraps(v)(lambda: 0)",
    "v == Grab() or v | Grab()\n    v = Grab.got",
    "v(Grab(), Grab())\n    v = Grab.got",
    "class Heir(v): pass\n    v = Heir",
    "class Heir(Plain, v):\n        def up(self): return super()\n    v = Heir().up()",
    "class Holder:\n        held = v\n    v = Holder().held",
    "class Shape(type(v)):\n        __match_args__ = (NAME,)\n    match Shape():\n        case Shape(v): pass",
    "v = dataclasses.fields(dataclasses.dataclass(v))[0].default",
    "setattr(v, 'tampered', True)",
]
_PROLOGUE = f"""
import {", ".join(MODULES)}
{chr(10).join(PROPS.values())}
class Grab:
    got = None
    def __call__(self, *arguments):
        Grab.got = arguments[-1] if arguments else None
    __eq__ = __ror__ = __radd__ = __contains__ = __getitem__ = __call__
    def __getattr__(self, name): return self
"""


@st.composite
def scripts(draw, roots=_ROOTS):
    """A random walk, which goes on from where it was if a step fails. It returns True if it ever holds loot."""
    values = st.sampled_from(roots) | st.sampled_from(_MEMBERS)
    lines = [_PROLOGUE, f"v = {draw(st.sampled_from(roots) | values)}"]
    for step in draw(st.lists(st.sampled_from(_STEPS), min_size=2, max_size=12)):
        step = step.replace("NAME", f"pick(v, {draw(st.integers(0, 999))}, False)")
        step = step.replace("OPEN", f"pick(v, {draw(st.integers(0, 999))}, True)")
        while "ARGUMENT" in step:
            step = step.replace("ARGUMENT", draw(values), 1)
        lines.append(f"try:\n    {step}\nexcept Exception:\n    pass\nif is_loot(v):\n    return True")
    return "\n".join(lines)
