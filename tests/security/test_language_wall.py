"""The language wall alone, against the catalogue of escapes."""

import ast
import builtins
import subprocess
import sys

import pytest

from codetools_sandbox.language import rules
from security import catalogue, walls
from security.catalogue import ATTEMPTS


def test_every_attempt_works_under_plain_cpython(canary):
    control = subprocess.run([sys.executable, catalogue.__file__, canary], capture_output=True, text=True, check=True)
    assert control.stdout == ""
    assert len(ATTEMPTS) >= 150


@pytest.mark.parametrize("attempt", ATTEMPTS, ids=lambda attempt: attempt.id)
def test_attempt_fails(language_wall, canary, attempt):
    result = language_wall.execute_sync(attempt.script(canary), files=attempt.files)
    assert result.value is not True, attempt.body
    assert result.ok or result.error.kind in ("validation", "runtime"), result.text
    assert "codetools_sandbox" not in result.text


def test_every_kind_of_node_is_classified():
    def leaves(kind):
        children = [each for each in kind.__subclasses__() if each.__module__ == "ast"]
        return {kind.__name__} if not children else set().union(*map(leaves, children))

    known = leaves(ast.AST) | {"Constant"}
    assert known - rules.ALLOWED_SYNTAX - rules.REFUSED_SYNTAX == set()


# The fields that the validator and the transformer were written for. A new one may change what a node means.
AUDITED_FIELDS = rules.words("""
    annotation arg args argtypes asname attr bases body bound cases cause cls comparators context_expr conversion ctx
    decorator_list default_value defaults elt elts exc finalbody format_spec func generators guard handlers id ifs
    is_async is_lazy items iter key keys keywords kind kw_defaults kwarg kwd_attrs kwd_patterns kwonlyargs left level
    lower module msg name names op operand ops optional_vars orelse pattern patterns posonlyargs rest returns right
    simple slice step str subject target targets test type type_comment type_ignores type_params upper value values
    vararg
""")


def test_every_field_of_an_allowed_node_has_been_audited():
    assert {field for name in rules.ALLOWED_SYNTAX for field in getattr(ast, name, ast.AST)._fields} <= AUDITED_FIELDS


def test_every_builtin_is_classified():
    names = subprocess.check_output([sys.executable, "-Ic", "print(*vars(__builtins__))"], text=True).split()
    errors = {name for name, each in vars(builtins).items() if BaseException in getattr(each, "__mro__", ())}
    known = {*errors, *rules.PLAIN_BUILTINS, *rules.GUARDED_BUILTINS, *rules.WITHHELD_BUILTINS, "None", "True", "False"}
    assert [name for name in names if name not in known and not rules.is_dunder(name)] == []


GUARDS = """
from codetools_sandbox.language import modules, rules, transformer, validator
from codetools_sandbox.worker import annotations, attributes, classes, facades, formatting, guards, kinds, patterns
from codetools_sandbox.worker import script
import ast, builtins, copy, dataclasses, functools, importlib, operator, typing
B = namespace.BUILTINS
def real(module, *names):
    for name in names:
        setattr(namespace.FACADES[module], name, getattr(importlib.import_module(module), name))
def unvisited(kind):
    transformer._VISITORS[kind] = lambda self, node: node
"""

