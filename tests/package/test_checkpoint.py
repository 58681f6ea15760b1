"""What comes back from a saved file."""

import collections
import dataclasses
import math
import pathlib
import struct

import numpy as np
import pytest
import safetensors.numpy
from corpus import Box, Color, Config, Layer, Pair, Point, assert_same, trees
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


def test_other_tools_read_the_arrays_by_name(file):
    w = np.ones(2)
    tree = {"a.b": w, "a": {"b": 2 * w}, "a.b#2": 3 * w, "__metadata__": 4 * w, "tied": w[:]}
    loaded = again(tree, file)
    assert not pytree.tree_diff(loaded, tree) and loaded["tied"] is loaded["a.b"]
    firsts = {name: array[0] for name, array in safetensors.numpy.load_file(file).items()}
    assert firsts == {"a.b": 1, "a.b#2": 2, "a.b#2#2": 3, "__metadata__#2": 4}


def test_a_plain_file_is_a_flat_dict(file):
    arrays = {"a.w": np.ones((2, 3), "f2"), "b": np.array(True)}
    safetensors.numpy.save_file(arrays, file, {"format": "np"})
    assert not pytree.tree_diff(pytree.load(file), arrays)
    assert pytree.load(file, at="a.w").shape == (2, 3)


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


def test_at_reads_one_subtree_and_needs_only_its_classes(file):
    Gone = type("Gone", (Pair,), {})
    pytree.save({"gone": Gone(1, Point(2, 3)), 5: [Layer({"x.y": np.ones(1)})]}, file)
    pytree.unregister_pytree_node(Gone)
    assert pytree.load(file, at="5.0.w.x.y").tolist() == [1]
    assert pytree.load(file, at="gone.1") == Point(2, 3)
    assert type(pytree.load(file, at=(pytree.MappingKey(5), pytree.SequenceKey(0)))) is Layer
    with pytest.raises(KeyError, match=r"Did you mean 'gone'"):
        pytree.load(file, at="goen")
    with pytest.raises(
        ValueError, match=r"tree.safetensors at \['gone'\]: .*Gone.* Import the module"
    ):
        pytree.load(file)


def test_a_class_whose_fields_changed_is_refused(file):
    def define(*fields):
        return pytree.dataclass(dataclasses.make_dataclass("Changing", fields))

    pytree.save([define("a")(1)], file)
    define("a", "b")
    with pytest.raises(
        ValueError, match=r"at \[0\]: Changing has the fields \['a', 'b'\], not \['a'\]"
    ):
        pytree.load(file)


class Doubling(collections.namedtuple("Doubling", "x")):
    def __new__(cls, x):
        return super().__new__(cls, 2 * x)


def test_a_namedtuple_constructor_does_not_run(file):
    assert again(Doubling(1), file) == Doubling(1)


@pytest.mark.parametrize(
    ("leaf", "fix"),
    [
        (lambda: 0, "Store its name"),
        (object(), r"register_leaf\(object"),
        (dataclasses.make_dataclass("Plain", [])(), r"register_dataclass\(Plain\)"),
        (np.array([None]), "tolist"),
        (np.ma.array([1]), "subclass"),
        (Box([], len), "to_dumpable_context"),
        (Config(len), "to_dumpable_context"),
    ],
)
def test_what_cannot_be_stored_leaves_the_old_file(leaf, fix, file):
    pytree.save("old", file)
    with pytest.raises(TypeError, match=rf"At \['a'\]\[1\]: .*{fix}"):
        pytree.save({"a": [np.ones(2), leaf]}, file)
    assert pytree.load(file) == "old" and list(file.parent.iterdir()) == [file]


def test_a_header_past_the_limit(file):
    with pytest.raises(ValueError, match="100 MB"):
        pytree.save("x" * 100_000_000, file)
    assert not list(file.parent.iterdir())
