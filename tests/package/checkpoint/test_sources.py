"""Loading a folder of shards."""

import os

import pytest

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
