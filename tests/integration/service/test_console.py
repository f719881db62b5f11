"""The console, in Chromium. No page may raise, break its security policy or ask anything of another origin."""

import io
import json
import re

import jsonschema
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from codetools import create_code_tools
from support.programs import need
from support.service_tools import FORWARD, MARKUP, PLANTED, REFUNDS, payments
from support.serving import OPERATOR, TOKEN, TOOLS, command, scripted_model, serve, until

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


def enter(page, service, view="Tools", token=OPERATOR):
    page.goto(f"{service.url}/#token={token}")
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


@pytest.mark.long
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
    assert TOKEN not in saved and OPERATOR not in saved + page.url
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
    page.evaluate("""new MutationObserver(() => (window.keysGoTo = document.activeElement.tagName))
        .observe(document.querySelector("#views"), { attributes: true })""")
    page.keyboard.type(f"{TOKEN}\n")
    expect(page.get_by_role("heading", name="add")).to_be_visible()
    assert page.evaluate("keysGoTo") == "BODY"  # at once, and not to the hidden field until the next frame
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


def pause(service, code):
    return service.http.post("/runs", json={"code": code}).json()


BOTH = "import asyncio\nawait asyncio.gather(tools.pay('a'), tools.pay('b'), tools.pay('c'), return_exceptions=True)"
PAYMENTS = "--tools", TOOLS.replace(":tools", ":payments"), "--store", "runs.db"


@pytest.mark.long
def test_marks_outlast_a_view_a_failed_send_and_approve_all(page, service):
    pause(service, BOTH)
    enter(page, service, "Runs")
    page.get_by_label("Reason").first.fill("Too much")
    button(page, "Deny").first.click()
    go(page, "Tools")
    go(page, "Runs")
    page.get_by_label("Your name").fill("kim")
    page.route("**/resume", lambda route: route.abort(), times=1)
    button(page, "Approve all others").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(page.locator("[aria-pressed=true]")).to_have_text(["Deny", "Approve", "Approve"])
    button(page, "Send as marked").click()
    expect(page.locator(".decisions")).to_contain_text(re.compile("denied by kim, and was not made.*Too much"))
    assert sorted(service.effects()) == ["b", "c"]


@pytest.mark.long
def test_a_double_click_a_held_key_and_a_resend_each_write_once(page, service):
    def twice(name):
        button(page, name).click()
        expect(shown(page).locator(".verdict")).to_contain_text("Finished")
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)

    enter(page, service)
    page.get_by_role("button", name="record Write").first.click()
    page.get_by_label("text", exact=True).fill("call")
    twice("Call")
    go(page, "Script")
    script = page.get_by_role("textbox", name="Script")
    script.fill("await tools.record('run')")
    twice("Run")
    script.fill("return await tools.record('held')")
    page.keyboard.down("Control")
    for _ in range(2):
        page.keyboard.down("Enter")
        expect(shown(page).locator(".outcome")).to_contain_text("recorded held")
    page.keyboard.up("Enter")
    page.keyboard.up("Control")
    page.route("**/runs", lambda route: (route.fetch(), route.abort()), times=1)
    run(page, "return await tools.record('lost')")
    expect(page.get_by_role("alert")).to_contain_text("may have had its effect")
    button(page, "Run").click()
    expect(shown(page).locator(".outcome")).to_contain_text("recorded lost")
    assert service.effects() == ["call", "run", "held", "lost"]


@pytest.mark.long
@pytest.mark.parametrize("denies", [False, True])
def test_a_run_that_was_approved_elsewhere_says_so(page, service, denies):
    paused = pause(service, "await tools.pay('once')")
    enter(page, service, "Runs")
    expect(button(page, "Deny")).to_be_visible()
    if denies:
        page.route(f"**/runs/{paused['run_id']}", lambda route: route.abort())
    decisions = {paused["pending"][0]["id"]: {"approved": True, "by": "lee"}}
    service.operator.post(f"/runs/{paused['run_id']}/resume", json={"decisions": decisions})
    if denies:
        button(page, "Deny").click()
        expect(page.get_by_role("alert")).to_contain_text("too late. pay was already approved by lee, and was made")
    expect(page.locator(".decisions")).to_contain_text("pay was approved by lee, and was made")


