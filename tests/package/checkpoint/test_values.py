"""Each kind of value comes back from a file."""

import collections
import math
import pathlib
import struct

import numpy as np
import pytest
import safetensors.numpy
from corpus import Color, assert_same, trees
from helpers import again
from hypothesis import HealthCheck, given, settings

import pytree


@settings(suppress_health_check=list(HealthCheck))
@given(tree=trees)
def test_any_tree(tree, file):
    assert_same(again(tree, file), tree)


def test_plain_values(file):
    values = [
        *(-0.0, math.inf, -math.inf, math.nan, 2**200, complex(math.nan, -0.0), "", "\ud800é\0"),
        *(b"", bytes(range(256)) * 9, bytearray(b"a"), {1, (2, 3)}, frozenset(), Color.BLUE),
        *(pathlib.Path("a/b"), pathlib.PureWindowsPath("c:/d"), range(1, 9, 2), slice(1, None)),
        *(np.float32(0.1), np.float64(2), np.bool_(True), np.str_(""), np.datetime64("2020-01-01")),
        np.dtype(">f4"),
    ]
    loaded = again(values, file)
    assert list(map(repr, loaded)) == list(map(repr, values))
    assert list(map(type, loaded)) == list(map(type, values))
    assert again(-(10**5000), file) == -(10**5000)
    assert struct.pack("d", again(-math.nan, file)) == struct.pack("d", -math.nan)
    keys = list(again({np.int64(1): 0, (b"k", None): 0}, file))
    assert keys == [1, (b"k", None)] and type(keys[0]) is np.int64


@pytest.mark.parametrize(
    "dtype", [*"?bBhHiIlLefdgFDG", ">f4", ">c16", ">i2", "U3", ">U2", "S2", "m8[s]"]
)
def test_numpy_arrays_of_any_dtype_and_layout(dtype, file):
    base = np.arange(6).astype(dtype).reshape(2, 3)
    arrays = [
        base,
        base.T,
        base[::-1, ::2],
        base[:0],
        base[1, 1, ...],
        np.broadcast_to(base, (2, 2, 3)),
    ]
    for loaded, array in zip(again(arrays, file), arrays, strict=True):
        assert type(loaded) is np.ndarray and loaded.flags.writeable
        assert (loaded.dtype, loaded.shape, loaded.tolist()) == (
            array.dtype,
            array.shape,
            array.tolist(),
        )


def test_a_random_generator_resumes(file):
    first, second = np.random.default_rng(0), np.random.default_rng(1)
    second.bit_generator.state = again(first.bit_generator.state, file)
    assert first.random() == second.random()


def test_leaf_hooks(file):
    class Counter:
        def __init__(self, n):
            self.n = n

    # Each array is a temporary, so the next could be given the same memory.
    pytree.register_leaf(
        Counter, to_tree=lambda c: {"n": np.full(9, c.n)}, from_tree=lambda t: Counter(t["n"][0])
    )
    tree = [Counter(n) for n in range(5)]
    assert [c.n for c in again(tree, file)] == list(range(5))
    assert "3.n" in safetensors.numpy.load_file(file)
    assert not pytree.tree_diff(tree, pytree.load(file)) and pytree.tree_diff(tree, tree[::-1])


class Doubling(collections.namedtuple("Doubling", "x")):
    def __new__(cls, x):
        return super().__new__(cls, 2 * x)


def test_a_namedtuple_constructor_does_not_run(file):
    assert again(Doubling(1), file) == Doubling(1)
