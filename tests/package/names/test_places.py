"""A key path, its text and a dotted name all find the same subtree."""

import collections
import types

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


def test_a_name_leads_into_what_is_not_registered():
    class Row(list):
        pass

    tree = {"a": types.SimpleNamespace(b=collections.UserDict({"c.d": Row([7, 8])}))}
    path = (MappingKey("a"), pytree.GetAttrKey("b"), MappingKey("c.d"), SequenceKey(1))
    for name in ("a.b.c.d.1", "['a'].b['c.d'][1]", path):
        assert pytree.key_get(tree, name) == 8
    assert pytree.key_get(tree, "a.b.c") == {"d": [7, 8]}
    with pytest.raises(KeyError, match=r"Did you mean 'a\.b\.c\.d'"):
        pytree.key_get(tree, "a.b.c.e")


@pytest.mark.parametrize("cls", [dict, collections.UserDict])
@pytest.mark.parametrize("size", [0, 100])
def test_a_name_means_the_same_in_a_large_dict(cls, size):
    tree = cls(
        {"h.0.w": 1, "h": {"0.b": 2}, "['x']": 3, "x": 4}, **dict.fromkeys(map(str, range(size)))
    )
    assert pytree.key_get(tree, "h.0") == {"w": 1, "b": 2}
    assert pytree.key_get(tree, "['x']") == 3
    with pytest.raises(ValueError, match=r"names both \['h.0.w'\] and \['h'\]\['0.w'\]"):
        pytree.key_get(cls({**tree, "h.0.b": 5, "h": {"0.b.c": 1, "0.w": 2}}), "h.0")


@pytest.mark.parametrize("size", [0, 100])
def test_a_group_keeps_its_order_when_its_name_repeats_a_part(size):
    tree = {"a.a.z": 1, "a.b": 2, "a.a.c": 3} | dict.fromkeys(range(size))
    assert list(pytree.key_get(tree, "a.a").items()) == [("z", 1), ("c", 3)]
    assert list(pytree.key_get(tree, "a")) == ["a.z", "b", "a.c"]


def test_one_name_does_not_list_a_large_container():
    class Unlisted(list):
        def __iter__(self):
            raise AssertionError

    class Key:
        def __str__(self):
            raise AssertionError

        __repr__ = __str__

    tree = {Key(): 0 for _ in range(100)} | {"a.b": Unlisted(range(100))}
    for name in ("a.b.70", "['a.b'][70]", (MappingKey("a.b"), SequenceKey(70))):
        assert pytree.key_get(tree, name) == 70


def test_a_position_may_count_from_the_end():
    assert pytree.key_get([Pair(1, 2)], iter([SequenceKey(-1), SequenceKey(-1)])) == 2
    with pytest.raises(IndexError) as caught:
        pytree.key_get([Pair(1, 2)], (SequenceKey(0), SequenceKey(2), SequenceKey(0)))
    assert notes(caught.value).endswith(" at [0][2]")
