"""Classes that have tree_flatten and tree_unflatten methods."""

import collections
import dataclasses

import pytest
from corpus import Pair, round_trip

import pytree


def test_a_missing_method_shows_the_fix():
    with pytest.raises(TypeError, match=r"(?s)Empty has no tree_flatten.*def tree_flatten"):
        pytree.register_pytree_node_class(type("Empty", (), {}))
    with pytest.raises(TypeError, match="Half has no tree_unflatten"):
        type("Half", (pytree.PyTreeNode,), {"tree_flatten": Pair.tree_flatten})

    class Abstract(pytree.PyTreeNode):
        pass

    with pytest.raises(TypeError, match=r"At \[0\]: Abstract has no tree_flatten"):
        pytree.tree_leaves([Abstract()])


def test_the_decorator_with_options_and_only_a_keys_method():
    @pytree.register_pytree_node_class(serialized_type_name="tests.Keyed")
    class Keyed(collections.namedtuple("Keyed", "value unit")):
        def tree_flatten_with_keys(self):
            return [("value", self.value)], self.unit

        @classmethod
        def tree_unflatten(cls, aux, children):
            return cls(*children, aux)

    tree = Keyed(1, "m")
    assert pytree.tree_to_dict(tree) == {"value": 1}
    assert pytree.key_get(tree, ("value",)) == 1
    assert round_trip(tree) == tree
    assert "tests.Keyed" in pytree.treespec_dumps(pytree.tree_structure(tree))


@pytest.mark.parametrize("decorate", [dataclasses.dataclass, pytree.dataclass])
def test_a_node_subclass_that_slots_make_twice(decorate):
    @decorate(slots=True)
    class Twice(pytree.PyTreeNode, serialized_type_name="tests.Twice"):
        x: int

        def tree_flatten(self):
            return [self.x], None

        @classmethod
        def tree_unflatten(cls, aux, children):
            return cls(*children)

    assert type(Twice) is type and round_trip(Twice(1)) == Twice(1)
    assert "tests.Twice" in pytree.treespec_dumps(pytree.tree_structure(Twice(1)))
