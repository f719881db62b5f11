"""The console, in Chromium. No page may raise, break its security policy or ask anything of another origin."""

import json
import re

import jsonschema
import pytest
from playwright.sync_api import expect, sync_playwright

from support.programs import need
from support.service_tools import MARKUP
from support.serving import TOKEN, TOOLS, command, scripted_model, serve

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program = need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    page, faults, origins = browser.new_page(), [], set()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda note: note.text.startswith("Failed to load resource") or faults.append(note.text))
    page.on("request", lambda request: origins.add(request.url.split("/")[2]))
    yield page
    page.close()
    assert (faults, len(origins)) == ([], 1)


def enter(page, service, view="Tools"):
    page.goto(f"{service.url}/#token={TOKEN}")
    go(page, view)


def go(page, view):
    page.get_by_role("link", name=view).press("Enter")
    expect(page.get_by_role("link", name=view)).to_have_attribute("aria-current", "page")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def shown(page):
    return page.locator(".view:not([hidden])")


def run(page, code):
    page.get_by_role("textbox", name="Script").fill(code)
    page.keyboard.press("Control+Enter")


def test_a_tool_selected_in_the_console_is_the_only_one_that_the_agent_can_call(page, service):
    with scripted_model(("pay", {"text": "no"}), ("text_record", {"text": "no"}), ("record", {})) as model:
        enter(page, service, "Agent")
        page.get_by_label("Model", exact=True).fill("scripted")
        page.get_by_label("Endpoint").fill(model.url)
        page.get_by_role("checkbox", name="record", exact=True).check()
        page.get_by_role("textbox", name="text").fill("from the console")
        button(page, "Save").click()
        expect(shown(page)).to_contain_text("Saved to agent.json")
        done = command(service.folder.parent, "agent", "Write it.", "--config", str(service.folder / "agent.json"))
    assert (done.returncode, done.stdout) == (0, "Answer: recorded from the console\n")
    assert done.stderr.count("Unknown tool") == 2
    assert service.effects() == ["from the console"]  # in the service's folder, so the call went over HTTP
    saved = (service.folder / "agent.json").read_text()
    jsonschema.validate(json.loads(saved), service.http.get("/agent.schema.json").json())
    assert TOKEN not in saved and TOKEN not in page.url
    page.reload()
    expect(page.get_by_role("textbox", name="text")).to_have_value("from the console")


def test_signing_in_searching_and_calling_work_by_keyboard(page, service):
    page.goto(service.url)
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type("cut…\n")
    expect(page.get_by_role("alert")).to_contain_text("Copy it again")
    page.keyboard.press("Control+a")
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_have_text("The service refused that token.")
    page.keyboard.press("Control+a")
    page.keyboard.type(f"{TOKEN}\n")
    expect(page.get_by_role("heading", name="add")).to_be_visible()
    press(page, "/", "Tab", "ArrowDown")
    expect(page.get_by_role("heading", name="record")).to_be_visible()
    page.keyboard.type("/two numbrs")
    expect(page.get_by_role("heading", name="add")).to_be_visible()
    press(page, "Tab", "Tab", *"9007199254740993", "Tab", "2", "Enter")
    expect(shown(page)).to_contain_text("9007199254740995")
    page.keyboard.type("e999\n")
    expect(shown(page)).to_contain_text("must be a finite number")


def test_the_form_follows_the_schema_and_errors_appear_at_their_fields(page, service):
    enter(page, service)
    page.get_by_role("button", name="form Give").click()
    page.get_by_label("ids").fill("[1,")
    button(page, "Call").click()
    expect(page.get_by_label("ids")).to_have_accessible_description("Enter valid JSON.")
    page.get_by_label("ids").fill("[1]")
    button(page, "Call").click()
    expect(page.get_by_label("text", exact=True)).to_have_accessible_description("text: required, but missing")
    for name, value in {"text": "007", "day": "2026-01-02", "to": '{"street": "x"}'}.items():
        page.get_by_label(name, exact=True).fill(value)
    page.get_by_label("size").select_option(label="l")
    page.get_by_label("flag").select_option(label="true")
    button(page, "Call").click()
    sent = {"text": "007", "day": "2026-01-02", "size": "l", "flag": True, "to": {"street": "x"}, "ids": [1]}
    assert json.loads(page.locator(".verdict + .block").inner_text()) == sent | {"price": "1.10"}
    page.get_by_label("price").fill("12345678901234567.89")
    button(page, "Call").click()
    expect(page.locator(".verdict + .block")).to_contain_text("12345678901234567.89")

    go(page, "Agent")
    page.get_by_role("checkbox", name="add").check()
    page.get_by_role("textbox", name="a", exact=True).fill("1.5")
    button(page, "Save").click()
    expect(page.get_by_label("Model", exact=True)).to_have_accessible_description("model is empty.")
    page.keyboard.type("m\n")
    expect(page.get_by_role("textbox", name="a", exact=True)).to_have_attribute("aria-invalid", "true")


