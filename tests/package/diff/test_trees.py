"""tree_diff on the structure of two trees."""

import collections
import copy
import dataclasses
import types

import numpy as np
import pytest
from corpus import Batch, Box, Config, Items, Layer, Pair, Polar, trees
from helpers import nested
from hypothesis import assume, given
from hypothesis import strategies as st

import pytree


def found(left, right, **options):
    return [(pytree.keystr(d.path), d.kind) for d in pytree.tree_diff(left, right, **options)]


@given(trees, st.data())
def test_a_changed_leaf_is_the_one_difference(tree, data):
    assert not pytree.tree_diff(tree, copy.deepcopy(tree))
    pairs, spec = pytree.tree_flatten_with_path(tree)
    assume(pairs)
    leaves, number = [leaf for _, leaf in pairs], data.draw(st.integers(0, len(pairs) - 1))
    leaves[number] = "changed"
    [row] = pytree.tree_diff(tree, spec.unflatten(leaves))
    assert (row.path, row.left, row.right) == (*pairs[number], "changed")


@given(trees, trees)
def test_the_sides_can_be_swapped(left, right):
    swapped = {"missing": "extra", "extra": "missing"}
    backward = [(path, swapped.get(kind, kind)) for path, kind in found(right, left)]
    assert sorted(found(left, right)) == sorted(backward)


def test_everything_at_once():
    left = {"gone": 1, "t": 1, "s": np.ones(2), "d": np.ones(2), "v": np.ones(3), "l": [1]}
    right = {
        "l": [1, 2],
        "t": 1.0,
        "s": np.ones(3),
        "d": np.ones(2, "f4"),
        "v": np.array([1, 3, 1.5]),
    }
    diff = pytree.tree_diff(left, right)
    assert [d.kind for d in diff] == ["missing", "type", "shape", "dtype", "value", "extra"]
    assert diff[4].left is left["v"] and diff[4].right is right["v"]
    assert repr(diff[4]) == "value at ['v']: 1 at [1] vs 3 (2 of 3, largest difference 2)"
    assert str(diff).splitlines()[6].split()[-3:] == ["2/3", "2", "1.19"]
    assert pytree.key_get(right, diff[5].path) == diff[5].right == 2


def test_containers():
    assert found({"a": 1, "b": 2}, collections.OrderedDict(b=2, a=1)) == []
    assert found([1, 2], (1, 3)) == [("", "type"), ("[1]", "value")]
    assert found(Layer(1), Layer(1, act="gelu")) == [(".act", "value")]
    assert found(Batch(1), Batch(1, 2)) == [(".mask", "type")]
    assert found(Box([1], "a"), Box([1], "b")) == [("", "context")]
    assert found([Config(1)], [Config(2)]) == [("[0]", "value")]
    assert found([[1]], [[2]], is_leaf=lambda x: x in ([1], [2])) == [("[0]", "value")]


def test_a_failed_assertion_reads_well():
    with pytest.raises(AssertionError) as caught:
        assert not pytree.tree_diff(
            {"w": np.ones(2), **dict.fromkeys(range(99))}, {"w": np.ones(3)}
        )
    first = str(caught.value).splitlines()[0]
    assert first.startswith(
        "assert not <100 differences: shape at ['w']: f64[2] vs f64[3]; missing at [0]"
    )
    assert first.endswith("; ...>")


@pytest.mark.parametrize(
    ("old", "new"), [("", "module."), ("_orig_mod.module.", ""), ("model.", "transformer.")]
)
def test_a_prefix_is_one_line_and_the_values_under_it_are_compared(old, new):
    left, right = ({f"{p}h.{n}.w": np.ones(2) for n in range(76)} for p in (old, new))
    diff = pytree.tree_diff(left, right)
    line, total = str(diff).splitlines()
    assert "76 names differ by a prefix" in line and all(repr(p) in line for p in (old, new) if p)
    assert total == "No other differences" and len(diff) == 152
    right[f"{new}h.3.w"], right["head"] = np.zeros(2), 1
    assert "2 other differences: 1 value, 1 extra" in str(pytree.tree_diff(left, right))


def test_the_deepest_trees():
    assert len(pytree.tree_diff(nested(10_000), nested(10_000, leaf=2))[0].path) == 10_000


CONTAINERS = {
    "register_dataclass": lambda: Batch(1),
    "dataclass": lambda: Layer(1),
    "functions": lambda: Box([1], "a"),
    "methods": lambda: Pair(1, 2),
    "register_container": lambda: Items(a=1),
    "OrderedDict": lambda: collections.OrderedDict(a=1),
    "namedtuple": lambda: Polar(1),
}


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("wrap", [int, np.array])
def test_an_attribute_that_is_not_a_child_counts(make, wrap):
    def with_attribute(value):
        obj = make()
        vars(obj)["seen"] = wrap(value)
        return obj

    assert found(with_attribute(5), with_attribute(5)) == []
    assert found(with_attribute(5), with_attribute(6)) == [(".seen", "value")]
    assert found(with_attribute(5), make()) == [(".seen", "missing")]
    assert found(make(), with_attribute(5)) == [(".seen", "extra")]


