"""tree_diff on the values of leaves."""

import argparse
import array
import copy
import dataclasses
import decimal
import fractions
import math
import threading
import types
import uuid

import ml_dtypes
import numpy as np
import pytest
from corpus import Pair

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


def test_records_that_refer_to_themselves():
    Hidden = dataclasses.make_dataclass("Hidden", ["w", "parent"])
    left, same, other = (Hidden(np.full(2, x), None) for x in (1, 1, 2))
    for obj in (left, same, other):
        obj.parent = obj
    assert found([left], [same]) == []
    assert found([left], [other]) == [("[0].w", "value")]
    assert found(left, copy.copy(left)) == []
    assert found(left, Hidden(left.w, same)) == [(".parent", "unchecked")]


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
    objects = np.empty(len(rows), object)
    objects[:] = [np.array(row) for row in rows]
    return objects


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
    "nested leaves": lambda x: Holder(inner=Holder(step=x)),
    "closure": lambda x: lambda: x,
    "method": lambda x: Holder(step=x).__eq__,
    "sequence in C": lambda x: array.array("i", [x]),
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
        ("long bytes", "aaaa\\x01aaaa"),
        ("records", "first inside at ['b']"),
        ("mask", "first inside at .mask"),
        ("closure", "first inside at .x"),
        ("own == with NaN", "first inside at .step"),
        ("nested leaves", "first inside at .inner.step"),
        ("static", "first inside at .aux[1]"),
    ],
)
def test_a_row_says_where_inside(name, text):
    assert text in str(pytree.tree_diff(AWKWARD[name](1), AWKWARD[name](2)))


def test_objects_without_an_eq_are_compared_by_their_attributes():
    class Plain:
        def __init__(self, w):
            self.w = np.full(2, w)

    assert found(Plain(1), Plain(1)) == []
    assert "first inside at .w" in str(pytree.tree_diff(Plain(1), Plain(2)))
    assert found(object(), object()) == [("", "value")]
    assert found((x for x in "a"), (x for x in "a")) == [("", "unchecked")]


def test_private_attributes_count_where_the_eq_of_a_hashable_object_fails():
    class Hashed(Holder):
        def __hash__(self):
            return 0

    left, same, other = (Hashed(name="a", _w=np.full(2, x)) for x in (1, 1, 2))
    assert (found(left, same), found(left, other)) == ([], [("", "value")])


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


@pytest.mark.parametrize("wrap", [lambda x: x, np.array, lambda x: np.array([x], "u2")])
def test_rtol_is_for_floats(wrap):
    assert found(wrap(50216), wrap(50256), rtol=1e-3) == [("", "value")]
    assert found(wrap(50216), wrap(50256), atol=40) == []


@pytest.mark.parametrize("dtype", ["i1", "i8", "f2", "f4", "f8", "g", "c8", ml_dtypes.bfloat16])
@pytest.mark.parametrize("atol", [0, 5])
def test_relative_is_a_ratio_of_norms(dtype, atol):
    left = np.random.default_rng(0).integers(-50, 50, 300_000).astype(dtype)
    right = left.copy()
    right[-9:] += np.arange(9).astype(dtype)  # so that the first pieces are equal
    [row] = pytree.tree_diff(left, right, atol=atol)
    exact = np.linalg.norm(np.arange(9)) / np.linalg.norm(left.astype("c16"))
    assert row.relative == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize(
    ("left", "right", "relative"),
    [
        (4, 5, 0.25),
        (-2.0, 1.0, 1.5),
        (0.0, 1.0, math.inf),
        (10**400, 1, math.inf),
        (np.zeros(2), np.ones(2), math.inf),
        (np.ones(2), np.array([1, NAN]), math.inf),
        (np.array([-math.inf, NAN, 2]), np.array([-math.inf, NAN, 3]), 0.5),
        (np.full(2, 1e30, "f4"), np.full(2, 2e30, "f4"), 1),
        (np.full(2, 1e-30, "f4"), np.full(2, 2e-30, "f4"), 1),
        (np.full(2, 1e300), np.full(2, 3e300), 2),
        (np.array([2**63], "u8"), np.array([2**63 + 1], "u8"), 2.0**-63),
        (np.ones(2), np.ones(2, "f4"), 0),
        (np.ones(2), np.ones(3), math.inf),
        ("a", "b", math.inf),
    ],
)
def test_relative_at_the_edges(left, right, relative):
    [row] = pytree.tree_diff(left, right)
    assert row.relative == pytest.approx(relative, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("left", "right", "text"),
    [
        (17.4501, 17.4499, "17.4501 at [0] vs 17.4499"),
        (1, 2, "1 at [0] vs 2"),
        (1, np.nan, "vs nan"),
    ],
)
def test_a_row_has_enough_digits_to_show_the_gap(left, right, text):
    assert text in repr(pytree.tree_diff(np.array([left], float), np.array([right], float))[0])


