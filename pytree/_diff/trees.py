"""Walking two trees together, to find every difference."""

import enum
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from .._arrays import info
from .._arrays.stored import StoredArray, keep_open
from .._core.carried import public
from .._core.engine import errors
from .._core.engine.children import FlattenedNode, flatten_one_level
from .._core.engine.walk import Branches, walk
from .._core.flatten import tree_leaves
from .._core.keys import GetAttrKey, keystr
from .._core.nodes import DICTS, IsLeaf
from .._core.objects import attributes, is_code, is_reachable, is_value
from .._core.registry import lookup, require
from .._show.advice import advice
from .._text import class_name, clip, printable
from . import opaque
from .arrays import exact_arithmetic
from .leaves import Leaves, text_difference
from .opaque import HERE
from .prefixes import renamed
from .result import Diff, Difference, unchecked

_BY_IDENTITY = "compared by identity."
_ABSENT = {"missing": "only on the left", "extra": "only on the right"}


class Pair(NamedTuple):
    """Two values to compare. The walk is over these, and its leaves are differences."""

    left: Any
    right: Any
    by_state: bool = False  # whether objects that have no == are equal if their state is


# What one step finds: for each key, a pair to compare or a difference.
Found: TypeAlias = list[tuple[Any, Pair | Difference | None]]


def other_type(left: Any, right: Any) -> Difference:
    """The row for two values of different classes."""
    names = [class_name(left), class_name(right)]
    if names[0] == names[1]:
        names = [f"{type(left).__module__}.{names[0]}", f"{type(right).__module__}.{names[1]}"]
    detail = "two classes of one name" if names[0] == names[1] else printable(" vs ".join(names))
    return Difference((), "type", left, right, detail)


def _by_key(values: dict[str, Any]) -> list[tuple[Any, Any]]:
    return [(GetAttrKey(name), value) for name, value in values.items()]


