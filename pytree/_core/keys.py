"""Key entries, and paths as text."""

import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from .._text import clip, printable

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

NOT_A_KEY = "{} is not a key. A key path is a tuple of keys such as MappingKey and SequenceKey."


class KeyEntry(Protocol):
    """One step of a path: any hashable object that prints itself and fetches its child.

    Example:
        >>> key: pytree.KeyEntry = pytree.MappingKey("w")
        >>> str(key), key.get({"w": 1})
        ("['w']", 1)

    See Also:
        :class:`SequenceKey`, :class:`MappingKey` and :class:`GetAttrKey` are the built-in ones.
    """

    def __hash__(self) -> int: ...

    def get(self, parent: Any, /) -> Any:
        """Return the child of ``parent`` that this key names.

        Args:
            parent: The container to look in.

        Returns:
            The child, which may be a leaf or a subtree.

        Example:
            >>> pytree.MappingKey("w").get({"w": 1})
            1

        See Also:
            :func:`key_get` follows a whole path.
        """


KeyPath: TypeAlias = tuple[KeyEntry, ...]


def _is_torch_key(key: object, name: str) -> bool:
    """Whether a value is torch's key class of that name. Ours equal those, and hash as they do."""
    return type(key) is getattr(sys.modules.get("torch.utils._pytree"), name, None)


@dataclass(frozen=True, slots=True)
class SequenceKey(Generic[T]):
    """The position of a child in a sequence, or in a node registered without keys.

    Args:
        idx: The position, counted from 0.

    Example:
        >>> key = pytree.SequenceKey(1)
        >>> str(key), key.idx, key.get(["a", "b"])
        ('[1]', 1, 'b')

    See Also:
        :class:`MappingKey` and :class:`GetAttrKey` are the other kinds of key.
    """

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx!r}]"

    def __eq__(self, other: object) -> bool:
        if type(other) is SequenceKey or _is_torch_key(other, "SequenceKey"):
            return (self.idx,) == (other.idx,)  # type: ignore[attr-defined]
        return NotImplemented

    def get(self, sequence: Sequence[T]) -> T:
        """Return ``sequence[self.idx]``.

        Args:
            sequence: The list, tuple or other sequence to look in.

        Returns:
            The child, which may be a leaf or a subtree.

        Raises:
            IndexError: The sequence is too short.

        Example:
            >>> pytree.SequenceKey(1).get(["a", "b"])
            'b'

        See Also:
            :func:`key_get` follows a whole path.
        """
        return sequence[self.idx]


@dataclass(frozen=True, slots=True)
class MappingKey(Generic[K, T]):
    """The key of a child in a mapping.

    Args:
        key: The key itself, of any hashable type.

    Example:
        >>> key = pytree.MappingKey("w")
        >>> str(key), key.key, key.get({"w": 1})
        ("['w']", 'w', 1)

    See Also:
        :class:`SequenceKey` and :class:`GetAttrKey` are the other kinds of key.
    """

    key: K

    def __str__(self) -> str:
        return f"[{self.key!r}]"

    def __eq__(self, other: object) -> bool:
        if type(other) is MappingKey or _is_torch_key(other, "MappingKey"):
            return (self.key,) == (other.key,)  # type: ignore[attr-defined]
        return NotImplemented

    def get(self, mapping: Any) -> Any:
        """Return ``mapping[self.key]``.

        Args:
            mapping: The dict or other mapping to look in.

        Returns:
            The child, which may be a leaf or a subtree.

        Raises:
            KeyError: The mapping has no such key.

        Example:
            >>> pytree.MappingKey("w").get({"w": 1})
            1

        See Also:
            :func:`key_get` follows a whole path.
        """
        return mapping[self.key]


