"""What must hold on every page of the built site."""

import functools
import os
from urllib.parse import unquote, urlsplit

import pytest
from conftest import SETTLED, serious_faults
from helpers import SITE

PAGES = sorted(file.relative_to(SITE).as_posix() for file in SITE.rglob("*.html"))
# Source pages share one template, and are the slowest to check, so one stands for all.
SOURCE_PAGE = next(name for name in PAGES if name.startswith("_modules/pytree/"))
DESKTOP = {"width": 1280, "height": 900}
VIEWS = {
    "light": ("light", DESKTOP),
    "phone": ("light", {"width": 360, "height": 740}),
    "dark": ("dark", DESKTOP),
}
CUT_OFF = """selector => [...document.querySelectorAll(selector)]
    .filter(box => box.scrollWidth > box.clientWidth).map(box => box.textContent)"""


@functools.cache
def text_of(path):
    return (SITE / unquote(path)).read_bytes()


@pytest.mark.parametrize("name", PAGES)
def test_page(name, visit, site):
    page = visit(name, viewport=DESKTOP)
    for link in page.eval_on_selector_all("a[href]", "links => links.map(a => a.href)"):
        if link.startswith(site):
            _, _, path, _, anchor = urlsplit(link.removeprefix(site))
            assert text_of(path), link
            assert not anchor or f'id="{unquote(anchor)}"'.encode() in text_of(path), link
    if name.startswith("_modules/") and name != SOURCE_PAGE:
        return

    for view, (scheme, size) in VIEWS.items():
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        if scheme == "dark" and page.locator(".mermaid").count():
            page.reload()  # a diagram takes its colours when it is drawn
        page.wait_for_function(SETTLED)
        if not (name.startswith("_modules") or os.environ.get("CI")):  # for people to look at
            picture = f"{name.removesuffix('.html').replace('/', '-')}-{view}.png"
            page.screenshot(path=SITE.parent / "screenshots" / picture, full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth - innerWidth") <= 0, view
        assert page.locator(".mermaid svg[aria-roledescription=error]").count() == 0, view
        if view != "phone":
            assert page.evaluate(CUT_OFF, ".mermaid, .cell_output :is(pre, .text_html)") == [], view
        if view == "light" or not os.environ.get("CI"):  # it takes seconds for each view
            assert serious_faults(page) == [], view
