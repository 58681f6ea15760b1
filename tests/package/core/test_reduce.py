"""Reducing a tree to one value."""

import operator

import pytest
from corpus import Box, Layer

import pytree


def test_reduce():
    tree = [Layer("a", "b"), Box(["c"], None)]
    assert pytree.tree_reduce(operator.add, tree) == "abc"
    assert pytree.tree_reduce(operator.add, [], None) is None
    assert pytree.tree_reduce(operator.add, [(1,), (2,)], is_leaf=lambda x: type(x) is tuple) == (
        1,
        2,
    )
    with pytest.raises(TypeError, match="initial"):
        pytree.tree_reduce(max, [])


@pytest.mark.parametrize("leaves", [[], [0], [1], [0, 1], [1, 1, "text"], [0, ""]])
def test_all_and_any_answer_as_python_s_do(leaves):
    numbers, tree = [leaf for leaf in leaves if type(leaf) is int], {"k": leaves}
    assert (pytree.tree_all(bool, tree), pytree.tree_any(bool, tree)) == (all(leaves), any(leaves))
    assert pytree.tree_all_only(int, bool, tree) == all(numbers)
    assert pytree.tree_any_only(int, bool, tree) == any(numbers)
