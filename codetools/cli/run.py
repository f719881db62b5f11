"""Run a script against your tools. Its output and value go to standard output, and a failure to standard error.

codetools run report.py --tools shop.py:tools
echo 'await tools.time.get_current_time(timezone="UTC")' | codetools run - --tools mcp.json --json
"""

import argparse
import sys
from pathlib import Path

from codetools.cli import artifacts, options
from codetools.cli.outcome import report, settle
from codetools.cli.terminal import Progress, UsageError, claim_stdout, remark
from codetools.execution import uploads
from codetools.integrations.textfiles import decode_text, read_text
from codetools.observability.events import Event
from codetools.runs.journal import is_durable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", metavar="SCRIPT", help="a file, or - for standard input")
    options.add_tools(parser)
    options.add_temporal(parser)
    parser.add_argument("--retry-of", metavar="RUN", help="do not repeat the calls that this stored run completed")
    parser.add_argument("--again", action="append", default=[], metavar="TOOL", help="call this tool afresh in a retry")
    parser.add_argument("--dry-run", action="store_true", help="make no write, and list those that it would make")
    parser.add_argument("--session", metavar="ID", help="run in this stored session, whose variables last")
    parser.add_argument("--file", action="append", default=[], type=Path, help="a file that it can open by its name")
    parser.add_argument("--artifacts", type=Path, metavar="FOLDER", help="save the images and files that it gives")
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    output, code = claim_stdout(), _read(arguments.script)
    files = _read_files(arguments.file) or None
    if arguments.artifacts:
        artifacts.make_folder(arguments.artifacts)
    progress, finished = Progress("Running"), 0

    def count(event: Event) -> None:
        nonlocal finished
        if event.kind == "call_ended" and event.call:
            finished += 1
            progress.label = f"Running: call {finished:,} was {event.call.tool}"

    with options.open_tools(arguments, on_event=count if sys.stderr.isatty() else None) as opened:
        if arguments.session is not None and not is_durable(opened.store):
            raise UsageError("A session would end with this command; give the --store that is to keep it.")
        tools = opened if arguments.session is None else opened.session(id=arguments.session)
        try:
            files = files and uploads.checked(files, tools.limits)
        except ValueError as error:
            raise UsageError(str(error)) from None
        with progress:
            result = tools.execute_sync(
                code, retry_of=arguments.retry_of, again=arguments.again, dry_run=arguments.dry_run, files=files
            )
        if not arguments.dry_run:
            result = settle(tools, result)
        status = report(output, tools, result, as_json=arguments.json)
    if arguments.artifacts:
        artifacts.save(result.artifacts, arguments.artifacts)
    elif result.artifacts and not arguments.json:
        remark("Its images and files were not saved. Give --artifacts FOLDER for that, or --json.", "yellow")
    return status


def _read_files(paths: list[Path]) -> dict[str, bytes]:
    files = {}
    for path in paths:
        if path.name in files:
            raise UsageError(f"Two files are named {path.name}, and a script knows them by name alone. Rename one.")
        try:
            files[path.name] = path.read_bytes()
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}. Give --file the path of a file.") from None
    return files


def _read(script: str) -> str:
    try:
        return decode_text(sys.stdin.buffer.read()) if script == "-" else read_text(script)
    except OSError as error:
        raise UsageError(
            f"Cannot read {script:.200}: {error.strerror}. Give a file, or - for standard input."
        ) from None
