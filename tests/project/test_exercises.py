"""The build's check of exercises, which runs the code that checks answers in the page."""

import importlib

import pytest
from helpers import ROOT
from nbformat.v4 import new_code_cell


@pytest.fixture
def exercises(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs" / "_ext")
    return importlib.import_module("editor.exercises")


def page(*solutions):
    cells = [new_code_cell(source, metadata={"tags": ["solution"]}) for source in solutions]
    return [new_code_cell("tree = {'a': [1, 2]}"), *cells]


def test_a_solution_may_change_the_variables_of_the_page(exercises):
    assert list(exercises.faults(page("hint = tree['a'].pop()\nhint", "tree['a'][1]"))) == []


@pytest.mark.parametrize(
    ("solutions", "message"),
    [
        (["print(tree)"], "Exercise 1 cannot be checked, as its own solution does not pass"),
        (["import random\nrandom.random()"], "its own solution does not pass"),
        (["hint = 1\nhint", "hint"], "Exercise 2 cannot be checked, as its solution fails"),
        (["lambda: 1"], "cannot be pickled"),
    ],
    ids=["no value", "no one right value", "needs another solution", "cannot be kept"],
)
def test_a_solution_that_cannot_check_an_answer_is_a_fault(solutions, message, exercises):
    [fault] = exercises.faults(page(*solutions))
    assert message in fault


def test_a_check_that_passes_an_empty_answer_is_a_fault(exercises, monkeypatch):
    lenient = "import page_shell\npage_shell.RUNNERS['answer'] = lambda *_: 'right'"
    monkeypatch.setattr(exercises, "DRIVER", exercises.DRIVER.replace("import page_shell", lenient))
    [fault] = exercises.faults(page("tree"))
    assert "an empty answer is right" in fault
