"""Every error names its cause and its place, briefly."""

import operator

import pytest
from corpus import Batch, Box, Layer, Pair, Point, trees
from helpers import nested, notes
from hypothesis import given

import pytree


def message(kind, function, *arguments):
    with pytest.raises(kind) as caught:
        function(*arguments)
    assert len(str(caught.value)) < 500
    return str(caught.value)


def test_a_mismatch_names_the_path_both_sides_and_the_argument():
    good, bad = ({"enc": {"layers": [{key: 1}]}} for key in "wv")
    assert message(ValueError, pytree.tree_map, max, good, good, bad) == (
        "The structures differ at ['enc']['layers'][0]:\n"
        "  tree 1: dict of size 1, with 'w', which the other lacks\n"
        "  tree 3 (rests[1]): dict of size 1, with 'v', which the other lacks"
    )


@pytest.mark.parametrize(
    ("left", "right", "parts"),
    [
        ([1], (1,), ["list of size 1", "tuple of size 1"]),
        ([1], [1, 2], ["size 1", "size 2"]),
        ([1], 7, ["a leaf, 7"]),
        (Point(1, 2), (1, 2), ["Point", "tuple"]),
        (Box([], "a"), Box([], "b"), ["context='a'", "context='b'"]),
        (Layer(1), Layer(1, act="gelu"), ["act='relu'", "act='gelu'"]),
        (Batch(1), Batch(1, 2), ["mask=None"]),
    ],
)
def test_each_kind_of_mismatch(left, right, parts):
    text = message(ValueError, pytree.tree_map, max, [Batch(left)], [Batch(right)])
    assert all(part in text for part in ["at [0].x", *parts]), text


@given(trees, trees)
def test_any_mismatch_is_short_and_placed(left, right):
    try:
        found = pytree.tree_structure(left).flatten_up_to(right)
    except ValueError as error:
        assert str(error).startswith("The structures differ at ") and len(str(error)) < 500
    else:
        assert len(found) == len(pytree.tree_leaves(left))


@pytest.mark.parametrize("depth", [3, 5000])
def test_a_mismatch_of_huge_trees_is_short(depth):
    left, right = (
        nested(depth, lambda x: {"k" * 900: x}, {f"{side * 900}{i}": 1 for i in range(2000)})
        for side in "ab"
    )
    assert "1,997 more" in message(ValueError, pytree.tree_map, max, left, right)


@pytest.mark.parametrize(
    "call",
    [
        pytree.tree_map,
        pytree.tree_map_,
        pytree.tree_all,
        pytree.tree_transpose_map,
        lambda f, tree: pytree.tree_map_only(int, f, tree),
        lambda f, tree: pytree.tree_map_with_path(lambda _, x: f(x), tree),
        lambda f, tree: pytree.tree_reduce(lambda _, x: f(x), tree),
    ],
)
@pytest.mark.parametrize("kind", [ZeroDivisionError, StopIteration])
def test_an_error_in_the_function_arrives_with_the_path(call, kind):
    error = kind("mine")

    def function(x):
        if x == 2:
            raise error
        return x

    with pytest.raises(kind) as caught:
        call(function, {"a": [1, Layer(1, Pair(2, 3))]})
    assert caught.value is error and error.args == ("mine",)
    assert notes(error) == "while processing the leaf at ['a'][1].b[0]"


def test_errors_in_the_other_callbacks_have_the_path():
    class Broken(Pair):
        @classmethod
        def tree_unflatten(cls, aux, children):
            raise KeyError

    with pytest.raises(KeyError) as caught:
        pytree.tree_map(abs, {"a": [1, Broken(1, 2)]})
    assert notes(caught.value) == "while rebuilding the node at ['a'][1]"
    for function in (pytree.tree_leaves, lambda *a: list(pytree.tree_iter(*a))):
        with pytest.raises(ZeroDivisionError) as caught:
            function({"a": [1, 0]}, lambda x: x == 0 and 1 / x)
        assert notes(caught.value).endswith(" at ['a'][1]")


@pytest.mark.parametrize("result", [None, [1, 2, 3], (1, 2), ("ab", None), ({"a": 1}, None)])
@pytest.mark.parametrize("function", [pytree.tree_flatten, pytree.tree_pformat])
def test_a_wrong_flatten_function(result, function):
    class Wrong(Pair):
        def tree_flatten(self):
            return result

    text = message(TypeError, function, {"k": Wrong(1, 2)})
    assert text.startswith(
        "At ['k']: The flatten function of Wrong must return (children, context)"
    )


def test_a_wrong_keys_function():
    class Wrong(Pair):
        def tree_flatten_with_keys(self):
            return [("a", self.a)], None

    assert "each of its 2 children" in message(TypeError, pytree.tree_leaves_with_path, Wrong(1, 2))


def test_an_array_in_a_context():
    import numpy

    left, right = ([Pair(1, 2, {"scale": numpy.ones(2)})] for _ in range(2))
    for text in (
        message(ValueError, pytree.tree_map, max, left, right),
        message(ValueError, operator.eq, *map(pytree.tree_structure, (left, right))),
        message(ValueError, pytree.tree_diff, left, right),
        message(ValueError, pytree.tree_broadcast, left, right),
    ):
        assert text.startswith("At [0]: the context of Pair holds an array")


def test_not_a_spec_and_the_wrong_count():
    spec = pytree.tree_structure([0] * 5000)
    assert "but got [1]" in message(TypeError, pytree.tree_unflatten, [1], [1])
    assert "1 leaf for a spec that has 5,000" in message(
        ValueError, pytree.tree_unflatten, [1], spec
    )
    assert "At ['a']" in message(ValueError, pytree.treespec_dict, {"a": 1})
    assert "predicate" in message(TypeError, pytree.tree_map_only, [int], abs, 1)


def test_a_cycle_is_named():
    tree = {"kids": []}
    tree["kids"].append(tree)
    assert message(RecursionError, pytree.tree_leaves, tree) == (
        "The tree has a cycle: the dict at ['kids'][0] is the one at the root."
    )


def test_a_long_cycle_and_sharing():
    inner = []
    inner.append(nested(7000, leaf=inner))
    assert "cycle" in message(RecursionError, pytree.tree_flatten, inner)
    assert len(pytree.tree_leaves(nested(10, lambda x: [x, x]))) == 1024


def test_key_get_says_what_a_key_path_is():
    with pytest.raises(AttributeError, match=r"'a' is not a key.*MappingKey"):
        pytree.key_get({"a": [1]}, ("a", 0))


def refuse(value):
    if value == 7:
        raise KeyError("seven")
    return False


@pytest.mark.parametrize(
    "tool",
    [
        pytree.tree_diagram,
        pytree.tree_summary,
        lambda tree, is_leaf: list(pytree.tree_iter(tree, is_leaf)),
        lambda tree, is_leaf: pytree.tree_update(tree, {}, is_leaf=is_leaf),
        lambda tree, is_leaf: pytree.tree_broadcast(tree, {"a": [0, Point(0, 0)]}, is_leaf=is_leaf),
    ],
)
def test_every_tool_places_an_error_from_is_leaf(tool):
    with pytest.raises(KeyError) as caught:
        tool({"a": [0, Point(0, 7)]}, is_leaf=refuse)
    assert notes(caught.value).endswith(" the value at ['a'][1].y")


def test_a_class_that_cannot_be_hashed_is_an_ordinary_mismatch():
    odd = type("Unhashable", (type,), {"__hash__": None})("Odd", (), {})()
    assert "differ at [0]" in message(ValueError, pytree.tree_map, max, [[1]], [odd])
