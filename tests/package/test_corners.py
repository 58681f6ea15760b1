"""Corners in which a quick way through an engine could differ from the plain one."""

import collections
import dataclasses
import functools
import sys
import types

import pytest
from corpus import Layer, Pair, Point
from helpers import notes

import pytree


def same(x):
    return x


@pytest.mark.parametrize("name", ["values", "keys", "items", "__iter__", "__getitem__"])
def test_an_attribute_hides_no_method_of_an_ordered_dict(name):
    tree = collections.OrderedDict(a=1, b=2)
    setattr(tree, name, lambda *_: [7, 8])
    tree.move_to_end("a")
    assert pytree.tree_leaves(tree) == list(pytree.tree_iter(tree)) == [2, 1]
    assert list(pytree.tree_map(max, tree, tree).items()) == [("b", 2), ("a", 1)]


@pytest.mark.parametrize("others", [0, 40])
def test_a_map_rebuilds_a_class_that_is_unregistered_meanwhile(others):
    classes = [type("Brief", (Pair,), {}) for _ in range(1 + others)]
    tree = [cls(1, 2) for cls in classes] * 2

    def unregister(x):
        if pytree.is_registered(classes[0]):
            pytree.unregister_pytree_node(classes[0])
        return -x

    assert pytree.tree_map(unregister, tree) == [cls(-1, -2) for cls in classes] * 2


def test_a_map_rebuilds_a_class_as_it_took_it_apart():
    cls = type("Brief", (Pair,), {})

    def replace(x):
        pytree.unregister_pytree_node(cls)
        pytree.register_pytree_node(cls, lambda p: ([p.b, p.a], None), lambda c, _: cls(*c[::-1]))
        return x

    assert pytree.tree_map(replace, cls(1, 2)) == cls(1, 2)


@pytest.mark.parametrize("mask", [None, 2])
@pytest.mark.parametrize("tags", ["plain", frozenset("ab")])
@pytest.mark.parametrize(
    "walk", [pytree.tree_leaves, pytree.tree_flatten, pytree.tree_flatten_with_path]
)
def test_each_field_is_read_once(mask, tags, walk):
    reads = []

    @pytree.register_dataclass
    @dataclasses.dataclass
    class Watched:
        x: object
        mask: object
        tags: object = pytree.field(static=True)

        def __getattribute__(self, name):
            reads.append(name)
            return super().__getattribute__(name)

    walk([Watched(1, mask, tags), Watched(1, mask, tags)])
    assert [name for name in reads if name != "__class__"] == ["x", "mask", "tags"] * 2


def test_instances_with_different_fields_of_none():
    class Keywords:
        def __init__(self, **fields):
            vars(self).update(fields)

    pytree.register_dataclass(Keywords, field_names=["a", "b", "c"])
    rows = [(None, 2, 3), (1, None, 3), (1, None, 3), (1, 2, 3), (None, None, None)]
    tree = [Keywords(a=a, b=b, c=c) for a, b, c in rows]
    paths = pytree.tree_map_with_path(lambda path, _: pytree.keystr(path), tree)
    assert [list(vars(obj).items()) for obj in (paths[0], *paths[2:])] == [
        [("b", "[0].b"), ("c", "[0].c"), ("a", None)],
        [("a", "[2].a"), ("c", "[2].c"), ("b", None)],
        [("a", "[3].a"), ("b", "[3].b"), ("c", "[3].c")],
        [("a", None), ("b", None), ("c", None)],
    ]


def test_equal_contexts_are_not_taken_for_one_another():
    tree = [Layer(0, act=1), Layer(0, act=True), Pair(0, 0, 1), Pair(0, 0, True), {1: 0}, {True: 0}]
    layer, other_layer, pair, other_pair, *dicts = pytree.tree_map(same, tree)
    found = [layer.act, other_layer.act, pair.aux, other_pair.aux, *[next(iter(d)) for d in dicts]]
    assert [type(value) for value in found] == [int, bool] * 3


def test_a_namedtuple_class_that_is_changed_between_calls():
    cls = collections.namedtuple("Changed", "x y")
    tree = cls(1, 2)
    assert pytree.tree_map(same, tree) == (1, 2)
    cls.__new__ = lambda cls, x, y: tuple.__new__(cls, (x, 10 * y))
    assert pytree.tree_map(same, tree) == (1, 20)


def test_a_rebuilt_namedtuple_hashes_as_its_items_do():
    assert hash(pytree.tree_map(same, Point(1, 2))) == hash((1, 2))


