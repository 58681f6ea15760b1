"""Walking two trees together, to find every difference."""

import enum
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from .._arrays import info, memory
from .._classes.containers import is_reachable
from .._core.carried import Carried, public
from .._core.engine import errors
from .._core.engine.children import FlattenedNode, entries
from .._core.engine.walk import Branches, walk
from .._core.keys import GetAttrKey, keystr, label, where
from .._core.nodes import BUILTINS, DICTS, IsLeaf
from .._core.objects import attributes, is_code, is_value
from .._core.registry import lookup
from .._show.advice import advice
from .._text import class_name, clip, printable
from .arrays import Tolerance
from .leaves import array_difference, number_difference, text_difference
from .opaque import holds_objects, parts_of, static_names
from .prefixes import renamed
from .result import Diff, Difference, Kind

_BY_IDENTITY = "compared by identity."


class _Pair(NamedTuple):
    """Two values to compare. The walk is over these, and its leaves are differences."""

    left: Any
    right: Any
    is_beside: bool = False  # under an attribute that only rides along with a container's items


# What one step finds: for each key, a pair to compare or a difference. "" is the place itself.
Found = list[tuple[Any, _Pair | Difference | None]]
Keyed = Iterable[tuple[Any, Any]]


def _other_type(left: Any, right: Any) -> Difference:
    names = [class_name(left), class_name(right)]
    if names[0] == names[1]:
        names = [f"{type(left).__module__}.{names[0]}", f"{type(right).__module__}.{names[1]}"]
    detail = "two classes of one name" if names[0] == names[1] else printable(" vs ".join(names))
    return Difference((), "type", left, right, detail)


