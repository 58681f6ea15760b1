"""tree_update."""

import pytest
from corpus import Batch, Layer, Point, assert_same, numbered, trees
from hypothesis import assume, given

import pytree
from pytree import MappingKey, SequenceKey, tree_structure


@given(trees)
def test_updating_with_every_leaf_restores_the_tree(tree):
    assume(tree_structure(tree).num_leaves)
    assert_same(pytree.tree_update(numbered(tree), pytree.tree_to_dict(tree)), tree)
    assert_same(pytree.tree_update(numbered(tree), dict(pytree.tree_leaves_with_path(tree))), tree)


def test_update_replaces_subtrees_and_leaves_the_original():
    tree = {"m": {"0.w": 1}, "l": [Layer(Point(1, 2)), Batch(3)]}
    new = pytree.tree_update(tree, {"m.0.w": [5], "l.0.w": 6, (MappingKey("l"), SequenceKey(1)): 7})
    assert new == {"m": {"0.w": [5]}, "l": [Layer(6), 7]}
    assert tree == {"m": {"0.w": 1}, "l": [Layer(Point(1, 2)), Batch(3)]}


def test_update_errors():
    tree = {"layers": [{"weight": 1}]}
    with pytest.raises(KeyError, match=r"Did you mean 'layers.0.weight'"):
        pytree.tree_update(tree, {"layers.0.wieght": 0})
    with pytest.raises(KeyError, match="is not a key"):
        pytree.tree_update(tree, {("layers", 0): 0})
    with pytest.raises(ValueError, match="overlap"):
        pytree.tree_update(tree, {"layers.0.weight": 0, "layers": 0})
    with pytest.raises(KeyError, match="nothing at"):
        pytree.tree_update(tree, {"layers.0": 0}, is_leaf=lambda x: type(x) is list)
