"""The CRC-32 of data that is being read or written, summed meanwhile on another core."""

import queue
import threading
import zlib
from collections.abc import Callable, Iterable
from typing import Any

_CHUNK = 2**19  # small enough to be summed while it is still in the CPU's cache


def crc_text(crc: int) -> str:
    """A CRC-32 as it is stored. All have one length, so a header's is known before its data."""
    return f"{crc:08x}"


def summed(data: memoryview, transfer: Callable[[memoryview], Any], crc: int = 0) -> int:
    """Call `transfer` on each chunk of `data`, and carry a CRC over the bytes that it returns."""
    if len(data) <= 4 * _CHUNK:
        return zlib.crc32(transfer(data), crc)
    chunks = (transfer(data[start : start + _CHUNK]) for start in range(0, len(data), _CHUNK))

    def add(chunks: Iterable[Any]) -> None:
        nonlocal crc
        for chunk in chunks:
            crc = zlib.crc32(chunk, crc)  # which lets go of the GIL

    waiting: queue.Queue[Any] = queue.Queue(8)
    worker = threading.Thread(target=add, args=[iter(waiting.get, ...)], daemon=True)
    try:
        worker.start()
    except RuntimeError:  # Python starts no thread as it exits, and some programs save then
        add(chunks)
        return crc
    try:
        for chunk in chunks:
            waiting.put(chunk)
    finally:
        waiting.put(...)
        worker.join()
    return crc
