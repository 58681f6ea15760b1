"""Broadcasting and transposing."""

import numpy as np
import pytest
from corpus import assert_same, numbered, trees
from hypothesis import given

import pytree
from pytree import tree_structure


def is_tuple(x):
    return type(x) is tuple


@given(trees.map(numbered), trees.map(numbered))
def test_transposing_twice_changes_nothing(outer, inner):
    tree = pytree.tree_map(lambda a: pytree.tree_map(lambda b: 100 * a + b, inner), outer)
    specs = tree_structure(outer), tree_structure(inner)
    turned = pytree.tree_transpose(*specs, tree)
    assert turned == pytree.tree_map(lambda b: pytree.tree_map(lambda a: 100 * a + b, outer), inner)
    assert_same(pytree.tree_transpose(*specs[::-1], turned), tree)
    assert pytree.tree_broadcast(outer, tree) == pytree.tree_map(lambda x: x // 100, tree)


def test_a_prefix_dict_is_applied_by_key():
    tree = {"x": [1, 2], "w": 3}
    assert repr(pytree.tree_broadcast({"w": None, "x": 0}, tree)) == "{'x': [0, 0], 'w': None}"
    assert pytree._broadcast_to_and_flatten({"w": None, "x": 0}, tree_structure(tree)) == [
        0,
        0,
        None,
    ]
    assert pytree.tree_broadcast([(0, 1)], [[1, 2]], is_leaf=is_tuple) == [[(0, 1), (0, 1)]]
    with pytest.raises(ValueError, match=r"at \['w'\]:\n  the tree: a leaf\n  the prefix: list"):
        pytree.tree_broadcast({"w": [0], "x": 0}, tree)


def test_transpose_errors_have_the_whole_path():
    with pytest.raises(ValueError, match=r"at \[1\]\['x'\]"):
        pytree.tree_transpose(tree_structure([0, 0]), None, [{"x": [1]}, {"x": [1, 2]}])
    with pytest.raises(ValueError, match="inner_spec must be given"):
        pytree.tree_transpose(tree_structure([]), None, [])


def test_transpose_map():
    assert pytree.tree_transpose_map(lambda x: (x, -x), {"p": (1, 2)}) == (
        {"p": (1, 2)},
        {"p": (-1, -2)},
    )
    assert pytree.tree_transpose_map(divmod, [7, 9], [2, 4]) == ([3, 2], [1, 1])
    twice = pytree.tree_transpose_map(lambda x: (x, x), [(1, 2)], is_leaf=is_tuple)
    assert twice == ([(1, 2)], [(1, 2)])
    with pytest.raises(ValueError, match=r"(?s)this result: list of size 2.*at \['b'\]"):
        pytree.tree_transpose_map(lambda n: [0] * n, {"a": 1, "b": 2})
    with pytest.raises(ValueError, match="no leaves"):
        pytree.tree_transpose_map(abs, {})


def test_transpose_map_of_a_function_that_reuses_its_result():
    result = {}

    def signs(x):
        result.update(plus=x, minus=-x)
        return result

    assert pytree.tree_transpose_map(signs, [1, 2]) == {"plus": [1, 2], "minus": [-1, -2]}


def test_transposing_a_map_visits_tied_arrays_in_each_place():
    w = np.arange(2.0)
    low, high = pytree.tree_transpose_map(lambda x, y: (x[0] + y, x[1] + y), [w, w], [0, 10])
    assert (low, high) == ([0, 10], [1, 11])
