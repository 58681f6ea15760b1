"""Search, copying, installing, themes, file://, and users' text in diagrams and tables."""

import re
import string

import pytest
from helpers import SITE
from playwright.sync_api import expect

import pytree

ROOTS = {"http": {}, "file": {"root": f"{SITE.as_uri()}/"}}
PHONE = {"viewport": {"width": 360, "height": 740}}
CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}
KEYS = [
    '<b>"x"]-->y',
    "<img src=x onerror=alert(1)>",
    "`*a*` $$x^2$$ #35; &lt;",
    "%%{init: {}}%% fa:fa-user",
    "end",
    "1. é 重み 😀",
    string.punctuation,
]


def copied(page, place):
    page.locator(f"{place} button.copybtn").first.click()
    return page.evaluate("navigator.clipboard.readText()").strip()


@pytest.mark.parametrize("root", ROOTS)
def test_search(root, visit):
    page = visit("index.html", **ROOTS[root])
    page.fill("input.sidebar-search", "tree_map")
    page.keyboard.press("Enter")
    expect(page.locator("ul.search li a").first).to_have_text("pytree.tree_map")


def test_a_diagram_is_drawn_from_a_file_and_follows_the_theme(visit):
    page = visit("tutorials/pytrees.html", **ROOTS["file"], color_scheme="light")
    box = page.locator(".mermaid .node rect").first
    light = box.evaluate("box => getComputedStyle(box).fill")
    page.locator("button.theme-toggle:visible").click()
    expect(box).not_to_have_css("fill", light)
    expect(page.locator(".mermaid").first).to_contain_text("f32[4,3,32,32]")


@pytest.mark.parametrize(
    ("name", "place", "first_line", "last_line"),
    [
        ("index.html", ".cell_input", "import numpy as np", "pytree.tree_diagram(half)"),
        (
            "reference/api/classes.html",
            "[id='pytree.dataclass'] + dd .doctest",
            "@pytree.dataclass(frozen=True)",
            "pytree.tree_map(lambda x: 2 * x, Linear(1.0, 0.5))",
        ),
    ],
)
def test_the_copy_button_gives_only_code(name, place, first_line, last_line, visit):
    page = visit(name, **CLIPBOARD)
    code = copied(page, place)
    compile(code, "copied", "exec")
    assert (code.splitlines()[0], code.splitlines()[-1]) == (first_line, last_line)
    assert page.locator(".cell_output button.copybtn").count() == 0


def draw(page, tree):
    """Put a tree's diagram on a page that has Mermaid, in place of all else."""
    page.evaluate(
        """async source => {
            document.body.innerHTML = (await mermaid.render("drawing", source)).svg;
        }""",
        pytree.tree_diagram(tree).to_mermaid(),
    )


def test_keys_and_reprs_stay_text_in_a_diagram(visit):
    page = visit("index.html")
    draw(page, {key: key for key in KEYS})
    assert page.locator("span.edgeLabel").all_text_contents() == KEYS
    assert page.locator("span.nodeLabel").all_text_contents() == ["dict", *map(repr, KEYS)]


def test_a_large_tree_is_drawable(visit):
    page = visit("index.html")
    draw(page, [{"<" * 50 + str(j): ["&" * 99] * 30 for j in range(30)} for _ in range(30)])
    assert 40 < page.locator(".node").count() < 80


def test_a_wide_diagram_scrolls_on_a_phone_and_stays_readable(visit):
    page = visit("playground.html", **PHONE)
    tree = pytree.tree_from_dict({"model.encoder.layers.attention.projection.weight": 1})
    diagram = page.locator(".mermaid")
    diagram.evaluate(
        "async (box, source) => box.innerHTML = (await mermaid.render('wide', source)).svg",
        pytree.tree_diagram(tree).to_mermaid(),
    )
    expect(diagram).to_have_attribute("tabindex", "0")
    scale = diagram.locator("svg").evaluate("svg => svg.getScreenCTM().a")
    assert 14 * scale > 10  # pixels of text
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
    for label in "model", "weight":
        diagram.get_by_text(label, exact=True).scroll_into_view_if_needed()
        expect(diagram.get_by_text(label, exact=True)).to_be_in_viewport()


