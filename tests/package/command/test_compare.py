"""What `pytree diff` counts as a difference between two files."""

import argparse
import collections
import json
import random
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from command_line import differences, document, run, shown
from corpus import Batch, Box, Color, Config, Items, Layer, Pair, Point, Polar

import pytree


class Celsius:
    def __init__(self, degrees):
        self.degrees = degrees


class Kelvin(Celsius):
    pass


@pytree.register_container
class Options(argparse.Namespace):
    pass


for cls in (Celsius, Kelvin):
    pytree.register_leaf(cls, to_tree=lambda obj: obj.degrees, from_tree=cls)


class Chooser:
    """Builds the same tree for one seed, but for the choice whose number is `changed`."""

    def __init__(self, seed, changed=None):
        self.shape = random.Random(seed)
        self.changed = changed
        self.choices = 0

    def choose(self, *options):
        index = self.shape.randrange(len(options))
        step = self.shape.randrange(1, len(options))
        self.choices += 1
        return options[(index + step * (self.choices == self.changed)) % len(options)]

    def plain(self):
        values = [None, 0, False, 0.0, "", b"", 1, "1", 2.5, Color.RED, Color.BLUE, frozenset([1])]
        return self.choose(*values, "corpus:Color.RED", int, "builtins.int", np.float32(1), (1,))

    def array(self):
        dtype = self.choose("f4", ">f4", "f2", "i8")
        return np.full(self.choose((), (1,), (2, 1)), self.choose(1, 2), dtype)

    def leaf(self):
        makers = [
            self.plain,
            self.array,
            lambda: self.choose(Celsius, Kelvin)(self.array()),
            lambda: Config(self.choose(1, 2)),
            lambda: self.choose([], (), {}, None),
            lambda: b"long" * 300 + self.choose(b"a", b"b"),
        ]
        return self.shape.choice(makers)()

    def with_attribute(self, obj):
        value = self.shape.choice([self.leaf, lambda: {"inner": [self.leaf()]}])()
        vars(obj)[self.choose("scale", "_hash", "other")] = value
        return obj

    def tree(self, depth=3):
        if depth == 0:
            return self.leaf()
        a = self.tree(depth - 1)
        b = self.tree(self.shape.randrange(depth))
        mappings = (dict, collections.OrderedDict, Items)
        makers = [
            lambda: self.choose(list, tuple, collections.deque)([a, b]),
            lambda: self.choose(*mappings)({"a": a, self.choose("b", "c", 1, "1"): b}),
            lambda: self.choose({"a.b": a, "c": b}, {"a": {"b": a}, "c": b}),
            lambda: {"a.b": b, "a": {"b": a}},
            lambda: collections.deque([a, b], self.choose(None, 2, 3)),
            lambda: collections.defaultdict(self.choose(None, int, list), a=a, b=b),
            lambda: self.choose(Point, Polar, Batch, Layer, Pair)(a, b),
            lambda: Layer(a, b, self.plain()),
            lambda: Box([a, b], self.plain()),
            lambda: Options(a=a, b=b),
            lambda: self.with_attribute(Items(a=a, b=b)),
            lambda: self.with_attribute(collections.OrderedDict(a=a, b=b)),
            lambda: self.with_attribute(Layer(a, b)),
        ]
        return self.shape.choice(makers)()


@pytest.mark.parametrize("seeds", [range(start, start + 20) for start in (0, 20, 40)])
def test_any_one_change_to_a_saved_tree_exits_1(seeds):
    for seed in seeds:
        chooser = Chooser(seed)
        pytree.save(chooser.tree(), "a")
        pytree.save(Chooser(seed).tree(), "same")
        assert run("diff a same")[0] == 0, seed
        for changed in random.Random(seed).sample(range(1, chooser.choices + 1), 3):
            pytree.save(Chooser(seed, changed).tree(), "b")
            assert Path("a").read_bytes() != Path("b").read_bytes()
            assert run("diff a b")[0] == 1, (seed, changed)


def save_flat(arrays, name, **metadata):
    safetensors.numpy.save_file(arrays, name, metadata or None)


def test_a_row_names_the_static_field_the_class_or_the_maxlen():
    pytree.save([Layer(1), Celsius(1), collections.deque([1], 5)], "a")
    pytree.save([Layer(1, act="gelu"), Kelvin(1), collections.deque([1], 6)], "b")
    assert differences("a b") == [("1", "type"), ("0.act", "value"), ("2.maxlen", "value")]


