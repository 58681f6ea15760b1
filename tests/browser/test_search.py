"""Searches that readers make, for a task, for another library's name and for an error."""

import re

import pytest
from helpers import ROOT
from playwright.sync_api import expect

import pytree

RECIPES, ERRORS = "guides/recipes.html", "reference/errors.html"
MIGRATION = "reference/migration.html"
TASKS = [
    "move tensors to GPU",
    "count parameters",
    "find NaN",
    "stack a list of dicts",
    "how to flatten a dict",
    "how do I move a batch to cuda",
    "number of parameters",
    "check for nan gradients",
    "convert to numpy",
    "cast to fp16",
    "deep copy",
    "remove module prefix",
    "gradient clipping",
    "EMA",
]
NAMES = [
    "PyTreeDef",
    "ravel_pytree",
    "register_pytree_with_keys",
    "jax.tree.leaves_with_path",
    "jax.tree_util.Partial",
    "meta_fields",
    "optree.tree_paths",
    "none_is_leaf",
    "SUPPORTED_NODES",
]
# The first result of each query must have this in its address.
FIRST = {
    "migration": MIGRATION,
    "port from jax": MIGRATION,
    "jax.tree.map": f"{MIGRATION}#row-jax-tree-map",
    "dm-tree": f"{MIGRATION}#tab-dm-tree",
    "benchmark": "explanation/performance.html",
    "how fast is it": "explanation/performance.html",
    "maximum depth": "reference/formats.html#row-",
    "tree_flatten": "#pytree.tree_flatten",
    "pytree.tree_map_()": "#pytree.tree_map_",
    "flatten_up_to": "#pytree.TreeSpec.flatten_up_to",
    "tree_flaten": "#pytree.tree_flatten",
    "chekpoint": "guides/checkpoints.html",
    "install": "index.html#install",
    "command line": "reference/command.html",
    "per-sample gradients": "tutorials/torch-func.html#per-sample-gradients",
    "visualize a tree": "#pytree.tree_diagram",
    "dict order": "explanation/gotchas.html#dict-order",
    "check if two trees are equal": f"{RECIPES}#compare-two-state-dicts",
    "what is a pytree": "pytrees.html",
    "tutorial": "tutorials/why-pytrees.html",
    "getting started": "index.html#install",
    "map over two trees": f"{RECIPES}#map-over-two-trees",
    "save a model": f"{RECIPES}#save-and-load-a-model",
    "collate_fn": "guides/batching.html",
    "all reduce gradients": "guides/distributed.html",
    "broadcast": "#pytree.tree_broadcast",
}
# One of the first three results of each must have this in its address.
AMONG_THE_FIRST = {
    "release notes": "changelog",
    "breaking changes": "changelog",
    "what's new": "changelog",
    "what is in my checkpoint": "guides/inspect",
    "look inside a .pt file": "guides/inspect",
    "get all leaves": "#pytree.tree_leaves",
    "multi gpu": "distributed",
    "data parallel": "distributed",
    "troubleshooting": ERRORS,
    "cheat sheet": RECIPES,
    "supported python versions": "formats",
}
TRACEBACK = """Traceback (most recent call last):
  File "/home/ana/diffusion/train_unet.py", line 212, in <module>
    save_checkpoint(model, optimizer, batch, "runs/lora/resume.safetensors")
  File "/home/ana/diffusion/export.py", line 18, in save_checkpoint
    ema = pytree.tree_map(update_ema, gradients, unet.state_dict())
"""
MESSAGES = [
    "The structures differ at",
    "ValueError: Got 3 leaves for a spec that has 2",
    "is already registered as a pytree node",
    "is not hashable",
    "cannot be stored",
    "fails its checksum",
]
# The results for a query, best first, as the search page would list them.
RESULTS = """query => Search._performSearch(query)
    .reverse().map(([page, , anchor]) => `${page}.html${anchor}`)"""


@pytest.fixture
def pages_for(visit):
    """The pages that a query finds, without loading the search page again for each."""
    page = visit("search.html")
    return lambda query: [*dict.fromkeys(r.split("#")[0] for r in page.evaluate(RESULTS, query))]


@pytest.mark.parametrize(
    ("query", "wanted"),
    [(TASKS[0], RECIPES), (NAMES[0], MIGRATION), (MESSAGES[0], ERRORS)],
)
def test_from_the_search_box(query, wanted, visit):
    page = visit("index.html")
    page.fill("input.sidebar-search", query)
    page.keyboard.press("Enter")
    page.locator("ul.search li a").first.click()
    expect(page).to_have_url(re.compile(wanted))
    expect(page.locator("article")).to_contain_text(query, ignore_case=True)


