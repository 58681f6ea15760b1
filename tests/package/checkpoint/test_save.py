"""What save writes, and what it refuses."""

import dataclasses
import errno
import io
import json
import os
import re
import types

import numpy as np
import pytest
import safetensors.numpy
from corpus import Box, Config, Items, Pair
from helpers import again, nested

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


@pytest.mark.parametrize("leaf", [1 / 3, np.float64(1), "a" * 300])
def test_a_save_stops_once_the_header_is_full(leaf, file):
    with pytest.raises(ValueError, match="100 MB"):
        pytree.save({"losses": [[leaf] * 2000] * 5000, "not reached": object()}, file)


def test_a_container_in_many_places_is_opened_twice_at_most(file):
    opened = []

    class Counted(Pair):
        def tree_flatten(self):
            opened.append(self)
            return super().tree_flatten()

    shared = Counted([1, 2], np.ones(2))
    rows = [{"row": number, "shared": shared} for number in range(50)]
    pytree.save(rows, file)
    assert len(opened) == 2
    for loaded in (pytree.load(file), pytree.load(file, like=rows)):
        assert len({id(row["shared"]) for row in loaded}) == 1
        assert not pytree.tree_diff(loaded, rows)


def test_a_shared_subtree_cannot_make_a_file_too_deep_to_load(file):
    shared = nested(6000)
    with pytest.raises(RecursionError):
        pytree.save([shared, shared, nested(6000, leaf=shared)], file)


def test_a_mount_that_takes_only_sequential_writes(file, monkeypatch):
    class Sequential(io.FileIO):
        def write(self, data):
            if self.tell() != os.fstat(self.fileno()).st_size:
                raise OSError(errno.EINVAL, "Invalid argument")
            return super().write(data)

    def open_there(name, mode, opener):
        return io.BufferedWriter(Sequential(name, mode, opener=opener))

    pytree.save("old", file)
    monkeypatch.setattr("pytree._checkpoint.atomic.open", open_there, raising=False)
    with pytest.raises(OSError, match=rf"sequential writes.*local disk.*{file.name}"):
        pytree.save(np.ones(2), file)
    assert pytree.load(file) == "old" and list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: Config(x), lambda x: Box([], x)])
def test_one_error_names_every_class_that_cannot_be_stored(wrap, file):
    Optimizer = dataclasses.make_dataclass("Optimizer", ["rate"], frozen=True)
    Model = dataclasses.make_dataclass("Model", ["width"], frozen=True)
    Settings = dataclasses.make_dataclass("Settings", ["models", "optimizer"], frozen=True)
    tree = {"config": wrap(Settings((Model(1), Model(2)), Optimizer(0.1)))}
    with pytest.raises(TypeError) as caught:
        pytree.save(tree, file)
    lines = str(caught.value).splitlines()
    assert len(lines) == 3 and re.match(r"At \['config'\].*\.optimizer: ", lines[2])
    for call in re.findall(r"Call (pytree\S+)\.", str(caught.value)):
        eval(call)
    assert again(tree, file) == tree


def test_a_refused_object_that_leads_back_to_the_tree(file):
    tree = {}
    tree["a"] = types.SimpleNamespace(tree=tree, others=[tree] * 9)
    with pytest.raises(TypeError, match=r"At \['a'\]: .*SimpleNamespace[^\n]*$"):
        pytree.save(tree, file)


def test_each_tensor_is_aligned(file):
    tree = {"a": np.array(["12345"]), "b": np.array([b"123456789"]), "c": np.ones(1), "d": True}
    pytree.save(tree | {"e": np.ones(1, "f2"), "f": np.ones(1, "c16")}, file)
    data = file.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    entries = json.loads(data[8:start])
    for name, alignment in {"a": 4, "c": 8, "e": 2, "f": 8}.items():
        assert (start + entries[name]["data_offsets"][0]) % alignment == 0


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such names")
def test_a_file_s_name_cannot_reach_the_terminal(tmp_path):
    path = tmp_path / "a\x1b[2Jb"
    items = Items(w=np.ones(1))
    items.hook = abs
    with pytest.warns(UserWarning) as warned:
        pytree.save(items, path)
    with pytest.raises(ValueError) as caught:
        pytree.load(path, like={"v": np.ones(1)})
    for text in (str(warned[0].message), str(caught.value)):
        assert "\x1b" not in text and r"a\x1b[2Jb" in text
