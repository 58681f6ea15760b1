"""Reading stored text that may be damaged."""

import json
import re
from itertools import accumulate
from typing import Any

from .._core.text import clip

# The JSON parser recurses in C. This much fits a 128 KiB stack, and all that torch can dump.
MAX_NESTING = 700

_NOT_BRACKETS = re.compile(r'(?:"(?:[^"\\]++|\\.?)*+"?|[^"\[\]{}]++)++', re.DOTALL)


def nesting(text: str) -> int:
    """How deep the arrays and objects of a JSON text go."""
    brackets = _NOT_BRACKETS.sub("", text)
    return max(accumulate([1 if bracket in "[{" else -1 for bracket in brackets]), default=0)


def parse(text: str) -> Any:
    """`json.loads`, for text whose nesting has not been checked."""
    if text.count("[") + text.count("{") > MAX_NESTING and nesting(text) > MAX_NESTING:
        raise ValueError(f"its JSON nests more than {MAX_NESTING} deep")
    return json.loads(text)


def cause(error: Exception) -> str:
    """What went wrong in reading, as the end of a sentence."""
    if isinstance(error, KeyError):
        text = f"it is damaged: {error} is missing or unknown"
    elif isinstance(error, ValueError):
        text = str(error)
    else:
        text = f"it is damaged, or does not suit its class ({type(error).__name__}: {error})"
    return clip(text, 260).rstrip(".") + "."
