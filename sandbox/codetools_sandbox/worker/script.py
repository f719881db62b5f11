"""Runs the jobs that a worker is sent: one script, or the scripts of one session."""

import asyncio
import sys
import warnings
from collections.abc import Callable
from contextvars import Context
from types import CodeType, FunctionType
from typing import Any

from codetools_sandbox import spinning, wire
from codetools_sandbox.frames import FAILED, SITES, VALUE, Job, frame
from codetools_sandbox.language.compiler import Compiler
from codetools_sandbox.outcome import Failure
from codetools_sandbox.payloads import unpack
from codetools_sandbox.values import CannotCross
from codetools_sandbox.worker import abort, channel, classes, files, namespace, origins, repeatable, report, unawaited
from codetools_sandbox.worker.loop import Loop
from codetools_sandbox.worker.proxy import dispatcher, pack

_OUR_FRAMES = 12  # beneath the script's first, so that it can recurse as deep as under CPython

compiler = Compiler(namespace.MEMBERS, namespace.BUILTINS)
starters: list[Callable[[], object]] = []  # with which a package forgets the last script of a session
preparers: list[Callable[[str], str]] = []  # with which it changes a script's source, and no line's number
finishers: list[Callable[[Any], Any]] = []  # with which it changes a script's value
closers: list[Callable[[], object]] = []  # with which it sends what a script has left, once that value is packed


class Interpreter:
    """Runs scripts, and holds the variables and the event loop that last through a session."""

    def __init__(self) -> None:
        self.variables = namespace.new_globals()
        self._context = Context()
        self._loop = Loop()
        self._fresh = True
        self._has_results = False
        vars(warnings)["_warn_unawaited_coroutine"] = unawaited.note  # CPython calls it as it drops one
        sys.setrecursionlimit(1000 + _OUR_FRAMES)

    def run(self, job: Job) -> None:
        if self._fresh:
            classes.script_globals = self.variables
        repeatable.begin(job, is_first=self._fresh)
        self._fresh, abort.pending = False, None
        spinning.resting_until = job.resting_until
        dispatcher.begin(job)
        for start in starters:
            start()
        for prepare in preparers:
            job = job._replace(source=prepare(job.source))
        namespace.forget_import_of_tools(self.variables)
        try:
            for payload in job.inputs:
                self.variables.update(variables := unpack(payload))
                self._has_results = True
                if origins.is_tracking:
                    origins.add(variables)
            files.folder.begin(job.files)
            ending = self._conclude(job)
            files.folder.end()
            channel.send(ending)
        except MemoryError:
            abort.exceed("memory_mb")
        dispatcher.end()
        self._has_results = self._has_results or dispatcher.has_called()

    def _conclude(self, job: Job) -> bytes:
        """Compile and run the script. Returns the frames that end its conversation."""
        code, failure, sites, uses_asyncio, wraps_tools, probes = compiler.compile(
            job.source,
            self.variables if job.session or job.inputs else None,
            has_files=files.folder.is_given,
            has_stand_ins=job.has_stand_ins,
        )
        if sites:
            channel.send(frame(SITES, _encode_sites(sites, code is not None)))
            if job.session and not channel.receive():
                return _failed(failure or Failure.of("validation", ""))  # the host knows why
        if code is None:
            return _failed(failure)
        try:
            if probes and not origins.is_tracking:
                origins.start(self.variables if self._has_results else {})
            main = FunctionType(code, self.variables)()
            dispatcher.has_loop = uses_asyncio or job.session
            value = self._evaluate(main)
            if repeatable.clock.is_ahead:  # nobody reads the value, which may hold placeholders
                value = None
            if wraps_tools or dispatcher.unawaited or dispatcher.abandoned:
                failure = unawaited.find_failure(look_for_coroutines=wraps_tools and not job.session)
            last = _failed(failure) if failure else _returned(value, job.source)
            if job.session and value is not None and not failure:
                self.variables["_"] = value
        except MemoryError:
            raise
        except BaseException as error:
            last = self._explain(error, job.source, code)
        if abort.pending:
            return self._explain(abort.pending, job.source, code)
        return dispatcher.take_unsent() + last

    def _evaluate(self, main: Any) -> Any:
        """Run the script, and return its value. An exit with status 0 is a success that has none."""
        try:
            return self._on_the_loop(main) if dispatcher.has_loop else self._context.run(_run_without_loop, main)
        except SystemExit as end:
            if (status := end.code) is None or (isinstance(status, int) and status == 0):
                return None
            raise

    def _on_the_loop(self, main: Any) -> Any:
        asyncio._set_running_loop(self._loop)  # type: ignore[arg-type]
        self._loop.abandon()
        return self._loop.run(main, self._context)

    @staticmethod
    def _explain(error: BaseException, source: str, code: CodeType) -> bytes:
        try:
            return _failed(report.failure(error, source, code))
        except (Exception, abort.Abort):  # describing an error can run the script's own methods
            return _failed(Failure.of("runtime", type(error).__name__))


def _run_without_loop(main: Any) -> Any:
    """Run a script that never imports asyncio, and so has nothing to be suspended for."""
    try:
        main.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("The script was suspended with no event loop")


def _failed(failure: Failure | None) -> bytes:
    return frame(FAILED, wire.encode(failure))


def _returned(value: Any, source: str) -> bytes:
    for finish in finishers:
        value = finish(value)
    try:
        packed = pack(value)
    except CannotCross as error:
        return _failed(report.uncrossable(error, source))
    for close in closers:
        close()
    return frame(VALUE, packed)


def _encode_sites(sites: Any, runs: bool) -> bytes:
    try:
        return wire.encode((sites, runs))
    except CannotCross:  # a literal such as [...], which the call itself will report
        return wire.encode(((), runs))