def test_an_approver_sees_what_will_run_and_an_edit_changes_nothing_else(page, tmp_path):
    split = {1042: 2**53 + 1, 1041: 1.0, "t": "a\u2060\xa0\U000e0041\u200f", "r": ["א", 1, 2, "ב"]}
    with serve(tmp_path, *PAYMENTS) as service:
        pause(service, f"await tools.transfer(80, b'\\xff', 'hush', {split!a})")
        enter(page, service, "Runs")
        block = page.locator(".request .block")
        expect(block).to_contain_text(r'"1042": 9007199254740993, "1041": 1.0, "t": "a\u2060\u00a0\udb40\udc41\u200f"')
        one, two = (block.get_by_text(each, exact=True).bounding_box()["x"] for each in "12")
        assert one < two
        button(page, "Edit").click()
        text = page.get_by_label("Arguments to use")
        original = text.input_value()
        for edit, said in {"[": "not a JSON object", original.replace("80.0", '"x"'): "nothing was decided"}.items():
            text.fill(edit)
            button(page, "Approve").click()
            expect(page.get_by_role("alert")).to_contain_text(said)
        text.fill(original.replace("80.0", "50"))
        button(page, "Approve").click()
        expect(page.locator(".decisions")).to_contain_text("edited and approved")
        assert service.effects() == [ascii((50.0, b"\xff", "hush", split))]


@pytest.mark.long
def test_a_run_whose_host_was_killed_can_be_resumed(page, tmp_path):
    with serve(tmp_path, *PAYMENTS) as first:
        enter(page, first, "Script")
        run(page, "try:\n    await tools.hold('once')\nexcept Exception:\n    return 'went on'")
        until(first.effects)
    with serve(tmp_path, *PAYMENTS, "--port", first.url.rpartition(":")[2]) as service:
        go(page, "Runs")
        expect(shown(page).locator(".verdict")).to_contain_text("Interrupted")
        button(page, "Resume").click()
        expect(shown(page).locator(".outcome")).to_contain_text("went on")
        assert service.effects() == ["once"]


@pytest.mark.long
def test_runs_are_paged_and_found_by_id_and_by_owner(page, tmp_path):
    with create_code_tools(payments, store=tmp_path / "runs.db") as tools:
        ids = [tools.scoped(f"user{n}").execute_sync(f"await tools.pay('n{n}')").run_id for n in range(102)]
    with serve(tmp_path, *PAYMENTS) as service:
        enter(page, service, "Runs")
        owners = page.locator(".picker .owner")
        for first in (101, 51):
            expect(owners).to_have_text([f"for user{first - n}" for n in range(50)])
            button(page, "Older").click()
        expect(owners).to_have_text(["for user1", "for user0"])
        expect(button(page, "Older")).to_be_disabled()
        page.get_by_label("Owner").fill("user7")
        expect(owners).to_have_text(["for user7"])
        for given, said in {"no such": "no such", f" {ids[3]} ": "for user3"}.items():
            page.get_by_label("Run id").fill(given)
            page.keyboard.press("Enter")
            expect(shown(page).locator(".detail")).to_contain_text(said)


@pytest.mark.long
def test_an_edit_during_a_save_is_not_called_saved_and_tools_move_from_another_port(page, service):
    old = [{"name": name, "source": "http://127.0.0.1:1"} for name in ("add", "gone", "kept")]
    old[0]["parameters"] = {"b": {"default": 4}}
    (file := service.folder / "agent.json").write_text(json.dumps({"version": 1, "model": "m", "tools": old}))
    enter(page, service, "Agent")
    page.get_by_role("checkbox", name="add", exact=True).check()
    page.get_by_label("Keep gone").uncheck()
    page.route("**/config", lambda route: (page.get_by_label("Instructions").fill("late"), route.continue_()), times=1)
    button(page, "Save").click()
    expect(page.get_by_label("Keep gone")).to_have_count(0)
    expect(page.locator(".savebar")).to_contain_text("Not saved yet")
    add, kept = json.loads(file.read_text())["tools"]
    assert (add["source"], add["parameters"]["b"]["default"], kept) == (service.url, 4, old[2])


