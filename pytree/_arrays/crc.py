"""The quickest CRC-32 that is installed."""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

# isal's is several times as quick as zlib's, but has no wheel for some systems and for browsers.
_MODULE = "isal.isal_zlib" if importlib.util.find_spec("isal") else "zlib"
crc32: Callable[[Any, int], int] = importlib.import_module(_MODULE).crc32
