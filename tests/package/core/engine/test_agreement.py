"""The two engines give the same results and the same errors."""

from collections import defaultdict

import pytest
from corpus import Layer, Point, kinds, trees
from helpers import notes
from hypothesis import given, settings
from hypothesis import strategies as st

import pytree
from pytree._core.engine import python

native = pytest.importorskip("pytree._core.engine.native", reason="the C engine is not built")


def fussy(*row):
    if "s" in row:
        raise KeyError("no strings")
    return row


def outcome(call, engine):
    try:
        result = call(engine)
    except Exception as error:
        return type(error), str(error), notes(error)
    return result, kinds(result)


@settings(max_examples=500)
@given(
    trees,
    trees,
    st.sampled_from([None, lambda x: type(x) in (tuple, Layer), lambda x: not fussy(x)]),
    st.booleans(),
)
def test_the_engines_agree(tree, other, is_leaf, paths):
    leaves, spec = pytree.tree_flatten(tree)
    twin = pytree.tree_structure(other)
    for call in (
        lambda e: e.leaves(tree, is_leaf),
        lambda e: e.flatten(tree, is_leaf, paths, pytree.TreeSpec),
        lambda e: e.unflatten(spec._nodes, leaves, len(leaves)),
        lambda e: e.unflatten(twin._nodes, iter(leaves), twin.num_leaves),
        lambda e: e.flatten_up_to(spec._nodes, other, -1),
        lambda e: e.equal(spec._nodes, pytree.tree_structure(tree)._nodes, len(leaves)),
        lambda e: twin.num_leaves == len(leaves) and e.equal(spec._nodes, twin._nodes, len(leaves)),
        lambda e: e.map(fussy, tree, (tree,), is_leaf, paths, True),
        lambda e: e.map(fussy, [tree, 0], ([tree, other], [other, 0]), is_leaf, paths, False),
    ):
        assert outcome(call, native) == outcome(call, python)


LEAVES = (None, None)


@pytest.mark.parametrize(
    ("nodes", "tree"),  # each tree would match, were the nodes mended
    [
        ((), 1),
        ((None, None, None), 1),
        ((7, *LEAVES), [1, 2]),
        (((list, 2), *LEAVES), [1, 2]),
        (((list, "2", None), *LEAVES), [1, 2]),
        (((list, 3, None), *LEAVES), [1, 2, 3]),
        (((list, 1, None), *LEAVES), [1]),
        (((list, -1, None), *LEAVES), [1, 2]),
        (((list, 2**62, None), *LEAVES), [1, 2]),
        (((dict, 2, ("a",)), *LEAVES), {"a": 1}),
        (((dict, 2, None), *LEAVES), {"a": 1, "b": 2}),
        (((defaultdict, 2, ("a", "b")), *LEAVES), {"a": 1, "b": 2}),
    ],
)
def test_the_c_engine_refuses_damaged_nodes(nodes, tree):
    for call in (
        lambda: native.unflatten(nodes, [1, 2], 2),
        lambda: native.flatten_up_to(nodes, tree, -1),
    ):
        with pytest.raises(ValueError, match="damaged"):
            call()


@pytest.mark.parametrize("node", [(Layer, 2, ()), (Layer, 2, (("w", "w"), ())), (Point, 2, None)])
def test_the_c_engine_builds_no_class_from_a_damaged_context(node):
    with pytest.raises((ValueError, TypeError, IndexError)):
        native.unflatten((node, *LEAVES), [1, 2], 2)
