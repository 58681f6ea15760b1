"""An engine's caches never change a result."""

import collections

import pytest
from corpus import Layer, Pair, Point, same

import pytree


def test_equal_contexts_are_not_taken_for_one_another():
    tree = [Layer(0, act=1), Layer(0, act=True), Pair(0, 0, 1), Pair(0, 0, True), {1: 0}, {True: 0}]
    layer, other_layer, pair, other_pair, *dicts = pytree.tree_map(same, tree)
    found = [layer.act, other_layer.act, pair.aux, other_pair.aux, *[next(iter(d)) for d in dicts]]
    assert [type(value) for value in found] == [int, bool] * 3


def test_a_namedtuple_class_that_is_changed_between_calls():
    cls = collections.namedtuple("Changed", "x y")
    tree = cls(1, 2)
    assert pytree.tree_map(same, tree) == (1, 2)
    cls._fields = ("a", "b")
    assert pytree.tree_to_dict(tree) == {"a": 1, "b": 2}


def test_dicts_with_the_same_keys_share_nothing():
    names = [f"name{i}" for i in range(20)]
    orders = [names, names, names, [names[0], *names[-2:0:-1], names[-1]], names]
    for turn, order in enumerate(orders):
        rebuilt = pytree.tree_map(same, dict.fromkeys(order, turn))
        assert list(rebuilt.items()) == [(name, turn) for name in order]
        rebuilt["extra"] = rebuilt.pop(order[3])


def test_many_kinds_of_static_fields_in_one_tree():
    tree = [Layer(n, act=act) for n, act in enumerate([*range(9), 0, 1, True, 1.0, 8, (1,), 3] * 2)]
    rebuilt = pytree.tree_map(same, tree)
    assert [(x.w, repr(x.act)) for x in rebuilt] == [(x.w, repr(x.act)) for x in tree]


@pytest.mark.parametrize("size", [2, 7, 20, 100, 3000])
def test_dicts_whose_keys_differ_only_in_the_middle_or_in_type(size):
    keys = list(range(size))
    middles = [[*keys[:1], middle, *keys[2:]] for middle in (1, True, 1.0, "a", "b", "c", 1)]
    tree = [dict.fromkeys(own, 0) for own in middles]
    for _ in range(3):
        assert repr(pytree.tree_map(same, tree)) == repr(tree)
        paths = [path for path, _ in pytree.tree_leaves_with_path(tree)]
        assert [repr(key.key) for _, key in paths] == [repr(key) for own in middles for key in own]


def test_one_set_of_names_as_fields_and_as_keys():
    tree = [Point(1, 2), dict(zip(Point._fields, (3, 4), strict=True))]
    for _ in range(2):
        texts = [pytree.keystr(path) for path, _ in pytree.tree_leaves_with_path(tree)]
        assert texts == ["[0].x", "[0].y", "[1]['x']", "[1]['y']"]


def test_trees_that_outgrow_the_caches():
    numbers = list(range(140_000))
    dicts = [{f"{i}.{j}": f"{i}.{j}" for j in range(i % 8)} for i in range(12_000)]
    for _ in range(2):
        assert [key.idx for (key,), _ in pytree.tree_leaves_with_path(numbers)] == numbers
        assert pytree.tree_map_with_path(lambda path, _: path[-1].key, dicts) == dicts


def test_trees_of_one_size_do_not_get_each_other_s_paths():
    trees = [{"x": 0, "y": 0}, Point(0, 0), [0, 0], {0: 0, 1: 0}, {False: 0, True: 0}]
    expected = ["['x']['y']", ".x.y", "[0][1]", "[0][1]", "[False][True]"]
    for _ in range(2):
        pairs = [pytree.tree_leaves_with_path(tree) for tree in trees]
        assert [pytree.keystr(a + b) for (a, _), (b, _) in pairs] == expected
        assert pairs[2] != pairs[3]