def test_a_deque_s_maxlen_counts():
    assert found(collections.deque([1], 5), collections.deque([1], 6)) == [(".maxlen", "value")]


def test_a_context_counts_when_the_keys_are_in_another_order():
    class Scaled(dict):
        pass

    def make(scale, **items):
        obj = Scaled(items)
        obj._scale = scale
        return obj

    def flatten_with_keys(obj):
        return [(pytree.MappingKey(key), obj[key]) for key in obj], (list(obj), obj._scale)

    pytree.register_pytree_node(
        Scaled,
        lambda obj: (list(obj.values()), (list(obj), obj._scale)),
        lambda children, context: None,
        flatten_with_keys_fn=flatten_with_keys,
    )
    assert found(make(1, a=1, b=2), make(1, b=2, a=1)) == []
    assert found(make(1, a=1, b=2), make(2, b=2, a=1)) == [("", "context")]


def test_a_prefix_is_found_among_more_names_that_have_another():
    left = {"state_dict.w": 1, "state_dict.b": 2} | {f"optimizer.{n}.m": 0 for n in range(9)}
    text = str(pytree.tree_diff(left, {"w": 1, "b": 3}))
    assert "2 names differ by a prefix: 'state_dict.'" in text and "9 missing, " not in text
    assert "1 value" in text


@pytest.mark.parametrize("crowd", ["value", "missing"])
def test_a_long_table_shows_what_matters_most(crowd):
    left = {f"w{n}": np.ones(2) for n in range(700)}
    right = {name: np.ones(2) + 1e-6 for name in left} if crowd == "value" else {}
    left |= {"large": np.ones(2), "nan": np.ones(2), "gone": 1}
    right |= {"large": np.zeros(2), "nan": np.array([1, np.nan]), "new": 1}
    lines = str(pytree.tree_diff(left, right)).splitlines()
    names = [line.split()[0] for line in lines[2:-2]]
    assert len(names) == 500 and {"['nan']", "['new']", "['large']"} <= set(names)
    assert lines[-1] == "... 204 more rows; loop over the diff to see all"
    if crowd == "value":
        assert names[:4] == ["['nan']", "['gone']", "['new']", "['large']"]


Record = dataclasses.make_dataclass("Record", ["a", "b"])


class Counted:
    """A leaf that counts how often it is compared."""

    __hash__ = None

    def __init__(self, calls):
        self.__dict__["_calls"] = calls

    def __eq__(self, other):
        self._calls.append(1)
        return True


@pytest.mark.parametrize("compare", [pytree.tree_diff, pytree.assert_close])
@pytest.mark.parametrize("record", [Record, Layer, lambda a, b: {"a": a, "b": b}])
def test_a_shared_part_is_compared_once(compare, record):
    calls = []

    def sharing():
        shared = [Counted(calls) for _ in range(7)]
        return [record(number, shared) for number in range(300)]

    def doubling():
        tree = Counted(calls)
        for _ in range(60):
            tree = record(tree, tree)
        return tree

    assert not compare(sharing(), sharing()) and len(calls) == 7
    assert not compare(doubling(), doubling()) and len(calls) == 8


def test_a_shared_part_that_differs_is_listed_in_full_once_below_records():
    def doubling(record, depth, leaf):
        for _ in range(depth):
            leaf = record(leaf, leaf)
        return leaf

    diff = pytree.tree_diff(doubling(Record, 60, 1), doubling(Record, 60, 2))
    assert len(diff) == 61 and repr(diff[-1]).endswith("(and 59 more, as above: difference 1)")
    assert len(pytree.tree_diff(doubling(Layer, 3, 1), doubling(Layer, 3, 2))) == 8
    with pytest.raises(AssertionError, match="61 differences"):
        pytree.assert_close(doubling(Layer, 60, 1), doubling(Layer, 60, 2))


def test_objects_that_are_not_registered_are_opened():
    def make(x):
        return Record(types.SimpleNamespace(w=np.full(2, x)), collections.UserDict(n=x, m=0))

    assert found(make(1), make(1)) == []
    assert found(make(1), make(2)) == [(".a.w", "value"), (".b['n']", "value")]


def test_the_private_setting_of_a_mapping_that_computes_its_items_counts():
    class Squares(collections.abc.Mapping):
        def __init__(self, unit):
            self._unit = unit

        __len__ = lambda self: 2  # noqa: E731
        __iter__ = lambda self: iter([1, 2])  # noqa: E731
        __getitem__ = lambda self, key: key**2  # noqa: E731

    assert found(Squares("m"), Squares("m")) == []
    assert found(Squares("m"), Squares("km")) == [("._unit", "value")]


def test_a_tree_that_contains_itself_is_refused():
    tree = {"a": []}
    tree["a"].append(tree)
    for compare in (pytree.tree_diff, pytree.assert_close):
        with pytest.raises(RecursionError, match=r"cycle: the dict at \['a'\]\[0\]"):
            compare(tree, copy.deepcopy(tree))
