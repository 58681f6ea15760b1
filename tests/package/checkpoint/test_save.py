"""What save writes, and what it refuses."""

import dataclasses

import numpy as np
import pytest
import safetensors.numpy
from corpus import Box, Config
from helpers import again

import pytree


def test_other_tools_read_the_arrays_by_name(file):
    w = np.ones(2)
    tree = {"a.b": w, "a": {"b": 2 * w}, "a.b#2": 3 * w, "__metadata__": 4 * w, "tied": w[:]}
    loaded = again(tree, file)
    assert not pytree.tree_diff(loaded, tree) and loaded["tied"] is loaded["a.b"]
    firsts = {name: array[0] for name, array in safetensors.numpy.load_file(file).items()}
    assert firsts == {"a.b": 1, "a.b#2": 2, "a.b#2#2": 3, "__metadata__#2": 4}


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
