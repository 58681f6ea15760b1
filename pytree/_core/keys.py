"""Key entries, and paths as text."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from .text import clip

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

NOT_A_KEY = "{} is not a key. A key path is a tuple of keys such as MappingKey and SequenceKey."


class KeyEntry(Protocol):
    """One step of a path: any hashable object that prints itself and fetches its child.

    Example:
        >>> key: pytree.KeyEntry = pytree.MappingKey("w")
        >>> str(key), key.get({"w": 1})
        ("['w']", 1)
    """

    def __hash__(self) -> int: ...

    def get(self, parent: Any, /) -> Any:
        """Return the child of ``parent`` that this key names."""


KeyPath: TypeAlias = tuple[KeyEntry, ...]


@dataclass(frozen=True, slots=True)
class SequenceKey(Generic[T]):
    """The position of a child in a sequence, or in a node registered without keys.

    Example:
        >>> key = pytree.SequenceKey(1)
        >>> str(key), key.idx, key.get(["a", "b"])
        ('[1]', 1, 'b')
    """

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx!r}]"

    def get(self, sequence: Sequence[T]) -> T:
        """Return ``sequence[self.idx]``."""
        return sequence[self.idx]


@dataclass(frozen=True, slots=True)
class MappingKey(Generic[K, T]):
    """The key of a child in a mapping.

    Example:
        >>> key = pytree.MappingKey("w")
        >>> str(key), key.key, key.get({"w": 1})
        ("['w']", 'w', 1)
    """

    key: K

    def __str__(self) -> str:
        return f"[{self.key!r}]"

    def get(self, mapping: Any) -> Any:
        """Return ``mapping[self.key]``."""
        return mapping[self.key]


@dataclass(frozen=True, slots=True)
class GetAttrKey:
    """The name of a child that is an attribute, as in a namedtuple or a dataclass.

    Example:
        >>> key = pytree.GetAttrKey("real")
        >>> str(key), key.name, key.get(2 + 3j)
        ('.real', 'real', 2.0)
    """

    name: str

    def __str__(self) -> str:
        return f".{self.name}"

    def get(self, obj: Any) -> Any:
        """Return ``getattr(obj, self.name)``."""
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

    Example:
        >>> [(path, _)] = pytree.tree_leaves_with_path({"layers": [{"w": 1}]})
        >>> pytree.keystr(path)
        "['layers'][0]['w']"
        >>> pytree.keystr(path, simple=True, separator="/")
        'layers/0/w'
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


def adopt(key: Any) -> Any:
    """Our key for another library's key. Anything else is returned as it is."""
    cls = type(key)
    if cls is MappingKey or cls is GetAttrKey or cls is SequenceKey:
        return key
    convert = _FOREIGN_KEYS.get(f"{cls.__module__.partition('.')[0]}.{cls.__name__}")
    return key if convert is None else convert(key)


def label(key: Any) -> str:
    """A key as one part of a dotted name."""
    key = adopt(key)
    if isinstance(key, MappingKey):
        return str(key.key)
    if isinstance(key, SequenceKey):
        return str(key.idx)
    return key.name if isinstance(key, GetAttrKey) else str(key)


def dotted(path: Iterable[Any], separator: str = ".") -> str:
    """A path as a name such as "layers.0.weight"."""
    return separator.join([label(key) for key in path])


def where(path: Sequence[Any]) -> str:
    """A path for an error message: never empty and never long."""
    if len(path) > 16:
        return f"{clip(keystr(path[:6]), 50)}...{clip(keystr(path[-6:]), 50)} (depth {len(path):,})"
    return clip(keystr(path), 130) or "the root"
