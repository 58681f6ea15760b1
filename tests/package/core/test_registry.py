"""Registering and unregistering a class."""

import dataclasses
import enum

import pytest
from corpus import Layer, Pair, round_trip

import pytree
from pytree._core import registry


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


def test_running_a_cell_again():
    def cell():
        @pytree.dataclass
        class State:
            x: int

        return State

    old, new = cell(), cell()
    assert pytree.tree_leaves([old(1), new(2)]) == [1, 2]
    assert type(round_trip(old(1))) is new
    pytree.unregister_pytree_node(new)
    assert type(round_trip(old(1))) is old


def test_unregistering():
    cls = type("Brief", (Pair,), {})
    spec = pytree.tree_structure(cls(1, 2))
    with pytest.raises(ValueError, match="already registered"):
        pytree.register_pytree_node(cls, print, print)
    pytree.unregister_pytree_node(cls)
    assert not pytree.is_registered(cls) and pytree.tree_is_leaf(cls(1, 2))
    with pytest.raises(KeyError, match="not a registered node"):
        spec.unflatten([1, 2])
    for other in (cls, dict):
        with pytest.raises(ValueError, match="not registered through pytree"):
            pytree.unregister_pytree_node(other)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (ValueError, {"to_dumpable_context": str}),
        (ValueError, {"serialized_type_name": "builtins.list"}),
        (TypeError, {"serialized_type_name": 1}),
        (TypeError, {"pretty_fn": "text"}),
    ],
)
def test_a_refused_registration_leaves_nothing(kind, options):
    cls = type("Refused", (), {})
    with pytest.raises(kind):
        pytree.register_pytree_node(cls, print, print, **options)
    assert not pytree.is_registered(cls)


def test_a_registration_that_a_shared_registry_refuses_is_undone(monkeypatch):
    calls = []
    refuse = [
        lambda cls, nodedef: calls.append(bool(nodedef)),
        lambda _, nodedef: nodedef and 1 / 0,
    ]
    monkeypatch.setattr(registry, "LISTENERS", refuse)
    cls = type("Refused", (), {})
    with pytest.raises(ZeroDivisionError):
        pytree.register_pytree_node(cls, print, print)
    assert not pytree.is_registered(cls) and calls == [True, False]


def test_constants():
    @pytree.register_constant
    class Mode(enum.Enum):
        TRAIN = 1

    assert pytree.is_constant_class(Mode) and pytree.tree_leaves([Mode.TRAIN]) == []
    assert round_trip([Mode.TRAIN]) == [Mode.TRAIN]
    with pytest.raises(TypeError, match="lacks __eq__"):
        pytree.register_constant(type("Plain", (), {}))
    with pytest.raises(TypeError, match="lacks __hash__"):
        pytree.register_constant(dataclasses.make_dataclass("Mutable", []))


def test_register_leaf_refuses_containers_and_half_a_pair():
    with pytest.raises(ValueError, match="is a container"):
        pytree.register_leaf(Layer)
    with pytest.raises(ValueError, match="both to_tree and from_tree"):
        pytree.register_leaf(range, to_tree=list)