def test_a_script_shows_its_fault_its_output_and_its_calls_and_is_decided_under_runs(page, service):
    enter(page, service, "Script")
    run(page, "x = 1\nx / 0")
    expect(page.get_by_role("alert")).to_contain_text("ZeroDivisionError")
    expect(page.locator(".faulty")).to_have_text("2")
    calls = "tools.pay('yes'), tools.pay('no\\u202e'), return_exceptions=True"
    run(page, f"import asyncio\nprint(await tools.add(40, 2))\nawait asyncio.gather({calls})\nreturn 'over'")
    expect(shown(page).locator(".timeline summary")).to_have_text(
        [re.compile(each) for each in (r"add\(40, 2\).* m?s", "yes.*pending", r"no\\u202e.*pending")]
    )
    go(page, "Runs")
    button(page, "Approve").first.click()
    assert service.effects() == []
    button(page, "Deny").last.click()
    expect(shown(page).locator(".outcome .block:visible")).to_have_text(["42", "over"])
    assert service.effects() == ["yes"]


def test_a_double_click_approves_one_request(page, service):
    enter(page, service, "Script")
    run(page, "await tools.pay('first')\nawait tools.pay('second')")
    button(page, "Approve").click()
    expect(page.locator(".request")).to_contain_text("second")
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    button(page, "Deny").click()
    expect(shown(page)).to_contain_text("Failed: denied")
    assert service.effects() == ["first"]


def test_markup_stays_text_and_a_dead_service_is_said_to_be(page, tmp_path):
    def check():
        expect(shown(page)).to_contain_text(MARKUP)
        assert (page.locator("main img, main b").count(), page.title()) == (0, "codetools")

    with serve(tmp_path, "--tools", TOOLS.replace(":tools", ":marked_up")) as service:
        enter(page, service)
        page.get_by_role("textbox").fill(MARKUP)
        button(page, "Call").click()
        expect(page.locator(".request .block")).to_contain_text("<b>bold</b>")
        check()
        button(page, "Approve").click()
        expect(page.get_by_role("heading", name="Result")).to_be_visible()
        check()
        go(page, "Script")
        run(page, f"print({MARKUP!r})\nraise ValueError({MARKUP!r})")
        expect(page.get_by_role("alert")).to_contain_text(MARKUP)
        check()
        go(page, "Runs")
        check()
        go(page, "Agent")
        page.get_by_role("checkbox").check()
        check()
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("The service cannot be reached.")


def test_an_empty_catalog_says_what_to_do(page, tmp_path):
    with serve(tmp_path) as service:
        enter(page, service)
        expect(shown(page)).to_contain_text("--tools SOURCE")
        go(page, "Script")
        button(page, "Run").click()
        expect(shown(page).locator(".block")).to_have_text("5")


def test_no_view_is_wider_than_a_narrow_window_and_dark_is_dark(page, service):
    service.invoke("pay", text="long" * 100)
    page.set_viewport_size({"width": 320, "height": 640})
    enter(page, service)
    for view, last in {"Tools": "Call", "Script": "Run", "Runs": "Approve", "Agent": "Save"}.items():
        go(page, view)
        expect(button(page, last)).to_be_visible()
        assert page.locator("html").evaluate("root => root.scrollWidth") == 320, view
    red = "body => Number(getComputedStyle(body).backgroundColor.match(/\\d+/)[0])"
    light = page.locator("body").evaluate(red)
    page.emulate_media(color_scheme="dark")
    assert page.locator("body").evaluate(red) < 50 < 200 < light
