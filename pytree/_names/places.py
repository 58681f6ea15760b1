"""Finding the place that a name stands for, in a live tree or in a saved file."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._core.keys import NOT_A_KEY, dotted, from_foreign_key, keystr, label, where
from .._core.nodes import preorder, steps_to
from .._core.objects import describe
from .._text import clip

_Keyed: TypeAlias = tuple[Sequence[Any], Sequence[Any]]
NOTHING: Any = object()
_SEARCHED = 200_000  # names, for near matches


class Outline:
    """A tree whose nodes are numbered in pre-order, made from each one's keys (None for a leaf)."""

    def __init__(self, keys: Sequence[Sequence[Any] | None]) -> None:
        self.keys = keys
        self.steps = list(preorder([len(own or ()) for own in keys]))
        self.children: list[list[int]] = [[] for _ in keys]
        self.ends = [0] * len(keys)  # just past each subtree
        for step in self.steps:
            if step.depth:
                self.children[step.parent].append(step.number)
            for number in step.closed:
                self.ends[number] = step.number + 1

    def branches(self, number: int) -> _Keyed | None:
        """The keys and the numbers of a node's children, or None for a leaf."""
        keys = self.keys[number]
        return None if keys is None else (keys, self.children[number])

    def path(self, number: int) -> list[Any]:
        """The key path of a node."""
        steps = steps_to(self.steps, number)
        return [(self.keys[step.parent] or ())[step.position] for step in steps]


class Group(dict[str, Any]):
    """The entries of a flat dict whose keys begin alike, each under the rest of its key."""


class _Found(NamedTuple):
    node: Any
    parent: "_Found | None" = None
    key: Any = None

    def path(self) -> list[Any]:
        keys, found = [], self
        while found.parent is not None:
            keys.append(found.key)
            found = found.parent
        return keys[::-1]


class Finder:
    """Finds nodes by key path, by dotted name, or by the text of `keystr`.

    A node is whatever `branches` takes and gives. Only those on the way to a name are opened.
    """

    def __init__(
        self, root: Any, branches: Callable[[Any], _Keyed | None], separator: str = "."
    ) -> None:
        self.root = _Found(root)
        self.branches = branches
        self.separator = separator
        self._stems: dict[tuple[int, bool], dict[str, list[_Found]]] = {}
        self._tables: dict[tuple[int, bool], tuple[dict[str, list[_Found]], list[int]]] = {}

    def find(self, name: Any) -> Any:
        """The node that a name stands for, or a `Group` of nodes."""
        found = self.search(name)
        if found is NOTHING:
            raise KeyError(self._unknown(name))
        return found

    def search(self, name: Any) -> Any:
        """`find`, or `NOTHING`."""
        if not isinstance(name, (str, tuple, list)):
            raise TypeError(f"Expected a dotted name or a key path, not {describe(name)}.")
        if isinstance(name, str):
            searches = [(name, True), ("" if name in ("the root", "(root)") else name, False)]
            found = self._named(*searches[0])[0] or self._named(*searches[1])[0]
        else:
            keys, found = [from_foreign_key(key) for key in name], [self.root]
            for key in keys:
                tables = [self._table(at, True)[0] for at in found]
                alike = [child for table in tables for child in table.get(label(key), ())]
                found = [child for child in alike if child.key == key]
            searches = [(keystr(keys), False)]
        # A leaf wins over a container, so that every name from tree_to_dict finds its leaf.
        if len(found) > 1:
            found = [one for one in found if self.branches(one.node) is None] or found
        if len(found) > 1:
            first, second = (where(one.path()) for one in found[:2])
            raise ValueError(f"{describe(name)} names both {first} and {second}. Use a key path.")
        if found:
            return found[0].node
        for text, simple in searches:
            if group := self._group(text, simple, name):
                return group
        return NOTHING

    def _table(self, at: _Found, simple: bool) -> tuple[dict[str, list[_Found]], list[int]]:
        """A container's children by the text of their keys, and the lengths of those texts."""
        known = self._tables.get((id(at), simple))
        if known is None:
            table: dict[str, list[_Found]] = {}
            keys, children = self.branches(at.node) or ((), ())
            for key, child in zip(keys, children, strict=True):
                text = label(key) if simple else str(key)
                table.setdefault(text, []).append(_Found(child, at, key))
            known = self._tables[id(at), simple] = table, sorted(set(map(len, table)))
        return known

    def _named(self, name: str, simple: bool) -> tuple[list[_Found], list[tuple[_Found, int]]]:
        """What a name stands for, and each container on the way with the length that led there."""
        # A key may hold the separator, as a state_dict's do, so splitting the name is not enough.
        separator = self.separator if simple else ""
        found = [] if name else [self.root]
        reached = [(self.root, 0)]
        for at, start in reached:
            table, lengths = self._table(at, simple)
            for length in lengths:
                end = start + length
                if end > len(name):
                    break
                for child in table.get(name[start:end], ()):
                    if end == len(name):
                        found.append(child)
                    if name.startswith(separator, end) and (separator or start < end < len(name)):
                        reached.append((child, end + len(separator)))
        return found, reached

    def _by_stem(self, at: _Found, simple: bool) -> dict[str, list[_Found]]:
        """A container's children, under each start of their keys that ends in a separator."""
        if (id(at), simple) not in self._stems:
            stems: dict[str, list[_Found]] = {}
            for text, (child, *_) in self._table(at, simple)[0].items():
                is_dotted = self.separator and isinstance(getattr(child.key, "key", None), str)
                stem = ""
                for part in text.split(self.separator)[:-1] if is_dotted else ():
                    stem += part + self.separator
                    stems.setdefault(stem, []).append(child)
            self._stems[id(at), simple] = stems
        return self._stems[id(at), simple]

    def _group(self, text: str, simple: bool, name: Any) -> Group:
        group = Group()
        for at, start in self._named(text, simple)[1]:
            # The text of a key ends in a quote and a bracket.
            stem = (text[start:] if simple else text[start:-2]) + self.separator
            for child in self._by_stem(at, simple).get(stem, ()):
                rest = child.key.key.split(self.separator, stem.count(self.separator))[-1]
                if rest in group:
                    raise ValueError(f"{describe(name)} names two places. Use a key path.")
                group[rest] = child.node
        return group

    def _unknown(self, name: Any) -> str:
        text = name
        if not isinstance(name, str):
            for key in name:
                if not hasattr(from_foreign_key(key), "get"):
                    return NOT_A_KEY.format(describe(key)) + " A dotted name works too."
            text = dotted(name, self.separator)
        names, level = set[str](), [("", self.root.node)]
        while level and len(names) < _SEARCHED:
            below = []
            for start, node in level:
                for key, child in zip(*self.branches(node) or ((), ()), strict=True):
                    own = start + label(key)
                    if own not in names and len(own) < 200:
                        below.append((own + self.separator, child))
                    names |= {own, own.rpartition(self.separator or ".")[0] or own}
            level = below
        shown = repr(clip(name, 100)) if isinstance(name, str) else where(name)
        return f"The tree has nothing at {shown}.{near_matches(text, names)}"


def near_matches(text: str, names: Iterable[str]) -> str:
    """A sentence that offers the names most like a text, or nothing."""
    import bisect  # here, to keep `import pytree` quick
    import difflib

    # difflib is slow, so in a large tree it sees only the names that sort near this one.
    ranked = sorted(names)
    at = bisect.bisect(ranked, text)
    near = difflib.get_close_matches(text[:200], ranked[max(at - 500, 0) : at + 500], n=3)
    return f" Did you mean {', '.join([repr(clip(n, 100)) for n in near])}?" if near else ""
