"""Loading a folder of shards."""

import json
import os

import numpy as np
import pytest
import safetensors.numpy

import pytree
from package.checkpoint.shards import FIRST, INDEX, PLACES, SECOND, STATE, write_index

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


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


def touch(folder, *names):
    for name in names:
        (folder / name).touch()


FAULTS = {
    "missing shard": (lambda f: (f / SECOND).unlink(), f"missing.*{SECOND}"),
    "truncated shard": (lambda f: os.truncate(f / SECOND, 99), f"{SECOND}.*truncated"),
    "pointer": (lambda f: (f / FIRST).write_text(POINTER), f"{FIRST}.*git lfs pull"),
    "index pointer": (lambda f: (f / INDEX).write_text(POINTER), f"{INDEX}.*git lfs pull"),
    "no index": (lambda f: (f / INDEX).unlink(), f"no safetensors model or index.*{FIRST}"),
    "cut index": (lambda f: os.truncate(f / INDEX, 30), f"{INDEX}.*damaged"),
    "no map": (lambda f: (f / INDEX).write_text("[]"), f"{INDEX}.*weight_map"),
    "too many": (lambda f: write_index(f, {**PLACES, "x": FIRST}), f"{INDEX}.*'x' in {FIRST}"),
    "parent": (lambda f: write_index(f, {"x": f"../model/{FIRST}"}), f"{INDEX}.*outside"),
    "absolute": (lambda f: write_index(f, {"x": str(f / FIRST)}), f"{INDEX}.*outside"),
    "adapter": (lambda f: (f / "adapter_model.bin").touch(), f"several.*{INDEX}, adapter_model"),
    "several": (lambda f: clear(f) or touch(f, "a.safetensors", "b.safetensors"), "several.*a.saf"),
    "empty": (clear, "has nothing.*model"),
    "pickle": (lambda f: clear(f) or (f / "pytorch_model.bin").touch(), r"model\.bin.*torch\.load"),
    "parent folder": (lambda f: clear(f) or (f / "checkpoint-500").mkdir(), "checkpoint-500"),
}


@pytest.mark.parametrize("function", [pytree.load, pytree.load_lazy])
@pytest.mark.parametrize(("plant", "message"), FAULTS.values(), ids=FAULTS)
def test_a_bad_folder_names_the_file_and_the_cause(plant, message, function, folder):
    plant(folder)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        function(folder)


def write(path, value):
    safetensors.numpy.save_file({"w": np.full(1, value)}, path, {"format": "np"})


def test_shards_give_all_their_tensors_and_the_later_one_wins(folder):
    first = {"fc.bias": STATE["fc.bias"], "head": np.zeros(3, int), "unlisted": np.ones(1)}
    safetensors.numpy.save_file(first, folder / FIRST, {"format": "np"})
    write_index(folder, PLACES | {"head": FIRST})
    assert not pytree.tree_diff(pytree.load(folder), STATE | {"unlisted": np.ones(1)})


@pytest.mark.parametrize("index", ["whole", "without shards", "damaged"])
def test_one_file_wins_over_a_stale_index(index, folder):
    write(folder / "model.safetensors", 7)
    if index == "without shards":
        (folder / FIRST).unlink()
    elif index == "damaged":
        (folder / INDEX).write_text("{")
    assert pytree.load(folder)["w"] == 7


@pytest.mark.parametrize(
    ("chosen", "other"),
    [
        ("model.safetensors", "consolidated.safetensors"),
        ("model.safetensors", "model.fp16.safetensors"),
        ("model.safetensors", "pytorch_model.bin"),
        ("diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.fp16.safetensors"),
        ("adapter_model.safetensors", "adapter_model.bin"),
        ("model.fp16.safetensors", "optimizer.pt"),
    ],
)
def test_a_library_s_own_name_wins(chosen, other, tmp_path):
    write(tmp_path / chosen, 1)
    write(tmp_path / other, 2)
    assert pytree.load(tmp_path)["w"] == 1


def test_a_config_may_name_the_file(folder):
    write(folder / "other.safetensors", 7)
    (folder / "config.json").write_text("{")
    assert "head" in pytree.load(folder)
    (folder / "config.json").write_text(json.dumps({"transformers_weights": "other.safetensors"}))
    assert pytree.load(folder)["w"] == 7
    (folder / "config.json").write_text(json.dumps({"transformers_weights": "../x.safetensors"}))
    with pytest.raises(ValueError, match="outside the folder"):
        pytree.load(folder)