def test_many_like_changes_of_class_are_one_line():
    pytree.save([[n] for n in range(9)], "a")
    pytree.save([(n,) for n in range(9)], "b")
    status, text, _ = run("diff a b")
    assert status == 1 and "9 places differ in class: list on the left, tuple on the right" in text


def test_a_nested_file_lines_up_with_a_flat_one():
    pytree.save({"h": [collections.OrderedDict(w=np.ones(2)), Point(np.ones(1), np.ones(1))]}, "a")
    flat = {"h.0.w": np.ones(2), "h.1.x": np.ones(1), "h.1.y": np.ones(1)}
    save_flat(flat, "b")
    np.savez("c.npz", **flat | {"h.1.y": np.zeros(1)})
    assert differences("a b") == differences("b a") == []
    assert differences("a c.npz") == differences("b c.npz") == [("h.1.y", "value")]


def test_what_a_flat_file_cannot_hold_is_missing_from_it():
    pytree.save({"l": Layer(np.ones(1), np.ones(1)), "log": []}, "a")
    save_flat({"l.w": np.ones(1), "l.b": np.ones(1)}, "b")
    assert differences("a b") == [("l.act", "missing"), ("log", "missing")]


@pytest.mark.parametrize("names", [["w"], ["fc.w", "fc.b"]])
def test_weights_in_a_wrapper_line_up_with_bare_ones(names):
    weights = {name: np.ones(2) for name in names}
    pytree.save({"state_dict": weights, "moments": [np.ones(1)] * 5}, "a")
    save_flat(weights, "same")
    save_flat(weights | {names[0]: np.zeros(2)}, "b")
    status, text, _ = run("diff a b")
    assert status == 1 and "by a prefix: 'state_dict.' on the left" in text
    assert "1 value" in text and "extra" not in text
    assert differences("a same --at state_dict") == []
    assert differences("a b --at state_dict") == [(names[0], "value")]
    assert "same has no 'state_dict', so all of it" in run("diff a same --at state_dict")[1]


def test_metadata():
    weights = {"w": np.ones(1)}
    save_flat(weights, "a", format="pt", step="1", author="me")
    save_flat(weights, "b", format="np", step="1")
    save_flat(weights, "c", step="2")
    assert "metadata step: '1'" in run("show a")[1]
    assert document("show c")["files"][0]["metadata"] == {"step": "2"}
    assert differences("a b") == differences("a c --exclude __metadata__") == []
    assert differences("a c") == [("__metadata__.step", "value")]
    left, right = document("diff a b")["not_compared"]
    assert "author" in left and "format" in left and right.endswith("not count: format")


def test_a_dtype_that_no_library_has_is_listed_and_compared_as_bytes():
    def write(name, data):
        entry = {"dtype": "F6_E2M3", "shape": [8], "data_offsets": [0, 6]}
        header = json.dumps({"w": entry}).encode()
        with open(name, "wb") as file:
            file.write(len(header).to_bytes(8, "little") + header + data)

    write("a", b"abcdef")
    write("same", b"abcdef")
    write("b", b"abcdeg")
    assert "F6_E2M3" in run("show a")[1]
    assert differences("a same") == differences("a same --depth 0") == []
    assert differences("a b --atol 9") == [("w", "value")]
    assert "1 of 6 bytes" in run("diff a b")[1]


def test_numpy_s_files():
    np.save("a.npy", np.arange(3))
    np.savez_compressed("a.npz", x=np.arange(3), y=np.array(["text"]))
    np.savez("objects.npz", x=np.array([{}]))
    pytree.save(np.arange(3), "b")
    assert differences("a.npy b") == [] and shown("a.npz") == ["x", "y"]
    status, _, errors = run("show objects.npz")
    assert status == 2 and "Python objects" in errors


def test_a_long_table_ends_with_how_to_see_all():
    left = {f"w{n}": np.ones(2) for n in range(700)}
    right = {name: np.ones(2) + 1e-6 for name in left} | {"z": np.full(2, np.nan)}
    save_flat(left | {"z": np.ones(2), "zz": np.ones(2)}, "a")
    save_flat(right, "b")
    lines = run("diff a b")[1].splitlines()
    assert [line.split()[0] for line in lines[4:6]] == ["['z']", "['zz']"]
    assert lines[-1] == "... 202 more rows; --json gives all, and --depth fewer"
    assert len(differences("a b")) == 702