@pytest.mark.long
def test_an_agent_gets_no_buttons_and_an_expired_token_gets_a_sign_in(page, tmp_path):
    def sign_in(token):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")

    with serve(tmp_path, *PAYMENTS, CODETOOLS_OPERATOR_TOKEN="first") as service:
        enter(page, service, "Script", TOKEN)
        run(page, BOTH)
        expect(page.locator(".request")).to_have_count(3)
        assert button(page, "Approve").count() == 0
        button(page, "Sign in as operator").click()
        sign_in("first")
        expect(page.locator("#caller")).to_have_text("operator")
        go(page, "Runs")
        button(page, "Deny").first.click()
    port = service.url.rpartition(":")[2]
    with serve(tmp_path, *PAYMENTS, "--port", port, CODETOOLS_TOKEN="", CODETOOLS_OPERATOR_TOKEN="second") as service:
        assert "#token" not in service.printed and "second" not in service.printed
        expect(page.locator("#sign-in")).to_contain_text("no longer takes your token")
        sign_in("second")
        button(page, "Approve all others").click()
        expect(page.locator(".decisions")).to_be_visible()
        assert sorted(service.effects()) == ["b", "c"]


@pytest.mark.long
def test_a_number_field_takes_numbers_as_people_write_them_and_nothing_else(page, service):
    enter(page, service)
    a = page.get_by_label("a", exact=True)
    for text in ("true", '"1"', "[1]", "1,5", ".", "0x10"):
        a.fill(text)
        a.press("Enter")
        expect(a).to_have_accessible_description(re.compile("Enter a number"))
    for text, total in {".5e1": "6", "+007": "8", "-3.": "-2", "0": "1"}.items():
        a.fill(text)
        a.press("Enter")
        expect(page.locator(".verdict + .block")).to_have_text(total)


def test_an_image_is_shown_and_a_page_is_only_a_download(page, service):
    Image.new("RGB", (30, 20)).save(png := io.BytesIO(), "PNG")
    image = {"type": "image", "mime_type": "image/png", "data": png.getvalue()}
    enter(page, service, "Script")
    run(page, repr([image, {"type": "file", "mime_type": "text/html", "name": "../a.html", "data": MARKUP.encode()}]))
    expect(page.get_by_alt_text("image.png")).to_have_js_property("naturalWidth", 30)
    with page.expect_download() as download:
        page.get_by_role("link", name="a.html").click()
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("a.html", MARKUP)


@pytest.mark.long
def test_a_script_opens_the_files_that_were_added_until_they_are_removed(page, service):
    enter(page, service, "Script")
    with page.expect_file_chooser() as chooser:
        button(page, "Add files").click()
    contents = {"a.bin": bytes([0, 255, 7]), "empty.txt": b""}
    chooser.value.set_files([{"name": name, "mimeType": "", "buffer": data} for name, data in contents.items()])
    run(page, "open('a.bin', 'rb').read().hex() + open('empty.txt').read()")
    expect(shown(page).locator(".outcome .block:visible")).to_have_text(["00ff07"])
    button(page, "Remove a.bin").click()
    run(page, "open('a.bin')")
    expect(page.get_by_role("alert")).to_contain_text("the script's files are 'empty.txt'")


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


@pytest.mark.long
def test_an_empty_catalog_says_what_to_do(page, tmp_path):
    with serve(tmp_path) as service:
        enter(page, service)
        expect(shown(page)).to_contain_text("--tools SOURCE")
        go(page, "Script")
        button(page, "Run").click()
        expect(shown(page).locator(".block")).to_have_text("5")


@pytest.mark.long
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


def source(name):
    return "--tools", TOOLS.replace(":tools", f":{name}")


def port_of(service):
    return "--port", service.url.rpartition(":")[2]


@pytest.fixture(scope="module")
def shared_office(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("office"), *source("back_office"), "--look-ahead") as served:
        yield served


@pytest.fixture
def office(shared_office):
    (shared_office.folder / "effects.txt").unlink(missing_ok=True)
    return shared_office


def open_run(page, service, code):
    """Pause a script, and sign in at its run's address."""
    paused = pause(service, code)
    page.goto(f"{service.url}/#runs/{paused['run_id']}")
    page.get_by_label("Token").fill(OPERATOR)
    page.keyboard.press("Enter")
    expect(page.locator(".request")).to_have_count(len(paused["pending"]))
    return paused


def decide(service, paused, decisions):
    return service.operator.post(f"/runs/{paused['run_id']}/resume", json={"decisions": decisions})


SIXTY = "for n in range(60):\n    try: await tools.refund(n)\n    except ToolError: pass"


