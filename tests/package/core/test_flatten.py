"""Flattening and unflattening."""

import collections
import itertools
import operator

import pytest
from corpus import Config, Point, assert_same, trees
from hypothesis import given

import pytree


@given(trees)
def test_unflatten_inverts_flatten(tree):
    leaves, spec = pytree.tree_flatten(tree)
    assert_same(pytree.tree_unflatten(leaves, spec), tree)
    assert_same(pytree.tree_map(lambda x, _: x, tree, tree), tree)
    assert leaves == pytree.tree_leaves(tree) == list(pytree.tree_iter(tree))
    assert leaves == spec.flatten_up_to(tree)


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


def test_tree_iter_is_lazy():
    seen = []
    assert next(pytree.tree_iter([1, [2]], seen.append)) == 1
    assert seen == [[1, [2]], 1]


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


@pytest.mark.parametrize("name", ["values", "keys", "items", "__iter__", "__getitem__"])
def test_an_attribute_hides_no_method_of_an_ordered_dict(name):
    tree = collections.OrderedDict(a=1, b=2)
    setattr(tree, name, lambda *_: [7, 8])
    tree.move_to_end("a")
    assert pytree.tree_leaves(tree) == list(pytree.tree_iter(tree)) == [2, 1]
    assert list(collections.OrderedDict.items(pytree.tree_map(max, tree, tree))) == [
        ("b", 2),
        ("a", 1),
    ]
