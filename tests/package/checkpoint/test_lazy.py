"""load_lazy and StoredArray."""

import builtins
import collections
import os
import pickle
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
from corpus import Color, Layer, Pair, Point
from helpers import run_python

import pytree
from pytree._arrays.stored import OPEN_FILES, keep_open, read_bytes
from pytree._checkpoint.described import DescribingReader
from pytree._checkpoint.records import open_checkpoint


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
    assert (stored.shape, stored.ndim, stored.dtype, stored.nbytes) == ((2, 3), 2, "float16", 12)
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


@pytest.mark.parametrize("save", [pytree.save, safetensors.numpy.save_file])
@pytest.mark.parametrize("touch", [lambda f: os.link(f, f"{f}.best"), lambda f: f.chmod(0o400)])
def test_a_new_link_or_mode_is_no_change(save, touch, file):
    save({"w": np.ones(2)}, file)
    stored = pytree.load_lazy(file)["w"]
    touch(file)
    assert list(read_bytes(stored)) == list(np.ones(2).tobytes())


@pytest.mark.parametrize("save", [pytree.save, safetensors.numpy.save_file])
def test_a_change_that_keeps_the_file_s_times_is_noticed(save, file):
    save({"w": np.ones(2)}, file)
    stored, before = pytree.load_lazy(file)["w"], file.stat()
    file.write_bytes(file.read_bytes()[:-16] + bytes(16))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ValueError, match="changed"):
        read_bytes(stored)


def test_many_arrays_are_read_through_one_opening(file, monkeypatch):
    pytree.save([np.full(2, n, "u1") for n in range(50)], file)
    lazy = pytree.load_lazy(file)
    monkeypatch.setattr(builtins, "open", mock.Mock(wraps=open))
    with keep_open():
        assert [read_bytes(array) for array in lazy] == [bytes([n, n]) for n in range(50)]
    assert builtins.open.call_count == 1


def test_more_files_than_may_be_open(tmp_path, monkeypatch):
    monkeypatch.setattr("pytree._checkpoint.file.MAX_OPEN_FILES", 2)
    for n in range(5):
        pytree.save(np.array(n), tmp_path / str(n))
    lazy = [pytree.load_lazy(tmp_path / str(n)) for n in range(5)]
    with keep_open():
        assert [int(array.read()) for array in lazy * 2] == [*range(5)] * 2
        assert len(OPEN_FILES.get()) == 2


def test_all_that_a_lazy_tree_leaves_out_is_in_its_extras(file):
    items = collections.OrderedDict(w=np.ones(1))
    items.held = {"mask": np.zeros(3), "color": Color.RED}
    pytree.save([Layer(collections.deque(maxlen=4), Color.BLUE, "gelu"), items], file)
    root = DescribingReader(open_checkpoint(str(file))).load(0)
    extras = {}
    for n, child in enumerate(root.value):
        extras[f"[{n}]"] = child.extras
        extras |= {f"[{n}][{key!r}]": part.extras for key, part in child.value.items()}
    assert extras["[1]"]["held"].pop("mask").shape == (3,)
    assert extras == {
        "[0]": {"class": "corpus.Layer", "act": "gelu"},
        "[0]['w']": {"class": "collections.deque", "maxlen": 4},
        "[0]['b']": {"class": "corpus:Color"},
        "[1]": {
            "class": "collections.OrderedDict",
            "held": {"color": {"class": "corpus:Color", "value": "RED"}},
        },
        "[1]['w']": {"class": "numpy.ndarray"},
    }
