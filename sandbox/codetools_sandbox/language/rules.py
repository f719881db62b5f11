"""The syntax and the names that a script may use. Whatever is not listed as allowed is refused."""

import builtins
import sys


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__") and len(name) > 4


FILENAME = "<script>"
DEFERS_ANNOTATIONS = sys.version_info >= (3, 14)  # they are evaluated only when something asks for them

ALLOWED_SYNTAX = words("""
    Module Expr Pass Return Assign AugAssign AnnAssign Delete Global Nonlocal Import ImportFrom alias
    If For AsyncFor While Break Continue With AsyncWith withitem Raise Try TryStar ExceptHandler Assert
    FunctionDef AsyncFunctionDef Lambda arguments arg ClassDef Await Yield YieldFrom
    Match match_case MatchValue MatchSingleton MatchSequence MatchMapping MatchClass MatchStar MatchAs MatchOr
    Constant Name Attribute Subscript Slice Starred Call keyword NamedExpr IfExp JoinedStr FormattedValue
    List Tuple Set Dict ListComp SetComp DictComp GeneratorExp comprehension
    BoolOp And Or UnaryOp Not Invert UAdd USub Compare Eq NotEq Lt LtE Gt GtE Is IsNot In NotIn
    BinOp Add Sub Mult MatMult Div FloorDiv Mod Pow LShift RShift BitOr BitXor BitAnd Load Store Del
    TypeAlias TypeVar ParamSpec TypeVarTuple TemplateStr Interpolation
""")
# Parsing a script never gives these: they belong to other modes, to type comments, or to older Pythons.
REFUSED_SYNTAX = words("""
    Interactive Expression FunctionType Suite TypeIgnore Index ExtSlice AugLoad AugStore Param
    Num Str Bytes NameConstant Ellipsis
""")

# Builtins as CPython has them, where it has them. Every built-in exception class is allowed too.
PLAIN_BUILTINS = words("""
    abs aiter all anext any ascii bin bool bytearray bytes callable chr complex dict divmod enumerate
    filter float format frozenset hash hex int isinstance issubclass iter len list map max min next object oct ord pow
    property range repr reversed round set slice sorted staticmethod str sum super tuple zip Ellipsis NotImplemented
    frozendict sentinel
""").intersection(vars(builtins))
# Builtins that the worker supplies in a guarded form.
GUARDED_BUILTINS = words(
    "classmethod delattr exit getattr hasattr id print quit setattr type MemoryError ToolError tools"
)
# Withheld, except from a run that is given files. `worker.files` supplies it, and it knows no file but those.
BUILTINS_WITH_FILES = words("open")

_NO_CODE = "Scripts cannot run code from text. Write it out, or parse data with json.loads."
_NO_INSIDES = "Keep values in a dict of your own; dataclasses.asdict turns a dataclass into one."
WITHHELD_BUILTINS = {
    **dict.fromkeys(("eval", "exec", "compile"), _NO_CODE),
    **dict.fromkeys(("globals", "locals", "vars"), _NO_INSIDES),
    **dict.fromkeys(("dir", "help"), "Print a value to see it, and use discover_tools to find tools."),
    **dict.fromkeys(("breakpoint", "copyright", "credits", "license"), "There is no console; use print."),
    "open": "Scripts have no files. Use a tool, or io.StringIO for text in memory.",
    "input": "Scripts have no console. Put the value in the script, or get it from a tool.",
    "memoryview": "Slice the bytes instead.",
}

_OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor".split()
# Special methods that a class may define and that a script may call by name. None of them is handed, or gives,
# anything but the script's own values. Left out for that reason: __reduce__, __getstate__ and __deepcopy__ (they
# steer copy's own getattr and setattr), __getattribute__, __await__, __del__, __annotate__ (it would name a
# dataclass's fields) and the hooks of metaclasses.
SPECIAL_METHODS = frozenset(
    f"__{name}__"
    for name in [
        *(prefix + operator for operator in _OPERATORS for prefix in ("", "r", "i")),
        *"""new init post_init init_subclass call repr str bytes format hash bool eq ne lt le gt ge
        len length_hint getitem setitem delitem missing contains iter next reversed aiter anext
        enter exit aenter aexit neg pos abs invert int float complex index round trunc floor ceil
        setattr delattr copy""".split(),
    ]
)
# Special names that a script may bind. `worker.classes` vets what __slots__ and __getattr__ can reach.
DEFINABLE_DUNDERS = SPECIAL_METHODS | words("""
    __getattr__ __get__ __set__ __delete__ __set_name__ __class_getitem__ __slots__ __match_args__
    __all__ __author__ __version__
""")
# Special attributes that hold plain data.
DATA_DUNDERS = words("__name__ __qualname__ __doc__ __cause__ __context__ __notes__ __members__")
READABLE_DUNDERS = SPECIAL_METHODS | DATA_DUNDERS

DUNDER_HINTS = {
    "__class__": "Use type(x) or isinstance(x, ...).",
    "__dict__": _NO_INSIDES,
    **dict.fromkeys(
        ("__annotations__", "__annotate__", "__dataclass_fields__"),
        "Use dataclasses.fields(x), or a named tuple's _fields.",
    ),
    "__import__": "Use an import statement.",
}
DUNDER_HINT = "Scripts cannot reach the interpreter's insides. Work with values, and with tools."

# The guards would refuse these at run time. Refusing them sooner puts the refusal before any effect.
INTERNAL_ATTRIBUTES = words("""
    mro tb_frame tb_next f_back f_builtins f_code f_generator f_globals f_locals f_trace co_code co_consts
    gi_frame gi_code gi_yieldfrom cr_await cr_frame cr_code cr_origin ag_await ag_frame ag_code
""")
