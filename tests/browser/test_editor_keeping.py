"""Edits outlive a reload and a Reset, and travel in links and downloads."""

import json

import pytest
from conftest import SETTLED, serious_faults
from editing import (
    CLIPBOARD,
    MARKUP,
    PHONE,
    SLOW,
    box,
    button,
    cell,
    clipboard,
    code,
    open_without_python,
    outputs,
    press,
    share,
    state,
    status,
    write,
)
from playwright.sync_api import expect

TEXT = f"# é 重み 😀 </script>{MARKUP}\nmine = 1"


def notices(page):
    return page.locator(".editor-notices")


def earlier(page):
    """The entries under "Earlier code", unfolded."""
    page.locator(".editor-earlier").evaluate("fold => fold.open = true")
    return page.locator(".editor-earlier li")


def edited_playground(visit):
    page = open_without_python(visit("playground.html", **CLIPBOARD))
    write(page, "Cell 2", TEXT)
    return page


def test_edits_outlive_a_link_and_a_reload_and_stay_on_their_page(visit, site):
    page = edited_playground(visit)
    page.goto(site + "index.html")
    expect(button(page, "Edit and run")).to_be_visible()
    assert "mine" not in page.locator("article").inner_text()
    page.goto(site + "playground.html")
    assert code(page, "Cell 2") == TEXT
    assert state(page, "Cell 3") == "out of date"
    assert page.locator("article img, .cm-editor, .editor-notice").count() == 0
    page.reload()
    assert code(open_without_python(page), "Cell 2") == TEXT


def test_two_tabs_keep_each_others_edits(visit):
    page = edited_playground(visit)
    other = page.context.new_page()
    other.goto(page.url)
    write(open_without_python(other), "Cell 3", "other = 1")
    expect(box(page, "Cell 3")).to_have_text("other = 1")
    write(page, "Cell 4", "last = 1")
    page.reload()
    assert [code(page, f"Cell {n}") for n in (2, 3, 4)] == [TEXT, "other = 1", "last = 1"]


def test_what_a_reset_replaces_is_kept_until_it_is_discarded(visit):
    page = open_without_python(visit("playground.html"))
    source, built = code(page, "Cell 1"), outputs(page, "Cell 1")
    write(page, "Cell 1", TEXT)
    press(page, "Restart Python")
    assert code(page, "Cell 1") == TEXT
    press(page, "Reset")
    page.wait_for_function(SETTLED)
    assert (code(page, "Cell 1"), outputs(page, "Cell 1")) == (source, built)
    assert page.locator(".stale").count() == 0
    write(page, "Cell 1", "later = 1")
    page.reload()
    earlier(page).get_by_role("button", name="Put back").click()
    assert code(page, "Cell 1") == TEXT
    expect(earlier(page).locator("pre")).to_have_text(["# Cell 1\nlater = 1"])
    press(open_without_python(page), "Reset")
    assert earlier(page).count() == 2 and page.locator("article img").count() == 0
    assert serious_faults(page) == []
    earlier(page).get_by_role("button", name="Discard").first.dblclick()
    page.reload()
    expect(earlier(page).locator("pre")).to_have_text(["# Cell 1\nlater = 1"])


def test_there_is_no_limit_to_the_resets_that_are_kept(visit):
    page = open_without_python(visit("playground.html"))
    for number in range(25):
        write(page, "Cell 2", str(number))
        button(page, "Reset").dispatch_event("click")
    assert earlier(page).count() == 25


def test_a_page_that_has_changed_says_so_and_loses_nothing(visit):
    page = edited_playground(visit)
    write(page, "Cell 4", "kept = 4")

    def change(route):
        html = route.fetch().text().replace(">tree_summary<", ">tree_pprint<")
        route.fulfill(body=html, content_type="text/html")

    page.route("**/playground.html", change)
    for _ in range(2):
        page.reload()
        expect(notices(page)).to_contain_text("This page has changed")
        assert notices(page).locator("pre").inner_text() == TEXT
        assert code(page, "Cell 4") == "kept = 4"
    assert page.locator("article img").count() == 0
    press(page, "Discard them")
    page.reload()
    assert code(page, "Cell 4") == "kept = 4"
    expect(notices(page)).to_be_empty()