@dataclass(frozen=True, slots=True)
class GetAttrKey:
    """The name of a child that is an attribute, as in a namedtuple or a dataclass.

    Args:
        name: The name of the attribute.

    Example:
        >>> key = pytree.GetAttrKey("real")
        >>> str(key), key.name, key.get(2 + 3j)
        ('.real', 'real', 2.0)

    See Also:
        :class:`SequenceKey` and :class:`MappingKey` are the other kinds of key.
    """

    name: str

    def __str__(self) -> str:
        return f".{self.name}"

    def __eq__(self, other: object) -> bool:
        if type(other) is GetAttrKey or _is_torch_key(other, "GetAttrKey"):
            return (self.name,) == (other.name,)  # type: ignore[attr-defined]
        return NotImplemented

    def get(self, obj: Any) -> Any:
        """Return ``getattr(obj, self.name)``.

        Args:
            obj: The namedtuple, dataclass or other object to look in.

        Returns:
            The child, which may be a leaf or a subtree.

        Raises:
            AttributeError: The object has no such attribute.

        Example:
            >>> pytree.GetAttrKey("real").get(2 + 3j)
            2.0

        See Also:
            :func:`key_get` follows a whole path.
        """
        return getattr(obj, self.name)


_POSITIONS: list[Any] = [SequenceKey(index) for index in range(256)]


def positions(count: int) -> list[Any]:
    """The keys of a sequence's children."""
    return _POSITIONS[:count] + [SequenceKey(index) for index in range(len(_POSITIONS), count)]


def keystr(kp: Iterable[Any], *, simple: bool = False, separator: str = "") -> str:
    """Write a key path as text.

    Args:
        kp: A path, as :func:`tree_flatten_with_path` gives them.
        simple: Write the bare index, key or name, with no brackets, quotes or dots.
        separator: What goes between the entries.

    Returns:
        The text, which is empty for the root. :func:`key_get` takes it in place of the path.

    Example:
        >>> [(path, _)] = pytree.tree_leaves_with_path({"layers": [{"w": 1}]})
        >>> pytree.keystr(path)
        "['layers'][0]['w']"
        >>> pytree.keystr(path, simple=True, separator="/")
        'layers/0/w'

    See Also:
        :func:`tree_to_dict` gives the dotted name of every leaf.
    """
    return dotted(kp, separator) if simple else separator.join([str(key) for key in kp])


# Other libraries' key classes, as "package.Class", each with a function that gives our key.
_FOREIGN_KEYS: dict[str, Callable[[Any], Any]] = {
    "torch.SequenceKey": lambda key: SequenceKey(key.idx),
    "torch.MappingKey": lambda key: MappingKey(key.key),
    "torch.GetAttrKey": lambda key: GetAttrKey(key.name),
    "jaxlib.SequenceKey": lambda key: SequenceKey(key.idx),
    "jaxlib.FlattenedIndexKey": lambda key: SequenceKey(key.key),
    "jaxlib.DictKey": lambda key: MappingKey(key.key),
    "jaxlib.GetAttrKey": lambda key: GetAttrKey(key.name),
}


def from_foreign_key(key: Any) -> Any:
    """Our key for another library's key. Anything else is returned as it is."""
    cls = type(key)
    if cls is MappingKey or cls is GetAttrKey or cls is SequenceKey:
        return key
    convert = _FOREIGN_KEYS.get(f"{cls.__module__.partition('.')[0]}.{cls.__name__}")
    return key if convert is None else convert(key)


def label(key: Any) -> str:
    """A key as one part of a dotted name."""
    if isinstance(key, MappingKey):
        return str(key.key)
    if isinstance(key, SequenceKey):
        return str(key.idx)
    if isinstance(key, GetAttrKey):
        return key.name
    ours = from_foreign_key(key)
    return str(key) if ours is key else label(ours)


def dotted(path: Iterable[Any], separator: str = ".") -> str:
    """A path as a name such as "layers.0.weight"."""
    return separator.join([label(key) for key in path])


def shortened(path: Sequence[Any]) -> Sequence[Any]:
    """A path less the middle of a very long one, so that a deep tree's names stay linear in all."""
    return path if len(path) <= 100 else [*path[:50], "...", *path[-49:]]


def where(path: Sequence[Any]) -> str:
    """A path for an error message: never empty and never long."""
    if len(path) > 16:
        ends = [clip(printable(keystr(part)), 50) for part in (path[:6], path[-6:])]
        return f"{'...'.join(ends)} (depth {len(path):,})"
    return clip(printable(keystr(path)), 130) or "the root"
