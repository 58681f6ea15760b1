"""Replacing a file so that, whatever happens, the old one or the new one is whole."""

import errno
import importlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from .._text import printable

# What a file system answers if it does not sync at all.
_NO_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS)
# The same for folders, and what a folder answers that may be written but not read.
_NO_FOLDER_SYNC = (*_NO_SYNC, errno.EBADF, errno.EACCES, errno.EPERM)


def _existing(path: str, target: str) -> os.stat_result | None:
    """The file that is to be replaced, if there is one."""
    if os.path.isdir(target) or os.path.basename(path) in ("", os.curdir):
        code = errno.ENOTDIR if os.path.isfile(target) else errno.EISDIR
        raise OSError(code, "The path names a folder, where a file's name is needed", path)
    if os.path.lexists(target) and not os.path.isfile(target):
        raise OSError(errno.EINVAL, "Not a regular file", path)
    return os.stat(target) if os.path.exists(target) else None


def _inherit(draft: str, old: os.stat_result) -> None:
    """Give a file the owner, group and mode of another, as far as the system allows."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(draft, -1, old.st_gid)
        with suppress(OSError):
            os.chown(draft, old.st_uid, -1)
    with suppress(OSError):
        os.chmod(draft, stat.S_IMODE(old.st_mode))


def _sync(descriptor: int) -> None:
    """Wait until a file is on the disk, where the file system can tell."""
    with suppress(ImportError, AttributeError, OSError):
        # On macOS, fsync leaves the data in the drive's cache. Some mounts have nothing better.
        fcntl = importlib.import_module("fcntl")
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _NO_SYNC:
            raise


def _sync_folder(folder: str) -> None:
    """Make a rename durable."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _NO_FOLDER_SYNC:
            raise


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Give a new file to write. On success, it takes the place of `path`."""
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    old = _existing(path, target)
    # Not by `tempfile`, whose files are for their owner alone. On Windows they would stay so.
    draft = os.path.join(folder, f".pytree-{os.urandom(8).hex()}")
    mode = 0o666 if old is None else 0o600
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            if old is not None:
                _inherit(draft, old)
            _sync(file.fileno())
    except BaseException:
        with suppress(OSError):
            os.remove(draft)
        raise
    try:
        os.replace(draft, target)
    except OSError as error:  # as on Windows, while a program has the old file open
        error.strerror = (
            f"{error.strerror}. The new checkpoint is whole and was kept as {printable(draft)}, "
            "but could not take the place of"
        )
        raise
    if os.name == "posix":
        _sync_folder(folder)