def test_a_private_attribute_counts():
    left, right = Tagged(1), Tagged(1)
    left._hash = 12345
    assert found(left, right) == [("._hash", "missing")]


def test_an_attribute_with_no_eq_is_compared_by_its_state_or_is_a_row():
    assert found(Tagged(np.random.default_rng(1)), Tagged(np.random.default_rng(1))) == []
    assert found(Tagged(np.random.default_rng(1)), Tagged(np.random.default_rng(2)))
    assert found(Tagged(threading.Lock()), Tagged(threading.Lock())) == [(".tag", "unchecked")]


LARGEST = np.finfo(float).max


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: np.array([x])])
@pytest.mark.parametrize(
    ("left", "right"),
    [(math.inf, LARGEST), (-LARGEST, LARGEST), (complex(LARGEST, LARGEST), 0j), (NAN, LARGEST)],
)
def test_a_gap_past_the_range_of_floats_is_one_row(wrap, left, right):
    left, right = (wrap(np.array(side).item()) for side in (left, right))
    for diff in (pytree.tree_diff(left, right), pytree.tree_diff(right, left, rtol=0.1)):
        assert [row.largest for row in diff] == [math.inf]
        assert str(diff).endswith("1 difference: 1 value")


@pytest.mark.parametrize("options", [{}, {"atol": 0.01}, {"rtol": 1}])
def test_a_change_of_dtype_says_how_far_apart_the_values_are(options):
    left = np.linspace(0.5, 1, 7, dtype="f4")
    [row] = pytree.tree_diff(left, (left + 0.004).astype("f2"), **options)
    assert (row.kind, row.count) == ("dtype", 0 if options else 7)
    assert row.largest == pytest.approx(0.004, abs=3e-4) and "difference 0.004" in repr(row)


def test_the_worst_element_is_one_that_exceeds_the_tolerance():
    left = np.full(300_000, 1000.0)
    right = left + 5
    left[-2], right[-2] = 1, 2
    [row] = pytree.tree_diff(left, right, rtol=0.01)
    assert (row.count, row.largest) == (1, 1) and "1 at [299998] vs 2" in repr(row)


@pytest.mark.parametrize(
    "make",
    [
        lambda values: np.ma.array([*values, np.random.rand()], mask=[0, 0, 0, 1]),
        lambda values: np.array([tuple(values)], [(name, "f8") for name in "abc"]),
        lambda values: np.array(values, object),
    ],
)
def test_the_row_for_an_array_with_parts_counts_them_all(make):
    [row] = pytree.tree_diff(make([1.0, 2.0, 3.0]), make([1.5, 2.0, 30.0]))
    assert (row.kind, row.count, row.largest) == ("value", 2, 27)


def test_masked_and_text_arrays_follow_the_options_of_assert_close():
    single = np.ma.array([1.0], dtype="f4")
    pytree.assert_close(single, single + np.float32(1e-6))
    pytree.assert_close(single, single.astype("f8"), check_dtype=False)
    pytree.assert_close(np.array(["a", "bb"])[:1], np.array(["a"]), check_dtype=False)
    with pytest.raises(AssertionError, match="dtype"):
        pytree.assert_close(single, single.astype("f8"))
