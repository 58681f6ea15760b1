"""load_lazy and StoredArray."""

import collections
import pickle

import numpy as np
import pytest
import safetensors.numpy
from corpus import Color, Layer, Pair, Point
from helpers import run_python

import pytree


def test_a_lazy_tree_needs_no_class_and_has_the_same_names(file):
    w = np.ones((2, 3), "f2")
    tree = {
        "l": Layer(w, Point(w, np.array(1j))),
        "p": Pair(1, (Color.RED,)),
        3: collections.deque([2]),
    }
    pytree.save(tree, file)
    program = (
        "import sys, pytree; print(pytree.tree_pformat(pytree.load_lazy(sys.argv[1]), width=200))"
    )
    assert run_python(program, file) == (
        "{'l': {'w': f16[2,3], 'b': {'x': f16[2,3], 'y': c128[]}}, "
        "'p': [1, ('corpus:Color.RED',)], 3: [2]}"
    )
    lazy = pytree.load_lazy(file)
    assert not pytree.tree_diff(pytree.tree_to_dict(lazy), pytree.tree_to_dict(tree))
    assert pytree.tree_summary(lazy).num_bytes == pytree.tree_summary(tree).num_bytes == 28
    stored = pickle.loads(pickle.dumps(lazy["l"]["w"]))
    assert (stored.shape, stored.dtype, stored.nbytes) == ((2, 3), "float16", 12)
    assert stored.read().tolist() == w.tolist()
    with pytest.raises(TypeError, match=r"\['l'\]\['w'\].*StoredArray.read"):
        pytree.save(lazy, file)


def test_stored_arrays_are_compared_in_pieces(file):
    left = np.zeros((7, 100_000), "f4")
    pytree.save(left, file)
    left[5, 3] = 2
    [row] = pytree.tree_diff(left, pytree.load_lazy(file))
    assert (row.count, row.largest) == (1, 2) and "2 at [5,3]" in repr(row)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_stored_array_never_gives_another_file_s_data(in_place, file, monkeypatch):
    safetensors.numpy.save_file({"w": np.ones(2)}, file, {"format": "np"})
    monkeypatch.chdir(file.parent)
    stored = pytree.load_lazy(file.name)["w"]
    monkeypatch.undo()
    assert stored.read().tolist() == [1, 1]
    if in_place:
        file.write_bytes(file.read_bytes()[:-16] + bytes(16))
    else:
        safetensors.numpy.save_file({"w": np.zeros(2)}, file, {"format": "np"})
    for call in (stored.read, lambda: pytree.tree_diff(stored, np.zeros(2))):
        with pytest.raises(ValueError, match=f"{file.name}: it has changed"):
            call()
