"""The command on what torch.save wrote, and on tensors with attributes."""

import argparse
import collections
import json
import os
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from command_line import differences, run, shown
from helpers import run_python
from torch.testing._internal.two_tensor import TwoTensor

import pytree


class Settings:
    def __init__(self, rate):
        self.rate = rate
        self.parent = self

    def __setstate__(self, state):
        raise AssertionError("the class was used")


class Config(dict):
    pass


class Steps(list):
    pass


class AttributeDict(dict):
    pass


class Call:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize("zipped", [True, False])
def test_a_training_state(zipped):
    def write(name, seed=0, lr=0.1):
        torch.manual_seed(0)
        model = torch.nn.BatchNorm1d(2)
        optimizer = torch.optim.Adam(model.parameters())
        model(torch.rand(3, 2)).sum().backward()
        optimizer.step()
        state = {
            "model": model.state_dict(),
            "optimizer": optimizer.state_dict(),
            "args": argparse.Namespace(lr=lr, dtype=torch.bfloat16, best=np.float32(0.5)),
            "numpy": np.random.RandomState(seed).get_state(),
            "python": random.Random(0).getstate(),
            "table": np.arange(6, dtype=">i2").reshape(2, 3).T,
        }
        torch.save(state, name, _use_new_zipfile_serialization=zipped)
        return state

    state = write("a.pt")
    write("same.pt")
    write("b.pt", seed=1, lr=0.2)
    assert differences("a.pt same.pt") == []
    assert differences("a.pt b.pt") == [("args.lr", "value"), ("numpy.1", "value")]
    pytree.save(state | {"args": vars(state["args"])}, "ours")
    assert differences("a.pt ours") == []


@pytest.mark.parametrize(
    "make",
    [
        Settings,
        lambda x: AttributeDict(rate=x),
        lambda x: Config(rate=x, steps=Steps([1, 2])),
        lambda x: Steps([x]),
        lambda x: collections.defaultdict(list, rate=x),
        lambda x: collections.deque([1], x),
        lambda x: collections.Counter(rate=x),
        lambda x: Path(str(x)),
        lambda x: np.array([{"rate": x}]),
        np.random.default_rng,
        lambda x: [Settings, AttributeDict][x - 1],
        lambda x: [list, tuple][x - 1]([1]),
    ],
)
def test_an_object_of_any_class_is_compared_without_being_built(make):
    for name, value in (("a.pt", 1), ("same.pt", 1), ("b.pt", 2)):
        torch.save({"x": make(value)}, name)
    assert differences("a.pt same.pt") == [] != differences("a.pt b.pt")
    assert run("show a.pt")[0] == 0


def test_no_function_that_a_pickle_names_is_called():
    torch.save({"x": Call(open, "made", "w")}, "open.pt")
    torch.save({"x": Call(os.mkdir, "made")}, "mkdir.pt")
    assert shown("open.pt") == ["x.arguments.0", "x.arguments.1"]
    status, _, errors = run("show mkdir.pt")
    assert status == 2 and errors.endswith(".mkdir.\n") and "weights_only" not in errors
    assert not os.path.exists("made") and "made" not in str(torch.serialization.get_safe_globals())
    with pytest.raises(ValueError, match=r"torch\.load\(path, weights_only=True\)"):
        pytree.load("open.pt")


def test_a_pickle_that_repeats_its_parts_without_end_is_refused(monkeypatch):
    monkeypatch.setattr("pytree._command.contents.MAX_PICKLED_VALUES", 5000)
    tree = [1]
    for _ in range(60):
        tree = [tree, tree]
    torch.save(tree, "a.pt")
    status, _, errors = run("show a.pt")
    assert status == 2 and "more than 5,000 values" in errors


def test_a_file_that_was_zipped_again():
    torch.save({"w": torch.arange(1000.0)}, "a.pt")
    with zipfile.ZipFile("a.pt") as source:
        for name, method in (("b.pt", zipfile.ZIP_DEFLATED), ("c.pt", zipfile.ZIP_STORED)):
            with zipfile.ZipFile(name, "w", method) as target:
                for member in source.namelist():
                    target.writestr(member, source.read(member))
    assert differences("a.pt b.pt") == differences("a.pt c.pt") == []


@pytest.mark.parametrize("fault", ["truncated", "protocol"])
def test_a_file_that_cannot_be_read_gets_a_cause_of_ours(fault):
    torch.save({"w": torch.ones(99)}, "a.pt", pickle_protocol=4 if fault == "protocol" else 2)
    if fault == "truncated":
        os.truncate("a.pt", 500)
    status, _, errors = run("show a.pt")
    assert status == 2 and errors.startswith("pytree: Cannot load a.pt: it is") and fault in errors


class Image(torch.Tensor):
    pass


def test_a_subclass_of_tensor_is_refused_as_such():
    one = torch.ones(1)
    for tensor in (one.as_subclass(Image), TwoTensor(one, one)):
        torch.save([tensor], "a.pt")
        status, _, errors = run("show a.pt")
        assert status == 2 and "it holds a subclass of Tensor" in errors


def test_an_old_torch_is_refused(monkeypatch):
    torch.save({}, "a.pt")
    monkeypatch.setattr(torch, "__version__", "2.9.1+cpu")
    status, _, errors = run("show a.pt")
    assert status == 2 and "needs torch 2.10 or newer" in errors


def test_a_folder_of_bin_shards():
    state = torch.nn.Linear(2, 2).state_dict()
    os.mkdir("old")
    places = {name: f"pytorch_model-0000{n + 1}-of-00002.bin" for n, name in enumerate(state)}
    for name, shard in places.items():
        torch.save({name: state[name]}, f"old/{shard}")
    Path("old/pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": places}))
    safetensors.torch.save_file(state, "same.safetensors")
    safetensors.torch.save_file(state | {"bias": torch.zeros(2)}, "b.safetensors")
    assert differences("old same.safetensors") == []
    assert differences("old b.safetensors") == [("bias", "value")]


@pytest.mark.parametrize("save", [pytree.save, torch.save])
def test_a_tensor_in_an_attribute(save):
    for name, value in (("a", 1.0), ("b", 2.0)):
        weight = torch.nn.Parameter(torch.ones(2))
        weight.absmax = torch.tensor([value])
        save({"fc.weight": weight}, name)
    assert shown("a") == ["fc.weight", "fc.weight.absmax"]
    assert differences("a b") == [("fc.weight.absmax", "value")]
    assert differences("a b --at fc.weight") == [("absmax", "value")]


def test_at_covers_the_names_below_a_tensor():
    for name, value in (("a", 1.0), ("b", 2.0)):
        state = {"fc.weight": torch.ones(2), "fc.weight.absmax": torch.tensor([value])}
        safetensors.torch.save_file(state, name)
    assert differences("a b --at fc.weight") == [("absmax", "value")]
    assert shown("a --at fc.weight") == ["", "absmax"]


def test_the_class_of_an_array_counts_between_two_files_of_ours():
    for name, array in (("a", torch.ones(1)), ("b", torch.nn.Parameter(torch.ones(1)))):
        pytree.save({"w": array}, name)
    pytree.save({"w": np.ones(1, "float32")}, "c")
    assert differences("a b") == differences("a c") == [("w", "type")]


def test_a_saved_dtype_equals_a_pickled_one_before_torch_is_imported():
    pytree.save({"dtype": torch.float16}, "a")
    torch.save({"dtype": torch.float16}, "b")
    program = "from pytree.__main__ import main; main(['diff', 'a', 'b'])"
    assert run_python(program).endswith("No differences")
