"""The context of a mapping, sequence or record. Pickled specs name this module and its class."""

from collections.abc import Sequence
from typing import Any, Literal

from .keys import GetAttrKey, MappingKey, positions


class Carried:
    """The context of a `ContainerDef`. Two are equal if their children have the same keys.

    Args:
        children: What the children are.
        names: Their keys or attribute names, and nothing for positions.
        layout: Where the object keeps them, as plain data.
        attributes: The attributes that are not children.
    """

    __slots__ = ("__dict__", "defaults")  # the slot stays out of vars(), and so out of files
    defaults: dict[str, Any]  # of a pydantic model: the values of the fields that are not set

    def __init__(
        self,
        children: Literal["items", "positions", "attributes"],
        names: tuple[Any, ...],
        layout: dict[str, Any],
        attributes: dict[str, Any],
    ) -> None:
        self.children = children
        self.names = names
        self.layout = layout
        self.attributes = attributes

    @property
    def array_attributes(self) -> Sequence[str]:
        """The attributes that hold arrays. They are children too, and follow the items."""
        return self.layout.get("array_attributes", ())  # type: ignore[no-any-return]

    def keys(self, arity: int) -> list[Any]:
        """The key of each child."""
        last = [GetAttrKey(name) for name in self.array_attributes]
        if self.children == "positions":
            return positions(max(arity - len(last), 0)) + last
        kind = MappingKey if self.children == "items" else GetAttrKey
        return [*[kind(name) for name in self.names], *last]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Carried)
            and self.children == other.children
            and self.names == other.names
            and self.array_attributes == other.array_attributes
        )

    def __hash__(self) -> int:
        return hash(self.names)

    def __repr__(self) -> str:
        return f"{self.children} {list(self.names)}" if self.names else self.children
