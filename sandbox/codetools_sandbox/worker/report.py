"""Turns a script's exception into a failure: its place in the script, and what would help the next try."""

import ast
from collections.abc import Mapping
from functools import partial
from itertools import islice
from traceback import walk_tb
from types import CodeType, FrameType
from typing import Any

from codetools_sandbox.language import hints
from codetools_sandbox.language.mistakes import builtin_keys
from codetools_sandbox.language.rules import FILENAME
from codetools_sandbox.language.tree_index import TreeIndex
from codetools_sandbox.language.tree_index import span as span_of
from codetools_sandbox.outcome import Failure, Problem, Span
from codetools_sandbox.values import CannotCross
from codetools_sandbox.worker import abort
from codetools_sandbox.worker.namespace import BUILTINS, MEMBERS
from codetools_sandbox.worker.proxy import dispatcher

_SHAPE_ERRORS = (KeyError, IndexError, AttributeError, TypeError, ValueError)
_LONGEST = 4000
# What gather says of a list or a generator.
_NOT_UNPACKED = ("unhashable type: 'list'", "cannot use 'list' as", "An asyncio.Future, a coroutine or an awaitable")


def failure(error: BaseException, source: str, code: CodeType) -> Failure:
    _frames = partial(_frames_in, _code_ids(code))  # a function from a session's earlier script has other lines
    outer = error
    while isinstance(error, BaseExceptionGroup) and _is_from_library(error):
        error = error.exceptions[0]  # a TaskGroup's wrapping says less than what it wraps
    if type(error) is RuntimeError and isinstance(error.__cause__, StopIteration) and not _frames(error):
        error = error.__cause__  # the script's top level is a coroutine only for our sake
    frames = (_frames(outer) if isinstance(outer, BaseExceptionGroup) and outer is not error else []) + _frames(error)
    frame, place = frames[-1] if frames else (None, None)
    trace = tuple((span[0], each.f_code.co_name) for each, span in frames[-8:])
    if isinstance(error, abort.Abort):
        return Failure(error.kind, (Problem(error.message[:_LONGEST], error.hint, place),), trace)
    message = _describe(error)
    if isinstance(error, NameError) and frame and frame.f_code.co_name == "<module>" and "cannot access" in message:
        message = f"NameError: name {message.split(chr(39))[1]!r} is not defined"
    if error.__cause__:
        message += f" (caused by {_describe(error.__cause__)})"
    hint = _hint(error, source, frame, place) if frame and place else ""
    problem = Problem(message, hint, place, (error.name or "") if type(error) is NameError else "")
    call = dispatcher.failed_calls.get(id(error), (-1,))[0]
    return Failure("runtime", (problem,), trace, call, isinstance(error, _SHAPE_ERRORS))


def uncrossable(error: CannotCross, source: str) -> Failure:
    hint = _unquoted_key(source, error.what)
    hint = hint or "Return plain data: dicts, lists, text, numbers, dates. Put list(...) around an iterator."
    return Failure.of("runtime", f"The script's value cannot be returned: {error.describe('value')}", hint)


def _unquoted_key(source: str, complaint: str) -> str:
    """Advice for `{id: 1}`, if the script has the like and the complaint may be about a builtin."""
    if not complaint.endswith(("function", "builtin_function_or_method", "type type", "Opaque")):
        return ""
    keys = builtin_keys(TreeIndex(ast.parse(source), MEMBERS))
    return hints.quote_key(keys[0].id) if keys else ""


def _is_from_library(error: BaseException) -> bool:
    return [frame for frame, _ in walk_tb(error.__traceback__)][-1].f_code.co_filename != FILENAME


def _code_ids(code: CodeType) -> set[int]:
    return {id(code)}.union(*(_code_ids(each) for each in code.co_consts if type(each) is CodeType))


