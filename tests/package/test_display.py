import ast
import collections
import dataclasses
import functools
import html
import logging
import re

import numpy
import pytest
import safetensors.numpy
from corpus import Batch, Box, Config, Layer, Pair, Point, trees
from helpers import nested, notes
from hypothesis import given
from hypothesis import strategies as st

import pytree
from pytree import tree_pformat

HOSTILE = '<b>"x"]-->y`#9;\n$$%%{init}'
literals = st.recursive(
    st.integers(0, 99) | st.none(),
    lambda c: st.lists(c) | st.lists(c).map(tuple) | st.dictionaries(st.text("ab'", max_size=2), c),
    max_leaves=20,
)


@dataclasses.dataclass
class Unregistered:
    data: object


@given(literals, st.integers(0, 60))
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
    for shown in (tree, pytree.tree_structure(tree)):
        assert str(pytree.tree_diagram(shown)).startswith("flowchart LR\n  n0")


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
        pytree.tree_diagram(tree),
        pytree.tree_diagram(spec),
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
    assert "cycle" in str(pytree.tree_diagram(tree))


def test_summary_counts_tied_memory_once():
    w = numpy.ones((4, 2))
    summary = pytree.tree_summary({"w": w, "tied": w.T, "row": w[1], "n": 3})
    assert (summary.num_elements, summary.num_bytes) == (10, 80)
    assert "tied to ['w']" in str(summary)


def test_summary_by_depth():
    tree = {"a": [numpy.ones(2), numpy.ones(3, "int8")], "b": 1}
    assert str(pytree.tree_summary(tree, depth=1)).splitlines()[2:] == [
        "['a']  2 leaves  f64, i8         5   19 B",
        "['b']            int                       1",
        "3 leaves, 5 elements, 19 B",
    ]
    assert "... 100 more rows" in str(pytree.tree_summary([0] * 600))


@pytest.mark.parametrize(
    ("leaf", "fix"),
    [
        (Unregistered(1), "register_dataclass(Unregistered)"),
        (collections.UserDict(a=1), "register_container(UserDict)"),
        (type("Mine", (dict,), {})(a=1), "register_container(Mine)"),
    ],
)
def test_summary_flags_what_hides_content(leaf, fix):
    assert fix in str(pytree.tree_summary({"k": leaf}))
    assert "hides" not in str(pytree.tree_summary([[1]], is_leaf=lambda x: x == [1]))


def test_keys_and_values_stay_text():
    tree = {HOSTILE: Box([HOSTILE], None)}
    for table in (pytree.tree_summary(tree), pytree.tree_diff(tree, {})):
        source = table._repr_html_()
        assert set(re.findall(r"<(\w+)", source)) <= {
            "div",
            "table",
            "thead",
            "tbody",
            "tr",
            "th",
            "td",
            "p",
        }
        assert repr(HOSTILE) in html.unescape(source)
    labels = re.findall('"(.*?)"', str(pytree.tree_diagram(tree)))
    assert all(re.fullmatch(r"([A-Za-z0-9 ]|#\d+;)+", label) for label in labels)
    decoded = [re.sub(r"#(\d+);", lambda m: chr(int(m[1])), label) for label in labels]
    assert repr(HOSTILE) in decoded


def test_a_large_diagram_stays_drawable():
    source = str(
        pytree.tree_diagram(nested(6, lambda x: {"é" * 99 + str(i): x for i in range(30)}))
    )
    assert source.count("->") < 80 and len(source) < 50_000 and "22 more" in source


def test_control_characters_never_reach_the_terminal(file):
    mark = "\x1b[2J\u202e"
    Loud = type(f"Loud{mark}", (), {"__repr__": lambda _: mark})
    Node = type(f"Node{mark}", (Pair,), {"tree_pretty": lambda _: {mark: 1}})
    loud = Loud()
    vars(loud)[mark] = numpy.ones(1)
    tree = {mark: [loud, Node(1, 2, loud), type(mark, (dict,), {})()], loud: 1}
    texts = [tree_pformat(tree), pytree.tree_structure(tree), pytree.tree_diagram(tree)]
    texts += [pytree.tree_summary(tree), pytree.tree_diff(tree, {mark: [1, 2, 3]})]
    texts.append(repr(texts[-1]))
    safetensors.numpy.save_file({}, file, {"pytree.version": mark, "pytree.tree": "[]"})
    for call in (
        lambda: pytree.load(file),
        lambda: pytree.save(tree[mark], file),
        lambda: pytree.tree_map(max, tree, {mark: [1, 2, 3], loud: 1}),
        lambda: pytree.tree_map(abs, {loud: "text"}),
        lambda: pytree.register_pytree_node(Node, print, print),
    ):
        with pytest.raises((TypeError, ValueError)) as caught:
            call()
        texts += [f"{caught.value}{notes(caught.value)}"]
    for text in map(str, texts):
        assert "\x1b" not in text and "\u202e" not in text and "x1b" in text


def test_summary_rows_and_dotted_keys():
    w = numpy.ones((2, 3), "f4")
    state = {"fc.weight": w, "head.weight": w, "fc.bias": w[0], "step": 1}
    rows = pytree.tree_summary({"m": state}).rows
    assert rows[1] == {
        "path": "['m']['head.weight']",
        "name": "m.head.weight",
        "shape": (2, 3),
        "dtype": "float32",
        "leaves": 1,
        "elements": 6,
        "bytes": 24,
        "tied_to": "['m']['fc.weight']",
        "note": "tied to ['m']['fc.weight']",
    }
    for tree, depth in ((state, 1), ({"m": state}, 2)):
        rows = pytree.tree_summary(tree, depth=depth).rows
        assert [(row["leaves"], row["elements"]) for row in rows] == [(2, 9), (1, 6), (1, 0)]
        assert list(pytree.key_get(tree, rows[0]["path"])) == ["weight", "bias"]
    assert len(pytree.tree_summary([0] * 600).rows) == 600


def test_a_deep_summary_grows_linearly():
    rows = pytree.tree_summary(nested(9000, lambda x: [numpy.ones(1), x])).rows
    assert len(rows) == 9001 and max(len(row["path"]) for row in rows) < 400


def test_summary_flags_a_generator_without_consuming_it():
    pairs = ((name, numpy.ones(1)) for name in "ab")
    assert "dict(...)" in str(pytree.tree_summary({"params": pairs}))
    assert len(list(pairs)) == 2
    for leaf in ({"a": numpy.ones(1)}.values(), functools.partial(max, numpy.ones(1))):
        assert "hides content" in str(pytree.tree_summary([leaf]))
    for leaf in (len, object(), logging.getLogger("a"), {1}, numpy.random.default_rng(0).random):
        assert "hides" not in str(pytree.tree_summary([leaf]))
