"""Every cell, exercise and docstring example gives in the browser what the build recorded."""

import doctest
import json
import re

import pytest
from conftest import SETTLED
from editing import (
    OUTPUTS,
    cell,
    code,
    outputs,
    pages_with,
    press,
    run,
    start,
    state,
    wait_until_idle,
    write,
)
from helpers import SITE
from playwright.sync_api import expect

NOTEBOOKS = pages_with("true")
REFERENCE = sorted(
    file.relative_to(SITE).as_posix()
    for file in SITE.glob("reference/api/*.html")
    if 'class="doctest' in file.read_text(encoding="utf-8")
)
MARGINS = """[...document.querySelectorAll(".runnable .cell_output > :not(.lines)")]
    .map(output => output.getBoundingClientRect().left)"""


def without_lines(shown):
    return [output for output in shown if output[0] != "lines"]


def test_enough_pages_offer_it():
    assert len(NOTEBOOKS) >= 7 and {"index.html", "playground.html"} <= set(NOTEBOOKS)
    assert len(REFERENCE) >= 7


@pytest.mark.parametrize("name", NOTEBOOKS + pages_with("exercises"))
def test_every_cell_gives_its_built_output(name, visit):
    page = visit(name)
    page.eval_on_selector_all("details", "folds => folds.forEach(fold => fold.open = true)")
    page.wait_for_function(SETTLED)
    cells = page.locator("div.cell.runnable")
    built = [one.evaluate(OUTPUTS) for one in cells.all()]
    margins = page.evaluate(MARGINS)
    cells.locator(".cell_output").evaluate_all(
        "areas => areas.forEach(area => area.dataset.built = true)"
    )
    press(page, "Edit and run" if name in NOTEBOOKS else "Write your answer 1")
    press(page, "Run all")
    wait_until_idle(page)
    exercises = range(1, page.locator(".tag_solution").count() + 1)
    for number in exercises:
        run(page, f"Solution {number}")
    assert any(built) and page.locator("[data-built]").count() == 0
    assert [without_lines(one.evaluate(OUTPUTS)) for one in cells.all()] == built
    assert set(cells.locator(".editor-state").all_text_contents()) <= {"done", "failed as meant"}
    assert page.evaluate(MARGINS) == margins

    for number in exercises:
        answer = f"Your answer {number}"
        run(page, answer, code(page, f"Solution {number}"))
        assert state(page, answer) == "right"


@pytest.mark.parametrize("name", REFERENCE)
def test_every_example_gives_its_docstring_output(name, visit):
    page = visit(name)
    for block in page.locator(":not([data-example]) > .doctest").all():
        note = block.evaluate("block => block.nextElementSibling.textContent")
        [package] = re.findall(r"^This example needs (\w+)", note)
        assert package in block.text_content() and package not in ("numpy", "safetensors")
    examples = page.locator("[data-example]")
    docstrings = examples.locator(".doctest pre").all_text_contents()
    names = [json.loads(one.get_attribute("data-example"))["name"] for one in examples.all()]
    for example in names:
        page.get_by_role("button", name=re.compile(f"^Edit and run {example}$", re.I)).click()
        expect(cell(page, example).locator(".cm-editor")).to_be_visible()
    if names:
        wait_until_idle(page)
    for example, docstring in zip(names, docstrings, strict=True):
        steps = doctest.DocTestParser().get_examples(docstring)
        wanted = "".join(step.exc_msg or step.want for step in steps).replace("<BLANKLINE>", "")
        shown = "\n".join(text for _, text in without_lines(outputs(page, example)))
        assert shown == wanted.rstrip(), example
        fails = any(step.exc_msg for step in steps)
        assert state(page, example) == ("failed as meant" if fails else "done"), example


def test_an_example_runs_alone_and_keeps_its_edits(visit):
    page = visit("reference/api/flatten.html")
    first, second = "Example of tree_flatten", "Example of tree_leaves"
    press(page, "Edit and run example of tree_flatten")
    press(page, "Edit and run example of tree_leaves")
    start(page, first, "kept = 1\nkept\n1 / 0\nkept + 1")
    write(page, second, "kept")
    assert run(page, second)[0] == ["traceback", "NameError: name 'kept' is not defined"]
    assert [text for _, text in outputs(page, first)] == [
        "1",
        "ZeroDivisionError: division by zero",
        f"{first}, line 3: 1 / 0",
        "2",
    ]
    page.reload()
    expect(cell(page, second)).to_contain_text("Out of date")
    assert code(page, second) == "kept"
