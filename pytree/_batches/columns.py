"""Which values that are not arrays have an item for each row of a batch."""

import os
from collections import UserList, deque
from typing import Any

from .._core.carried import ContainerDef, opening, way_to_array
from .._core.engine.children import split
from .._core.engine.compiling import ByIdentity
from .._core.flatten import tree_flatten_with_path
from .._core.keys import KeyPath
from .._core.nodes import DICTS, DequeDef, IsLeaf, NodeDef
from .._core.spec import TreeSpec
from .plan import container, is_number


def is_like_list(value: Any) -> bool:
    """Whether a value is a list, or the like, that can be rebuilt with any number of items."""
    if type(value) is list:
        return True
    if not isinstance(value, (list, deque, UserList)):
        return False
    return isinstance(opening(value), (DequeDef, ContainerDef))


def _is_tuple_of_text(value: Any) -> bool:
    """True for names as default_collate and zip gather them, and false for a size."""
    items = [item for item in value if item is not None] if type(value) is tuple else []
    return len(items) > 0 and all(isinstance(item, (str, bytes, os.PathLike)) for item in items)


def is_column_in_attribute(value: Any) -> bool:
    """Whether a part of an attribute is a column. No child is among those, so any list is."""
    return _is_tuple_of_text(value) or (is_like_list(value) and len(value) > 0)


def attribute_parts(value: Any) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    """An attribute's dicts and tuples, opened down to any columns. An object there stays whole."""
    return tree_flatten_with_path(
        value, lambda part: type(part) not in (*DICTS, tuple) or _is_tuple_of_text(part)
    )


class Columns:
    """Tells the columns of one batch from the lists that only hold columns or arrays."""

    def __init__(self, is_leaf: IsLeaf) -> None:
        self.is_leaf = is_leaf
        self.containers = ByIdentity()  # known to be no columns, so that depth costs no more

    def is_column(self, value: Any, nodedef: NodeDef | None) -> bool:
        """Whether a value has an item for each row, rather than children that have rows."""
        if _is_tuple_of_text(value):
            return True
        if nodedef is None or not is_like_list(value):
            return type(value) is list
        if any(container(x, None) and not container(x, self.is_leaf) for x in value):
            return True  # of containers that is_leaf has closed
        if value not in self.containers:
            for found in way_to_array(value) or self._around_columns(value):
                self.containers[found] = None
        return value not in self.containers

    def _around_columns(self, value: Any) -> list[Any]:
        """The containers in a list that has columns and perhaps None at its ends, or else nothing.

        Only such a list could have come from tree_stack as a container.
        """
        pending, found = list(value), [value]
        met = ByIdentity()
        has_column = False
        while pending:
            item = pending.pop()
            own = container(item, self.is_leaf)
            if is_like_list(item) and len(item) > 0 and all(map(is_number, item)):
                return []
            if _is_tuple_of_text(item) or self._is_list_with_a_leaf(item):
                has_column = True
                continue
            if item is None:
                continue
            if own is None:
                return []
            if item not in met:
                met[item] = None
                found.append(item)
                _, children = split(item, own)
                pending += children
        return found if has_column or len(value) == 0 else []

    def _is_list_with_a_leaf(self, value: Any) -> bool:
        items = value if is_like_list(value) else ()
        return any(item is not None and not container(item, self.is_leaf) for item in items)