def test_a_shared_link_shows_its_code_runs_nothing_and_spares_the_readers_own(visit, site):
    link = share(edited_playground(visit))
    assert link.startswith(site + "playground.html#")
    reader = open_without_python(visit("playground.html"))
    write(reader, "Cell 2", "own = 1")
    reader.goto(link)  # only the hash changes
    expect(notices(reader)).to_contain_text("came from a link")
    assert code(reader, "Cell 2") == TEXT

    requests = []
    reader.context.on("request", lambda request: requests.append(request.url))
    reader.reload(wait_until="networkidle")
    assert code(reader, "Cell 2") == TEXT
    assert not [url for url in requests if "worker" in url or "/fetched/" in url]
    assert reader.locator("article img").count() == 0

    button(reader, "Edit and run").dblclick(delay=150)
    expect(status(reader)).to_contain_text("Loading Python")
    assert reader.locator("[data-state=waiting]").count() == 0
    write(reader, "Cell 3", "changed = 1")
    reader.reload()
    assert code(reader, "Cell 3") == "changed = 1"
    press(reader, "Back to my own version")
    assert code(reader, "Cell 2") == "own = 1" and "changed" not in code(reader, "Cell 3")

    reader.goto(link[:-20])
    expect(notices(reader)).to_contain_text("cut short")
    assert code(reader, "Cell 2") == "own = 1"


def test_undo_does_not_carry_text_from_a_link_into_the_same_code_of_ones_own(visit):
    page = edited_playground(visit)
    page.goto(share(page))
    write(page, "Cell 2", "sent = 1")
    page.keyboard.press("Home")  # which ends a step of the history
    write(page, "Cell 2", TEXT)
    press(page, "Back to my own version")
    box(page, "Cell 2").press("ControlOrMeta+z")
    assert code(page, "Cell 2") == TEXT
    earlier(page).get_by_role("button", name="Discard").click()
    expect(page.locator(".editor-earlier")).to_be_hidden()
    assert code(page, "Cell 2") == TEXT


@pytest.mark.parametrize("options", [{}, PHONE], ids=["desktop", "phone"])
def test_a_link_opens_at_its_cell_ready_to_run(options, visit, site):
    sender = open_without_python(visit("tutorials/specs.html", **CLIPBOARD))
    write(sender, "Your answer 2", "3.0")
    page = visit(share(sender).removeprefix(site), reduced_motion="no-preference", **options)
    expect(button(page, "Check your answer 2")).to_be_in_viewport()
    expect(status(page)).to_be_in_viewport()
    expect(status(page)).to_contain_text("came from a link")
    press(page, "Check your answer 2")
    expect(status(page)).to_have_text("Your answer 2: right.", timeout=SLOW)
    expect(box(page, "Your answer 2")).to_be_in_viewport()


def test_with_no_storage_or_clipboard_the_reader_is_told_and_gets_a_link(visit):
    page = open_without_python(visit("playground.html"))
    page.evaluate("""() => {
        Storage.prototype.setItem = navigator.clipboard.writeText = () => { throw new Error(); };
    }""")
    write(page, "Cell 2", TEXT)
    write(page, "Cell 3", "more = 1")
    expect(notices(page)).to_contain_text("not keeping your edits")
    press(page, "Share")
    reader = visit("playground.html#" + box(page, "Link to share").input_value().split("#")[1])
    assert [code(reader, "Cell 2"), code(reader, "Cell 3")] == [TEXT, "more = 1"]

    page.goto(reader.url)
    write(page, "Cell 3", "in_the_link = 1")
    press(page, "Back to my own version")
    assert code(page, "Cell 3") == "more = 1"
    page.go_back()
    expect(box(page, "Cell 3")).to_have_text("in_the_link = 1")


def test_the_download_and_the_copy_buttons_have_the_edits(visit):
    page = open_without_python(visit("tutorials/specs.html", **CLIPBOARD))
    for name, text in {"Cell 2": TEXT, "Your answer 2": "'my answer'"}.items():
        write(page, name, text)
        cell(page, name).locator("button.copybtn").click()
        assert clipboard(page) == text
    with page.expect_download() as download:
        page.get_by_role("link", name="Download it").click()
    assert download.value.suggested_filename == "specs.ipynb"
    book = json.loads(download.value.path().read_bytes())
    first, second, *rest = [one for one in book["cells"] if one["cell_type"] == "code"]
    assert first["source"] == code(page, "Cell 1") and first["outputs"]
    assert second["source"] == TEXT
    assert not any(one["outputs"] for one in [second, *rest])
    assert rest[-3]["source"] == "# Your answer 2\n'my answer'"


def test_a_notebook_that_does_not_download_says_so(visit):
    page = open_without_python(visit("playground.html", errors_allowed=True))
    write(page, "Cell 2", TEXT)
    page.route("**/*.ipynb", lambda route: route.abort())
    page.get_by_role("link", name="Download it").click()
    expect(status(page)).to_contain_text("The notebook did not download. Check your connection")