def test_a_loop_of_200_reads_and_refunds_is_a_table_that_one_click_decides(page, office):
    open_run(page, office, REFUNDS)
    table = page.get_by_role("table", name="refund")
    expect(table.locator("thead th")).to_have_text(["call", "order", "customer", "amount"])
    expect(table.locator("tbody").last.locator(".value")).to_have_text(["1200", '"Dara Novak"', "84.0"])
    expect(table.get_by_text("foreseen")).to_have_count(199)
    expect(page.locator(".approval")).to_contain_text("came to the script's end")
    expect(button(page, "Approve all")).to_be_in_viewport()
    assert office.effects() == []
    button(page, "Approve all").click()
    expect(page.locator(".outcome")).to_contain_text("All refunded.")
    assert [int(line.split()[1]) for line in office.effects()] == list(range(1001, 1201))
    expect(page.locator(".decisions > div").last).to_contain_text(re.compile(r"#400 \(foreseen as #f199\).*Dara"))


@pytest.mark.long
def test_it_says_where_looking_ahead_stopped_and_a_standing_approval_covers_the_rest(page, office):
    open_run(page, office, "for n in (5, 6, 7, 80):\n    if await tools.refund(n, 'Ana', n): break")
    expect(page.locator(".approval")).to_contain_text("Looking ahead stopped at line 2")
    page.get_by_text("Standing approval").click()
    page.get_by_label("How many more").fill("9")
    page.get_by_label("customer may be").select_option("same")
    page.get_by_label("amount at most").fill("fifty")
    button(page, "Approve").click()
    expect(page.get_by_label("amount at most")).to_have_accessible_description(re.compile("Nothing was sent"))
    page.get_by_label("amount at most").fill("50")
    button(page, "Send as marked").click()
    expect(page.locator(".request")).to_contain_text("80")
    assert office.effects() == ["refund 5 5.0", "refund 6 6.0", "refund 7 7.0"]


@pytest.mark.long
def test_a_dry_run_lists_writes_by_tool_and_a_call_that_never_came_says_so(page, office):
    enter(page, office, "Script")
    page.get_by_role("textbox", name="Script").fill(
        "for n in (1, 2):\n    await tools.record(str(n))\n    await tools.refund(n)"
    )
    button(page, "Dry run").click()
    expect(page.locator(".group .name")).to_have_text(["record", "refund"])
    button(page, "Deny").first.click()
    button(page, "Approve all others").click()
    expect(page.locator(".decisions").get_by_text("it never came")).to_have_count(3)
    assert office.effects() == []


def test_the_operator_reads_sealed_text_marked_as_untrusted_and_an_edit_keeps_it(page, tmp_path):
    with serve(tmp_path, *source("mail"), "--seal", "--look-ahead") as service:
        open_run(page, service, FORWARD)
        expect(page.locator(".value", has_text=PLANTED)).to_have_text([re.compile("^untrusted text")] * 2)
        expect(page.locator(".why")).to_contain_text("Sealed text is passed to 'to'")
        button(page, "Edit").last.click()
        page.get_by_label("Arguments to use").last.fill(json.dumps({"to": PLANTED, "copies": 5}))
        button(page, "Approve all").click()
        expect(page.locator(".decisions > div").last).to_contain_text(re.compile("Asked.*PLANTED.*: 2}Made.*: 5}"))
        assert service.effects() == [f"{PLANTED} x1", f"{PLANTED} x5"]


@pytest.mark.long
@pytest.mark.parametrize("store", [("--store", "runs.db"), ()])
def test_a_script_that_is_sent_again_from_a_restarted_services_link_repeats_nothing(page, tmp_path, store):
    code = "await tools.record('mail')\ntry: await tools.hold('held')\nexcept ToolError: pass"
    with serve(tmp_path, *source("back_office"), *store) as first:
        enter(page, first, "Script")
        run(page, code)
        until(lambda: page.title() and "held" in first.effects())
    expect(page.get_by_role("alert")).to_contain_text("repeats nothing" if store else "only in memory")
    with serve(tmp_path, *source("back_office"), *store, *port_of(first), CODETOOLS_OPERATOR_TOKEN="") as service:
        with page.expect_event("load"):
            page.goto(re.search(r"Console: (\S+)", service.printed)[1])
        go(page, "Script")
        button(page, "Run").click()
        expect(shown(page)).to_contain_text("nothing was repeated" if store else "Nothing was sent")
        assert service.effects() == ["mail", "held"]


@pytest.mark.long
def test_a_write_that_lost_its_host_may_have_been_made_and_its_run_is_listed_first(page, tmp_path):
    options = *source("back_office"), "--store", "runs.db"
    with serve(tmp_path, *options) as first:
        paused = open_run(page, first, "await tools.slow_pay('paid')")
        button(page, "Approve").click()
        until(lambda: page.title() and first.effects())
    with serve(tmp_path, *options, *port_of(first)) as service:
        pause(service, "await tools.refund(1)")
        expect(page.locator(".decisions")).to_contain_text("slow_pay was approved, and may have been made")
        expect(page.locator(".picker .tag")).to_have_text(["Interrupted", "Awaits approval"])
        assert "too late" not in shown(page).inner_text()
        assert "may have had their effect" in service.http.get(f"/runs/{paused['run_id']}").json()["text"]


