"""Flattening, mapping and paths."""

import collections
import itertools
import operator

import pytest
from corpus import Batch, Box, Config, Layer, Pair, Point, assert_same, trees
from helpers import notes
from hypothesis import given

import pytree


@given(trees)
def test_unflatten_inverts_flatten(tree):
    leaves, spec = pytree.tree_flatten(tree)
    assert_same(pytree.tree_unflatten(leaves, spec), tree)
    assert_same(pytree.tree_map(lambda x, _: x, tree, tree), tree)
    assert leaves == pytree.tree_leaves(tree) == list(pytree.tree_iter(tree))
    assert leaves == spec.flatten_up_to(tree)


@given(trees)
def test_paths_lead_to_their_leaves(tree):
    pairs, spec = pytree.tree_flatten_with_path(tree)
    assert spec == pytree.tree_structure(tree)
    assert all(pytree.key_get(tree, path) is leaf for path, leaf in pairs)
    seen = []
    pytree.tree_map_with_path(lambda *pair: seen.append(pair), tree)
    assert seen == pairs


def test_subclasses_are_leaves_and_constants_give_none():
    class Mine(dict):
        pass

    others = [Mine(a=1), collections.Counter("a"), collections.UserList([1]), {1}, range(2), Point]
    assert pytree.tree_leaves([*others, Config(1), (), None]) == [*others, None]


def test_an_ordered_dict_keeps_its_own_order():
    tree = collections.OrderedDict(a=1, b=2, c=3)
    tree.move_to_end("a")
    assert pytree.tree_leaves(tree) == [2, 3, 1]
    assert pytree.tree_map(operator.sub, {"a": 1, "b": 2, "c": 3}, tree) == dict.fromkeys("abc", 0)


def test_keys_that_are_equal_keep_their_types():
    tree = [{1: 0}, {True: 0}, {1.0: 0}]
    paths = [path for path, _ in pytree.tree_leaves_with_path(tree)]
    assert [type(path[1].key) for path in paths] == [int, bool, float]
    assert repr(pytree.tree_map(abs, tree)) == repr(tree)


def test_wide_trees_of_many_classes():
    classes = [collections.namedtuple(f"T{i}", "a") for i in range(40)]
    leaves = [type(f"L{i}", (), {})() for i in range(40)] * 500
    tree = [classes[i % 40](leaf) for i, leaf in enumerate(leaves)]
    assert pytree.tree_leaves(tree) == leaves
    assert list(map(type, pytree.tree_map(id, tree))) == classes * 500
    assert pytree.keystr(pytree.tree_leaves_with_path(tree)[-1][0]) == "[19999].a"


def test_a_namedtuple_constructor_runs_even_if_added_later():
    Late = collections.namedtuple("Late", "x")
    tree = Late(1)
    assert pytree.tree_map(abs, tree) == (1,)
    Late.__new__ = lambda cls, x: tuple.__new__(cls, [x + 1])
    assert pytree.tree_map(abs, tree) == (2,)


def test_matching_never_fills_a_defaultdict():
    other = collections.defaultdict(int, b=1)
    with pytest.raises(ValueError, match="differ"):
        pytree.tree_map(operator.add, {"a": 1}, other)
    assert other == {"b": 1}


def test_nothing_is_mapped_before_every_tree_matches():
    seen = []
    with pytest.raises(ValueError, match=r"\[1\]"):
        pytree.tree_map_(lambda *row: seen.append(row), [1, [2]], [1, [2, 3]])
    assert seen == []


def test_tree_iter_is_lazy():
    seen = []
    assert next(pytree.tree_iter([1, [2]], seen.append)) == 1
    assert seen == [[1, [2]], 1]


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


@pytest.mark.parametrize("order", list(itertools.permutations("abc")))
@pytest.mark.parametrize("has_attribute", [False, True])
def test_an_ordered_dict_that_was_reordered(order, has_attribute):
    tree = collections.OrderedDict(a="a", b="b", c="c")
    if has_attribute:
        tree._metadata = {}
    for key in order:
        tree.move_to_end(key)
    leaves, spec = pytree.tree_flatten(tree)
    assert leaves == spec.context == pytree.tree_leaves(tree) == list(order)
    assert pytree.tree_map(max, tree, collections.OrderedDict(a="", b="", c="")) == tree


@pytest.mark.parametrize("leaves", [[], [0], [1], [0, 1], [1, 1, "text"], [0, ""]])
def test_all_and_any_answer_as_python_s_do(leaves):
    numbers, tree = [leaf for leaf in leaves if type(leaf) is int], {"k": leaves}
    assert (pytree.tree_all(bool, tree), pytree.tree_any(bool, tree)) == (all(leaves), any(leaves))
    assert pytree.tree_all_only(int, bool, tree) == all(numbers)
    assert pytree.tree_any_only(int, bool, tree) == any(numbers)
