"""Loading the editor, and using it by keyboard, on a phone and in Firefox."""

import os
import re
import shutil

import pytest
from conftest import SETTLED, serious_faults
from editing import (
    PHONE,
    SLOW,
    box,
    button,
    code,
    open_editor,
    open_without_python,
    press,
    run,
    status,
)
from helpers import SITE
from playwright.sync_api import expect
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

COLOUR = "span => getComputedStyle(span).color"


def test_it_loads_only_after_the_click_which_may_be_a_double_one(visit):
    page = visit("index.html")
    requests = []
    page.context.on("request", lambda request: requests.append(request.url))
    page.reload(wait_until="networkidle")
    assert requests and not [url for url in requests if re.search("/fetched/|worker", url)]
    page.evaluate("""() => {
        const bar = document.querySelector("progress");
        window.shares = [];
        new MutationObserver(() => bar.hidden || shares.push(bar.value))
            .observe(bar, { attributes: true });
    }""")
    button(page, "Edit and run").dblclick(delay=150)
    page.wait_for_function("shares.some(share => 0.1 < share && share < 1)", timeout=SLOW)
    expect(status(page)).to_contain_text("Loading Python")
    assert len([url for url in requests if "worker" in url]) == 1
    press(page, "Stop")
    expect(page.locator("progress")).to_be_hidden()


def test_by_keyboard_alone(visit):
    page = visit("index.html")
    keyword_colour = page.locator(".cell_input .kn").first.evaluate(COLOUR)
    expect(button(page, "Edit and run")).to_be_visible()
    page.get_by_role("link", name="Download it").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    editor = box(page, "Cell 1")
    expect(editor).to_be_focused()
    source = code(page, "Cell 1")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.press("Delete")
    page.keyboard.press("ControlOrMeta+z")
    assert code(page, "Cell 1") == source
    page.keyboard.type("for n in 1, 2:\nprint(n)")
    assert code(page, "Cell 1") == "for n in 1, 2:\n    print(n)"
    assert editor.get_by_text("for", exact=True).evaluate(COLOUR) == keyword_colour
    page.keyboard.press("Shift+Enter")  # before Python is ready
    expect(page.locator(".cell_output").first).to_have_text("1 2", timeout=SLOW)
    page.keyboard.press("Tab")
    expect(editor).not_to_be_focused()


def test_on_a_phone(visit):
    page = open_editor(visit("playground.html", **PHONE))
    box(page, "Cell 4").tap()
    page.keyboard.press("End")
    page.keyboard.type("  # tapped")
    button(page, "Run cell 5").tap()
    expect(status(page)).to_have_text("Cell 5: failed as meant.", timeout=SLOW)
    assert code(page, "Cell 4").endswith("# tapped")
    expect(button(page, "Stop")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    box(page, "Cell 4").press("!")  # so that there is an outdated output to check
    page.evaluate("scrollTo({ top: 0, behavior: 'instant' })")
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        page.evaluate("scheme => document.body.dataset.theme = scheme", scheme)
        page.wait_for_function(SETTLED)
        assert serious_faults(page) == [], scheme


@pytest.mark.parametrize("options", [{}, PHONE], ids=["desktop", "phone"])
def test_back_to_top_keeps_clear_of_the_bar(options, visit):
    page = open_without_python(visit("tutorials/specs.html", **options))
    for top in 2000, 1500:  # the theme shows it on the way up
        page.evaluate("top => scrollTo({ top, behavior: 'instant' })", top)
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done, 100)))")
    link = page.locator(".back-to-top")
    expect(link).to_be_in_viewport()
    expect(status(page)).to_be_in_viewport()
    bar = page.locator(".editor-bar").bounding_box()
    assert link.bounding_box()["y"] > bar["y"] + bar["height"]


def test_from_a_file_it_says_what_to_do(visit):
    page = visit("index.html", root=f"{SITE.as_uri()}/")
    press(page, "Edit and run")
    expect(status(page)).to_contain_text("python -m http.server")


def test_a_site_built_with_no_python_says_what_to_do(visit):
    page = visit("index.html")
    page.route("**/contents.json", lambda route: route.fulfill(json={"missing": "Pyodide"}))
    press(page, "Edit and run")
    expect(status(page)).to_contain_text("could not fetch Pyodide. Download the notebook")


def test_a_failed_download_says_so_and_can_be_tried_again(visit):
    page = visit("index.html", errors_allowed=True)
    for file in "libraries.js*", "*.wasm":
        page.context.route(f"**/{file}", lambda route: route.abort(), times=1)
    press(page, "Edit and run")
    expect(status(page)).to_contain_text("The editor did not download. Check your connection")
    press(page, "Edit and run")
    expect(status(page)).to_contain_text("Python did not download. Check your", timeout=SLOW)
    assert run(page, "Cell 1", "1 + 1") == [["text_plain", "2"]]


@pytest.fixture
def firefox():
    """Playwright drives only its own build of Firefox, so Selenium drives this one."""
    program, driver = shutil.which("firefox"), shutil.which("geckodriver")
    if not (program and driver):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("It needs firefox and geckodriver on the PATH. conda-forge has both.")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        yield browser


def test_the_playground_in_firefox(firefox, site):
    def find(selector):
        return firefox.find_elements(By.CSS_SELECTOR, selector)

    def wait_for(condition):
        return WebDriverWait(firefox, SLOW / 1000, poll_frequency=0.1).until(lambda _: condition())

    def click(text):
        wait_for(lambda: firefox.find_element(By.XPATH, f"//button[.='{text}']")).click()

    def wait_for_status(text):
        wait_for(lambda: find(".editor-bar [role=status]")[0].text == text)

    firefox.get(site + "playground.html")
    built = [table.text for table in find(".pytree-table")]
    click("Edit and run")
    click("Run all")
    wait_for_status("All cells ran.")
    assert [state.text for state in find(".editor-state")] == ["done"] * 4 + ["failed as meant"]
    assert [table.text for table in find(".pytree-table")] == built
    assert find(".mermaid svg")

    find(".cm-content")[1].click()
    keys = ActionChains(firefox).send_keys(Keys.END, Keys.ENTER, "len(model)")
    keys.key_down(Keys.SHIFT).send_keys(Keys.ENTER).key_up(Keys.SHIFT).perform()
    wait_for_status("Cell 2: done.")
    assert find(".cell_output")[1].text == "3"
    firefox.refresh()
    wait_for_status("The page shows your edits.")
    assert find(".cell_input pre")[1].text.endswith("len(model)")

    # A link's code outlives anchors, the same one twice too, and a reload.
    click("Edit and run")
    firefox.execute_script("navigator.clipboard.writeText = link => location.assign(link)")
    click("Share")
    wait_for(lambda: find("[data-notice=shared]"))
    for _ in range(2):
        firefox.execute_script("document.querySelector('h2 .headerlink').click()")
    firefox.refresh()
    wait_for(lambda: find("[data-notice=shared]"))
    for _ in range(2):
        firefox.back()
    wait_for_status("The page shows your edits.")
