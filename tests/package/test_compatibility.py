"""What a release stored opens in every later one. Never regenerate the samples."""

import collections
import math
import pathlib
import pickle

import numpy as np
import pytest
from corpus import Batch, Box, Color, Config, Items, Layer, Pair, Point
from helpers import ROOT

import pytree
from package.checkpoint.fingerprint import fingerprint

SAMPLES = ROOT / "tests/samples"

STRUCTURE = {
    "built in": [(1,), collections.OrderedDict(a=1), collections.deque([1], 3), Point(1, 2), {}],
    "default": collections.defaultdict(list, {(0, b"k"): 1, Color.RED: 2, None: 3}),
    "classes": [Batch(1), Layer(1, 2, ("a", 1)), Box([1], {"k": 1.5}), Pair(1, 2), Config(3)],
}
VALUES = {
    "plain": [None, True, 2**20000, -math.inf, 1j, "é", b"\0", b"long" * 300, {1}, range(2)],
    "path": pathlib.PurePosixPath("a/b"),
    "arrays": [
        np.arange(6, dtype=">i4").reshape(2, 3),
        np.array(1j),
        np.array(["ab"]),
        np.float32(2),
    ],
}


def test_a_spec_in_protocol_1():
    text = (SAMPLES / "spec-1.json").read_text()
    assert pytree.treespec_loads(text) == pytree.tree_structure(STRUCTURE)
    assert pytree.treespec_dumps(pytree.tree_structure(STRUCTURE)) == text


def test_a_pickled_spec_of_version_1():
    assert pickle.loads((SAMPLES / "spec-1.pickle").read_bytes()) == pytree.tree_structure(
        STRUCTURE
    )


def test_a_checkpoint_of_version_1():
    structure, values = pytree.load(SAMPLES / "checkpoint-1.safetensors")
    assert pytree.tree_structure(structure) == pytree.tree_structure(STRUCTURE)
    assert not pytree.tree_diff([structure, values], [STRUCTURE, VALUES])


def extras():
    """All that version 1.1 added."""
    items, log, counts = Items(w=np.ones(2, "f4")), [1], collections.Counter("a")
    items.mask, counts.note = np.array([True]), "kept"
    return [items, log, log, counts, "\ud83d\ude00", np.str_("a\0"), np.float32, Layer]


def test_a_checkpoint_of_version_1_1(file):
    sample = SAMPLES / "checkpoint-1.1.safetensors"
    structure, values, added = pytree.load(sample)
    assert not pytree.tree_diff([structure, values, added], [STRUCTURE, VALUES, extras()])
    assert added[0].mask.tolist() == [True] and added[1] is added[2] and added[3].note == "kept"
    file.write_bytes(sample.read_bytes()[:-1] + b"\xff")
    with pytest.raises(ValueError, match="checksum"):
        pytree.load(file)


def with_attributes(make=np.ones):
    """Attributes that hold arrays, which version 1.2 stores as children and 1.1 did not."""
    owners = [
        Layer(make(1)),
        Items(w=make(2)),
        collections.OrderedDict(w=make(3)),
        Pair(make(4), 5),
    ]
    for owner in owners:
        vars(owner).update(mask=make(6), cache={"k": [make(7)], "size": 1}, note=make(1).item())
    return owners


@pytest.mark.parametrize("version", ["1.1-attributes", "1.2"])
def test_attributes_that_hold_arrays(version):
    sample = SAMPLES / f"checkpoint-{version}.safetensors"
    assert fingerprint(pytree.load(sample)) == fingerprint(with_attributes())
    like = with_attributes(np.zeros)
    assert fingerprint(pytree.load(sample, like=like)) == fingerprint(with_attributes())
    like = with_attributes(lambda size: np.zeros(size, complex))
    for owner in pytree.load(sample, like=like):
        assert owner.mask.dtype == owner.cache["k"][0].dtype == complex and owner.note == 1


def nested_attributes(make=np.ones):
    """Containers with attributes, inside the attribute of another."""
    outer = Items(w=make(1))
    outer.inner = with_attributes(make)[:2]
    outer.state = collections.OrderedDict(w=make(2))
    outer.state._metadata = {"": {"version": make(1).item()}}
    return outer


@pytest.mark.parametrize("like", [None, nested_attributes(np.zeros)])
def test_nested_attributes_of_version_1_1(like):
    loaded = pytree.load(SAMPLES / "checkpoint-1.1-nested.safetensors", like=like)
    assert fingerprint(loaded) == fingerprint(nested_attributes())


def test_a_pickled_spec_of_a_registered_container():
    items = pickle.loads((SAMPLES / "spec-1-container.pickle").read_bytes()).unflatten([1])
    assert (type(items), items, items.note) == (Items, {"w": 1}, "kept")