class Comparison:
    """The state of one diff. `tree_diff`, `assert_close` and the command all run this."""

    def __init__(self, leaves: Leaves, is_leaf: IsLeaf = None, check_library: bool = True) -> None:
        self.leaves = leaves
        self.is_leaf = is_leaf
        self.check_library = check_library
        self.path: list[Any] = []
        # While looking inside two leaves: the pairs seen, which a cycle would bring up again.
        self.seen: dict[tuple[int, int], Pair] | None = None

    def run(self, left: Any, right: Any, by_state: bool = False) -> Diff:
        """All the differences."""
        tree_leaves(left, self.is_leaf)  # which refuses a cycle, and says where it is
        tree_leaves(right, self.is_leaf)
        with keep_open(), exact_arithmetic():
            return Diff(self._differences(Pair(left, right, by_state)))

    def _differences(self, root: Pair | Found) -> Iterator[Difference]:
        """Each difference under a pair, with its path from there."""
        ready: list[Difference] = []

        def visit(item: Any, path: list[Any]) -> Branches | None:
            if self.seen is None:
                self.path = path
            if type(item) is Difference:
                place = tuple([key for key in path if key is not HERE])
                ready.append(replace(item, path=place))
                return None
            found = self._compare(item) if type(item) is Pair else item
            found = [(key, child) for key, child in found if child is not None]
            if len(found) == 1 and found[0][0] is HERE and type(found[0][1]) is Difference:
                return visit(found[0][1], path)  # so that the deepest trees stay within the limit
            if not found:
                return None
            return [key for key, _ in found], [child for _, child in found]

        for _ in walk(root, visit, "comparing the values"):
            yield from ready
            ready.clear()

    def flatten_one_level(self, obj: Any) -> FlattenedNode | None:
        """A container's entries, or None for a leaf. A constant is compared as a leaf."""
        nodedef = lookup(type(obj))
        if nodedef is None or nodedef.constant:
            return None
        if self.is_leaf is not None and self.is_leaf(obj):
            return None
        node, keys, children = flatten_one_level(obj, nodedef)
        _, keys, values = nodedef.entries(node, keys, children)  # with a dataclass's static fields
        return FlattenedNode(node, keys, values)

    def _compare(self, pair: Pair) -> Found:
        """One step of the walk."""
        if self.seen is not None:
            first = self.seen.setdefault((id(pair.left), id(pair.right)), pair)
            if first is not pair:
                return []
        a = self.flatten_one_level(pair.left)
        b = self.flatten_one_level(pair.right)
        if a is None and b is None:
            return self.compare_leaves(pair)
        if a is None or b is None:
            return [(HERE, Difference((), "type", pair.left, pair.right))]
        return self.compare_containers(pair, a, b)

    def compare_containers(self, pair: Pair, a: FlattenedNode, b: FlattenedNode) -> Found:
        """Compare two containers, and pair their children."""
        left, right, _ = pair
        if type(left) is type(right) and type(left) in (dict, list, tuple):
            found: Found = []
        elif type(left) in DICTS and type(right) in DICTS:
            found = self._attributes(pair, a, b, with_unflattened=False)
        elif type(left) is type(right):
            found = self._contexts(pair, a, b)
            found += self._attributes(pair, a, b, with_unflattened=not found)
        else:
            found = [(HERE, other_type(left, right))]
            if Counter(a.keys) != Counter(b.keys):
                return found
        return found + self.children(pair, a, b)

    def children(self, pair: Pair, a: FlattenedNode, b: FlattenedNode) -> Found:
        """Pair the children of two containers."""
        left = zip(a.keys, a.children, strict=True)
        right = zip(b.keys, b.children, strict=True)
        if a.keys != b.keys:
            return self._match(left, right, pair.by_state)
        rows = zip(a.keys, a.children, b.children, strict=True)
        return [(key, self._pair(x, y, pair.by_state)) for key, x, y in rows]

    def _pair(self, left: Any, right: Any, by_state: bool) -> Pair | None:
        """Two children to compare. Most in two files are small and equal, and need no visit."""
        are_stored = type(left) is StoredArray and type(right) is StoredArray
        if are_stored and self.leaves.trusts_bits and self.leaves.same_stored(left, right):
            return None
        return Pair(left, right, by_state)

    def _match(
        self, left: Iterable[tuple[Any, Any]], right: Iterable[tuple[Any, Any]], by_state: bool
    ) -> Found:
        """Pair children by key. A custom node may use one key several times."""
        waiting: dict[Any, list[Any]] = {}
        for key, child in reversed(list(right)):
            waiting.setdefault(key, []).append(child)
        matched: Found = []
        missing = {}
        for key, child in left:
            others = waiting.get(key)
            if others:
                matched.append((key, self._pair(child, others.pop(), by_state)))
            else:
                missing[key] = child
                matched.append((key, Difference((), "missing", child, None)))
        extra = {key: children[0] for key, children in reversed(waiting.items()) if children}
        new_keys, summary = renamed(missing, extra, self.path)
        found: Found = []
        for key, step in matched:
            if key in new_keys and type(step) is Difference:
                found.append((key, replace(step, _summary=summary)))
                found.append((key, self._pair(step.left, extra[new_keys[key]], by_state)))
            else:
                found.append((key, step))
        summaries = dict.fromkeys(new_keys.values(), summary)
        for key, child in extra.items():
            row = Difference((), "extra", None, child, _summary=summaries.get(key, ""))
            found.append((key, row))
        return found

    def _kept_attributes(self, obj: Any, flattened: FlattenedNode) -> dict[str, Any]:
        """The attributes that are not children, and that a map copies."""
        _, _, context = flattened.node
        kept = public(require(type(obj)).attributes(context))
        kept.pop("_metadata", None)  # the bookkeeping of a state_dict, which copies drop
        if isinstance(obj, deque):
            kept["maxlen"] = obj.maxlen
        return kept

    def _attributes(
        self, pair: Pair, a: FlattenedNode, b: FlattenedNode, with_unflattened: bool
    ) -> Found:
        """Compare the attributes of two containers that are not their children."""
        kept_left = self._kept_attributes(pair.left, a)
        kept_right = self._kept_attributes(pair.right, b)
        found = self._match(_by_key(kept_left), _by_key(kept_right), by_state=True)
        if not with_unflattened:
            return found
        names = opaque.unflattened_names(pair.left, a) | opaque.unflattened_names(pair.right, b)
        ours = attributes(pair.left)
        theirs = attributes(pair.right)
        children = {id(child) for child in (*a.children, *b.children)}
        rest = []
        for name in sorted(names - kept_left.keys() - kept_right.keys()):
            is_key = GetAttrKey(name) in a.keys or GetAttrKey(name) in b.keys
            is_child = all(id(own[name]) in children for own in (ours, theirs) if name in own)
            if not (is_key or is_child):
                rest.append(name)
        return found + self._attributes_as_leaves(rest, ours, theirs)

    def _contexts(self, pair: Pair, a: FlattenedNode, b: FlattenedNode) -> Found:
        """Compare the contexts that the flatten function of a user's class returned."""
        nodedef = require(type(pair.left))
        _, _, left = a.node
        _, _, right = b.node
        is_custom = [nodedef.static_items(own).get("context", HERE) is own for own in (left, right)]
        if left is right or not any(is_custom):
            return []
        if set(a.keys) != set(b.keys):  # the rows for the keys say more
            return []
        whole = Difference((), "context", left, right)
        if list(a.keys) != list(b.keys):
            left = opaque.without_keys(left, a.keys)
            right = opaque.without_keys(right, b.keys)
        try:
            if left == right:
                return []
        except Exception as error:
            errors.refuse_arrays(error, [a.node, b.node], self.path)
            raise
        names = opaque.static_names(pair.left, a) | opaque.static_names(pair.right, b)
        ours = attributes(pair.left)
        theirs = attributes(pair.right)
        found: Found = [(GetAttrKey(n), Pair(ours.get(n), theirs.get(n))) for n in sorted(names)]
        found += [(HERE, Pair(left, right)), (HERE, whole)]
        return [(HERE, self._first_inside(whole, found))]

    def _first_inside(self, whole: Difference, parts: Found) -> Any:
        """One row, or None, for two values that are leaves to the user. It names an unequal part.

        Inside such values, it gives their parts back to the walk.
        """
        if self.seen is not None:
            return parts
        self.seen = {}
        inner = None
        for row in self._differences(parts):
            # Objects that are merely not the same one say least, so the search goes on.
            if not row._detail.startswith(_BY_IDENTITY) and row.kind != "unchecked":
                inner = row
                break
            if inner is None or not row.path:
                inner = row
        self.seen = None
        if inner is None:
            return None
        details = [f"first inside at {clip(keystr(inner.path), 60)}"] if inner.path else []
        details.append(_ABSENT.get(inner.kind, inner._detail))
        left, right = inner._sides()
        return replace(
            whole,
            kind="unchecked" if inner.kind == "unchecked" else whole.kind,
            count=inner.count,
            largest=inner.largest,
            relative=inner.relative,
            _size=inner._size,
            _detail=": ".join([text for text in details if text]),
            _samples=(left or "nothing", right or "nothing"),
        )

    def compare_leaves(self, pair: Pair) -> Found:
        """Compare two values that are not containers."""
        left, right, _ = pair
        libraries = {info.library(left), info.library(right)}
        if left is right and self.leaves.trusts_bits:
            return []
        if None not in libraries and (len(libraries - {"stored"}) < 2 or not self.check_library):
            return self.compare_arrays(pair)
        if type(left) is not type(right):
            return [(HERE, other_type(left, right))]
        if type(left) in (int, float, complex):
            return [(HERE, self.leaves.numbers(left, right))]
        if left is None or isinstance(left, (bool, enum.Enum)):
            return [] if left is right else [(HERE, Difference((), "value", left, right))]
        if type(left) in (str, bytes, bytearray):
            return [(HERE, text_difference(left, right))]
        return self._objects(pair)

    def compare_arrays(self, pair: Pair) -> Found:
        """Compare two arrays and their attributes."""
        left, right, _ = pair
        has_objects = opaque.holds_objects(left) or opaque.holds_objects(right)
        if has_objects and (left.shape, left.dtype) == (right.shape, right.dtype):
            return self._objects(pair)
        return [(HERE, self.leaves.arrays(left, right)), *self.tensor_attributes(pair)]

    def tensor_attributes(self, pair: Pair) -> Found:
        """Compare the attributes that two tensors share, and the arrays that only one has.

        Libraries set flags on parameters, which a clone or a detach drops.
        """
        ours = opaque.tensor_attributes(pair.left)
        theirs = opaque.tensor_attributes(pair.right)
        if ours is None or theirs is None:
            return []
        names = [
            name
            for name, value in (ours | theirs).items()
            if (name in ours and name in theirs) or info.library(value)
        ]
        return self._attributes_as_leaves(names, ours, theirs)

    def _attributes_as_leaves(
        self, names: Iterable[str], ours: dict[str, Any], theirs: dict[str, Any]
    ) -> Found:
        """One row at most for each attribute, since it may lead back to its owner."""
        found: Found = []
        for name in names:
            if name not in theirs:
                row = Difference((), "missing", ours[name], None)
            elif name not in ours:
                row = Difference((), "extra", None, theirs[name])
            else:
                whole = Difference((), "value", ours[name], theirs[name])
                row = self._first_inside(
                    whole, [(HERE, Pair(ours[name], theirs[name], by_state=True))]
                )
            found.append((GetAttrKey(name), row))
        return found

    def _objects(self, pair: Pair) -> Found:
        """Compare two leaves of one class by their parts, or else by ==."""
        left, right, by_state = pair
        a = opaque.parts_of(left)
        b = opaque.parts_of(right)
        whole = Difference((), "value", left, right)
        cls: Any = type(left)
        last: Pair | Difference | None = None  # what decides if no part differs
        if not a.is_complete and cls.__eq__ is object.__eq__:
            last = self._without_eq(pair)
        elif not a.is_complete:
            try:
                is_nan = not a.children and left != left and str(left) == str(right)
                if left is right or left == right or is_nan:
                    return []
                # If all its parts are equal, == failed on a NaN or knows no tolerance.
                is_its_parts = a.children and is_reachable(cls) and not is_value(left)
                last = None if is_its_parts else whole
            except Exception:  # as when there is an array inside
                if not a.children:
                    raise
                last = None if is_reachable(cls) else unchecked(left, right, "its == fails")
        parts = self._match(a.children.items(), b.children.items(), by_state)
        parts += self._match(_by_key(a.attributes), _by_key(b.attributes), by_state=True)
        return [(HERE, self._first_inside(whole, [*parts, (HERE, last)]))]

    def _without_eq(self, pair: Pair) -> Pair | Difference | None:
        """What decides between two objects that have equal attributes, and no == of their own."""
        left, right, by_state = pair
        if left is right:
            return None
        if not by_state or is_code(left):
            return Difference((), "value", left, right, f"{_BY_IDENTITY} {advice(left)}")
        if is_reachable(type(left)):
            return None
        states = [opaque.pickled_state(side) for side in (left, right)]
        if states[0] is None or states[1] is None:
            return unchecked(left, right, "no == and no state to read")
        return Pair(states[0], states[1], by_state=True)
