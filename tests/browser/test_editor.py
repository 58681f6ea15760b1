"""Edit and run: the pages that offer it, and what a reader can do to it."""

import re

import pytest
from conftest import SETTLED, serious_faults
from helpers import ROOT, SITE
from playwright.sync_api import expect

PAGES = sorted(
    file.relative_to(ROOT / "docs").with_suffix(".html").as_posix()
    for file in [*ROOT.glob("docs/*.md"), *ROOT.glob("docs/[!_n]*/**/*.md")]
    if re.match(r"---\n(.+\n)*?edit_and_run: true\n", file.read_text(encoding="utf-8"))
)
SLOW = 90_000  # ms, for Python to start on a busy machine

# Each output's kind and text. A table's cells and a diagram's labels count one by one.
OUTPUTS = """cell => [...cell.querySelectorAll(".cell_output > *")].map(output => {
    const texts = selector => [...output.querySelectorAll(selector)].map(part => part.textContent);
    if (output.matches(".mermaid")) return ["diagram", ...texts("span.nodeLabel, span.edgeLabel")];
    if (output.matches(".text_html")) return ["table", ...texts("th, td, p")];
    const kind = ["stream", "text_plain", "traceback"].find(k => output.classList.contains(k));
    return [kind, output.querySelector("pre").textContent.trimEnd()];
})"""
MARGINS = """[...document.querySelectorAll(".cell_output > *")]
    .map(output => output.getBoundingClientRect().left)"""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def status(page):
    return page.locator(".editor-bar [role=status]")


def open_editor(page):
    press(page, "Edit and run")
    expect(status(page)).to_contain_text("Ready", timeout=SLOW)
    return page


def start(page, name, code=None):
    """Ask for a cell to run, by keyboard, and return it."""
    box = page.get_by_label(name, exact=True)
    if code is not None:
        box.fill(code)
    box.press("Shift+Enter")
    return page.locator("div.cell").filter(has=box)


def run(page, name, code=None):
    cell = start(page, name, code)
    expect(cell).to_have_attribute("data-state", re.compile("done|failed"), timeout=SLOW)
    return cell.evaluate(OUTPUTS)


def test_enough_pages_offer_it():
    assert len(PAGES) >= 7 and {"index.html", "playground.html"} <= set(PAGES)


@pytest.mark.parametrize("name", PAGES)
def test_every_cell_gives_its_built_output(name, visit):
    page = visit(name)
    page.eval_on_selector_all("details", "folds => folds.forEach(fold => fold.open = true)")
    page.wait_for_function(SETTLED)
    cells = page.locator("div.cell:not(.answer)")
    built = [cell.evaluate(OUTPUTS) for cell in cells.all()]
    margins = page.evaluate(MARGINS)
    page.eval_on_selector_all(".cell_output", "areas => areas.forEach(a => a.replaceChildren())")
    open_editor(page)
    labels = cells.locator("label").all_text_contents()
    # The last cell brings all before it. Solutions go backwards, as none may need another.
    plain = [label for label in labels if label.startswith("Cell")]
    for label in [plain[-1], *reversed([label for label in labels if label not in plain])]:
        run(page, label)
    assert any(built)
    assert [cell.evaluate(OUTPUTS) for cell in cells.all()] == built
    assert page.evaluate(MARGINS) == margins


def test_python_loads_only_after_the_click_and_shows_progress(visit):
    page, requests = visit("index.html"), []
    page.context.on("request", lambda request: requests.append(request.url))
    page.reload()
    page.wait_for_load_state("networkidle")
    assert requests and not [url for url in requests if re.search("/python/|worker", url)]
    page.evaluate("""() => {
        const bar = document.querySelector("progress");
        window.shares = [];
        new MutationObserver(() => bar.hidden || shares.push(bar.value))
            .observe(bar, { attributes: true });
    }""")
    press(page, "Edit and run")
    page.wait_for_function("shares.some(share => 0.1 < share && share < 1)", timeout=SLOW)
    press(page, "Stop")
    expect(page.locator("progress")).to_be_hidden()


def test_editing_and_the_order_of_cells(visit):
    page = open_editor(visit("tutorials/specs.html"))
    page.get_by_label("Cell 1", exact=True).fill("runs = [1]")
    page.get_by_label("Cell 2", exact=True).fill("runs.append(2)")
    assert run(page, "Cell 3", "runs") == [["text_plain", "[1, 2]"]]
    assert run(page, "Cell 3") == [["text_plain", "[1, 2]"]]
    page.get_by_label("Cell 2", exact=True).fill("runs.append('edited')")
    assert run(page, "Cell 3") == [["text_plain", "[1, 2, 'edited']"]]

    page.get_by_label("Cell 2", exact=True).fill("1 / 0")
    start(page, "Cell 3", "runs.clear()")
    expect(status(page)).to_have_text("Cell 2 failed, so cell 3 did not run.")
    assert run(page, "Cell 2", "len(runs)") == [["text_plain", "3"]]

    for box in page.get_by_label(re.compile("^Cell ")).all()[2:]:
        box.fill("runs.append(0)")
    assert run(page, "Your answer 2", "runs[-1]") == [["text_plain", "0"]]
    assert page.locator(".tag_solution[data-state=done]").count() == 0