def _frames_in(own: set[int], error: BaseException) -> list[tuple[FrameType, Span]]:
    steps, step = [], error.__traceback__
    while step:
        if id(step.tb_frame.f_code) in own:
            steps.append(step)
        step = step.tb_next
    found = []
    for step in steps[-8:]:
        line, end_line, column, end = next(islice(step.tb_frame.f_code.co_positions(), step.tb_lasti // 2, None))
        found.append((step.tb_frame, (line or 1, column or 0, end_line or line or 1, end or 0)))
    return found


def _describe(error: BaseException) -> str:
    try:
        text = str.__str__(str(error))
    except Exception:
        text = "<its __str__ failed>"
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST // 2]} [truncated] {text[-_LONGEST // 2 :]}"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _hint(error: BaseException, source: str, frame: FrameType, place: Span) -> str:
    text = error.args[0] if error.args and type(error.args[0]) is str else ""
    line = "".join(source.split("\n")[place[0] - 1 : place[2]])
    is_whole = "gather" in line and "gather(*" not in line and text.startswith(_NOT_UNPACKED)
    if is_whole or ("gather" in source and text.startswith("Task got bad yield")):  # 3.11 runs a generator as a task
        return hints.UNPACK
    if text.startswith("Passing coroutines is forbidden"):
        return "asyncio.wait takes tasks: write asyncio.wait([asyncio.create_task(call) for call in calls])."
    if text == "'async_generator' object is not iterable":
        return f"A generator that awaits can be read only by `async for`. {hints.LIST}"
    if text.startswith("Cannot send this") and (advice := _unquoted_key(source, text)):
        return advice
    if dispatcher.unawaited and "coroutine" in text:
        return f"Missing await: write `await {next(iter(dispatcher.unawaited.values()))[0]!r}(...)`."
    if type(error) is NameError and error.name:
        return hints.for_undefined(
            error.name, filter(str.isidentifier, frame.f_globals | dict(frame.f_locals)), MEMBERS
        )
    if type(error) is AttributeError and text.startswith("'dict'") and (not error.name or "for setting" in text):
        return "A key cannot be assigned as an attribute. Write: d['key'] = value."
    if type(error) is AttributeError and type(error.name) is str:
        if error.name in ("message", "msg", "detail") and issubclass(type(error.obj), BaseException):
            return "An error's text is str(e)."
        keys = _keys(error.obj, error.name) if type(error.obj) is dict else ""
        public = (name for name in dir(type(error.obj)) if name[0] != "_")
        return f"{hints.ATTRIBUTES.get(error.name, '')} {keys}".strip() or hints.did_you_mean(error.name, public)
    if type(error) is KeyError:
        for node in ast.walk(ast.parse(source)):
            if type(node) is ast.Subscript and span_of(node) == place:
                container = _peek(node.value, frame.f_globals | dict(frame.f_locals))
                return _keys(container, text) if type(container) is dict else ""
    if type(error) is SystemExit:
        return "An exit with anything but 0 or None is a failure. To give a value, use a top-level return."
    if type(error) is RecursionError:
        return "Check that the recursion ends, or use a loop."
    return ""


def _keys(container: dict[Any, Any], wanted: str) -> str:
    keys = [key for key in islice(container, 40) if type(key) is str or (type(key) is int and abs(key) < 10**30)]
    more = f" and {len(container) - len(keys)} more" if len(keys) < len(container) else ""
    if wanted in BUILTINS and any(key is BUILTINS[wanted] for key in islice(container, 40)):
        return hints.quote_key(wanted)
    guess = hints.did_you_mean(wanted, (key for key in islice(container, 500) if type(key) is str))
    return f"{guess} Its keys are: {', '.join(f'{key!r:.60}' for key in keys) or 'none'}{more}.".strip()


def _peek(node: ast.expr, names: Mapping[str, Any]) -> Any:
    """The value of a chain of names and lookups on plain containers, found without running any of the script."""
    if type(node) is ast.Name:
        return names.get(node.id)
    if type(node) is ast.Constant:
        return node.value
    if type(node) is ast.Attribute or type(node) is ast.Subscript:
        container = _peek(node.value, names)
        key = node.attr if type(node) is ast.Attribute else _peek(node.slice, names)  # type: ignore[union-attr]
        if type(container) is dict and type(key) in (str, int):
            return container.get(key)
        if type(container) is list and type(key) is int and 0 <= key < len(container):
            return container[key]
    return None
