"""The playground in headless Chromium. With PONDER_SCREENSHOTS set to a folder, it leaves pictures there."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from app.http.access import Access
from tests.scripted import WORKER
from tests.server import Server
from tests.system.programs import find

CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=find("chromium"), args=QUIET) as browser,
    ):
        yield browser


@pytest.fixture
def visit(browser):
    """Whatever a test does, the page loads nothing from elsewhere, breaks no policy and throws nothing."""

    def visit(server, **options):
        page = browser.new_page(
            permissions=["clipboard-read"], **{"viewport": {"width": 1200, "height": 720}} | options
        )
        page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.goto(server.url)
        pages.append(page)
        return page

    faults, pages = [], []
    yield visit
    for page in pages:
        page.close()
    assert faults == []


def say(page, text):
    expect(page.get_by_role("combobox", name="Model")).to_have_value("test-model")
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def items(page):
    return [
        (each.get_attribute("class"), each.locator(".text").text_content()) for each in page.locator("article").all()
    ]


def finished(page, count=1):
    expect(page.get_by_text(re.compile(r"\d+ in \(\d+ cached\)"))).to_have_count(count)
    expect(page.get_by_role("button", name="Send")).to_be_visible()


def photograph(page, name):
    if folder := os.environ.get("PONDER_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def test_a_tool_loop_shows_each_item_its_usage_and_the_exact_prompt(visit, server, script):
    script.say(f"<think>I should look it up.</think>{CALL}")
    script.say(raw := "<think>It is wet.</think>Yes, take one.", when="Rain, 9")
    page = visit(server)
    page.get_by_role("button", name="Add a tool").click()
    page.get_by_label("Instructions", exact=True).fill("Be brief.")
    say(page, "Do I need an umbrella in Oslo?")
    expect(page.get_by_label("The call's result")).to_be_focused()
    photograph(page, "call")
    page.keyboard.type("Rain, 9 °C\n")
    finished(page, 2)
    assert items(page) == [
        ("user", "Do I need an umbrella in Oslo?"),
        ("reasoning", "I should look it up."),
        ("function_call", '{"city": "Oslo"}'),
        ("result", "Rain, 9 °C"),
        ("reasoning", "It is wet."),
        ("message", "Yes, take one."),
    ]
    usage = page.locator(".usage").last.text_content()
    assert int(re.search(r"(\d+) cached", usage)[1]) >= len(script.prompts[0]) and "first token" in usage
    page.get_by_text("Prompt, output and dialect").click()
    prompt = script.decode(script.prompts[-1])
    assert [page.locator(f"#trace-{name}").text_content() for name in ("prompt", "output")] == [prompt, raw]
    assert all(text in prompt for text in ("Be brief.", "The weather in a city", "I should look it up."))
    expect(page.locator("#trace-dialect")).to_contain_text("shape: envelope")
    photograph(page, "trace")


def test_text_streams_in_and_escape_stops_the_model(visit, server, script):
    script.say("<think>Hm.</think>" + "word " * 3000, delay=0.05)
    page = visit(server)
    say(page, "Go on.")
    expect(page.locator("article.message")).to_contain_text("word word")
    page.keyboard.press("Escape")
    script.wait_for_cancel()
    expect(page.get_by_label("Message", exact=True)).to_have_value("Go on.")


def test_markup_from_the_model_or_the_user_stays_text(visit, server, script):
    markup = '<img src=x onerror="document.title=1"><b>bold</b></pre></div>&amp;'
    script.say(f"<think>{markup}</think>{markup}")
    page = visit(server)
    say(page, markup)
    finished(page)
    assert items(page) == [(kind, markup) for kind in ("user", "reasoning", "message")]
    assert (page.locator("main img, aside img, b").count(), page.title()) == (0, "Ponder")


def test_the_effort_reaches_the_model_and_a_new_chat_forgets(visit, server, script):
    page = visit(server)
    say(page, "An old question.")
    finished(page)
    page.get_by_role("button", name="New chat").click()
    page.get_by_label("Effort").select_option("none")
    say(page, "A new one.")
    finished(page)
    prompt = script.decode(script.prompts[-1])
    assert ("An old question." in prompt, prompt.rstrip().endswith("</think>")) == (False, True)


def test_errors_are_shown_and_the_message_is_kept(visit, server, script):
    script.fail()
    page = visit(server)
    say(page, "Hi")
    expect(page.locator("article.error")).to_contain_text("scripted failure")
    page.get_by_role("button", name="Add a tool").click()
    page.get_by_label("Parameters").fill("{")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("article.error").last).to_contain_text("The parameters of get_weather are not JSON.")
    expect(page.get_by_label("Message", exact=True)).to_have_value("Hi")


def test_with_a_key_and_the_keyboard_alone_and_the_copied_code_makes_the_same_request(
    visit, scripted_folder, script, tmp_path
):
    script.say("<think>Hm.</think>Noted.")
    with closing(Server(scripted_folder, tmp_path, WORKER, Access(["s3cret"]))) as server:
        page = visit(server)
        expect(page.get_by_label("Key")).to_be_focused()
        page.keyboard.type("wrong\n")
        expect(page.get_by_role("alert")).to_contain_text("does not know this key")
        expect(page.get_by_label("Key")).to_be_focused()
        page.keyboard.press("Control+a")
        page.keyboard.type("s3cret\n")
        expect(page.get_by_role("alert")).to_be_hidden()
        for key in ("Tab", "Tab", "Tab", "Tab", "Enter"):  # Send, the panel, the instructions, Add a tool
            page.keyboard.press(key)
        page.get_by_label("Parameters").fill(
            json.dumps({"properties": {"a": {"default": None}}, "additionalProperties": False})
        )
        page.get_by_label("Message", exact=True).focus()
        page.keyboard.type('It\'s $HOME, `id` and "\\n" 😀')
        page.keyboard.press("Shift+Enter")
        page.keyboard.type("on two lines\n")
        finished(page)
        page.get_by_text("The request as code").press("Enter")
        for name, program in (("curl", ["bash", "-c"]), ("Python", [sys.executable, "-c"])):
            page.get_by_role("button", name=f"Copy {name}").press("Enter")
            code = page.evaluate("navigator.clipboard.readText()")
            result = subprocess.run(
                [*program, code], env=os.environ | {"PONDER_API_KEY": "s3cret"}, capture_output=True
            )
            assert (b"Noted." in result.stdout, "s3cret" in code) == (True, False)
        photograph(page, "code")
    assert script.prompts == script.prompts[:1] * 3
    assert "😀\non two lines" in script.decode(script.prompts[0])


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_both_pages_fit_a_phone_in_either_scheme(visit, server, script, scheme):
    def check(name):
        photograph(page, f"{name}-{scheme}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
        assert (red < 60) == (scheme == "dark")

    script.say(f"<think>{'Long' * 40}</think>Let me see.{CALL}")
    page = visit(server, viewport={"width": 360, "height": 700}, color_scheme=scheme)
    page.get_by_role("button", name="Add a tool").click()
    say(page, "Is it raining?")
    finished(page)
    check("phone")
    page.get_by_role("link", name="API").click()
    expect(page.get_by_role("heading", name="POST /v1/responses", exact=True)).to_be_visible()
    check("reference")
