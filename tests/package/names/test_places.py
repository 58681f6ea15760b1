"""A key path, its text and a dotted name all find the same subtree."""

import collections

import pytest
from corpus import Batch, Box, Pair, Point, trees
from helpers import again, notes
from hypothesis import given

import pytree
from pytree import MappingKey, SequenceKey

STATE = {"h.0.w": 1, "h.0.b": 2, "h.1.w": 3, "head.w": 4}


@given(trees)
def test_three_ways_to_name_a_place(tree):
    for path, leaf in pytree.tree_leaves_with_path(tree):
        for name in (path, pytree.keystr(path), pytree.keystr(path, simple=True, separator=".")):
            assert pytree.key_get(tree, name) is leaf
            assert pytree.key_get(pytree.tree_update(tree, {name: "new"}), path) == "new"


@pytest.mark.parametrize(
    "name", ["m.0.h.0", "['m'][0]['h.0']", (MappingKey("m"), SequenceKey(0), MappingKey("h.0"))]
)
def test_the_dots_of_a_flat_dict_are_structure(name, file):
    tree = {"m": [STATE]}
    assert pytree.key_get(tree, name) == again(tree, file, at=name) == {"w": 1, "b": 2}
    assert pytree.load_lazy(file, at=name) == {"w": 1, "b": 2}
    new = pytree.tree_update(tree, {name: {"b": 8, "w": 7}})
    assert new == {"m": [{**STATE, "h.0.w": 7, "h.0.b": 8}]}
    with pytest.raises(ValueError, match=r"\['w', 'b'\], but has \['w'\]"):
        pytree.tree_update(tree, {name: {"w": 7}})


def test_the_path_in_an_error_finds_the_leaf():
    tree = {"a.b": [Batch(Box([Pair(0, Point(0, "text"))], None))]}
    with pytest.raises(TypeError) as caught:
        pytree.tree_map(abs, tree)
    assert pytree.key_get(tree, notes(caught.value).rpartition(" at ")[2]) == "text"
    with pytest.raises(KeyError, match=r"nothing at 'haed'.*'head'"):
        pytree.key_get(STATE, "haed")


def test_an_update_keeps_the_attributes_of_a_state_dict():
    state = collections.OrderedDict(STATE)
    state._metadata = {"": {"version": 2}}
    assert pytree.tree_update([state], {"0.head.w": 0})[0]._metadata == state._metadata
