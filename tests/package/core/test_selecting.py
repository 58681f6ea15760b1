"""Selectors inside the containers that are not registered."""

import collections
import dataclasses
import types

import numpy as np
import pytest
from corpus import Layer
from helpers import nested, notes

import pytree
from pytree._core import references
from pytree._objects import containers

Space = types.SimpleNamespace


def negated(tree):
    return pytree.tree_map_only(np.ndarray, np.negative, tree)


class Wrapped(collections.abc.Sequence):
    def __init__(self, items):
        self.items = items

    def __getitem__(self, index):
        return self.items[index]

    def __len__(self):
        return len(self.items)


@dataclasses.dataclass
class Node:
    w: object
    parent: object = None
    children: tuple = ()


@pytest.mark.parametrize(
    ("make", "get"),
    [
        (lambda x: types.MappingProxyType({"x": x}), lambda obj: obj["x"]),
        (lambda x: collections.ChainMap({}, {"x": x}), lambda obj: obj["x"]),
        (lambda x: collections.Counter(x=x), lambda obj: obj["x"]),
        (lambda x: collections.UserList([x]), lambda obj: obj[0]),
        (lambda x: Wrapped([x]), lambda obj: obj[0]),
        (type("Sublayer", (Layer,), {}), lambda obj: obj.w),
    ],
)
def test_each_kind_of_container(make, get):
    obj = make(np.ones(1))
    new = negated(obj)
    assert (type(new), get(new), get(obj)) == (type(obj), -1, 1)
    assert get(pytree.map_only(np.ndarray)(np.add)(obj, obj)) == 2


def test_objects_with_behaviour_and_registered_leaves_stay_closed():
    plain = type("Plain", (), {})()
    plain.w = np.ones(1)
    closed = pytree.register_leaf(dataclasses.make_dataclass("Closed", ["w"]))(np.ones(1))
    new = negated(Space(plain=plain, closed=closed, w=np.ones(1)))
    assert new.plain is plain and new.closed is closed and new.w == -1


def test_an_error_has_the_whole_path():
    with pytest.raises(ValueError, match="reshape") as caught:
        pytree.tree_map_only(np.ndarray, lambda x: x.reshape(1), [Space(a={"b": np.ones(2)})])
    assert notes(caught.value) == "while processing the leaf at [0].a['b']"
    with pytest.raises(ValueError, match=r"At \[0\]\.a: The structures differ"):
        add = pytree.map_only(np.ndarray)(np.add)
        pytree.tree_map(add, [Space(a={"b": np.ones(2)})], [Space(a={"c": np.ones(2)})])


def test_other_trees_are_matched_by_key_whatever_their_class():
    batch = collections.UserDict(a=np.ones(1), b=np.ones(1))
    total = pytree.tree_map(pytree.map_only(np.ndarray)(np.add), batch, {"b": 2, "a": 1})
    assert (total["a"], total["b"]) == (2, 3)


def test_a_cycle_is_read_and_changed_in_place_but_not_copied():
    root = Node(np.ones(1))
    root.children = [Node(np.ones(1), root)]
    pytree.tree_map_only_(np.ndarray, lambda x: x.__iadd__(1), root, keep_ties=False)
    assert pytree.tree_all_only(np.ndarray, lambda x: x == 2, root)
    assert pytree.tree_map_only(str, len, root) is root
    with pytest.raises(TypeError, match="leads back"):
        negated(root)
    last = ring = Node(np.ones(1))
    for _ in range(20):
        ring = Node(1, ring)
    last.parent = ring
    with pytest.raises(TypeError, match="leads back"):
        negated(ring)


def test_a_container_that_stands_in_many_places_is_opened_once():
    tree = negated(nested(100, lambda x: Space(a=x, b=x), np.ones(1)))
    for _ in range(100):
        assert tree.a is tree.b or tree.a == tree.b == -1
        tree = tree.a


@pytest.mark.parametrize(("keep_ties", "visits"), [(True, 1), (False, 3)])
def test_a_repeated_container_is_changed_once_or_at_every_place(keep_ties, visits):
    shared = Node([np.zeros(1)])
    tree = Space(a=shared, b=[shared, shared.w])
    pytree.tree_map_only_(np.ndarray, lambda x: x.__iadd__(1), tree, keep_ties=keep_ties)
    assert shared.w == [visits]
    pytree.tree_map_(
        pytree.map_only(np.ndarray)(lambda x: x.__iadd__(1)), tree, keep_ties=keep_ties
    )
    assert shared.w == [2 * visits]


def test_what_many_records_share_is_searched_once(monkeypatch):
    shared, steps, held = [(n, n) for n in range(100)], [], containers.held_values
    for module in (containers, references):
        monkeypatch.setattr(module, "held_values", lambda obj: steps.append(1) or held(obj))
    records = negated([Node(np.ones(1), {"words": shared}) for _ in range(100)])
    assert all(record.w == -1 and record.parent["words"] is shared for record in records)
    assert len(steps) < 1000


def test_records_that_can_be_called_are_children_like_any_other():
    layer = dataclasses.make_dataclass("Layer", ["w"], namespace={"__call__": lambda self: self.w})
    model = pytree.register_container(dataclasses.make_dataclass("Model", ["first", "rest"]))
    new = negated(model(layer(np.ones(1)), [layer(np.ones(1))]))
    assert new.first() == new.rest[0]() == -1


def test_any_stops_at_the_first_hit():
    tree = [np.ones(1), Node(None)]
    tree.append(tree)
    assert pytree.tree_any_only(np.ndarray, np.all, tree)


def test_depth():
    tree = negated(nested(3000, Node, np.ones(1)))
    for _ in range(3000):
        tree = tree.w
    assert tree == -1


def test_a_mapping_that_reads_its_arrays_on_demand(tmp_path):
    np.savez(tmp_path / "batch.npz", x=np.ones(1), y=np.full(1, np.nan))
    with np.load(tmp_path / "batch.npz") as batch:
        for tree in (batch, [types.SimpleNamespace(batch=batch)]):
            assert not pytree.tree_all_only(np.ndarray, np.isfinite, tree)
            assert pytree.tree_all_only(int, bool, tree)
            with pytest.raises(TypeError, match=r"NpzFile cannot be rebuilt.*Make a dict"):
                pytree.tree_map_only(np.ndarray, np.negative, tree)