@pytest.mark.long
def test_clicking_on_at_one_spot_approves_only_the_request_that_was_read(page, service):
    page.clock.install()
    open_run(page, service, "await tools.pay('first')\nawait tools.pay('second')")
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))
    button(page, "Approve").click()
    expect(page.locator(".request")).to_contain_text("second")
    spot = button(page, "Approve").bounding_box()
    for _ in range(6):
        page.clock.run_for(600)
        page.mouse.click(spot["x"] + 5, spot["y"] + 5)
    page.clock.run_for(2000)
    button(page, "Deny").click()
    expect(shown(page)).to_contain_text("Failed: denied")
    assert service.effects() == ["first"]


@pytest.mark.long
def test_in_a_long_batch_a_late_answer_is_told_on_the_screen(page, office):
    paused = open_run(page, office, SIXTY)
    page.route(f"**/runs/{paused['run_id']}", lambda route: route.abort())
    decide(office, paused, {paused["pending"][-1]["id"]: {"approved": True, "arguments": {"order": 99}}})
    button(page, "Approve").last.click()
    button(page, "Approve all others").click()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("too late. refund was already edited.*#f59"))
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)


@pytest.mark.long
@pytest.mark.parametrize("counted", [True, False])
def test_an_answer_whose_reply_was_lost_is_late_only_if_another_stands(page, office, counted):
    def lose(route):
        if not counted:
            decide(office, paused, {paused["pending"][0]["id"]: {"approved": True, "arguments": {"order": 3}}})
        route.fetch()
        route.abort()

    paused = open_run(page, office, "await tools.refund(1)")
    button(page, "Edit").click()
    page.get_by_label("Arguments to use").fill('{"order": 2, "customer": "", "amount": 0}')
    page.route("**/resume", lose, times=1)
    with page.expect_response("**/resume") as asked_again:
        button(page, "Approve").click()
    assert bool(asked_again.value.json()["already_decided"]) != counted
    expect(page.locator(".decisions")).to_contain_text("was made")
    expect(page.get_by_text("too late")).to_have_count(0 if counted else 1)


@pytest.mark.long
@pytest.mark.parametrize("signs_out", [True, False])
def test_the_next_person_finds_neither_the_script_nor_the_name(page, service, signs_out):
    enter(page, service, "Script")
    run(page, "await tools.pay('private')")
    page.get_by_label("Your name").fill("kim")
    if signs_out:
        button(page, "Sign out").click()
        page.get_by_label("Token").fill(OPERATOR)
        page.keyboard.press("Enter")
    else:
        page.goto(f"{service.url}/#token={TOKEN}")
    expect(page.locator("#caller")).to_have_text("operator" if signs_out else "agent")
    go(page, "Script")
    expect(page.get_by_role("textbox", name="Script")).to_have_value(re.compile("statistics"))
    assert not re.search("private|kim", page.evaluate("JSON.stringify([sessionStorage, localStorage])"))


@pytest.mark.long
def test_a_bad_edit_is_reported_at_its_row_and_discarding_an_edit_keeps_a_denial(page, office):
    open_run(page, office, SIXTY)
    edited, denied = page.locator(".request").nth(3), page.locator(".request").nth(4)
    for name in ("Deny", "Edit", "Discard the edit"):
        button(denied, name).click()
    expect(button(denied, "Deny")).to_have_attribute("aria-pressed", "true")
    button(edited, "Edit").click()
    for edit, said in {"[": "not a JSON object", '{"order": "x"}': "This call cannot be approved"}.items():
        edited.get_by_label("Arguments to use").fill(edit)
        page.locator(".request").last.scroll_into_view_if_needed()
        button(page, "Approve all others").click()
        expect(edited.get_by_role("alert")).to_contain_text(said)
        expect(edited.get_by_role("alert")).to_be_in_viewport()
    button(edited, "Discard the edit").click()
    button(edited, "Approve").click()
    expect(shown(page).locator(".verdict")).to_contain_text("Finished")
    assert [int(line.split()[1]) for line in office.effects()] == [n for n in range(60) if n != 4]
