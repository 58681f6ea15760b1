"""Users' text stays text in HTML, diagrams and terminals."""

import html
import re

import numpy
import pytest
import safetensors.numpy
from corpus import HOSTILE, Box, Pair
from helpers import notes

import pytree
from pytree import tree_pformat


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
