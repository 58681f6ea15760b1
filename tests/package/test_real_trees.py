"""Classes of other people, ties, patterns and names, with no framework."""

import argparse
import collections
import copy
import dataclasses
import enum
import functools
import pickle
import time
import types

import numpy as np
import pytest
from corpus import Batch, Box, Layer, Pair, Point, trees
from helpers import again, notes
from hypothesis import given

import pytree
from pytree import MappingKey, SequenceKey


class Guarded:
    """Its constructor and its setters may run only while a test is making one."""

    __slots__ = ()
    is_open = True

    def __new__(cls, *arguments, **keywords):
        assert Guarded.is_open
        return super().__new__(cls, *(arguments if issubclass(cls, tuple) else ()))

    def __setattr__(self, name, value):
        assert Guarded.is_open
        super().__setattr__(name, value)


def sub(base):
    return type(f"My{base.__name__}", (Guarded, base), {})


class OwnDict(dict):
    def __init__(self, items):
        super().__init__(items)
        self.__dict__ = self


class Mirror(dict):
    def __init__(self, items):
        super().__init__(items)
        vars(self).update(items)


class Wrapper(collections.abc.Mapping):
    __slots__ = ("_items", "tag")

    def __init__(self, items):
        self._items = dict(items)

    def __getitem__(self, key):
        return self._items[key]

    def __iter__(self):
        return iter(self._items)

    def __len__(self):
        return len(self._items)


class Slots:
    __slots__ = ("__weakref__", "a", "b", "unset")

    def __init__(self, a, b):
        self.a, self.b = a, b


@dataclasses.dataclass(frozen=True)
class Checked:
    a: np.ndarray
    b: int

    def __post_init__(self):
        assert Guarded.is_open


MAPPINGS = [sub(b) for b in (dict, collections.OrderedDict, collections.UserDict)]
MAPPINGS += [sub(collections.Counter), Mirror, Wrapper]
SEQUENCES = [sub(base) for base in (list, tuple, collections.deque, collections.UserList)]
RECORDS = [sub(argparse.Namespace), type("Space", (types.SimpleNamespace,), {}), Slots, Checked]
for cls in (*MAPPINGS, *SEQUENCES, *RECORDS, OwnDict):
    assert pytree.register_container(cls) is cls


def make(cls, scale=1, tag="first"):
    Guarded.is_open = True
    items = {"a": scale * np.ones(2), "b": scale * 3}
    obj = cls(**items) if cls in RECORDS else cls(items if cls in MAPPINGS else [*items.values()])
    if cls not in RECORDS:
        obj.tag = tag
    Guarded.is_open = False
    return obj


@pytest.mark.parametrize("cls", MAPPINGS + SEQUENCES + RECORDS)
def test_a_registered_container_is_like_any_other(cls, file):
    obj = make(cls)
    total = pytree.tree_map(np.add, obj, make(cls, 2, "second"))
    assert type(total) is cls and getattr(total, "tag", "first") == "first"
    names = ["0", "1"] if cls in SEQUENCES else ["a", "b"]
    assert list(pytree.tree_to_dict(total)) == names
    assert [pytree.key_get(total, name).sum() for name in names] == [6, 9]
    assert all(pytree.key_get(obj, p) is leaf for p, leaf in pytree.tree_leaves_with_path(obj))
    assert pytree.tree_pformat(obj).startswith(cls.__name__) and "f64[2]" in pytree.tree_pformat(
        obj
    )
    loaded = again(obj, file)
    assert type(loaded) is cls and not pytree.tree_diff(loaded, obj)
    assert len(pytree.tree_diff(obj, make(cls, 2, "second"))) == 2 + (cls not in RECORDS)
    spec, other = pytree.tree_structure(obj), pytree.tree_structure(make(cls, 2, "second"))
    assert (spec, hash(spec)) == (other, hash(other))
    for twin in (
        pytree.treespec_loads(pytree.treespec_dumps(spec)),
        pytree.TreeSpec(spec.type, spec.context, spec.children()),
        copy.deepcopy(spec),
    ):
        assert twin == spec and not pytree.tree_diff(twin.unflatten(pytree.tree_leaves(obj)), obj)


@pytest.mark.parametrize("cls", [Wrapper, argparse.Namespace])
def test_containers_match_by_key(cls):
    build = Wrapper if cls is Wrapper else lambda items: RECORDS[1](**items)
    total = pytree.tree_map(max, build({"a": 1, "b": 4}), build({"b": 2, "a": 3}))
    assert pytree.tree_to_dict(total) == {"a": 3, "b": 4}
    with pytest.raises(ValueError, match=r"with 'a', which the other lacks"):
        pytree.tree_map(max, build({"a": 1}), build({"b": 1}))


def test_items_that_are_attributes_too_stay_so():
    for cls in (OwnDict, Mirror):
        doubled = pytree.tree_map(lambda x: 2 * x, cls({"a": 1.5}))
        assert doubled.a == doubled["a"] == 3
    assert pickle.loads(pickle.dumps(pytree.tree_structure(Mirror({"a": 1})))).unflatten([2]).a == 2


