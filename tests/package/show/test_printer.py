"""tree_pformat."""

import ast
import collections
import dataclasses
import re

import numpy
import pytest
from corpus import Batch, Config, Layer, Pair, Point, trees
from helpers import nested
from hypothesis import example, given
from hypothesis import strategies as st

import pytree
from pytree import tree_pformat

literals = st.recursive(
    st.integers(0, 99) | st.none(),
    lambda c: st.lists(c) | st.lists(c).map(tuple) | st.dictionaries(st.text("ab'", max_size=2), c),
    max_leaves=20,
)


@dataclasses.dataclass
class Unregistered:
    data: object


@given(literals, st.integers(0, 60))
@example([[[1, 2]]], 10)
def test_the_text_of_plain_data_is_that_data(tree, width):
    text = tree_pformat(tree, width=width, max_children=None, max_depth=None)
    assert ast.literal_eval(text) == tree
    assert ("\n" not in text) == (
        len(repr(tree)) <= width or not isinstance(tree, (list, tuple, dict)) or not tree
    )


@given(trees)
def test_anything_shows_within_the_width(tree):
    assert max(map(len, tree_pformat(tree, width=70).splitlines())) <= 70
    assert f"{len(pytree.tree_leaves(tree))} lea" in str(pytree.tree_summary(tree, depth=1))


@pytest.mark.parametrize(
    ("tree", "text"),
    [
        (Point(1, 2), "Point(x=1, y=2)"),
        (Batch(1), "Batch(x=1, mask=None)"),
        (Layer(numpy.ones((2, 3), "float32")), "Layer(w=f32[2,3], b=None, act='relu')"),
        (Pair(1, [2]), "Pair(1, [2])"),
        (Config(3), "Config(width=3)"),
        (collections.deque([numpy.ones((), "uint8")], 2), "deque([u8[]], maxlen=2)"),
        (Unregistered(numpy.ones(2, bool)), "<Unregistered(data=bool[2])>"),
        (collections.UserDict(a=1), "<UserDict({'a': 1})>"),
        ({"b", "a"}, "{'a', 'b'}"),
        (list(range(25)), f"[{', '.join(map(str, range(20)))}, ... 5 more]"),
        (nested(12), "[" * 11 + "... 1 more" + "]" * 11),
    ],
)
def test_printing_needs_no_hook(tree, text):
    assert tree_pformat(tree, width=100) == text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (collections.deque([1, 2], 3), "deque([1, 2], maxlen=3)"),
        (collections.defaultdict(list, a=1), "defaultdict(list, {'a': 1})"),
        (collections.OrderedDict(), "OrderedDict({})"),
        (Point(1, (2,)), "Point(x=1, y=(2,))"),
    ],
)
def test_a_container_prints_in_one_way(value, text):
    assert tree_pformat(value) == text
    assert re.sub(r"\b[12]\b", "*", text) in str(pytree.tree_structure(value))
    with pytest.raises(TypeError, match=re.escape(text)):
        pytree.tree_unflatten([], value)


def test_hooks_override_and_still_wrap():
    class Fancy(Pair):
        def tree_pretty(self):
            return {"first": self.a, "second": self.b}

    class Terse(Fancy, pretty_fn=lambda _: "terse"):
        pass

    class Wrong(Pair, pretty_fn=lambda _: 5):
        pass

    expected = "Fancy(\n  first=terse,\n  second=[1, 2],\n)"
    assert tree_pformat(Fancy(Terse(0, 0), [1, 2]), width=20) == expected
    with pytest.raises(TypeError, match=r"At \[0\]: The pretty_fn of Wrong must return"):
        tree_pformat([Wrong(0, 0)])


def test_no_constructor_runs():
    class Strict(Pair):
        @classmethod
        def tree_unflatten(cls, aux, children):
            raise AssertionError

    tree = Strict(1, 2)
    spec = pytree.tree_structure(tree)
    for shown in (
        tree_pformat(tree),
        repr(spec),
    ):
        assert "Strict" in str(shown)


def test_cycles_and_broken_reprs_are_marked():
    class Broken:
        def __repr__(self):
            raise OSError

    tree = [Broken(), 10**5000]
    tree.append(tree)
    assert tree_pformat(tree, width=200) == (
        "[<Broken, whose repr raised OSError>, <int, whose repr raised ValueError>, <cycle: list>]"
    )


def test_a_registered_leaf_does_not_print_its_arrays():
    cls = dataclasses.make_dataclass("Packed", ["bits"])
    pytree.register_leaf(cls, to_tree=vars, from_tree=lambda tree: cls(**tree))
    assert tree_pformat([cls(numpy.ones(3, "u1"))]) == "[<Packed(bits=u8[3])>]"


def test_a_text_of_several_lines_is_indented():
    class Tall(Pair, pretty_fn=lambda _: "top\nbottom"):
        pass

    assert tree_pformat(Tall(0, 0)) == "top\nbottom"
    assert tree_pformat({"a": [Tall(0, 0)]}) == "{\n  'a': [\n    top\n    bottom,\n  ],\n}"


def test_a_record_with_slots_prints_in_the_declared_order():
    record = dataclasses.make_dataclass("Record", ["z", "a"], slots=True)
    assert pytree.tree_pformat(record(1, 2)) == "<Record(z=1, a=2)>"
