"""tree_diagram."""

import collections
import re

from corpus import HOSTILE, Box, Pair, trees
from helpers import nested
from hypothesis import given

import pytree


def test_a_terminal_gets_a_tree_of_text():
    tree = {"layers": [{"w": 1.5}, ()], 7: None, "steps": list(range(10))}
    diagram = pytree.tree_diagram(tree)
    assert repr(diagram) == str(diagram)
    assert str(diagram).splitlines() == [
        "dict",
        "|-- layers: list",
        "|   |-- 0: dict",
        "|   |   `-- w: 1.5",
        "|   `-- 1: tuple",
        "|-- 7: None",
        "`-- steps: list",
        *[f"    |-- {number}: {number}" for number in range(8)],
        "    `-- ... 2 more",
    ]
    assert str(pytree.tree_diagram(pytree.tree_structure([0]))) == "list\n`-- 0: *"
    assert str(pytree.tree_diagram(3)) == "3"


def test_a_notebook_gets_a_flowchart():
    diagram = pytree.tree_diagram({"step": 100, "at": [0]})
    assert diagram.to_mermaid().splitlines() == [
        "flowchart LR",
        '  n0["dict"]',
        '  n1(["100"])',
        '  n2["list"]',
        '  n3(("0"))',
        '  n0 -->|"step"| n1',
        '  n0 -->|"at"| n2',
        '  n2 -->|"0"| n3',
    ]
    assert diagram._repr_markdown_() == f"```mermaid\n{diagram.to_mermaid()}\n```"


def test_a_large_diagram_stays_drawable():
    tree = nested(6, lambda x: {"é" * 99 + str(i): x for i in range(30)})
    source = pytree.tree_diagram(tree).to_mermaid()
    assert source.count("->") < 80 and len(source) < 50_000 and "22 more" in source


def test_a_deep_tree_is_cut():
    lines = str(pytree.tree_diagram(nested(5_000))).splitlines()
    assert len(lines) == 60 and lines[-1].endswith("list of 1 ...")


@given(trees)
def test_the_text_has_a_line_for_each_box(tree):
    for shown in (tree, pytree.tree_structure(tree)):
        diagram = pytree.tree_diagram(shown)
        boxes = re.findall(r"^  n\d+[\[(]", diagram.to_mermaid(), re.MULTILINE)
        assert len(boxes) == len(str(diagram).splitlines()) > 0


def test_no_constructor_runs():
    class Strict(Pair):
        @classmethod
        def tree_unflatten(cls, aux, children):
            raise AssertionError

    tree = Strict(1, 2)
    spec = pytree.tree_structure(tree)
    for shown in (tree, spec):
        assert "Strict" in str(pytree.tree_diagram(shown))


def test_a_cycle_is_marked_beside_broken_reprs():
    class Broken:
        def __repr__(self):
            raise OSError

    tree = [Broken(), 10**5000]
    tree.append(tree)
    assert "cycle" in str(pytree.tree_diagram(tree))


def test_keys_and_values_stay_text():
    tree = {HOSTILE: Box([HOSTILE], None)}
    labels = re.findall('"(.*?)"', pytree.tree_diagram(tree).to_mermaid())
    assert all(re.fullmatch(r"([A-Za-z0-9 ]|#\d+;)+", label) for label in labels)
    decoded = [re.sub(r"#(\d+);", lambda m: chr(int(m[1])), label) for label in labels]
    assert repr(HOSTILE) in decoded


def test_what_is_not_registered_is_drawn_in_angle_brackets():
    tree = [collections.UserDict(a=[1])]
    assert str(pytree.tree_diagram(tree)).splitlines() == [
        "list",
        "`-- 0: <UserDict>",
        "    `-- a: list",
        "        `-- 0: 1",
    ]
