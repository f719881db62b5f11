"""The real command, on a pseudo-terminal."""

import signal
from pathlib import Path

import pytest

from support.commands import TOOLS, codetools, effects, terminal


@pytest.mark.parametrize(("no_color", "shown"), [("", "\x1b[32m\\x1b]0;title\x1b[0m"), ("1", "\\x1b]0;title\r\n")])
def test_values_have_colour_and_cannot_drive_the_terminal(no_color, shown):
    Path("script.py").write_text(r'"\x1b]0;title"')
    with terminal("run", "script.py", NO_COLOR=no_color) as screen:
        assert "\x1b]" not in screen.expect(shown)


def test_each_approval_shows_the_whole_arguments_and_the_default_is_no():
    script = "await tools.note('began')\nawait tools.refund(1, 'x' * 3000 + 'end')\nawait tools.refund(2)"
    Path("script.py").write_text(script)
    with terminal("run", "script.py", *TOOLS) as screen:
        assert "x" * 3000 + "end" in screen.answer("[y/N]", "y")
        screen.answer("[y/N]", "")
        screen.expect("denied")
        assert screen.process.wait() == 1
    assert effects() == ["began", "refund 1"]


def test_a_long_script_shows_progress_and_ctrl_c_ends_it_quietly():
    Path("script.py").write_text("await tools.picture()\nawait tools.wait_for('never')")
    with terminal("run", "script.py", *TOOLS) as screen:
        screen.expect("Running: call 1 was picture")
        screen.process.send_signal(signal.SIGINT)
        assert screen.process.wait(60) == 130


def test_the_repl_lists_prompts_keeps_variables_and_asks():
    with terminal("repl", *TOOLS) as screen:
        screen.answer(">>> ", ":tools")
        assert "Add two numbers." in screen.answer(">>> ", ":call add")
        screen.answer("a (integer): ", "two")
        assert "integer" in screen.answer("  a (integer): ", "2").removesuffix("(integer): ")
        screen.answer("b (integer, default 1): ", "")
        screen.answer("label (string", "123")
        seen = screen.answer(">>> ", "async def twice(n):")
        assert '"sum": 3' in seen and '"label": "123"' in seen
        screen.answer("... ", "    return (await tools.add(n, n)).sum")
        screen.answer("... ", "")
        screen.answer(">>> ", "1 +* 2")
        screen.answer(">>> ", "await tools.refund(await twice(21))")
        screen.answer("[y/N]", "yes")
        screen.answer(">>> ", ":quit")
        assert screen.process.wait() == 0
    assert effects() == ["refund 42"]


def test_the_repl_reads_a_pipe():
    done = codetools("repl", stdin="total = 0\nfor n in range(4):\n    total += n\n\n:what\ntotal\n")
    assert (done.returncode, done.stdout) == (0, "6\n")
    assert "The commands are" in done.stderr


def test_a_piped_repl_denies_what_it_cannot_ask_about_and_goes_on():
    done = codetools("repl", *TOOLS, stdin="x = 6\nawait tools.refund(1)\nx\n")
    assert ("Denied, with no terminal" in done.stderr, done.stdout.splitlines()[-1]) == (True, "6")


@pytest.mark.parametrize(("replies", "made"), [(["y"], 3), ([""], 0), (["e", "y", "y", "n"], 2)])
def test_with_look_ahead_a_job_is_one_question_or_one_for_each_call(replies, made):
    Path("script.py").write_text("for n in range(3):\n    await tools.refund(n)")
    with terminal("run", "script.py", "--look-ahead", *TOOLS) as screen:
        seen = [screen.answer("[y/N]", reply) for reply in replies]
        assert seen[0].count("(foreseen)") == 2 and "all 3 calls" in seen[0]
        assert screen.process.wait() == (made < 3)
    assert effects() == [f"refund {n}" for n in range(made)]
