"""How the page judges answers, and the build's check of exercises, which runs the same code."""

import html
import importlib
import re

import pytest
from helpers import ROOT
from myst_nb.core.read import read_myst_markdown_notebook
from nbformat.v4 import new_code_cell


@pytest.fixture
def exercises(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs" / "_ext")
    return importlib.import_module("editor.exercises")


def page(*solutions):
    cells = [new_code_cell(source, metadata={"tags": ["solution"]}) for source in solutions]
    return [new_code_cell("tree = {'a': [1, 2]}"), *cells]


def test_a_solution_may_bind_the_names_of_the_page_anew(exercises):
    assert list(exercises.faults(page("tree = tree['a']\ntree", "tree['a'][1]"))) == []


@pytest.mark.parametrize(
    ("solutions", "message"),
    [
        (["print(tree)"], "Exercise 1 cannot be checked, as its own solution does not pass"),
        (["import random\nrandom.random()"], "its own solution does not pass"),
        (["hint = 1\nhint", "hint"], "Exercise 2 cannot be checked, as its solution fails"),
        (["lambda: 1"], "cannot be pickled"),
        (["tree['a'].pop()"], "changed the original tree"),
    ],
    ids=["no value", "no one right value", "needs another solution", "cannot be kept", "changes"],
)
def test_a_solution_that_cannot_check_an_answer_is_a_fault(solutions, message, exercises):
    [fault] = exercises.faults(page(*solutions))
    assert message in fault


def test_a_check_that_passes_an_empty_answer_is_a_fault(exercises, monkeypatch):
    lenient = "import page_shell\npage_shell.RUNNERS['answer'] = lambda *_: 'right'"
    monkeypatch.setattr(exercises, "DRIVER", exercises.DRIVER.replace("import page_shell", lenient))
    [fault] = exercises.faults(page("tree"))
    assert "an empty answer is right" in fault


RIGHT = "That is right"
ROWS = "pytree.tree_to_dict(params, include='*.weight')"
HEAD = "Linear(np.ones((1, 8)), np.ones(1))"
PROMPT = "@pytree.dataclass\nclass P:\n    tokens: Tokens\n    temperature: float\n"
SCALED = "pytree.tree_map(lambda g: {}, grads)"
# For each exercise of each page, some answers and what the reader must be told.
ANSWERS = {
    "why-pytrees": [
        {"4.0": RIGHT, "np.int8(4)": RIGHT, "5": "another value", "'4'": "a str a number"},
        {
            "pytree.tree_map(np.zeros_like, params)": RIGHT,
            "pytree.tree_map(lambda p: 0, params)": RIGHT,
            "params": "['gain'] 3.0 another value",
            "dict.fromkeys(params, 0.0)": "['line'] a number a dict",
            "params['line'].update(slope=0, offset=0)\n{**params, 'gain': 0}": "original params",
        },
        {
            "pytree.tree_unflatten(np.cumsum([1, 2, 3, 4]), pytree.tree_structure(tree))": RIGHT,
            "{'a': 1, 'b': [3, [6, 10]]}": "Give a tuple at ['b'][1], not a list",
            "{'a': 1, 'b': [3, [6, 11]]}": "['b'][1][1] 11 another value",
            "np.cumsum([1, 2, 3, 4])": "an array a dict",
        },
    ],
    "pytrees": [
        {
            "8.0": RIGHT,
            "sum(map(len, pytree.tree_leaves(params)))": "another value",
            "pytree.tree_map(np.size, params)": "a dict a number",
        },
        {
            "{**batch, 'image': np.array([1, 1, 1, 0]), 'targets': [2.5]}": RIGHT,
            "{**batch, 'image': [1, 1, 1, 0], 'targets': [2.5]}": "Give an array at ['image']",
            "pytree.tree_map(lambda x: x[-1], batch)": "['split'] 'n' another value",
            "pytree.tree_map_only(np.ndarray, lambda x: x[..., -1], batch)": "(3,) shape (4,)",
            "batch.update(image=batch['image'][-1], targets=[2.5])\nbatch": "original batch",
        },
        {
            "pytree.tree_map(lambda *xs: np.mean(xs, 0, dtype='f4'), *history)": RIGHT,
            "pytree.tree_map(lambda *xs: np.mean(xs), *history)": "a number an array",
            "history[1]": "other values",
        },
    ],
    "key-paths": [
        {
            f"{ROWS}.keys()": "values are right. Give a list",
            f"set({ROWS})": "values are right. Give a list",
            f"(name for name in {ROWS})": "values are right. Give a list",
            f"list({ROWS})[::-1]": "Give them in the tree's order",
            "list(named)": "length 5 fewer items",
        },
        {
            "{'scale': 1e-2, 'layers': [Linear(1e-3, 1e-3), Linear(1e-2, 1e-2)]}": RIGHT,
            "{'scale': 1e-2, 'layers': [(1e-3, 1e-3), (1e-2, 1e-2)]}": "Give a Linear",
            "{'layers': [Linear(1e-3, 1e-3), Linear(1e-2, 1e-2)]}": "['scale'] nothing a number",
            "pytree.tree_map(lambda _: 0.01, params)": "['layers'][0].weight 0.01 another value",
        },
        {
            f"import copy\nnew = copy.deepcopy(params)\nnew['layers'][1] = {HEAD}\nnew": RIGHT,
            f"params = pytree.tree_update(params, {{'layers.1': {HEAD}}})\nparams": RIGHT,
            f"params['layers'][1] = {HEAD}\nparams": "changed the original params",
            f"new = dict(params)\nnew['layers'][1] = {HEAD}\nnew": "changed the original params",
            "pytree.tree_update(params, {'layers.1.weight': np.ones((1, 8))})": "bias shape (2,)",
        },
    ],
    "specs": [
        {
            "pytree.tree_structure({'x': (0, 0)})": RIGHT,
            "pytree.tree_structure({'x': [0, 0]})": "another value",
            "{'x': (leaf, leaf)}": "a dict a TreeSpec",
        },
        {"3.0": RIGHT, "4": "another value", "{1, 2, 3}": "a set a number", "print(3)": "a print"},
        {
            "((np.True_, [True, True]), {'mask': False})": RIGHT,
            "pytree.tree_broadcast((1, 0), (args, kwargs))": "Give a bool at [0][0]",
            "(True, False)": "[0] a bool a tuple",
        },
    ],
    "custom-nodes": [
        {
            "'tokens.ids', 'tokens.mask'": "Give a list, not a tuple",
            f"{PROMPT}list(pytree.tree_to_dict(P(tokens, 0.7)))": "fewer items",
        },
        {
            "[f\"['layer_{n}']\" for n in (0, 1)]": RIGHT,
            "['.layer_0', '.layer_1']": "[0] '.layer_0' another value",
        },
    ],
    "training": [
        {
            SCALED.format("(g / 9).astype('f4')"): RIGHT,
            SCALED.format("g / np.linalg.norm(g)"): "other values",
            SCALED.format("np.divide(g, 9, out=g)"): "changed the original grads",
        },
        {
            "pytree.tree_map(lambda p, g: p - 0.1 * g, params, grads)": "['weight']",
            "pytree.tree_to_dict(params)": "['hidden'] nothing a dict",
            "for k in params: params[k]['bias'] -= 0.1 * grads[k]['bias']\nparams": "original",
        },
    ],
}


def test_every_page_with_exercises_has_answers_to_try():
    pages = (ROOT / "docs").glob("tutorials/*.md")
    assert {page.stem for page in pages if "[solution]" in page.read_text("utf-8")} == set(ANSWERS)


@pytest.mark.parametrize("name", ANSWERS)
def test_answers_are_judged_as_a_teacher_would(name, exercises, tmp_path):
    text = (ROOT / "docs" / "tutorials" / f"{name}.md").read_text("utf-8")
    cells = read_myst_markdown_notebook(text).cells
    if "edit_and_run: exercises" in text:
        cells = cells[next(n for n, cell in enumerate(cells) if "## Exercises" in cell.source) :]
    cells = [cell for cell in cells if cell.cell_type == "code"]
    places = [index for index, cell in enumerate(cells) if exercises.is_solution(cell)]
    shell = tmp_path / "shell.zip"
    exercises.pack_shell(shell)
    for place, answers in zip(places, ANSWERS[name], strict=True):
        above = [
            {"kind": "cell", "name": "Cell", "code": cell.source}
            for cell in cells[:place]
            if not exercises.is_solution(cell)
        ]
        solution = {"kind": "solution", "code": cells[place].source}
        expected, _ = exercises._run([*above, solution], shell)[-1]
        requests = []
        for code in answers:  # the cells above run again, as the last answer may have spoilt them
            requests += [
                *above,
                {"kind": "answer", "name": "A", "code": code, "expected": expected},
            ]
        results = exercises._run(requests, shell)[len(above) :: len(above) + 1]
        for (code, told), (state, output) in zip(answers.items(), results, strict=True):
            assert told in html.unescape(re.sub("(<[^>]+>)+", " ", output)), code
            assert state == ("right" if told == RIGHT else "almost" if "Give" in told else "wrong")
