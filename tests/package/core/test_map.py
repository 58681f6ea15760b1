"""Mapping over one tree or several."""

import collections
import functools
import operator
import types

import pytest
from corpus import Point, same

import pytree


def test_matching_never_fills_a_defaultdict():
    other = collections.defaultdict(int, b=1)
    with pytest.raises(ValueError, match="differ"):
        pytree.tree_map(operator.add, {"a": 1}, other)
    assert other == {"b": 1}


def test_nothing_is_mapped_before_every_tree_matches():
    seen = []
    with pytest.raises(ValueError, match=r"\[1\]"):
        pytree.tree_map_(lambda *row: seen.append(row), [1, [2]], [1, [2, 3]])
    assert seen == []


def test_a_rebuilt_namedtuple_hashes_as_its_items_do():
    assert hash(pytree.tree_map(same, Point(1, 2))) == hash((1, 2))


@pytest.mark.parametrize("module", ["shapes", "namedtuple_utils"])
@pytest.mark.parametrize("decorate", [same, functools.wraps(Point.__new__)])
def test_a_namedtuple_s_own_constructor_does_not_run_whatever_its_names(module, decorate):
    home = types.ModuleType(module)
    home._tuple_new = tuple.__new__
    new = eval("lambda cls, x, y: _tuple_new(cls, (x, 10 * y))", vars(home))
    cls = type("Scaled", (Point,), {"__new__": decorate(new)})
    assert pytree.tree_map(same, cls(1, 2)) == (1, 20)


def test_map_only_over_several_trees():
    add = pytree.map_only(float)(lambda x, y: x + y)
    assert pytree.tree_map(add, [1.0, 1], [2, 2.0]) == [3.0, 1]
    for function in (pytree.tree_map_only, pytree.tree_map_only_):
        with pytest.raises(TypeError, match=r"is_leaf must be callable.*map_only\(kind\)"):
            function(float, max, {"a": 1.0}, {"a": 2.0})
