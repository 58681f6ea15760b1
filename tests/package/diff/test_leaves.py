"""tree_diff on the values of leaves."""

import argparse
import dataclasses
import decimal
import fractions
import math
import types
import uuid

import ml_dtypes
import numpy as np
import pytest
from corpus import Batch, Pair

import pytree


def found(left, right, **options):
    return [(pytree.keystr(d.path), d.kind) for d in pytree.tree_diff(left, right, **options)]


@pytest.mark.parametrize("wrap", [lambda x: x, np.array, lambda x: np.array([x, 1])])
@pytest.mark.parametrize(
    ("left", "right", "options", "equal"),
    [
        (math.nan, math.nan, {}, True),
        (math.nan, 1.0, {"atol": 9}, False),
        (math.inf, math.inf, {}, True),
        (1.0, math.inf, {"rtol": 1}, False),
        (1.0, 1.05, {"rtol": 0.1}, True),
        (1.0, 1.05, {"atol": 0.01}, False),
        (2**62, 2**62 + 1, {}, False),
        (-(2**63), 2**63 - 1, {"atol": 5}, False),
        (1j, 1.5j, {"atol": 0.6}, True),
        ("a", "b", {"atol": 1}, False),
        (True, False, {}, False),
    ],
)
def test_values(wrap, left, right, options, equal):
    assert found(wrap(left), wrap(right), **options) == ([] if equal else [("", "value")])


def test_leaves_that_hold_arrays():
    Hidden = dataclasses.make_dataclass("Hidden", ["w", "parent"])
    left, same, other = (Hidden(np.full(2, x), None) for x in (1, 1, 2))
    for obj in (left, same, other):
        obj.parent = obj
    assert found([left], [same]) == []
    assert "first inside at .w" in str(pytree.tree_diff([left], [other]))


class Tagged(dict):
    def __init__(self, tag, **items):
        super().__init__(**items)
        self.tag = tag


class Holder:
    __hash__ = None

    def __init__(self, **values):
        vars(self).update(values)

    def __eq__(self, other):
        return vars(self) == vars(other)


def records(*rows):
    return np.array(list(rows), [("a", "f8"), ("b", "i4", (2,))])


def ragged(*rows):
    array = np.empty(len(rows), object)
    array[:] = [np.array(row) for row in rows]
    return array


NAN = math.nan
# Each makes equal values for equal arguments, and different ones for 1 and 2.
AWKWARD = {
    "complex": lambda x: complex(NAN, x),
    "complex array": lambda x: np.array([complex(NAN, x), complex(math.inf, 1)]),
    "records": lambda x: records((NAN, (0, x)), (1, (1, 1))),
    "ragged": lambda x: ragged([1, 2], [x]),
    "objects": lambda x: np.array([None, float("nan"), str(x)]),
    "masked": lambda x: np.ma.array([np.random.rand(), x], mask=[True, False]),
    "mask": lambda x: np.ma.array([1, 1], mask=[False, x == 1]),
    "times": lambda x: np.array(["NaT", f"200{x}"], "M8[Y]"),
    "long double": lambda x: np.array([1, 1], "g") + np.finfo("g").eps * x,
    "large integers": lambda x: np.array([2**64 - x], "u8"),
    "big-endian": lambda x: np.array([[0, x]], ">f4").T,
    "dict subclass": lambda x: Tagged(x, w=np.ones(2)),
    "namespace": lambda x: argparse.Namespace(w=np.full(2, x), lr=float("nan")),
    "simple namespace": lambda x: types.SimpleNamespace(w=[np.full(2, x)]),
    "own ==": lambda x: Holder(w=np.full(2, x)),
    "own == with NaN": lambda x: Holder(best=float("nan"), step=x),
    "decimal": lambda x: [decimal.Decimal("NaN"), decimal.Decimal(x)],
    "fraction": lambda x: fractions.Fraction(x, 3),
    "long text": lambda x: "a" * 500 + str(x) + "a" * 500,
    "long bytes": lambda x: b"a" * 500 + bytes([x]) + b"a" * 500,
    "long set": lambda x: {*range(10, 50), 50 + x, *range(60, 99)},
    "long integer": lambda x: 10**200 + x * 10**100,
    "close floats": lambda x: np.array([1 + x * 1e-12]),
    "static": lambda x: Pair(1, 2, ("a" * 99, x, "a" * 99)),
}