def test_what_a_cell_can_show(visit):
    page = open_editor(visit("explanation/gotchas.html"))  # it is built with no diagram
    markup = "<img src=x onerror=alert(1)>"
    code = f"""import pytree
class Sly:
    def __repr__(self): return {markup!r}
    _repr_html_ = __repr__
print({markup!r})
display(Sly(), pytree.tree_diagram([1]), pytree.tree_summary({{{markup!r}: 1}}))
raise SystemExit({markup!r})"""
    stream, value, diagram, table, error = run(page, "Cell 1", code)
    assert [stream, value] == [["stream", markup], ["text_plain", markup]]
    assert sorted(diagram) == ["0", "1", "diagram", "list"]
    assert f"[{markup!r}]" in table
    assert error == ["traceback", f"SystemExit: {markup}"]
    assert page.locator("article img").count() == 0
    assert run(page, "Cell 1", "1;") == []
    assert "download the notebook" in run(page, "Cell 1", "import torch")[0][1]
    assert re.search(r"line 2\n.*SyntaxError", run(page, "Cell 1", "1\nx = = 2")[0][1], re.DOTALL)


def test_stop_and_reset(visit):
    page = visit("index.html")
    built = page.locator("div.cell").first.evaluate(OUTPUTS)
    source = open_editor(page).get_by_label("Cell 1", exact=True).input_value()
    cell = start(page, "Cell 1", "kept = 1\nwhile True: print('again')")
    expect(cell).to_contain_text("The rest of the output is left out", timeout=SLOW)
    start(page, "Cell 2", "'queued'")
    press(page, "Stop")
    expect(status(page)).to_contain_text("Stopped")
    assert run(page, "Cell 1", "'kept' in globals()") == [["text_plain", "False"]]
    expect(page.locator(".cell_output").last).not_to_contain_text("queued")

    expect(start(page, "Cell 1", "while True: pass")).to_have_attribute("data-state", "running")
    press(page, "Reset")
    expect(page.get_by_label("Cell 1", exact=True)).to_have_value(source)
    page.wait_for_function(SETTLED)
    assert cell.evaluate(OUTPUTS) == built


def test_on_a_phone(visit):
    phone = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
    page = open_editor(visit("playground.html", **phone))
    page.get_by_role("button", name="Run cell 5").tap()
    expect(status(page)).to_have_text("Cell 5: failed as meant.", timeout=SLOW)
    expect(page.get_by_role("button", name="Stop")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.evaluate("scrollTo({ top: 0, behavior: 'instant' })")
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        page.evaluate("scheme => document.body.dataset.theme = scheme", scheme)
        page.wait_for_function(SETTLED)
        assert serious_faults(page) == [], scheme


def test_by_keyboard_alone(visit):
    page = visit("index.html")
    page.get_by_role("link", name="Download it").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    box = page.get_by_label("Cell 1", exact=True)
    expect(box).to_be_focused()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("for n in 1, 2:\nprint(n)")
    page.keyboard.press("Shift+Enter")  # before Python is ready
    expect(page.locator(".cell_output").first).to_have_text("1 2", timeout=SLOW)
    page.keyboard.press("Tab")
    expect(box).not_to_be_focused()


def test_from_a_file_it_says_what_to_do(visit):
    page = visit("index.html", root=f"{SITE.as_uri()}/")
    press(page, "Edit and run")
    expect(status(page)).to_contain_text("python -m http.server")
    assert page.locator("textarea").count() == 0


def test_a_site_built_with_no_python_says_what_to_do(visit):
    page = visit("index.html")
    page.route("**/contents.json", lambda route: route.fulfill(json={"missing": "Pyodide"}))
    press(page, "Edit and run")
    expect(status(page)).to_contain_text("could not fetch Pyodide. Download the notebook")


def test_a_failed_download_can_be_tried_again(visit):
    page = visit("index.html", errors_allowed=True)
    page.context.route("**/*.wasm", lambda route: route.abort(), times=1)
    press(page, "Edit and run")
    expect(status(page)).to_contain_text("Run a cell to try again", timeout=SLOW)
    assert run(page, "Cell 1", "1 + 1") == [["text_plain", "2"]]
