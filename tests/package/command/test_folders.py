"""The command on folders."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from command_line import differences, document, run, shown

from package.checkpoint.shards import FIRST, INDEX, PLACES, SECOND, STATE, write_index


def write(path, arrays):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(arrays, path)


def write_shards(folder, **more):
    write(f"{folder}/{FIRST}", {"fc.bias": STATE["fc.bias"], **more})
    write(f"{folder}/{SECOND}", {name: STATE[name] for name in STATE if PLACES[name] == SECOND})
    write_index(Path(folder), PLACES)


def rows(line):
    found = document(f"diff {line}")["differences"]
    return [(row["file"], row["name"], row["kind"]) for row in found]


@pytest.fixture(autouse=True)
def folders(_in_a_folder_of_its_own):
    write("a/model.safetensors", STATE)
    write_shards("b")


def test_shards_equal_one_file_and_the_output_names_them():
    assert run("diff a b")[1].splitlines() == [
        f"left:  {Path('a/model.safetensors')}",
        f"right: {Path('b', INDEX)}",
        f"       2 shards: {FIRST} {SECOND}",
        "No differences",
    ]
    assert differences("a/model.safetensors b") == differences(f"a b/{INDEX}") == []


@pytest.mark.parametrize("name", ["2_Dense/model.safetensors", "x/.y/ema.safetensors", "weights"])
def test_every_file_counts(name):
    write(f"a/{name}", {"w": np.ones(1)})
    assert rows("a b") == [(name, "", "missing")] and rows("b a") == [(name, "", "extra")]
    assert rows("a b/" + INDEX) == [(name, "", "missing")]
    assert differences("a b --at fc") == differences(f"a b --exclude {name}") == []
    write(f"b/{name}", {"w": np.zeros(1)})
    assert rows("a b") == rows(f"a b --include {name}") == [(name, "w", "value")]
    assert run("diff a b")[1].endswith("Differences in 1 of 2 files\n")
    assert [row["file"] for row in document("show a --at w")["rows"]] == [name]
    assert str(Path("a", name)) in run("show a")[1] and len(shown("a")) == 4


def test_a_subfolder_is_chosen_with_a_slash():
    write("a/unet/model.safetensors", {"w": np.ones(1)})
    assert shown("a --include unet/") == ["w"] and differences("a b --exclude unet/") == []
    status, _, errors = run("diff a b --exclude unet")
    assert status == 2 and errors.startswith("pytree: No name matches 'unet'")


def test_a_pattern_for_tensors_does_not_exclude_a_file_that_it_happens_to_fit():
    write("a/model.safetensors", {"model.w": np.ones(1), "head": np.ones(1)})
    write("c/model.safetensors", {"model.w": np.zeros(1), "head": np.zeros(1)})
    assert differences("a c --exclude 'model.*'") == [("head", "value")]


def test_a_file_of_an_unknown_format_is_compared_as_bytes():
    for folder in "ab":
        Path(folder, "model.onnx").write_bytes(b"\x08\0weights")
    assert differences("a b") == [] and "9 bytes of unknown format" in run("show a")[1]
    Path("b/model.onnx").write_bytes(b"\x08\0weighty")
    assert rows("a b") == [("model.onnx", "", "value")]


def test_other_files_are_named_and_those_of_tools_left_out():
    for folder in "ab":
        Path(folder, "config.json").write_text(json.dumps({"name": folder}))
        Path(folder, "README.md").write_text("the same")
    Path("a/spiece.model").write_bytes(b"\n\0")
    write("a/.git/lfs/object", STATE)
    status, text, _ = run("diff a b")
    assert status == 0 and text.endswith(
        "Other files that differ, and do not count: config.json, spiece.model\n"
    )


@pytest.mark.parametrize("name", ["extra.safetensors", "pytorch_model.bin", "model.onnx"])
def test_a_file_that_was_not_downloaded_is_trouble_unless_it_is_excluded(name):
    Path("a", name).write_text("version https://git-lfs.github.com/spec/v1\n")
    status, _, errors = run("diff a a")
    assert status == 2 and name in errors and "git lfs pull" in errors
    assert differences(f"a b --exclude {name}") == []


def test_a_stale_index():
    write_index(Path("a"), PLACES)
    assert differences("a b") == []
    write_shards("a")
    write("a/model.safetensors", STATE | {"head": np.zeros(3, int)})
    assert rows("a b") == [("model.safetensors", "head", "value"), (INDEX, "", "missing")]


def test_a_tensor_that_two_shards_have_or_the_index_omits():
    write_shards("b", head=STATE["head"])
    assert differences("a b") == []
    write_shards("b", head=np.zeros(3, int), unlisted=np.ones(1))
    assert differences("a b") == [("unlisted", "extra"), (f"head (in {FIRST})", "extra")]


def test_shards_have_metadata():
    shutil.copytree("b", "c")
    for folder in "bc":
        arrays = {"fc.bias": STATE["fc.bias"]}
        safetensors.numpy.save_file(arrays, f"{folder}/{FIRST}", {"run": folder})
    assert differences("b c") == [("__metadata__.run", "value")]


def test_a_model_in_another_subfolder_is_another_model():
    write("c/2_Dense/model.safetensors", STATE)
    write("d/3_Dense/model.safetensors", STATE)
    assert [kind for _, kind in differences("c d")] == ["missing", "extra"]


@pytest.mark.skipif(os.name != "posix", reason="makes symlinks and a pipe")
def test_links_are_followed_but_not_in_a_circle():
    write("elsewhere/model.safetensors", {"w": np.ones(1)})
    Path("a/unet").symlink_to("../elsewhere")
    Path("a/loop").symlink_to(".")
    os.mkfifo("a/pipe")
    assert rows("a b") == [("unet/model.safetensors", "", "missing")]
