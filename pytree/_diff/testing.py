"""What a load asks of a rebuilt container."""

from typing import Any

from .._core.classify import is_array
from .result import Difference
from .rules import Rules
from .trees import differences


def first_change(before: Any, after: Any) -> Difference | None:
    """An array that has changed by more than rounding or a conversion, if one can be found."""
    rows = differences(before, after, Rules(None, None, True, False, False, like_torch=True))
    return next((row for row in rows if row.kind != "unchecked" and is_array(row.left)), None)
