"""tree_update."""

import collections
import dataclasses
import types

import numpy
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
    with pytest.raises(ValueError, match="overlap"):
        pytree.tree_update(tree, {"layers.0": 0, "['layers'][0]": 1})


@dataclasses.dataclass(frozen=True)
class Run:
    options: object
    notes: object


def test_an_unregistered_object_is_copied_only_if_an_update_lies_inside():
    run = Run(collections.UserDict(rates=[1, 2]), types.SimpleNamespace(text="a"))
    tree = {"run": run, "other": Run(1, 2)}
    new = pytree.tree_update(tree, {"run.options.rates.1": 5})
    assert new["run"] == Run(collections.UserDict(rates=[1, 5]), run.notes)
    assert type(new["run"].options) is collections.UserDict and run.options == {"rates": [1, 2]}
    assert new["other"] is tree["other"] and new["run"].notes is run.notes
    with pytest.raises(KeyError, match="nothing at"):
        pytree.tree_update(tree, {"run.notes": 0}, is_leaf=lambda x: x is run)


def test_an_object_that_cannot_be_copied_is_refused_with_its_path(tmp_path):
    numpy.savez(tmp_path / "a.npz", w=numpy.ones(2))
    with numpy.load(tmp_path / "a.npz") as arrays:
        tree = {"file": arrays, "n": 1}
        assert pytree.tree_update(tree, {"n": 2})["file"] is arrays
        with pytest.raises(TypeError, match=r"At \['file'\]: .*dict"):
            pytree.tree_update(tree, {"file.w": 0})