@pytest.mark.parametrize("make", AWKWARD.values(), ids=AWKWARD)
def test_awkward_values(make):
    assert not pytree.tree_diff([make(1)], [make(1)])
    [row] = pytree.tree_diff([make(1)], [make(2)])
    left, right = row._sides()
    assert left != right and not right.startswith("another") and row.count >= 1 and row.largest > 0


def test_tolerances_are_for_numbers():
    assert found(np.array([True]), np.array([False]), atol=1) == [("", "value")]
    assert found(uuid.UUID(int=1), uuid.UUID(int=2), atol=1) == [("", "value")]
    for name in ("masked", "records", "complex", "complex array", "ragged", "own =="):
        assert found(AWKWARD[name](1), AWKWARD[name](2), atol=1) == [], name


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("long text", "aaaa1aaaa"),
        ("long text", "position 500"),
        ("long bytes", "position 500"),
        ("dict subclass", "first inside at .tag"),
        ("own == with NaN", "first inside at .step"),
        ("namespace", "first inside at .w: 2 of 2"),
        ("static", "first inside at .aux[1]"),
    ],
)
def test_a_row_says_where_inside(name, text):
    assert text in str(pytree.tree_diff(AWKWARD[name](1), AWKWARD[name](2)))


def test_objects_without_an_eq_are_compared_by_identity_and_say_so():
    class Plain:
        def __init__(self, w):
            self.w = np.full(2, w)

    text = str(pytree.tree_diff(Plain(1), Plain(1)))
    assert "compared by identity. Call pytree.register_container(Plain)." in text
    assert "first inside at .w" in str(pytree.tree_diff(Plain(1), Plain(2)))
    pytree.register_container(Plain)
    assert not pytree.tree_diff(Plain(1), Plain(1))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "f2", "f4", "f8", "c8"])
def test_arrays_of_many_pieces(dtype, order):
    left = np.zeros((3, 5, 50_000), dtype)
    right = np.array(left, order=order)
    right[0, 0, 1], right[1, 4, 49_999], right[2, 4, 49_999] = 3, 100, 7
    [row] = pytree.tree_diff(left, right)
    assert (row.count, row.largest) == (3, 100) and " at [1,4,49999]" in repr(row)
    assert pytree.tree_diff(left, right, atol=5)[0].count == 2


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "int4"])
def test_every_value_of_a_small_dtype(name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    values = np.arange(16 if name == "int4" else 256**dtype.itemsize)
    values = values.astype(f"u{dtype.itemsize}").view(dtype)
    with np.errstate(invalid="ignore"):
        exact = values.astype("f8")
    for part in (np.isfinite(exact), exact == exact, ...):
        for atol in (0, 1e-6, 3):
            [row] = pytree.tree_diff(values[part], np.zeros_like(values[part]), atol=atol)
            assert row.count == np.count_nonzero(~(abs(exact[part]) <= atol))
            assert row.largest == np.nan_to_num(abs(exact[part]).max(), nan=np.inf, posinf=np.inf)


def test_attributes_that_are_no_part_of_the_tree_are_said_not_to_count():
    left, right = Batch(1), Batch(1)
    left.seen = right.seen = 5
    assert str(pytree.tree_diff([left], [right])) == "No differences"
    right.seen = 6
    diff = pytree.tree_diff([left], [right])
    assert not diff and str(diff).endswith("Not compared: attributes beside the children, at [0]")