def test_keys_stay_text_in_tables(visit):
    page = visit("index.html")
    tree = dict.fromkeys(KEYS, 1)
    for table in (pytree.tree_summary(tree), pytree.tree_diff(tree, {})):
        page.set_content(table._repr_html_())
        assert page.locator("td:first-child").all_text_contents() == [f"[{k!r}]" for k in KEYS]


def test_a_cell_that_must_fail_says_so_when_copied(visit):
    page = visit("index.html", **CLIPBOARD)
    assert copied(page, ".tag_raises-exception").startswith("# This cell is meant to fail")


def test_the_install_command_names_the_file_where_the_site_is(visit, site):
    page = visit("index.html", **CLIPBOARD)
    address = f"{site}dist/pytree_core-{pytree.__version__}.tar.gz"
    assert copied(page, ".install") == f'pip install "pytree-core[save] @ {address}"'
    assert page.request.get(address).ok


@pytest.mark.parametrize("name", ["index.html", "guides/inspect.html"])
def test_copying_a_shell_cell_gives_only_the_command(name, visit):
    page = visit(name, **CLIPBOARD)
    assert re.fullmatch(r"pytree (show|diff) .+", copied(page, ".highlight-console"))
    assert "%%bash" not in page.inner_text("article")


def test_a_name_leads_to_its_entry_and_back_to_its_cell(visit):
    page = visit("tutorials/specs.html")
    page.locator(".cell_input").get_by_role("link", name="unflatten", exact=True).first.click()
    expect(page.locator(":target")).to_have_id("pytree.TreeSpec.unflatten")
    page.locator(":target + dd .used-in").get_by_role("link", name="Specs").click()
    cell = page.locator("div.cell:target")
    expect(cell).to_contain_text(".unflatten(")
    expect(cell).to_be_in_viewport()


def test_no_row_of_a_migration_table_is_wider_than_a_phone(visit):
    page = visit("reference/migration.html", **PHONE)
    tabs = page.locator(".sd-tab-label").all()
    assert len(tabs) >= 4
    for tab in tabs:
        tab.click()
        edges = page.locator("td:visible, td code:visible").evaluate_all(
            "cells => cells.map(cell => cell.getBoundingClientRect().right)"
        )
        assert max(edges) <= PHONE["viewport"]["width"]


def test_solutions_are_folded_until_asked_for(visit):
    page = visit("tutorials/specs.html")
    outputs = page.locator("#exercises details .cell_output")
    assert outputs.count() > 1
    expect(outputs.first).to_be_hidden()
    page.locator("#exercises summary").first.click()
    expect(outputs.first).to_be_visible()


def test_the_loss_plot_follows_the_theme(visit):
    page = visit("tutorials/training.html")
    lightness = """async data => {
        const image = await createImageBitmap(new Blob([new Uint8Array(data)]));
        const canvas = new OffscreenCanvas(1, 1).getContext("2d");
        canvas.drawImage(image, -8, -8);
        return canvas.getImageData(0, 0, 1, 1).data[0];
    }"""
    for scheme, dark in ("light", False), ("dark", True):
        page.emulate_media(color_scheme=scheme)
        picture = page.locator(".cell_output img").screenshot()
        assert (page.evaluate(lightness, list(picture)) < 50) == dark


def test_commands_and_tables_in_errors_do_not_break_on_a_phone(visit):
    lines = """code => {
        const words = [...code.children].flatMap(word => [...word.getClientRects()]);
        return new Set(words.map(word => word.top)).size;
    }"""
    page = visit("reference/contributing.html", **PHONE)
    commands = page.locator("section > p > code.literal", has_text=re.compile("^(nox|pip) ")).all()
    assert commands and {command.evaluate(lines) for command in commands} == {1}

    page = visit("index.html", **PHONE)
    error = page.locator(".traceback pre")
    table = f"AssertionError:\n{pytree.tree_diff({'a long name' * 4: 1}, {'b': 2})}"
    error.evaluate("(pre, text) => { pre.textContent = text; fitRegions(document); }", table)
    assert error.evaluate("pre => pre.scrollWidth > pre.clientWidth")
