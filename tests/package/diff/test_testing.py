"""assert_close, with no framework."""

import collections
import dataclasses
import math
import subprocess
import sys
import types

import numpy as np
import pytest
from corpus import Layer, Point

import pytree

NAN = math.nan
Record = dataclasses.make_dataclass("Record", ["x", "y"])


class Cache:
    def __init__(self, value):
        self.keys = [np.full(2, value)]


def is_close(actual, expected, **options):
    try:
        pytree.assert_close(actual, expected, **options)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize(
    ("actual", "expected", "options", "verdict"),
    [
        (0.1 + 0.2, 0.3, {}, True),
        (1.0, 1.00001, {}, False),
        (1.0, 1.00001, {"rtol": 1e-4}, True),
        (np.ones(1, "f4"), np.full(1, 1.00001, "f4"), {}, True),
        (np.ones(1), np.full(1, 1.00001), {}, False),
        (np.ones(1), np.full(1, 1.00001, "f4"), {}, False),
        (np.ones(1), np.full(1, 1.00001, "f4"), {"check_dtype": False}, True),
        (np.ones(1, "i4"), np.ones(1, "i8"), {}, False),
        (np.ones(1, "i4"), np.ones(1, "i8"), {"check_dtype": False}, True),
        (np.array([-1]), np.array([2**64 - 1], "u8"), {"check_dtype": False}, False),
        (np.array([50216]), np.array([50256]), {"rtol": 1}, False),
        (50216, 50256, {"rtol": 1}, False),
        (50216, 50256, {"atol": 40}, True),
        (np.uint8([0, 255]), np.uint8([1, 254]), {}, False),
        (np.uint8([0, 255]), np.uint8([1, 254]), {"rtol": 0, "atol": 1}, True),
        (np.uint8([0]), np.uint8([255]), {"rtol": 0, "atol": 1}, False),
        (10**400, 1.0, {"check_dtype": False}, False),
        (True, False, {"atol": 2}, False),
        (np.array([True]), np.array([False]), {"atol": 2}, False),
        (1, 1.0, {}, False),
        (1, 1.0, {"check_dtype": False}, True),
        (np.float32(0.1), 0.1, {}, True),
        (np.array(0.1), 0.1, {}, False),
        (np.array(0.1), 0.1, {"check_library": False}, True),
        (np.ones(1), np.ones((1, 1)), {}, False),
        (math.inf, math.inf, {}, True),
        (1.0, math.inf, {"rtol": 1}, False),
        ("a", "b", {}, False),
        (None, None, {}, True),
        (None, np.ones(1), {}, False),
    ],
)
def test_verdicts(actual, expected, options, verdict):
    assert is_close({"x": [actual]}, {"x": [expected]}, **options) is verdict


@pytest.mark.parametrize(
    "nan", [NAN, complex(NAN, 1), np.float32(NAN), np.full(2, NAN), Record(NAN, 1), Cache(NAN)]
)
def test_nan_fails_even_against_itself(nan):
    assert not is_close(nan, nan)
    assert is_close(nan, nan, equal_nan=True)


def test_the_classes_of_mappings_and_sequences_do_not_count():
    expected = {"a": [1.0, 2.0], "b": {"c": 3}}
    for pair in ((1.0, 2.0), Point(1.0, 2.0), collections.deque([1.0, 2.0], 5)):
        for mapping in (collections.UserDict, collections.OrderedDict, types.MappingProxyType):
            assert is_close(mapping({"b": mapping({"c": 3}), "a": pair}), expected)
            assert not is_close(mapping({"b": mapping({"c": 4}), "a": pair}), expected)
    assert not is_close({0: 1}, [1])
    assert not is_close([1], [1, 2])
    assert not is_close("ab", ["a", "b"])


def test_other_objects_are_compared_by_their_fields():
    for make in (Cache, Layer, lambda x: Record(x, 1), lambda x: types.SimpleNamespace(x=x)):
        assert is_close(make(1.0), make(1.0 + 1e-9))
        assert not is_close(make(1.0), make(1.1))
    assert not is_close(Layer(1), Layer(1, act="gelu"))
    assert not is_close(Record(1, 2), types.SimpleNamespace(x=1, y=2))


def test_the_message_has_every_place():
    actual = {"p": Point(np.array([1.0, 2.0], "f4"), 1), "r": Record(1, 2), "only": 0}
    expected = {"p": Point(np.array([1.0, 2.5], "f4"), 1), "r": Record(3, 4)}
    with pytest.raises(AssertionError) as caught:
        pytree.assert_close(actual, expected)
    assert str(caught.value).splitlines() == [
        "The trees are not close, with rtol=1.3e-06 and atol=1e-05 for float32.",
        "path      kind     actual    expected  unequal  largest  relative",
        "--------  -------  --------  --------  -------  -------  --------",
        "['p'].x   value    2 at [1]  2.5           1/2      0.5     0.224",
        "['r'].x   value    1         3                        2         2",
        "['r'].y   value    2         4                        2         1",
        "['only']  missing  0",
        "4 differences: 3 value, 1 missing",
    ]


@pytest.mark.parametrize("options", [{"rtol": -1}, {"atol": NAN}])
def test_a_bad_tolerance(options):
    with pytest.raises(ValueError, match="cannot be negative"):
        pytree.assert_close(1, 1, **options)


def test_pytest_s_traceback_ends_in_the_user_s_test(tmp_path):
    test = "import pytree\ndef test_it():\n    pytree.assert_close([1.0], [2.0])\n"
    (tmp_path / "test_mine.py").write_text(test)
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", "test_mine.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "test_mine.py:3: AssertionError" in output and "api.py" not in output
