"""A rebuilt object has the original's attributes, and none of its bookkeeping."""

import collections
import copy
import dataclasses
import functools
import pickle
import typing
import weakref

import numpy as np
import pytest
import sortedcontainers
from corpus import Items, Layer, same
from helpers import ROOT, nested

import pytree
from pytree._core import references


class Model:
    def __init__(self, w):
        self.w = w

    def forward(self):
        return self.w


class Record(Model):
    pass


class Table(Model, dict):
    pass


@dataclasses.dataclass
class Fields(Model):
    w: object


CLASSES = [pytree.register_container(Record), pytree.register_container(Table)]
CLASSES.append(pytree.dataclass(Fields))

REBOUND = {
    "method": (lambda obj: obj.forward, lambda run: run()),
    "methods": (lambda obj: {"a": obj.forward}, lambda run: run["a"]()),
    "weak": (weakref.ref, lambda run: run().w),
}
ENTANGLED = {
    "closure": lambda obj: lambda: obj.w,
    "closure over a child": lambda obj: lambda w=obj.w: w,
    "one in a list": lambda obj: [1, {"f": lambda w=obj.w: w}],
    "lru_cache": lambda obj: functools.lru_cache(obj.forward),
    "partial": lambda obj: functools.partial(Model.forward, obj),
    "proxy": weakref.proxy,
    "weak method": lambda obj: weakref.WeakMethod(obj.forward),
    "helper": Model,
    "far down": lambda obj: nested(20, lambda x: [Model({"k": (x,)})], lambda: obj.w),
    "in a set": lambda obj: {lambda: obj.w},
    "generator": lambda obj: (lambda owner: (yield owner.w))(obj),
    "beside an array": lambda obj: [np.ones(1), obj.forward],
}


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize(("make", "use"), REBOUND.values(), ids=REBOUND)
def test_a_reference_to_the_object_is_one_to_the_copy(cls, make, use):
    obj = cls(np.ones(1))
    obj.run = make(obj)
    new = pytree.tree_map(np.negative, obj)
    assert (use(new.run), use(obj.run)) == (-1, 1)


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("make", ENTANGLED.values(), ids=ENTANGLED)
def test_what_cannot_be_copied_is_refused(cls, make):
    obj = cls(np.ones(1))
    obj.run = make(obj)
    with pytest.raises(TypeError, match=r"At \['m'\]: .* 'run' leads back.*register_pytree_node"):
        pytree.tree_map(same, {"m": obj})
    pytree.tree_map_only_(np.ndarray, lambda x: x.fill(2), obj)
    assert obj.w == 2


def test_an_object_that_does_not_lead_back_is_shared():
    table = Table(np.ones(1))
    table.tokenizer, table.act = Model("words"), lambda x: x
    new = pytree.tree_map(same, table)
    assert new.tokenizer is table.tokenizer and new.act is table.act


def test_a_method_of_an_attribute_is_bound_to_its_copy():
    items = Items(w=1)
    items.add = (log := []).append
    items.log = items.alias = log
    new = pytree.tree_map(same, items)
    new.add(1)
    assert (new.log, new.alias, log) == ([1], [1], [])


def test_a_sorted_dict_is_independent():
    cls = pytree.register_container(type("Sorted", (sortedcontainers.SortedDict,), {}))
    original = cls(c=1, a=2)
    new = pytree.tree_map(float, original)
    new["b"] = 0
    del new["c"]
    assert (list(new.items()), list(original.items())) == (
        [("a", 2), ("b", 0)],
        [("a", 2), ("c", 1)],
    )


@pytest.mark.parametrize("name", ["_hash", "_code"])
def test_a_cached_property_is_reset_and_a_cached_hash_is_refused(name):
    class Hashed(dict):
        def __hash__(self):
            if getattr(self, name) is None:
                setattr(self, name, hash(self["a"]))
            return getattr(self, name)

        @functools.cached_property
        def total(self):
            return sum(self.values())

    obj = pytree.register_container(Hashed)(a=1)
    setattr(obj, name, None)
    plain = pytree.register_container(type("Plain", (dict,), {}))(a=1)
    plain._hash = 12345
    assert pytree.tree_map(same, plain)._hash == 12345
    assert obj.total == 1
    new = pytree.tree_map(lambda x: x + 1, obj)
    assert (hash(new), new.total) == (2, 2)
    with pytest.raises(TypeError, match=f"'{name}' holds the hash of the original"):
        pytree.tree_map(lambda x: x + 1, new)


def test_a_generic_keeps_its_argument():
    @pytree.dataclass
    class Box(typing.Generic[typing.AnyStr]):
        text: object

    assert pytree.tree_map(same, Box[str]("a")).__orig_class__ == Box[str]


def with_attributes():
    state, layer = collections.OrderedDict(w=1), Layer(1)
    state._metadata = {"": {"version": 2}}
    vars(layer)["note"] = ["kept"]
    return [state, layer]


@pytest.mark.parametrize(
    "again",
    [
        same,
        copy.deepcopy,
        lambda spec: pickle.loads(pickle.dumps(spec)),
        lambda _: pickle.loads((ROOT / "tests/samples/spec-2.pickle").read_bytes()),
    ],
)
def test_a_spec_keeps_attributes_and_does_not_compare_them(again):
    tree = with_attributes()
    leaves, spec = pytree.tree_flatten(tree)
    plain = pytree.tree_structure([collections.OrderedDict(w=1), Layer(1)])
    assert again(spec) == plain and hash(spec) == hash(plain)
    state, layer = again(spec).unflatten(leaves)
    assert (state._metadata, layer.note) == ({"": {"version": 2}}, ["kept"])
    assert state._metadata[""] is not tree[0]._metadata[""]


@pytest.mark.parametrize("cls", [Table, Fields])
def test_an_attribute_that_holds_arrays_is_matched_by_name(cls):
    a, b = cls(np.ones(1)), cls(np.ones(1))
    a.x, a.y, b.y, b.x = [np.ones(2)], np.ones(3), np.full(3, 2), [np.full(2, 3)]
    total = pytree.tree_map(np.add, a, b)
    assert (total.x[0].tolist(), total.y.tolist()) == ([4, 4], [3, 3, 3])
    assert pytree.tree_map(np.multiply, a, pytree.tree_map(len, a)).y.tolist() == [3, 3, 3]
    del a.y
    with pytest.raises(ValueError, match="structures differ"):
        pytree.tree_map(np.add, a, b)


@pytest.mark.parametrize("cls", CLASSES[:2])
def test_a_closure_under_lists_is_bound_to_the_copy_or_refused(cls):
    obj = cls(np.ones(1))
    obj.run = [[[[lambda: obj.w]]]]
    with pytest.raises(TypeError, match="'run' leads back"):
        pytree.tree_map_only(np.ndarray, np.negative, obj)


def test_a_child_that_refers_to_its_parent_is_refused():
    parent = Record(np.ones(1))
    parent.children = [Record(np.ones(1))]
    parent.children[0].up = weakref.ref(parent)
    with pytest.raises(TypeError, match=r"At \.children\[0\]: .*'up' leads back"):
        pytree.tree_map(same, parent)


def test_a_chain_of_records_is_searched_once(monkeypatch):
    chain, steps, held = nested(300, Record, 1), [], references.held_values
    monkeypatch.setattr(references, "held_values", lambda obj: steps.append(1) or held(obj))
    assert pytree.tree_leaves(chain) == [1] and len(steps) <= 300
