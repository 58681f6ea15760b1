"""Under torch.compile an error is the one that the same code raises without it."""

import pytest
import torch
from corpus import Pair
from helpers import notes

import pytree


def fail(*_):
    raise ZeroDivisionError("mine")


class Unbuildable(Pair):
    @classmethod
    def tree_unflatten(cls, aux, children):
        fail()


class Unreadable(Pair):
    def tree_flatten(self):
        fail()


FAULTS = {
    "function": (TypeError, lambda x: pytree.tree_map(lambda x: 2 * x, {"a": x, "b": None})),
    "is_leaf": (ZeroDivisionError, lambda x: pytree.tree_leaves({"a": x}, fail)),
    "flatten": (ZeroDivisionError, lambda x: pytree.tree_leaves({"a": Unreadable(x, x)})),
    "unflatten": (ZeroDivisionError, lambda x: pytree.tree_map(abs, {"a": Unbuildable(x, x)})),
    "mismatch": (ValueError, lambda x: pytree.tree_map(torch.add, {"a": [x]}, {"a": [x, x]})),
    "predicate": (ZeroDivisionError, lambda x: pytree.tree_all(fail, {"a": x})),
    "key_get": (KeyError, lambda x: pytree.key_get({"a": x}, (pytree.MappingKey("b"),))),
}


@pytest.fixture(autouse=True)
def afresh():
    torch.compiler.reset()


@pytest.mark.parametrize("name", FAULTS)
def test_an_error_arrives_with_its_path(name):
    kind, function = FAULTS[name]
    seen = []
    for call in (function, torch.compile(function, backend="eager")):
        with pytest.raises(kind) as caught:
            call(torch.ones(2))
        seen.append((caught.type, str(caught.value), notes(caught.value)))
    assert seen[0] == seen[1]


@pytest.mark.parametrize("name", FAULTS)
def test_an_error_can_be_caught_inside_one_graph(name):
    kind, function = FAULTS[name]

    def guarded(x):
        try:
            return function(x)
        except kind:
            return x + 1

    assert torch.compile(guarded, backend="eager", fullgraph=True)(torch.ones(())).item() == 2


def test_specs_are_compared_inside_one_graph():
    def function(x):
        spec = pytree.tree_structure({"a": x})
        equal, other = (spec == pytree.tree_structure(tree) for tree in ({"a": 0}, {"b": 0}))
        return x + equal + 2 * other

    assert torch.compile(function, backend="eager", fullgraph=True)(torch.ones(())).item() == 2
