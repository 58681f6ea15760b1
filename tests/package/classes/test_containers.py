"""register_container, on mappings, sequences and records."""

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
from corpus import Layer
from helpers import again

import pytree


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