class Comparison:
    """The state of one diff."""

    def __init__(
        self,
        tolerance: Tolerance,
        is_leaf: IsLeaf,
        check_library: bool,
        progress: Callable[[int], Any] = int,
    ) -> None:
        self.tolerance, self.is_leaf, self.check_library = tolerance, is_leaf, check_library
        self.progress = progress
        self.skipped: dict[str, list[Any]] = {}  # for each reason, the first place and a count
        self.path: list[Any] = []
        # While looking inside two leaves: the pairs seen, which a cycle would bring up again.
        self.inside: dict[tuple[int, int], _Pair] | None = None

    def run(self, left: Any, right: Any) -> Diff:
        """All the differences."""
        found = Diff(self.differences(_Pair(left, right)))
        found._skipped = [
            f"Not compared: {what}, at {first}" + (f" and {more:,} more" if more else "")
            for what, (first, more) in self.skipped.items()
        ]
        return found

    def differences(self, root: _Pair | Found) -> Iterator[Difference]:
        """Each difference under a pair, with its path from there."""
        ready: list[Difference] = []

        def visit(item: Any, path: list[Any]) -> Branches | None:
            if self.inside is None:
                self.path = path
            found = self.compare(item) if type(item) is _Pair else item
            found = [("", item)] if type(item) is Difference else [f for f in found if f[1]]
            key, first = found[0] if found else (None, None)
            if type(key) is str and type(first) is Difference:
                place = tuple([key for key in path if type(key) is not str or key])
                ready.append(replace(first, path=place))
                del found[0]
            return ([key for key, _ in found], [child for _, child in found]) if found else None

        for _ in walk(root, visit, "comparing the values"):
            yield from ready
            ready.clear()

    def skip(self, what: str) -> None:
        """Note that something here was not compared."""
        self.skipped.setdefault(what, [where(self.path), -1])[1] += 1

    def level(self, obj: Any) -> FlattenedNode | None:
        """A container's entries. A constant is compared as a leaf."""
        nodedef = lookup(type(obj))
        if nodedef is None or nodedef.constant or (self.is_leaf is not None and self.is_leaf(obj)):
            return None
        return entries(obj, nodedef)

    def compare(self, pair: _Pair) -> Found:
        """One step."""
        left, right, _ = pair
        seen = pair if self.inside is None else self.inside.setdefault((id(left), id(right)), pair)
        if seen is not pair:
            return []
        a, b = self.level(left), self.level(right)
        if a is None and b is None:
            return self.leaves(pair)
        if a is None or b is None:
            return [("", Difference((), "type", left, right))]
        if type(left) is type(right) and type(left) not in (dict, list, tuple):
            self.note_attributes(pair, a)
        if type(left) in DICTS and type(right) in DICTS:
            found: Found = []
        elif type(left) is type(right):
            found = self.contexts(pair, a, b)
        else:
            found = [("", _other_type(left, right))]
            if Counter(a.keys) != Counter(b.keys):
                return found
        return found + self.children(pair, *[zip(x.keys, x.children, strict=True) for x in (a, b)])

    def children(self, pair: _Pair, left: Keyed, right: Keyed) -> Found:
        """Match two containers' children by key. A custom node may use one key several times."""
        waiting: dict[Any, list[Any]] = {}
        for key, child in right:
            waiting.setdefault(key, []).append(child)
        rows = [(key, x, [own.pop(0)] if (own := waiting.get(key)) else []) for key, x in left]
        missing = [key for key, _, other in rows if not other]
        extra = {key: own[-1] for key, own in waiting.items() if own}
        moved, line = renamed(missing, extra, self.path) if missing and extra else ({}, "")
        found: Found = []
        for key, child, other in rows:
            if other:
                found.append((key, _Pair(child, other[0], pair.is_beside)))
                continue
            row = Difference((), "missing", child, None, _renamed=line if key in moved else "")
            found += [(key, row), (key, _Pair(child, extra[moved[key]]) if key in moved else None)]
        arrived = set(moved.values())
        for key, child in extra.items():
            row = Difference((), "extra", None, child, _renamed=line if key in arrived else "")
            found.append((key, row))
        return found

    def note_attributes(self, pair: _Pair, level: FlattenedNode) -> None:
        """Say so if two containers differ in attributes that are no part of a tree."""
        nodedef = lookup(type(pair.left))
        if self.inside is None and nodedef and (nodedef.fields or nodedef.type in BUILTINS):
            known = {*map(label, level.keys), "_metadata", "default_factory"}
            sides = map(attributes, (pair.left, pair.right))
            a, b = ({n: v for n, v in side.items() if n not in known} for side in sides)
            if (a or b) and self.first(Difference((), "value", a, b), self.beside(a, b)):
                self.skip("attributes beside the children")

    def beside(self, left: dict[str, Any], right: dict[str, Any]) -> Found:
        """Match attributes that ride along. A private one may be a cache, so it may be absent."""
        found: Found = []
        for name in left | right:
            if name in left and name in right:
                found.append((GetAttrKey(name), _Pair(left[name], right[name], True)))
            elif name.startswith("_"):
                self.skip(f"the attribute {clip(name, 40)}, which only one side has")
            else:
                kind: Kind = "missing" if name in left else "extra"
                row = Difference((), kind, left.get(name), right.get(name))
                found.append((GetAttrKey(name), row))
        return found

    def contexts(self, pair: _Pair, a: FlattenedNode, b: FlattenedNode) -> Found:
        """Compare what two containers of one class have besides their children."""
        (_, _, left), (_, _, right) = a.node, b.node
        if type(left) is Carried:
            return self.beside(public(left.attributes), public(right.attributes))
        if left is right or set(a.keys) != set(b.keys):  # the keys say more than the contexts
            return []
        try:
            if left == right:
                return []
        except Exception as error:
            errors.refuse_arrays(error, [a.node, b.node], self.path)
            raise
        names = sorted(static_names(pair.left, a) | static_names(pair.right, b))
        own = attributes(pair.left), attributes(pair.right)
        found: Found = [(GetAttrKey(n), _Pair(own[0].get(n), own[1].get(n))) for n in names]
        whole = Difference((), "context", left, right)
        if list(a.keys) == list(b.keys):
            found += [("", _Pair(left, right)), ("", whole)]
        elif not names:
            self.skip("the contexts of containers whose keys are in another order")
        return self.first(whole, found)

    def first(self, whole: Difference, parts: Found) -> Found:
        """One row for two values that are leaves to the user. It names the first unequal part."""
        if self.inside is not None:
            return parts
        self.inside = {}
        inner = None
        for row in self.differences(parts):
            is_real = not row._detail.startswith(_BY_IDENTITY)  # which says least, so it comes last
            inner = row if is_real or inner is None or not row.path else inner
            if is_real:
                break
        self.inside = None
        if inner is None:
            return []
        place = clip(keystr(inner.path), 60)
        absent = {"missing": "only on the left", "extra": "only on the right"}.get(inner.kind)
        details = [place and f"first inside at {place}", absent or inner._detail]
        left, right = (side or "nothing" for side in inner._sides())
        numbers: dict[str, Any] = {"count": inner.count, "largest": inner.largest}
        detail = ": ".join([text for text in details if text])
        return [("", replace(whole, _detail=detail, _samples=(left, right), **numbers))]

    def leaves(self, pair: _Pair) -> Found:
        """Compare two values that are not containers."""
        left, right, _ = pair
        libraries = info.library(left), info.library(right)
        if all(libraries) and (len({*libraries} - {"stored"}) < 2 or not self.check_library):
            if left is right and memory.has_values(left):
                return []
            has_objects = holds_objects(left) or holds_objects(right)
            if not (has_objects and (left.shape, left.dtype) == (right.shape, right.dtype)):
                row = array_difference(left, right, self.tolerance, self.skip, self.progress)
                return [("", row)]
        elif left is right:
            return []
        elif type(left) is not type(right):
            return [("", _other_type(left, right))]
        elif isinstance(left, (bool, enum.Enum)):
            return [("", Difference((), "value", left, right))]
        elif type(left) in (int, float, complex):
            return [("", number_difference(left, right, self.tolerance))]
        elif type(left) in (str, bytes, bytearray):
            return [("", text_difference(left, right))]
        return self.objects(pair)

    def objects(self, pair: _Pair) -> Found:
        """Compare two leaves of one class by their parts, or else by ==."""
        left, right, is_beside = pair
        a, b = parts_of(left), parts_of(right)
        whole = Difference((), "value", left, right)
        kind: Any = type(left)
        verdict = None  # what holds if no part differs
        if not a.is_all and kind.__eq__ is object.__eq__:
            if is_beside and not is_code(left):
                self.skip("objects that have nothing but their identity")
            else:
                verdict = replace(whole, _detail=f"{_BY_IDENTITY} {advice(left)}")
        elif not a.is_all:
            try:
                if left == right or (left != left and str(left) == str(right) and not a.own):
                    return []
                # If all its parts are equal, == failed on a NaN or knows no tolerance.
                is_its_parts = a.own and is_reachable(kind) and not is_value(left)
                verdict = None if is_its_parts else whole
            except Exception:  # as when there is an array inside
                if not a.own:
                    raise
        parts = self.children(pair, a.own.items(), b.own.items()) + self.beside(a.beside, b.beside)
        return self.first(whole, [*parts, ("", verdict)])
