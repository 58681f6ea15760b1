"""Columns: the lists that have an item for each row of a batch."""

import copy
import os
from collections import UserList, deque
from itertools import islice
from typing import Any

from .._core.classify import loaded
from .._core.keys import dotted
from .._names.dotted import Patterns, fits, pattern_list, select_names

LISTS = (list, deque, UserList)
ENCODINGS = "_encodings"  # an attribute that a tokenizer's batch keeps as a list even for one row


def head(items: Any) -> list[Any]:
    """The items that tell a column from a container. None is as likely in both."""
    return list(islice((item for item in items if item is not None), 64))


def is_texts(value: Any) -> bool:
    """Whether a value is a tuple of names, as default_collate and zip gather them."""
    items = head(value) if type(value) is tuple else []
    return len(items) > 0 and all(isinstance(item, (str, bytes, os.PathLike)) for item in items)


def is_attribute_column(value: Any) -> bool:
    """Whether a part of an attribute is a column. It has no arrays, so any list with items is."""
    return is_texts(value) or (isinstance(value, LISTS) and len(value) > 0)


def take(column: Any, positions: Any) -> Any:
    """A column of the same class, with the items at these positions."""
    source = list(column) if isinstance(column, deque) else column  # a deque is slow to look up
    items = [source[row] for row in positions]
    if type(column) in (list, tuple):
        return type(column)(items)
    other = copy.copy(column)
    other.clear()
    if isinstance(other, deque) and len(items) > len(column):  # its maxlen would drop some
        deque.__init__(other)
    other.extend(items)
    return other


def keep_tie(made: dict[Any, Any], sources: Any, result: Any) -> Any:
    """A result, or the earlier one if it is made of nnx variables that several layers share."""
    is_variable = isinstance(sources[0], loaded("flax.nnx", "Variable"))
    return made.setdefault(tuple(map(id, sources)), result) if is_variable else result


class Named:
    """The places that `columns=` names. A walk asks on its way down, so it enters no column."""

    def __init__(self, columns: Patterns) -> None:
        self.patterns = None if columns is None else pattern_list(columns)
        self.asked: list[str] = []

    def has(self, path: list[Any]) -> bool:
        """Whether a pattern fits a place. The root's name is "", which no wildcard stands for."""
        if not self.patterns:
            return False
        self.asked.append(name := dotted(path))
        return any(fits(name, one) for one in self.patterns) if path else "" in self.patterns

    def require_all(self) -> None:
        """Raise the KeyError of `include` for a pattern that has fitted nothing."""
        if self.patterns:
            select_names(self.asked, self.patterns, None)
