"""Folders, shards, templates and lazy trees, with no framework."""

import collections
import json
import os
import pickle

import numpy as np
import pytest
import safetensors.numpy
from corpus import Color, Layer, Pair, Point
from helpers import run_python

import pytree

INDEX = "model.safetensors.index.json"
FIRST, SECOND = (f"model-0000{n}-of-00002.safetensors" for n in (1, 2))
STATE = {"fc.bias": np.arange(2.0), "fc.weight": np.ones((2, 3), "f4"), "head": np.arange(3)}
PLACES = {"fc.bias": FIRST, "fc.weight": SECOND, "head": SECOND}
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def write_index(folder, places, encoding="utf-8"):
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": places}), encoding)


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    for shard in (FIRST, SECOND):
        arrays = {name: STATE[name] for name in STATE if PLACES[name] == shard}
        safetensors.numpy.save_file(arrays, folder / shard, {"format": "np"})
    write_index(folder, PLACES)
    (folder / "._model.safetensors").write_text("what macOS leaves on a shared disk")
    return folder


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_shards(folder, encoding):
    write_index(folder, PLACES, encoding)
    for path in (folder, folder / INDEX, f"{folder}{os.sep}"):
        assert not pytree.tree_diff(pytree.load(path), STATE)
        assert not pytree.tree_diff(pytree.load_lazy(path), STATE)
    assert list(pytree.load(folder, at="fc")) == ["bias", "weight"]


@pytest.mark.skipif(os.name != "posix", reason="makes symlinks")
def test_the_hub_s_cache_of_symlinks(folder, tmp_path):
    for number, file in enumerate(list(folder.iterdir())):
        file.symlink_to(file.rename(tmp_path / f"blob{number}"))
    assert not pytree.tree_diff(pytree.load(folder / INDEX), STATE)


def clear(folder):
    for file in list(folder.iterdir()):
        file.unlink()


FAULTS = {
    "missing shard": (lambda f: (f / SECOND).unlink(), f"missing.*{SECOND}"),
    "truncated shard": (lambda f: os.truncate(f / SECOND, 99), f"{SECOND}.*truncated"),
    "pointer": (lambda f: (f / FIRST).write_text(POINTER), f"{FIRST}.*git lfs pull"),
    "index pointer": (lambda f: (f / INDEX).write_text(POINTER), f"{INDEX}.*git lfs pull"),
    "no index": (lambda f: (f / INDEX).unlink(), f"{INDEX}, is missing"),
    "cut index": (lambda f: os.truncate(f / INDEX, 30), f"{INDEX}.*damaged"),
    "no map": (lambda f: (f / INDEX).write_text("[]"), f"{INDEX}.*weight_map"),
    "too many": (lambda f: write_index(f, {**PLACES, "x": FIRST}), f"{INDEX}.*'x' in {FIRST}"),
    "too few": (lambda f: write_index(f, {"head": SECOND}), f"{INDEX}.*'fc.weight' in {SECOND}"),
    "parent": (lambda f: write_index(f, {"x": f"../model/{FIRST}"}), f"{INDEX}.*outside"),
    "absolute": (lambda f: write_index(f, {"x": str(f / FIRST)}), f"{INDEX}.*outside"),
    "several": (lambda f: (f / "adapter.safetensors").touch(), f"several.*{INDEX}, adapter"),
    "empty": (clear, "empty.*model"),
    "pickle": (lambda f: clear(f) or (f / "pytorch_model.bin").touch(), r"model\.bin.*torch\.load"),
    "parent folder": (lambda f: clear(f) or (f / "checkpoint-500").mkdir(), "checkpoint-500"),
}


@pytest.mark.parametrize("function", [pytree.load, pytree.load_lazy])
@pytest.mark.parametrize(("plant", "message"), FAULTS.values(), ids=FAULTS)
def test_a_bad_folder_names_the_file_and_the_cause(plant, message, function, folder):
    plant(folder)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        function(folder)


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


def test_a_template_keeps_what_the_file_lacks(folder):
    zeros = pytree.tree_map(np.zeros_like, STATE)
    like = {"fc": pytree.tree_from_dict(zeros)["fc"], "head": zeros["head"], "act": abs}
    like["tied"] = like["head"][:]
    filled = pytree.load(folder, like=like)
    assert filled["act"] is abs and filled.pop("tied") is filled["head"]
    assert not pytree.tree_diff(pytree.tree_to_dict(filled, exclude="act"), STATE)
    assert not like["head"].any()
    assert pytree.load(folder, at="fc", like=like["fc"])["bias"].tolist() == [0, 1]


def test_plain_values_fill_a_template(file):
    pytree.save({"l.w": np.ones(1), "l.b": 3, "losses": [0.5, 0.25], "log": [1, 2]}, file)
    like = {"l": Layer(np.zeros(1), act=abs), "losses": [], "log": [0]}
    with pytest.warns(UserWarning, match=r"no place for 1 plain value.*'log.1'"):
        filled = pytree.load(file, like=like)
    assert filled == {"l": Layer(np.ones(1), 3, abs), "losses": [0.5, 0.25], "log": [1]}


def test_every_misfit_is_listed_before_any_data_is_read(file):
    pytree.save(
        {"extra": np.ones(1), "shape": np.ones(2), "dtype": np.ones(1), "n": 1, "z": np.ones(1)},
        file,
    )
    file.write_bytes(file.read_bytes()[:-1] + b"\0")
    like = {name: np.ones(1) for name in ("z", "missing", "shape", "n")} | {
        "dtype": np.ones(1, "f4")
    }
    with pytest.raises(ValueError, match="does not fit the template") as caught:
        pytree.load(file, like=like)
    assert str(caught.value).splitlines()[1:] == [
        "1 extra in the file:",
        "  'extra'",
        "3 different:",
        "  'shape': float64[1] in the template, float64[2] in the file",
        "  'dtype': float32[1] in the template, float64[1] in the file",
        "  'n': an array in the template, but not in the file",
        "1 missing from the file:",
        "  'missing'",
    ]
