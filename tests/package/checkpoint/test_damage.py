"""A damaged or foreign file is refused, with the cause."""

import json
import pickle
import sys
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from corpus import Items, Pair
from helpers import run_python

import pytree


def refused(file, cause):
    with pytest.raises(ValueError, match=rf"Cannot load .*{file.name}.*{cause}") as caught:
        pytree.load(file)
    assert len(str(caught.value)) < 500 + len(str(file))


def test_every_truncation(file):
    pytree.save({"w": np.ones(2)}, file)
    data = file.read_bytes()
    for length in range(len(data)):
        file.write_bytes(data[:length])
        refused(file, "truncated|empty|not a safetensors")


def test_foreign_files(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("data.pkl", "x")
    refused(file, "torch.save")
    file.write_bytes(pickle.dumps({"a": 1}))
    refused(file, "pickle")
    file.write_text("version https://git-lfs.github.com/spec/v1\n")
    refused(file, "git lfs pull")
    file.write_bytes((2**60).to_bytes(8, "little") + b"{}")
    refused(file, "damaged")


LIST = {"node": "builtins.list", "context": None}
ARRAY = {"array": "w", "library": "numpy", "dtype": "float64"}


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([], "ends too soon"),
        ([{**LIST, "size": 2**60}], "ends too soon"),
        ([{**LIST, "size": -1}], "impossible"),
        ([{**LIST, "size": 1}] * 10_001 + [{"value": 1}], "impossible"),
        ([{"value": 1}, {"value": 2}], "more than one"),
        ([{**ARRAY, "array": "other"}], "missing"),
        ([{**ARRAY, "dtype": "float32"}], "not an array of"),
        ([{**ARRAY, "dtype": "int64"}], "not an array of"),
        ([{**ARRAY, "dtype": "O"}], "dtype|not an array of"),
        ([{**ARRAY, "library": "this"}], "not an array library"),
        ([{"leaf": "os.system"}, {"value": "true"}], "not registered"),
        ([{"node": "this.Thing", "size": 0, "context": None}], "not registered"),
        ([{"value": {"__pytree__": "numpy.scalar", "value": ["O", "00" * 8]}}], "no dtype"),
        ([{"value": {"__pytree__": "eval", "value": "1"}}], "not a kind of value"),
        ("[" * 100_000, "nests"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_damaged_structure(records, cause, file):
    text = records if isinstance(records, str) else json.dumps(records)
    safetensors.numpy.save_file(
        {"w": np.ones(2)}, file, {"pytree.version": "1", "pytree.tree": text}
    )
    refused(file, cause)
    assert "this" not in sys.modules


def test_a_newer_version(file):
    safetensors.numpy.save_file({}, file, {"pytree.version": "2", "pytree.tree": "?"})
    refused(file, "version 2, which needs a newer pytree")


@pytest.mark.parametrize("bits", [0x01, 0x20, 0xFF])
def test_no_flipped_byte_goes_unnoticed(bits, file):
    pytree.save({"w": np.arange(4.0), "é": [np.ones(2, "u1"), 0.5, "text"]}, file)
    data = file.read_bytes()
    for position in range(len(data)):
        file.write_bytes(data[:position] + bytes([data[position] ^ bits]) + data[position + 1 :])
        refused(file, "damaged")


def test_a_failed_checksum_names_the_tensor_and_spares_the_rest(file):
    pytree.save({"a": np.ones(2), "z": np.ones(2)}, file)
    file.write_bytes(file.read_bytes()[:-1] + b"\0")
    refused(file, r"the tensor 'z' fails its checksum.*verify=False")
    assert pytree.load(file, at="a").tolist() == pytree.load(file, verify=False)["a"].tolist()
    lazy = pytree.load_lazy(file)
    for call in (lazy["z"].read, lambda: pytree.tree_diff(lazy["z"], np.ones(2))):
        with pytest.raises(ValueError, match="'z' fails its checksum"):
            call()


@pytest.mark.parametrize("convert", [lambda w: w.astype("f2"), lambda w: w[:1], lambda w: -w])
def test_a_file_that_another_tool_converted_says_how_to_read_it(convert, file):
    pytree.save({"m": {"w": np.ones(2)}, "step": 3}, file)
    with safetensors.safe_open(file, "numpy") as opened:
        metadata, w = opened.metadata(), opened.get_tensor("m.w")
    safetensors.numpy.save_file({"m.w": w}, file, metadata)
    assert pytree.load(file)["step"] == 3
    safetensors.numpy.save_file({"m.w": convert(w)}, file, metadata)
    refused(file, "another tool.*verify=False")
    expected = {"m": {"w": convert(w)}, "step": 3}
    assert not pytree.tree_diff(pytree.load(file, verify=False), expected)


def test_a_save_as_python_exits(file):
    program = """
        import atexit, sys, numpy, pytree
        atexit.register(pytree.save, numpy.arange(10**6), sys.argv[1])
    """
    run_python(program, file)
    assert pytree.load(file)[-1] == 10**6 - 1
    file.write_bytes(file.read_bytes()[:-1] + b"\1")
    refused(file, "checksum")


def write_raw(file, entries, data):
    text = json.dumps(entries).encode()
    file.write_bytes(len(text).to_bytes(8, "little") + text + data)


def tagged(tag, value):
    return {"__pytree__": tag, "value": value}


HUGE = tagged("range", [0, 10**10, 1])
TEXT = tagged("numpy.StringDType", {})


@pytest.mark.parametrize(
    "value",
    [
        *[tagged(tag, HUGE) for tag in ("set", "frozenset", "tuple", "dict", "Counter", "complex")],
        tagged("node", ["builtins.list", None, HUGE]),
        tagged("node", ["corpus.Items", {"children": "items", "names": HUGE, "layout": {}}, []]),
        tagged("numpy.strings", [HUGE, TEXT, [1]]),
        tagged("numpy.strings", [[], TEXT, HUGE]),
    ],
    ids=lambda value: value["__pytree__"],
)
def test_a_small_file_cannot_ask_for_much(value, file):
    metadata = {"pytree.version": "1", "pytree.tree": json.dumps([{"value": value}])}
    write_raw(file, {"__metadata__": metadata}, b"")
    refused(file, "")


@pytest.mark.parametrize("like", [None, Items()])
def test_a_layout_cannot_ask_for_much(like, file):
    layout = {"spread": {"x": {"__pytree__": "range", "value": [0, 10**10, 1]}}}
    context = {"children": "items", "names": [], "layout": layout, "attributes": {}}
    records = [{"node": "corpus.Items", "size": 0, "context": context, "keys": []}]
    metadata = {"pytree.version": "1", "pytree.tree": json.dumps(records)}
    write_raw(file, {"__metadata__": metadata}, b"")
    with pytest.raises(ValueError, match="names are not a list"):
        pytree.load(file, like=like)


def test_elements_that_take_no_room(file):
    records = [{"array": "w", "library": "numpy", "dtype": "<U0"}]
    metadata = {"pytree.version": "1", "pytree.tree": json.dumps(records)}
    entry = {"dtype": "U8", "shape": [10**12, 0], "data_offsets": [0, 0]}
    write_raw(file, {"__metadata__": metadata, "w": entry}, b"")
    for function in (pytree.load, pytree.load_lazy):
        with pytest.raises(ValueError, match="a shape but no bytes"):
            function(file)


@pytest.mark.parametrize(
    "entry",
    [
        {"dtype": "F32", "shape": [2], "data_offsets": [0, 4]},
        {"dtype": "F32", "shape": [-1, -1], "data_offsets": [0, 4]},
        {"dtype": "F32", "shape": [True], "data_offsets": [0, 4]},
        {"dtype": "F16", "shape": [1], "data_offsets": [2, 4]},
        {"dtype": "F16", "shape": [1], "data_offsets": [0, 2]},
        {"dtype": "F64", "shape": [1], "data_offsets": [0, 8]},
        {"dtype": "I1", "shape": [10**12], "data_offsets": [0, 4]},
        {"dtype": "F32", "shape": [1]},
        [],
    ],
)
def test_a_header_that_safetensors_refuses_is_refused(entry, file):
    write_raw(file, {"w": entry}, bytes(4))
    with pytest.raises(safetensors.SafetensorError):
        safetensors.numpy.load_file(file)
    refused(file, "damaged")


@pytest.mark.parametrize(("code", "shape"), [("F6_E2M3", [4]), ("F4", [2, 3]), ("I3", [8])])
def test_a_dtype_that_no_library_has_is_no_damage(code, shape, file):
    entries = {"odd": {"dtype": code, "shape": shape, "data_offsets": [0, 3]}}
    entries["w"] = {"dtype": "U8", "shape": [1], "data_offsets": [3, 4]}
    write_raw(file, entries | {"__metadata__": {"format": "np"}}, b"abcd")
    odd = pytree.load_lazy(file)["odd"]
    assert (odd.dtype, odd.shape, odd.nbytes) == (code, tuple(shape), 3)
    assert pytree.load(file, at="w").tolist() == [100]
    refused(file, rf"\['odd'\]: no library has the dtype {code}")


def test_a_hook_that_fails_is_no_damage(file):
    class Named(Pair, to_dumpable_context=str, from_dumpable_context=lambda name: known[name]):
        pass

    known = {"gelu": "gelu"}
    pytree.save([Named(1, 2, "gelu")], file)
    known.clear()
    with pytest.raises(ValueError, match=r"at \[0\]: .*KeyError: 'gelu'") as caught:
        pytree.load(file)
    assert "damaged" not in str(caught.value).rpartition(file.name)[2]
