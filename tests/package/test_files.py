"""Saving loses nothing, and loading trusts nothing."""

import errno
import json
import os
import pickle
import stat
import sys
import time
import zipfile
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
from helpers import run_python, start_python

import pytree

posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX file semantics")


@posix
def test_a_write_that_fails_halfway_leaves_the_old_file_alone(file):
    pytree.save("old", file)
    program = """
        import resource, sys, numpy, pytree
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            pytree.save(numpy.ones(100_000), sys.argv[1])
        except OSError as error:
            print(error.errno, error.filename)
    """
    assert run_python(program, file) == f"{errno.EFBIG} {file}"
    assert pytree.load(file) == "old" and list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("delay", [0, 0.013, 0.04])
def test_a_kill_leaves_a_whole_file(delay, file):
    program = """
        import itertools, sys, numpy, pytree
        for step in itertools.count():
            pytree.save([step, numpy.full(1_000_000, step)], sys.argv[1])
            print(flush=True)
    """
    with start_python(program, file) as process:
        process.stdout.readline()
        time.sleep(delay)
        process.kill()
    step, array = pytree.load(file)
    assert array.shape == (1_000_000,) and (array == step).all()


@posix
def test_the_file_is_synced_before_the_rename_and_the_folder_after(file, monkeypatch):
    events = []
    monkeypatch.setattr(
        os, "fsync", lambda fd: events.append((stat.S_ISDIR(os.fstat(fd).st_mode), file.exists()))
    )
    pytree.save(1, file)
    assert events == [(False, False), (True, True)]


@posix
def test_umask_permissions_and_symlinks(file):
    link = file.with_name("link")
    link.symlink_to(file.name)
    previous = os.umask(0o027)
    try:
        pytree.save(1, link)
    finally:
        os.umask(previous)
    assert stat.S_IMODE(file.stat().st_mode) == 0o640
    file.chmod(0o600)
    pytree.save(2, str(link))
    assert (
        link.is_symlink() and pytree.load(file) == 2 and stat.S_IMODE(file.stat().st_mode) == 0o600
    )


def test_a_loaded_tree_outlives_its_file(file):
    pytree.save(np.arange(5000), file)
    live = pytree.load(file)
    pytree.save(-live, file)
    file.write_bytes(bytes(50_000))
    assert live.tolist() == list(range(5000))


def test_bad_paths(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing.tree"):
        pytree.save(1, tmp_path / "missing" / "tree")
    with pytest.raises(FileNotFoundError):
        pytree.load(tmp_path / "tree")
    with pytest.raises(IsADirectoryError):
        pytree.save(1, tmp_path)
    with pytest.raises(TypeError, match=r"save\(tree, path\)"):
        pytree.save(tmp_path / "tree", {"a": 1})


def test_a_missing_extra_says_how_to_get_it(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors", None)
    for call in (lambda: pytree.save(1, file), lambda: pytree.load(file)):
        with pytest.raises(ImportError, match="pip install"):
            call()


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


def test_a_path_that_names_a_folder_never_replaces_a_file(file):
    pytree.save("old", file)
    for name in (f"{file}{os.sep}", f"{file}{os.sep}.", f"{file}.new{os.sep}"):
        with pytest.raises(OSError, match="names a folder"):
            pytree.save("new", name)
    assert pytree.load(file) == "old" and list(file.parent.iterdir()) == [file]


def test_the_home_folder(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    pytree.save(1, "~/run.safetensors")
    assert pytree.load(tmp_path / "run.safetensors") == pytree.load("~/run.safetensors") == 1


@posix
@pytest.mark.parametrize("allowed", [True, False])
def test_the_owner_and_group_are_kept_where_that_is_allowed(allowed, file, monkeypatch):
    if os.geteuid():
        pytest.skip("only root can give a file away")
    pytree.save(1, file)
    os.chown(file, 1234, 5678)
    if not allowed:
        monkeypatch.setattr(os, "chown", mock.Mock(side_effect=PermissionError))
    pytree.save(2, file)
    assert pytree.load(file) == 2
    assert ((file.stat().st_uid, file.stat().st_gid) == (1234, 5678)) == allowed


@posix
def test_a_mount_that_cannot_sync_a_folder(file, monkeypatch):
    monkeypatch.setattr(os, "fsync", mock.Mock(side_effect=[None, OSError(errno.EINVAL, "no")]))
    pytree.save(1, file)
    assert pytree.load(file) == 1 and os.fsync.call_count == 2


def test_the_system_s_own_error_arrives_with_the_user_s_path(file, monkeypatch):
    error = PermissionError(errno.EACCES, "in use", "draft", 32, "target")  # Windows' code 32
    monkeypatch.setattr(os, "replace", mock.Mock(side_effect=error))
    with pytest.raises(PermissionError) as caught:
        pytree.save(1, file)
    assert caught.value is error and (error.errno, error.filename) == (errno.EACCES, str(file))
    assert "draft" not in str(error) and not list(file.parent.iterdir())


def test_the_draft_inherits_from_its_folder_and_needs_no_chown(file, monkeypatch):
    """On Windows a file takes its folder's access list, and a temporary folder's is private."""
    monkeypatch.delattr(os, "chown", raising=False)
    monkeypatch.setattr(os, "replace", mock.Mock(wraps=os.replace))
    pytree.save(1, file), pytree.save(2, file)
    assert {os.path.dirname(call.args[0]) for call in os.replace.mock_calls} == {str(file.parent)}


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
