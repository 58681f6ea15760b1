import functools
import http.server
import shutil
import threading

import pytest
from helpers import ROOT, SITE
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)  # a busy machine may take seconds to scroll a long page

# Once Mermaid has replaced each diagram's source, or its error, with a picture, the editor has
# added its buttons, and nothing moves.
SETTLED = """!document.getAnimations().length
    && (!document.querySelector('[src*="/start.js"]') || document.querySelector('.editor-button'))
    && [...document.querySelectorAll('.mermaid')].every(box => box.querySelector('svg > g > *'))"""
# Chromium would start these pages for the address bar of each context, in over a second.
NO_POPUPS = "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup"
AXE = ROOT / "docs" / "node_modules" / "axe-core" / "axe.min.js"
SERIOUS = """async () => {
    const { violations } = await axe.run({ resultTypes: ["violations"], preload: false });
    return violations
        .filter(({ impact }) => impact == "serious" || impact == "critical")
        .flatMap(({ id, nodes }) => nodes.slice(0, 3).map(n => [id, n.html, n.failureSummary]));
}"""


def serious_faults(page):
    """What axe-core finds that would keep some readers from using the page."""
    if page.evaluate("!window.axe"):
        page.add_script_tag(path=AXE)
    return page.evaluate(SERIOUS)


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def site():
    """The address of the site, which has a prefix, as it does on Read the Docs."""
    handler = functools.partial(Quiet, directory=SITE.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{SITE.name}/"
        server.shutdown()


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[NO_POPUPS])


@pytest.fixture
def visit(browser, site):
    """Opens a page. A console error or a request to the outside fails the test."""
    contexts, problems = [], []

    def refuse(route):
        problems.append(f"outside request: {route.request.url}")
        route.abort()

    def open_page(name, root=site, errors_allowed=False, **options):
        # During a smooth scroll, a button can move from under a click.
        contexts.append(browser.new_context(**{"reduced_motion": "reduce"} | options))
        contexts[-1].route(lambda url: not url.startswith((root, "data:")), refuse)
        page = contexts[-1].new_page()
        if not errors_allowed:
            page.on("console", lambda line: line.type == "error" and problems.append(line.text))
            page.on("pageerror", lambda error: problems.append(str(error)))
        page.goto(root + name)
        page.wait_for_function(SETTLED)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []
