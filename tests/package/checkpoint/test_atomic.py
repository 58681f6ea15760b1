"""A save replaces a file whole, or leaves it alone."""

import errno
import os
import stat
import time
from unittest import mock

import pytest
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


def test_bad_paths(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing.tree"):
        pytree.save(1, tmp_path / "missing" / "tree")
    with pytest.raises(FileNotFoundError):
        pytree.load(tmp_path / "tree")
    with pytest.raises(IsADirectoryError):
        pytree.save(1, tmp_path)
    with pytest.raises(TypeError, match=r"save\(tree, path\)"):
        pytree.save(tmp_path / "tree", {"a": 1})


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
    [draft] = file.parent.iterdir()
    assert f"was kept as {draft}" in str(error) and pytree.load(draft) == 1


@pytest.mark.parametrize("call", ["chmod", "fsync"])
def test_a_mount_that_lacks_a_call(call, file, monkeypatch):
    monkeypatch.setattr(os, call, mock.Mock(side_effect=OSError(errno.ENOTSUP, "not on SMB")))
    pytree.save(1, file)
    pytree.save(2, file)
    assert pytree.load(file) == 2 and getattr(os, call).called


def test_a_disk_that_fails_to_sync_keeps_the_old_file(file, monkeypatch):
    pytree.save("old", file)
    monkeypatch.setattr(os, "fsync", mock.Mock(side_effect=OSError(errno.EIO, "bad disk")))
    with pytest.raises(OSError, match="bad disk"):
        pytree.save("new", file)
    assert pytree.load(file) == "old" and list(file.parent.iterdir()) == [file]


@posix
@pytest.mark.parametrize(("error", "plain_syncs"), [(None, 0), (OSError(errno.ENOTSUP, "no"), 2)])
def test_macos_is_asked_to_empty_the_drive_s_cache(error, plain_syncs, file, monkeypatch):
    import fcntl

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", mock.Mock(side_effect=error))
    monkeypatch.setattr(os, "fsync", mock.Mock())
    pytree.save(1, file)
    assert [call.args[1] for call in fcntl.fcntl.mock_calls] == [51, 51]
    assert os.fsync.call_count == plain_syncs


def test_the_draft_inherits_from_its_folder_and_needs_no_chown(file, monkeypatch):
    """On Windows a file takes its folder's access list, and a temporary folder's is private."""
    monkeypatch.delattr(os, "chown", raising=False)
    monkeypatch.setattr(os, "replace", mock.Mock(wraps=os.replace))
    pytree.save(1, file), pytree.save(2, file)
    assert {os.path.dirname(call.args[0]) for call in os.replace.mock_calls} == {str(file.parent)}
