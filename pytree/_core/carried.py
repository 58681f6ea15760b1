"""The context of a class from `register_container`. Pickled specs name this module."""

from collections.abc import Sequence
from typing import Any, Literal

from .keys import GetAttrKey, MappingKey, positions


class Carried:
    """What names the children, which two specs compare, and what rides along, which they do not.

    Args:
        children: What the children are.
        names: Their keys or attribute names, and nothing for positions.
        layout: Where the object keeps them, as plain data.
        attributes: All else that the object has.
    """

    def __init__(
        self,
        children: Literal["items", "positions", "attributes"],
        names: tuple[Any, ...],
        layout: dict[str, Any],
        attributes: dict[str, Any],
    ) -> None:
        self.children, self.names = children, names
        self.layout, self.attributes = layout, attributes

    def keys(self, arity: int) -> list[Any]:
        """The key of each child."""
        if self.children == "positions":
            return positions(arity)
        return [(MappingKey if self.children == "items" else GetAttrKey)(n) for n in self.names]

    def in_order(self, other: object, children: Sequence[Any]) -> list[Any] | None:
        """Another's children in the order of these names, or None if it has other names."""
        if not isinstance(other, Carried) or self.children != other.children:
            return None
        named = dict(zip(other.names, children, strict=False))
        return [named[name] for name in self.names] if named.keys() == set(self.names) else None

    def __eq__(self, other: object) -> bool:
        same_kind = isinstance(other, Carried) and self.children == other.children
        return same_kind and self.names == vars(other)["names"]

    def __hash__(self) -> int:
        return hash(self.names)

    def __repr__(self) -> str:
        return f"{self.children} {list(self.names)}" if self.names else self.children


def public(attributes: dict[str, Any]) -> dict[str, Any]:
    """The attributes that ride along, less a library's bookkeeping."""
    return {name: value for name, value in attributes.items() if not name.startswith("__")}
