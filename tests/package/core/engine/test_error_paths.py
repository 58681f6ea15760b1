"""An engine finds the path of an error, even among children that are made anew."""

import pytest
from corpus import Pair, same
from helpers import notes

import pytree


class Fresh(Pair):
    """Its children are new objects of one type at each look."""

    def tree_flatten(self):
        return [[self.a], [self.b]], None


def fails_on_two(x):
    return x == 2 and 1 / 0


@pytest.mark.parametrize(
    "walk",
    [
        pytree.tree_leaves,
        pytree.tree_flatten_with_path,
        lambda tree, is_leaf: pytree.tree_map(same, tree, is_leaf=is_leaf),
        lambda tree, is_leaf: list(pytree.tree_iter(tree, is_leaf)),
    ],
)
@pytest.mark.parametrize(
    ("tree", "path"),
    [
        (Fresh(1, 2), "[1][0]"),
        ({"a": 0, "b": [0, Fresh(0, Fresh(2, 0)), 0]}, "['b'][1][1][0][0][0]"),
    ],
)
def test_a_fault_among_fresh_children_is_placed(walk, tree, path):
    with pytest.raises(ZeroDivisionError) as caught:
        walk(tree, fails_on_two)
    assert notes(caught.value).endswith(f" at {path}")


def test_a_fault_is_placed_after_leaves_and_at_the_second_sight_of_an_object():
    class Tiring(Pair):
        def tree_flatten(self):
            self.aux.pop()
            return [], None

    node = Tiring(0, 0, ["once"])
    with pytest.raises(IndexError) as caught:
        pytree.tree_flatten([0, [0, 0, node, 0, node, 0]])
    assert notes(caught.value) == "while flattening the value at [1][4]"


def test_a_cycle_through_fresh_children_is_placed():
    tree = Fresh(0, 0)
    tree.b = tree
    with pytest.raises(RecursionError, match=r"at \[1\]\[0\] is the one at the root"):
        pytree.tree_leaves(tree)


def test_a_class_that_the_registry_fails_on_is_placed():
    class Unhashable(type):
        __hash__ = None

    with pytest.raises(TypeError, match="hash") as caught:
        pytree.tree_leaves({"a": [1, 2, Unhashable("Odd", (), {})(), 3]})
    assert notes(caught.value) == "while flattening the value at ['a'][2]"
