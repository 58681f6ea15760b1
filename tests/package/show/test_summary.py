"""tree_summary."""

import collections
import dataclasses
import functools
import logging

import numpy
import pytest
from helpers import nested

import pytree


@dataclasses.dataclass
class Unregistered:
    data: object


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


def test_a_depth_gives_each_name_one_row():
    tree = {"fc": {"w": numpy.ones(2)}, "n": 0, "fc.b": numpy.ones(3), "empty": []}
    rows = {depth: pytree.tree_summary(tree, depth=depth).rows for depth in (0, 1)}
    assert [(row["name"], row["elements"]) for row in rows[1]] == [("fc", 5), ("n", 0)]
    assert [(row["name"], row["leaves"]) for row in rows[0]] == [("", 3)]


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


def test_summary_counts_inside_what_is_not_registered():
    inner = collections.UserDict(w=numpy.ones(3), ids=list(range(50)))
    summary = pytree.tree_summary({"k": Unregistered(inner), "config": Unregistered([1, 2])})
    assert [row["name"] for row in summary.rows] == ["k.data.w", "k.data.ids", "config"]
    assert summary.num_elements == 3
    assert str(summary).splitlines()[-1] == (
        "Unregistered at ['k'] is one leaf to tree_map. "
        "Call pytree.register_dataclass(Unregistered); pytree.register_container(UserDict)."
    )


def test_summary_reads_nothing_from_a_lazy_mapping():
    class Lazy(collections.abc.Mapping):
        __getitem__ = __iter__ = __len__ = None

    assert "hides content" in str(pytree.tree_summary([Lazy()]))


def test_summary_searches_what_many_objects_share_once():
    class Counted(collections.abc.ValuesView):
        def __iter__(self):
            searches.append(self)
            return iter(())

    searches, counts = [], []
    shared = [Counted({})]
    for size in (1, 50):
        searches.clear()
        pytree.tree_summary([Unregistered([numpy.ones(1), shared]) for _ in range(size)])
        counts.append(len(searches))
    assert 0 < counts[0] == counts[1]
