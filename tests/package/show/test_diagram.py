"""tree_diagram."""

import re

from corpus import HOSTILE, Box, Pair, trees
from helpers import nested
from hypothesis import given

import pytree


def test_a_large_diagram_stays_drawable():
    source = str(
        pytree.tree_diagram(nested(6, lambda x: {"é" * 99 + str(i): x for i in range(30)}))
    )
    assert source.count("->") < 80 and len(source) < 50_000 and "22 more" in source


@given(trees)
def test_any_tree_and_its_spec_are_drawn(tree):
    for shown in (tree, pytree.tree_structure(tree)):
        assert str(pytree.tree_diagram(shown)).startswith("flowchart LR\n  n0")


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
    labels = re.findall('"(.*?)"', str(pytree.tree_diagram(tree)))
    assert all(re.fullmatch(r"([A-Za-z0-9 ]|#\d+;)+", label) for label in labels)
    decoded = [re.sub(r"#(\d+);", lambda m: chr(int(m[1])), label) for label in labels]
    assert repr(HOSTILE) in decoded
