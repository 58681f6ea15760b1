"""An exact description of a value, to compare what was loaded with what was saved."""

import collections
import dataclasses
import struct

import numpy as np
from corpus import Box, Color, Pair


def fingerprint(value):
    """All that can be observed of a value, exactly. It uses nothing of the package."""
    if isinstance(value, (np.ndarray, np.generic)) and not isinstance(value, (str, bytes)):
        content = value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, (float, complex)):
        content = struct.pack("dd", value.real, value.imag)
    elif isinstance(value, dict):
        items = [(fingerprint(key), fingerprint(item)) for key, item in value.items()]
        content = items, getattr(value, "default_factory", None)
    elif isinstance(value, (list, tuple, collections.deque)):
        content = [fingerprint(item) for item in value], getattr(value, "maxlen", None)
    elif isinstance(value, (set, frozenset)):
        content = sorted(ascii(fingerprint(item)) for item in value)
    elif isinstance(value, (str, bytes, bytearray)):
        content = list(value)
    elif isinstance(value, (Box, Pair)) or dataclasses.is_dataclass(value):
        content = None
    else:
        content = ascii(value)
    own = {} if isinstance(value, Color) else getattr(value, "__dict__", {})
    return type(value), content, [(name, fingerprint(own[name])) for name in sorted(own)]
