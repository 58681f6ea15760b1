"""Key paths."""

import pytest
from corpus import Batch, Layer, Pair, trees
from helpers import notes
from hypothesis import given

import pytree
from pytree import MappingKey


@given(trees)
def test_paths_lead_to_their_leaves(tree):
    pairs, spec = pytree.tree_flatten_with_path(tree)
    assert spec == pytree.tree_structure(tree)
    assert all(pytree.key_get(tree, path) is leaf for path, leaf in pairs)
    seen = []
    pytree.tree_map_with_path(lambda *pair: seen.append(pair), tree)
    assert seen == pairs


def test_nodes_without_keys_get_positions():
    class Samples(Pair):
        def __getitem__(self, index):
            return "a sample, not a child"

    tree = Samples(1, [2])
    pairs = pytree.tree_leaves_with_path(tree)
    assert [pytree.keystr(path) for path, _ in pairs] == ["[0]", "[1][0]"]
    assert [pytree.key_get(tree, path) for path, _ in pairs] == [1, 2]


def test_keystr_options():
    [(path, _)] = pytree.tree_leaves_with_path({"a": [Batch(1)]})
    assert pytree.keystr(path) == "['a'][0].x"
    assert pytree.keystr(path, simple=True, separator="/") == "a/0/x"


def test_key_get_says_which_step_failed():
    with pytest.raises(KeyError) as caught:
        pytree.key_get([{"a": 1}], (pytree.SequenceKey(0), pytree.MappingKey("b")))
    assert "[0]['b']" in notes(caught.value)


@given(trees)
def test_is_leaf_can_take_the_path(tree):
    asked = []
    expected = pytree.tree_flatten_with_path(tree)
    found = pytree.tree_flatten_with_path(tree, lambda *pair: asked.append(pair), True)
    assert found == expected and [p for p in asked if pytree.tree_is_leaf(p[1])] == expected[0]


def test_stopping_by_path():
    tree = {"a": [1, Layer(2)], "b": [3]}
    options = {"is_leaf": lambda path, _: path == (MappingKey("b"),), "is_leaf_takes_path": True}
    assert [leaf for _, leaf in pytree.tree_leaves_with_path(tree, **options)] == [1, 2, None, [3]]
    assert pytree.tree_map_with_path(lambda _, x, y: x == y, tree, tree, **options)["b"] is True