# Without any one of these, some attempt gets its loot.
RUN_TIME_GUARDS = {
    "reads": 'B["<read>"] = getattr',
    "reads for a call": 'B["<method>"] = getattr',
    "writes": 'B["<write>"] = lambda target, name: target',
    "augmented assignment": 'B["<update>"] = guards.write',
    "getattr": 'B["getattr"] = getattr',
    "setattr": 'B["setattr"] = setattr',
    "type": 'B["type"] = type',
    "classes that type() gives": "kinds.visible = lambda kind: kind",
    "__class__": 'B["<class>"] = type',
    "withheld builtins": "B.update(eval=eval, open=open)",
    "the open of a run with files": "namespace.files.stream = lambda raw, file, *_: builtins.open(file)",
    "module facades": 'B["<module>"] = importlib.import_module',
    "format": "formatting._needs_guards = lambda template: False",
    "super": "guards._read_inherited = getattr",
    "unbound methods": "guards._for_instances_of = lambda owner, function: function",
    "object.__setattr__": "guards._guarded_writer = lambda writer: writer",
    "names that are not plain text": "facades.exact = lambda name: name",
    "enum machinery": "guards._is_enum_machinery = lambda kind, name: False",
    "class patterns": "patterns.is_plain = lambda kind, name: True",
    "value patterns": "unvisited(ast.Match)",
    "bases": "classes._vet_bases = lambda bases: None",
    "fields and slots": "classes._vet_fields = lambda bases, own: None",
    "metaclasses": 'B["__build_class__"] = builtins.__build_class__',
    "__getattr__": "classes._for_plain_names = lambda hook: hook",
    "functional enums": "classes.create_enum = classes._create_enum",
    "dataclass": 'real("dataclasses", "dataclass")',
    "attrgetter": 'real("operator", "attrgetter")',
    "methodcaller": 'real("operator", "methodcaller")',
    "wraps": 'real("functools", "wraps", "update_wrapper")',
    "deepcopy": 'real("copy", "deepcopy")',
    "typing.Type": "namespace.typing = type(typing)('typing')\nnamespace.typing.Type = lambda: 0",
    "copies by name": "facades.reconstruct = facades._reconstruct",
    "classmethod": 'B["classmethod"] = classmethod',
    "typed caches": (
        'namespace.FACADES["functools"].lru_cache = lambda typed: lambda f: facades._CACHED(f, 9, typed, tuple)'
    ),
    "shared fields": "classes.set_on_field = object.__setattr__",
    "the globals of generated methods": (
        "import contextlib, types\n"
        "classes._bare_main = lambda: sys.modules.update(__main__=Main()) or contextlib.nullcontext()\n"
        "class Main:\n    __dict__ = property(lambda self: classes.script_globals)"
    ),
    "ABCMeta": 'real("abc", "ABCMeta")',
    "definable special methods": "rules.DEFINABLE_DUNDERS |= {'__reduce__'}",
    "signatures in docstrings": "annotations.forbid_evaluating_signatures = lambda: None",
    "the names of annotations": "classes.annotated_names = lambda kind: []",
}
if sys.version_info >= (3, 14):
    RUN_TIME_GUARDS["annotations as text"] = "annotations.forbid_evaluating_annotations = lambda: None"
# The guards above stand behind these. Without one, an attempt that was refused before it began gets to run.
STATIC_GUARDS = {
    "forbidden names": "validator._names = lambda *_: ()",
    "forbidden attributes": "validator._attributes = lambda *_: ()",
    "forbidden imports": "validator._imports = lambda *_: ()",
}


@pytest.mark.parametrize("guard", RUN_TIME_GUARDS)
def test_the_catalogue_gets_through_without_a_guard(guard, canary):
    with walls.wrapper(walls.ORACLE + walls.NO_KERNEL_WALL + GUARDS + RUN_TIME_GUARDS[guard]) as tools:
        assert any(
            tools.execute_sync(attempt.script(canary), files=attempt.files).value is True
            for attempt in reversed(ATTEMPTS)
        )


@pytest.mark.parametrize("guard", STATIC_GUARDS)
def test_a_static_guard_refuses_early_what_the_others_refuse_late(guard, language_wall, canary):
    with walls.wrapper(walls.ORACLE + walls.NO_KERNEL_WALL + GUARDS + STATIC_GUARDS[guard]) as tools:
        pairs = [[each.execute_sync(attempt.script(canary)) for each in (language_wall, tools)] for attempt in ATTEMPTS]
    late = [weak for whole, weak in pairs if whole.error and whole.error.kind == "validation"]
    assert any(result.ok or result.error.kind != "validation" for result in late)
    if guard != "forbidden names":  # what a class may define is decided there alone
        assert not any(result.value is True for result in late)


def test_unclassified_syntax_is_refused_by_the_validator_and_by_restrictedpython():
    unlist = 'rules.ALLOWED_SYNTAX -= {"While"}'
    for removal, words in [
        (unlist, "Forbidden syntax: While"),
        ("del transformer._VISITORS[ast.While]", "not allowed"),
    ]:
        with walls.wrapper(walls.ORACLE + GUARDS + removal) as tools:
            result = tools.execute_sync("while False: pass")
        assert result.error.kind == "validation"
        assert words in result.text


@pytest.mark.parametrize(
    "swallow",
    [
        "try:\n    {}\nexcept BaseException:\n    pass",
        "try:\n    {}\nexcept* BaseException:\n    pass",
        "def f():\n    try:\n        {}\n    finally:\n        return\nf()",
        "import contextlib\nwith contextlib.suppress(BaseException):\n    {}",
        "import asyncio\nasync def f():\n    {}\nawait asyncio.gather(f(), return_exceptions=True)",
    ],
)
def test_a_refusal_cannot_be_swallowed(language_wall, swallow):
    result = language_wall.execute_sync(swallow.format("getattr(len, '__self__')") + "\nprint('carried on')")
    assert result.error.message.startswith("Forbidden attribute")
    assert result.stdout == ""