@pytest.mark.parametrize(
    ("queries", "wanted"), [(TASKS, RECIPES), (NAMES, MIGRATION), (MESSAGES, ERRORS)]
)
def test_the_right_page_is_one_of_the_first_two(queries, wanted, pages_for):
    found = {query: pages_for(query)[:2] for query in queries}
    assert {query: pages for query, pages in found.items() if wanted not in pages} == {}


def test_the_first_result(visit):
    page = visit("search.html")
    found = {query: page.evaluate(RESULTS, query)[0] for query in FIRST}
    assert {query: first for query, first in found.items() if FIRST[query] not in first} == {}
    assert page.evaluate(RESULTS, "xyzzy") == []


def test_the_command_finds_its_page_and_its_guide(pages_for):
    assert set(pages_for("pytree diff")[:2]) == {"reference/command.html", "guides/inspect.html"}


def test_the_name_of_every_entry_finds_it_first(visit):
    page = visit("search.html")
    found = {name: page.evaluate(RESULTS, name)[0].partition("#")[2] for name in pytree.__all__}
    assert found == {name: f"pytree.{name}" for name in pytree.__all__}


def test_a_snippet_is_prose_and_not_the_labels_of_a_chart(visit):
    page = visit("search.html?q=optree+speed")
    snippets = page.locator("ul.search li:has(a[href*=performance]) .context").all_inner_texts()
    assert snippets
    assert [text for text in snippets if "pytree, C" in text or not text] == []


@pytest.mark.parametrize("query", ["map_structure_up_to", "jax.tree.broadcast"])
def test_a_row_in_a_closed_tab_is_brought_into_view(query, visit):
    page = visit(f"search.html?q={query}", reduced_motion="no-preference")
    page.locator("ul.search a").first.click()
    expect(page.locator("tr:target")).to_contain_text(query)
    expect(page.locator("tr:target")).to_be_in_viewport()


def test_every_name_in_the_migration_tables_is_found(pages_for):
    text = (ROOT / "docs/reference/migration.md").read_text(encoding="utf-8")
    tabs = text[text.index("{tab-set}") :]  # the table before them is of the examples' variables
    cells = "".join(re.findall(r"^\| (`.*?) \|", tabs, re.MULTILINE))
    names = set(re.findall(r"`([A-Za-z_][\w.]{4,})[`(]", cells))
    assert len(names) > 200
    assert [name for name in sorted(names) if MIGRATION not in pages_for(name)] == []


def test_every_error_that_the_page_shows_is_found_by_its_first_line(pages_for):
    outputs = (ROOT / "docs/_outputs/reference/errors.txt").read_text(encoding="utf-8")
    lines = re.findall(r"^\w+Error: .*", outputs, re.MULTILINE)
    assert len(lines) > 20
    assert [line for line in lines if ERRORS not in pages_for(line)[:2]] == []


def test_the_words_that_readers_use(visit):
    page = visit("search.html")
    found = {query: " ".join(page.evaluate(RESULTS, query)[:3]) for query in AMONG_THE_FIRST}
    assert {query: top for query, top in found.items() if AMONG_THE_FIRST[query] not in top} == {}


def test_each_error_is_found_with_a_traceback_and_other_names(visit):
    page = visit("search.html")
    entries = page.evaluate("Search._index.filter((p) => p.page == 'reference/errors')")
    raised = [(entry["anchor"], error) for entry in entries for error in entry["errors"]]
    assert len(raised) > 20
    missed = {}
    for anchor, error in raised:
        renamed = re.sub(r"'[\w.*]+'", "'vision_tower.encoder.q_proj'", error)
        [first, *_] = page.evaluate(RESULTS, TRACEBACK + re.sub(r"\b\d+\b", "48", renamed))
        if first != f"{ERRORS}#{anchor}":
            missed[anchor] = first
    assert missed == {}


def test_a_query_with_words_of_its_own_finds_the_section(visit):
    page = visit("search.html")
    wanted = {
        "ValueError: The structures differ at ['encoder']['attn']:": "the-structures-differ",
        "while processing the leaf at ['pixel_values']": "while-processing-the-leaf",
        "A value of type Adam cannot be stored. Use its .state_dict().": "a-value-cannot-be-stored",
        "KeyError: The tree has nothing at 'decoder.wte'.": "the-tree-has-nothing-at-that-name",
        "MyBatch is already registered as a pytree node.": "already-registered-as-a-pytree-node",
        "Cannot load ckpt_9.bin: it is not a safetensors file": "it-is-not-a-safetensors-file",
        "move my tokenizer's tensors to the GPU": "move-tensors-to-gpu",
        "count parameters of a resnet": "count-parameters",
        "find NaN": "find-nan-or-inf",
    }
    found = {query: "".join(page.evaluate(RESULTS, query)[:1]) for query in wanted}
    assert {query: address.partition("#")[2] for query, address in found.items()} == wanted
