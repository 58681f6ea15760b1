"""What a reader does with "Edit and run", for the tests of it."""

import re

from helpers import ROOT
from playwright.sync_api import expect

SLOW = 90_000  # ms, for Python to start on a busy machine
CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
MARKUP = "<img src=x onerror=alert(1)>"

# Each output's kind and text. A table's cells and a diagram's labels count one by one.
OUTPUTS = """cell => [...cell.querySelectorAll(".cell_output > *")].map(output => {
    const texts = selector => [...output.querySelectorAll(selector)].map(part => part.textContent);
    if (output.matches(".mermaid")) return ["diagram", ...texts("span.nodeLabel, span.edgeLabel")];
    if (output.matches(".text_html")) return ["table", ...texts("th, td, p")];
    if (output.matches(".editor-verdict")) return ["verdict", output.textContent];
    const kind = ["stream", "text_plain", "traceback", "lines"].find(k => output.matches("." + k));
    return [kind, output.querySelector("pre").textContent.trimEnd()];
})"""


def pages_with(setting):
    """The pages whose front matter gives `edit_and_run` this value."""
    return sorted(
        file.relative_to(ROOT / "docs").with_suffix(".html").as_posix()
        for file in [*ROOT.glob("docs/*.md"), *ROOT.glob("docs/[!_n]*/**/*.md")]
        if re.match(rf"---\n(.+\n)*?edit_and_run: {setting}\n", file.read_text(encoding="utf-8"))
    )


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, name):
    button(page, name).click()


def status(page):
    return page.locator(".editor-bar [role=status]")


def wait_until_idle(page):
    expect(button(page, "Stop")).to_have_attribute("aria-disabled", "true", timeout=SLOW)


def open_editor(page):
    press(page, "Edit and run")
    expect(status(page)).to_contain_text("Ready", timeout=SLOW)
    return page


def open_without_python(page):
    """For tests that run nothing: Python takes seconds to start, so it is left loading."""
    page.context.route("**/worker.js", lambda route: route.fulfill(content_type="text/javascript"))
    press(page, "Edit and run")
    expect(status(page)).to_contain_text("Loading Python")
    return page


def clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")


def share(page):
    press(page, "Share")
    expect(status(page)).to_contain_text("copied")
    return clipboard(page)


def box(page, name):
    return page.get_by_role("textbox", name=name, exact=True)


def cell(page, name):
    label = page.locator(".editor-head strong").get_by_text(name, exact=True)
    return page.locator("div.cell").filter(has=label)


def code(page, name):
    """The text that a cell shows, in its editor if that is open."""
    lines = cell(page, name).locator(".cm-line")
    if lines.count():
        return "\n".join(lines.all_text_contents())
    return cell(page, name).locator(".cell_input pre").inner_text()


def write(page, name, text):
    box(page, name).focus()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(text)
    expect(cell(page, name).locator(".cell_input pre")).to_have_js_property("textContent", text)


def state(page, name):
    return cell(page, name).locator(".editor-state").text_content()


def outputs(page, name):
    return cell(page, name).evaluate(OUTPUTS)


def start(page, name, text=None):
    """Ask for a cell to run, by keyboard."""
    if text is not None:
        write(page, name, text)
    box(page, name).press("Shift+Enter")


def run(page, name, text=None):
    start(page, name, text)
    wait_until_idle(page)
    return outputs(page, name)
