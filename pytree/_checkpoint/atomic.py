"""Replacing a file so that, whatever happens, the old one or the new one is whole."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

# What a file system answers if it does not sync folders, or a folder may be written but not read.
_NO_FOLDER_SYNC = (
    errno.EINVAL,
    errno.ENOTSUP,
    errno.ENOSYS,
    errno.EBADF,
    errno.EACCES,
    errno.EPERM,
)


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
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(draft, owner, group)
    with suppress(PermissionError):
        os.chmod(draft, stat.S_IMODE(old.st_mode))


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Give a new file to write. On success, it takes the place of `path`."""
    target = os.path.realpath(path)
    folder, old = os.path.dirname(target), _existing(path, target)
    # Not by `tempfile`, whose files are for their owner alone. On Windows they would stay so.
    draft, mode = os.path.join(folder, f".pytree-{os.urandom(8).hex()}"), 0o600 if old else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            if old is not None:
                _inherit(draft, old)
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException:
        with suppress(OSError):
            os.remove(draft)
        raise
    if os.name == "posix":  # the rename itself is durable only once its folder is synced
        try:
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            if error.errno not in _NO_FOLDER_SYNC:
                raise