def test_state_that_is_neither_item_nor_attribute():
    Default = pytree.register_container(type("Default", (collections.defaultdict,), {}))
    Window = pytree.register_container(type("Window", (collections.deque,), {}))
    Chain = pytree.register_container(type("Chain", (collections.ChainMap,), {}))
    a, b, c = pytree.tree_map(abs, [Default(list, x=-1), Window([-1], 2), Chain({1: -1}, {2: -2})])
    assert (a, a["new"], b.maxlen, dict(c)) == ({"x": 1, "new": []}, [], 2, {1: 1, 2: 2})


@pytest.mark.parametrize(
    "cls",
    [
        *(set, type("Text", (str,), {}), np.ndarray, functools.partial, types.MappingProxyType),
        *(time.struct_time, enum.Enum("Mode", "A"), types.GeneratorType, object),
    ],
)
def test_a_class_whose_state_cannot_be_reached(cls):
    with pytest.raises(TypeError, match=rf"register_pytree_node\({cls.__name__}, "):
        pytree.register_container(cls)
    assert not pytree.is_registered(cls)


def test_registering_twice():
    assert pytree.register_container(Slots) is Slots
    with pytest.raises(ValueError, match="already registered"):
        pytree.register_container(Layer)


def test_keep_ties():
    def average(mean, value):
        mean += 0.1 * (value - mean)

    w, new = np.zeros(2), np.ones(2)
    tree = {"embed": w, "head": w[:], "other": np.zeros(2), "n": [1, 1]}
    calls = []
    result = pytree.tree_map(lambda x: calls.append(x) or x + 1, tree, keep_ties=True)
    assert result["embed"] is result["head"] is not result["other"] and len(calls) == 4
    pytree.tree_map_(average, [w, w[:]], [new, new[:]], keep_ties=True)
    assert w.tolist() == [0.1, 0.1]
    pytree.tree_map_only_(np.ndarray, lambda x: x.__iadd__(1), tree, keep_ties=True)
    assert w.tolist() == [1.1, 1.1]
    half = pytree.tree_map_only(np.ndarray, np.float16, tree, keep_ties=True)
    assert half["embed"] is half["head"] and half["n"] == [1, 1]
    assert pytree.tree_map(lambda x: x, tree, keep_ties=True)["head"] is tree["head"]


def test_arrays_that_are_not_tied_and_arguments_that_differ():
    w = np.eye(2)
    views = [w, w.T, w[0], w[1], w.view("i8")]
    assert len({id(x) for x in pytree.tree_map(np.copy, views, keep_ties=True)}) == 5
    scaled = pytree.tree_map(np.multiply, [w, w, w], [2, 3, 2], keep_ties=True)
    assert [x[0, 0] for x in scaled] == [2, 3, 2] and scaled[0] is scaled[2]


def test_map_only_over_several_trees():
    add = pytree.map_only(float)(lambda x, y: x + y)
    assert pytree.tree_map(add, [1.0, 1], [2, 2.0]) == [3.0, 1]
    for function in (pytree.tree_map_only, pytree.tree_map_only_):
        with pytest.raises(TypeError, match=r"is_leaf must be callable.*map_only\(kind\)"):
            function(float, max, {"a": 1.0}, {"a": 2.0})


STATE = {"h.0.w": 1, "h.0.b": 2, "h.1.w": 3, "head.w": 4}


def test_patterns():
    assert pytree.tree_to_dict(STATE, include="h.*", exclude=["*.b", "x"]) == {
        "h.0.w": 1,
        "h.1.w": 3,
    }
    assert list(pytree.tree_to_dict(STATE, include=iter(["head*", "*.b"]))) == ["h.0.b", "head.w"]
    assert pytree.tree_to_dict(STATE, exclude="*") == {}
    with pytest.raises(KeyError, match=r"'haed.w'.*Did you mean 'head.w'"):
        pytree.tree_to_dict(STATE, include=["*.b", "haed.w"])
    with pytest.raises(KeyError, match=r"whole name, as '\*head\*' would"):
        pytree.tree_to_dict(STATE, include="head")


def test_nesting_a_flat_dict():
    tree = pytree.tree_from_dict(STATE)
    assert tree == {"h": {"0": {"w": 1, "b": 2}, "1": {"w": 3}}, "head": {"w": 4}}
    assert list(pytree.tree_to_dict(tree).items()) == list(STATE.items())
    for flat in ({"a": {}, "a.b": 1}, {"a.b": 1, "a": 2}):
        with pytest.raises(ValueError, match=r"'a' and 'a.b'|'a.b' and 'a'"):
            pytree.tree_from_dict(flat)
    with pytest.raises(TypeError, match="one key is 1"):
        pytree.tree_from_dict({1: 2})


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