def test_dicts_with_the_same_keys_share_nothing():
    names = [f"name{i}" for i in range(20)]
    orders = [names, names, names, [names[0], *names[-2:0:-1], names[-1]], names]
    for turn, order in enumerate(orders):
        rebuilt = pytree.tree_map(same, dict.fromkeys(order, turn))
        assert list(rebuilt.items()) == [(name, turn) for name in order]
        rebuilt["extra"] = rebuilt.pop(order[3])


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([0, 0], (0, 0)),
        ([0, []], [[], 0]),
        ([0, [0]], [[0], 0]),
        ([0], [0, []]),
        ({"a": 0}, {"b": 0}),
    ],
)
def test_specs_with_as_many_leaves_can_differ(left, right):
    assert pytree.tree_structure(left) != pytree.tree_structure(right)


class Fresh(Pair):
    """Its children are new objects of one type at each look."""

    def tree_flatten(self):
        return [[self.a], [self.b]], None


def fails_on_two(x):
    return x == 2 and 1 / 0


@pytest.mark.parametrize(
    "walk",
    [
        pytree.tree_leaves,
        pytree.tree_flatten_with_path,
        lambda tree, is_leaf: pytree.tree_map(same, tree, is_leaf=is_leaf),
        lambda tree, is_leaf: list(pytree.tree_iter(tree, is_leaf)),
    ],
)
@pytest.mark.parametrize(
    ("tree", "path"),
    [
        (Fresh(1, 2), "[1][0]"),
        ({"a": 0, "b": [0, Fresh(0, Fresh(2, 0)), 0]}, "['b'][1][1][0][0][0]"),
    ],
)
def test_a_fault_among_fresh_children_is_placed(walk, tree, path):
    with pytest.raises(ZeroDivisionError) as caught:
        walk(tree, fails_on_two)
    assert notes(caught.value).endswith(f" at {path}")


def test_a_fault_is_placed_after_leaves_and_at_the_second_sight_of_an_object():
    class Tiring(Pair):
        def tree_flatten(self):
            self.aux.pop()
            return [], None

    node = Tiring(0, 0, ["once"])
    with pytest.raises(IndexError) as caught:
        pytree.tree_flatten([0, [0, 0, node, 0, node, 0]])
    assert notes(caught.value) == "while flattening the value at [1][4]"


def test_a_cycle_through_fresh_children_is_placed():
    tree = Fresh(0, 0)
    tree.b = tree
    with pytest.raises(RecursionError, match=r"at \[1\]\[0\] is the one at the root"):
        pytree.tree_leaves(tree)


@pytest.mark.parametrize("use", [same, iter, lambda items: items.append(0), list.clear])
def test_an_unflatten_function_may_keep_or_change_its_list(use):
    cls, kept = type("Keeper", (), {"__init__": lambda self, n: setattr(self, "n", n)}), []

    def unflatten(children, _):
        copy = children[:]
        kept.append(use(children))
        return copy

    pytree.register_pytree_node(cls, lambda obj: (range(10 * obj.n, 11 * obj.n), None), unflatten)
    sizes = [2, 2, 3, 0, 0, 3, 3]
    expected = [[leaf + n for leaf in range(10 * size, 11 * size)] for n, size in enumerate(sizes)]
    spec = pytree.tree_structure([cls(size) for size in sizes])
    assert spec.unflatten(pytree.tree_leaves(expected)) == expected
    if use in (same, iter):
        assert [list(children) for children in kept] == expected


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


def test_maps_inside_maps():
    def nested(depth):
        return pytree.tree_map(lambda x: nested(depth - 1) if x else x, {"a": [0], "b": depth})

    expected = {"a": [0], "b": 0}
    for depth in range(1, 12):
        expected = {"a": [0], "b": expected}
        assert nested(depth) == expected


def test_a_class_that_the_registry_fails_on_is_placed():
    class Unhashable(type):
        __hash__ = None

    with pytest.raises(TypeError, match="hash") as caught:
        pytree.tree_leaves({"a": [1, 2, Unhashable("Odd", (), {})(), 3]})
    assert notes(caught.value) == "while flattening the value at ['a'][2]"


@pytest.mark.parametrize("module", ["shapes", "namedtuple_utils"])
@pytest.mark.parametrize("decorate", [same, functools.wraps(Point.__new__)])
def test_a_namedtuple_s_own_constructor_runs_whatever_its_names(module, decorate):
    home = types.ModuleType(module)
    home._tuple_new = tuple.__new__
    new = eval("lambda cls, x, y: _tuple_new(cls, (x, 10 * y))", vars(home))
    cls = type("Scaled", (Point,), {"__new__": decorate(new)})
    assert pytree.tree_map(same, cls(1, 2)) == (1, 200)


def test_a_huge_number_that_was_a_key_is_not_kept():
    key = int.from_bytes(b"\xff" * 10_000)
    before = sys.getrefcount(key)
    pytree.tree_map_with_path(lambda _, x: x, dict.fromkeys([key, *"abcdef"], 0))
    assert sys.getrefcount(key) == before
