"""Finding the place that a name stands for, in a live tree or in a saved file."""

from collections.abc import Sequence
from typing import Any

from .describe import describe
from .keys import NOT_A_KEY, adopt, dotted, label, where
from .preorder import preorder
from .text import clip


class Outline:
    """A tree whose nodes are numbered in pre-order, made from each one's keys (None for a leaf)."""

    def __init__(self, keys: Sequence[Sequence[Any] | None], separator: str = ".") -> None:
        self.separator = separator
        self._tables: dict[int, tuple[dict[Any, list[int]], list[int]]] = {}
        self.keys = keys
        self.steps = list(preorder([len(own or ()) for own in keys]))
        self.children: list[list[int]] = [[] for _ in keys]
        self.ends = [0] * len(keys)  # just past each subtree
        for step in self.steps:
            if step.depth:
                self.children[step.parent].append(step.number)
            for number in step.closed:
                self.ends[number] = step.number + 1

    def branches(self, number: int) -> tuple[Sequence[Any], Sequence[int]] | None:
        """The keys and the numbers of a node's children, or None for a leaf."""
        keys = self.keys[number]
        return None if keys is None else (keys, self.children[number])

    def path(self, number: int) -> list[Any]:
        """The key path of a node."""
        path = []
        while number:
            step = self.steps[number]
            path.append((self.keys[step.parent] or ())[step.position])
            number = step.parent
        return path[::-1]

    def find(self, name: Any) -> int:
        """The node that a dotted name or a key path names."""
        if isinstance(name, str):
            found = self._named(name)
        elif isinstance(name, (tuple, list)):
            found = [0]
            for key in name:
                found = [child for at in found for child in self._with_key(at, adopt(key))]
        else:
            raise TypeError(f"Expected a dotted name or a key path, not {describe(name)}.")
        # A leaf wins over a container, so that every name from tree_to_dict finds its leaf.
        found = [index for index in found if self.keys[index] is None] or found
        if not found:
            raise KeyError(self._unknown(name))
        if len(found) > 1:
            first, second = (where(self.path(index)) for index in sorted(found)[:2])
            raise ValueError(f"{describe(name)} names both {first} and {second}. Use a key path.")
        return found[0]

    def _table(self, index: int) -> tuple[dict[Any, list[int]], list[int]]:
        """A container's children by label, and the lengths of those labels."""
        if index not in self._tables:
            table: dict[Any, list[int]] = {}
            for key, child in zip(self.keys[index] or (), self.children[index], strict=True):
                table.setdefault(label(key), []).append(child)
            self._tables[index] = table, sorted({len(text) for text in table})
        return self._tables[index]

    def _with_key(self, index: int, key: Any) -> list[int]:
        keys = self.keys[index] or ()
        alike = self._table(index)[0].get(label(key), [])
        return [child for child in alike if keys[self.steps[child].position] == key]

    def _named(self, name: str) -> list[int]:
        # A key may hold the separator, as a state_dict's do, so splitting the name is not enough.
        found = [] if name else [0]
        pending = [(0, 0)]
        while pending:
            index, start = pending.pop()
            table, lengths = self._table(index)
            for end in [start + length for length in lengths if start + length <= len(name)]:
                for child in table.get(name[start:end], ()):
                    if end == len(name):
                        found.append(child)
                    if name.startswith(self.separator, end):
                        pending.append((child, end + len(self.separator)))
        return found

    def _unknown(self, name: Any) -> str:
        import difflib  # here, to keep `import pytree` quick

        text = name
        if not isinstance(name, str):
            for key in name:
                if not hasattr(adopt(key), "get"):
                    return NOT_A_KEY.format(describe(key)) + " A dotted name works too."
            text = dotted(name, self.separator)
        names = [""]
        for index in range(1, len(self.keys)):
            _, parent, position, *_ = self.steps[index]
            own = label((self.keys[parent] or ())[position])
            names.append((names[parent] + self.separator + own if parent else own)[:200])
        # difflib is slow, so in a large tree it sees only the names that sort near this one.
        ranked = sorted({*names[1:], text})
        at = ranked.index(text)
        near = difflib.get_close_matches(text[:200], ranked[max(at - 500, 0) : at + 500], n=4)
        near = [other for other in near if other != text or text in names][:3]
        shown = repr(clip(name, 100)) if isinstance(name, str) else where(name)
        hint = ", ".join([repr(clip(text, 100)) for text in near])
        return f"The tree has nothing at {shown}." + (f" Did you mean {hint}?" if near else "")
