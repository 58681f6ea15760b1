"""Finding the place that a name stands for, in a live tree or in a saved file."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from .._core.describe import describe
from .._core.keys import NOT_A_KEY, MappingKey, dotted, from_foreign_key, label, where
from .._text import clip

Branches: TypeAlias = tuple[Sequence[Any], Sequence[Any]]  # a container's keys and children
_Spelling: TypeAlias = Callable[[Any], str]  # of a key: `label` in a dotted name, `str` in keystr

_MAX_NAMES = 100_000  # that are searched for near matches


class Group(dict[str, Any]):
    """The entries of a flat dict whose keys begin alike, each under the rest of its key."""


class Place:
    """A node that a search has reached, and the way to it."""

    def __init__(self, node: Any, parent: "Place | None" = None, key: Any = None) -> None:
        self.node = node
        self.parent = parent
        self.key = key
        # These are filled when a search first goes through the node.
        self.children: list[Place] | None = None
        self.by_text: dict[_Spelling, tuple[dict[str, list[Place]], list[int]]] = {}
        self.by_prefix: dict[_Spelling, dict[str, Group]] = {}

    def path(self) -> list[Any]:
        """The keys that lead here from the root."""
        keys, place = [], self
        while place.parent is not None:
            keys.append(place.key)
            place = place.parent
        return keys[::-1]


def nodes_at(found: Place | Group, cls: type) -> Any:
    """The node at a place, or those of a group in a dict of this class."""
    if isinstance(found, Place):
        return found.node
    return cls({rest: place.node for rest, place in found.items()})


class Finder:
    """Finds nodes by key path, by dotted name, or by the text of `keystr`.

    A node is whatever `branches` takes and gives. Only those on the way to a name are opened, and
    each only once, so one finder answers many names in linear time.
    """

    def __init__(
        self, root: Any, branches: Callable[[Any], Branches | None], separator: str = "."
    ) -> None:
        self.root = Place(root)
        self.branches = branches
        self.separator = separator

    def find(self, name: Any) -> Any:
        """The node that a name stands for, or a `Group` of nodes."""
        return nodes_at(self.locate(name), Group)

    def locate(self, name: Any) -> Place | Group:
        """The place that a name stands for, or a `Group` of places."""
        found = self.search(name)
        if not found:
            raise KeyError(self._explain_missing(name))
        return found

    def search(self, name: Any) -> Place | Group:
        """`locate`, but the group is empty if the tree has nothing there."""
        if isinstance(name, str):
            text = "" if name in ("the root", "(root)") else name  # as errors and tables say
            return self._search_text(name, label) or self._search_text(text, str)
        if not isinstance(name, (tuple, list)):
            raise TypeError(f"Expected a dotted name or a key path, not {describe(name)}.")
        place = self.root
        for depth, key in enumerate(map(from_foreign_key, name), 1):
            by_text, _ = self._by_text(place, label)
            below = [child for child in by_text.get(label(key), ()) if child.key == key]
            if not below and not hasattr(key, "get"):
                raise KeyError(NOT_A_KEY.format(describe(key)) + " A dotted name works too.")
            if not below:
                return self._group(place, label, label(key)) if depth == len(name) else Group()
            place = below[0]
        return place

    def _search_text(self, name: str, spelling: _Spelling) -> Place | Group:
        # A key may hold the separator, as a state_dict's do, so splitting the name is not enough.
        separator = self.separator if spelling is label else ""
        places = [] if name else [self.root]
        parents = [(self.root, 0)]  # each with the length of the text that led to it
        for parent, start in parents:
            rest = name[start:]
            by_text, lengths = self._by_text(parent, spelling)
            places += by_text.get(rest, [])
            for length in lengths:
                if rest.startswith(separator, length) and (separator or 0 < length < len(rest)):
                    end = start + length + len(separator)
                    parents += [(child, end) for child in by_text.get(rest[:length], ())]
        # A leaf wins over a container, so that every name from tree_to_dict finds its leaf.
        if len(places) > 1:
            places = [place for place in places if self.branches(place.node) is None] or places
        if places:
            return _only(name, places)
        group = Group()
        for parent, start in parents:
            for rest, place in self._group(parent, spelling, name[start:]).items():
                group[rest] = _only(name, [group[rest], place]) if rest in group else place
        return group

    def _by_text(self, at: Place, spelling: _Spelling) -> tuple[dict[str, list[Place]], list[int]]:
        """A node's children by the text of their keys, and the lengths of those texts."""
        if at.children is None:
            keys, nodes = self.branches(at.node) or ((), ())
            at.children = [Place(node, at, key) for key, node in zip(keys, nodes, strict=True)]
        if spelling not in at.by_text:
            by_text: dict[str, list[Place]] = {}
            for child in at.children:
                by_text.setdefault(spelling(child.key), []).append(child)
            at.by_text[spelling] = by_text, sorted(set(map(len, by_text)))
        return at.by_text[spelling]

    def _group(self, place: Place, spelling: _Spelling, prefix: str) -> Group:
        """The children of an opened node whose keys go on from a prefix with a separator."""
        if spelling not in place.by_prefix:
            groups = place.by_prefix[spelling] = {}
            for child in place.children or ():
                key = child.key.key if isinstance(child.key, MappingKey) else None
                parts = key.split(self.separator) if self.separator and isinstance(key, str) else []
                for cut in range(1, len(parts)):
                    head, rest = self.separator.join(parts[:cut]), self.separator.join(parts[cut:])
                    groups.setdefault(spelling(MappingKey(head)), Group())[rest] = child
        return place.by_prefix[spelling].get(prefix, Group())

    def _explain_missing(self, name: Any) -> str:
        text = name if isinstance(name, str) else dotted(name, self.separator)
        shown = repr(clip(name, 100)) if isinstance(name, str) else where(name)
        names = set()
        queue = [("", self.root.node)]
        for start, node in queue:
            is_near = len(queue) < _MAX_NAMES and len(start) < 200
            for key, child in zip(*(is_near and self.branches(node)) or ((), ()), strict=True):
                own = start + label(key)
                names |= {own, own.rpartition(self.separator or ".")[0] or own}
                queue.append((own + self.separator, child))
        return f"The tree has nothing at {shown}.{near_matches(text, names)}"


def _only(name: str, places: list[Place]) -> Place:
    if len(places) > 1:
        first, second = [where(place.path()) for place in places[:2]]
        raise ValueError(f"{describe(name)} names both {first} and {second}. Use a key path.")
    return places[0]


def near_matches(text: str, names: Iterable[str]) -> str:
    """A sentence that offers the names most like a text, or nothing."""
    import bisect  # here, as only an error needs these two
    import difflib

    # difflib is slow, so in a large tree it sees only the names that sort near this one.
    ranked = sorted(names)
    at = bisect.bisect(ranked, text)
    near = difflib.get_close_matches(text[:200], ranked[max(at - 500, 0) : at + 500], n=3)
    return f" Did you mean {', '.join([repr(clip(n, 100)) for n in near])}?" if near else ""
