"""Walking two trees together, to find every difference."""

import enum
from collections import Counter, UserList, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from .._arrays import info
from .._arrays.stored import keep_open
from .._core.classify import is_code, is_value
from .._core.engine import errors
from .._core.flatten import tree_leaves
from .._core.instances import attributes, is_reachable
from .._core.keys import GetAttrKey, KeyPath, MappingKey, keystr, label
from .._core.nodes import DICTS, MAX_DEPTH, IsLeaf
from .._names.prefixes import renamed
from .._objects.level import Level, Memo, can_open, one_level
from .._objects.walk import Visit, walk
from .._text import SCALARS, clip
from . import objects
from .leaves import (
    NUMBER_DTYPES,
    array_row,
    is_plain_tensor,
    number_row,
    plainly_equal,
    type_row,
)
from .objects import HERE, Parts, named, numbered
from .result import Diff, Difference, Kind
from .rules import Rules
from .stats import exact_arithmetic

# Rows, each with the number of its path from a pair of values, or None. So a parent adds its
# key in constant time, and a pair that occurs in many places is compared once.
Found: TypeAlias = list[tuple[int | None, Difference]]

_ABSENT = object()
_INSIDE = "first inside at "
_ONE_SIDED = {"missing": "only on the left", "extra": "only on the right"}


def _here(row: Difference | None) -> Found:
    return [] if row is None else [(None, row)]


def _open(obj: Any, is_leaf: IsLeaf, memo: Memo) -> Level | None:
    """`one_level`, but not for a constant, nor for a record that may have other state."""
    level = one_level(obj, is_leaf, memo)
    if level is None or level.is_registered:
        return None if level is None or level.nodedef.constant else level
    if isinstance(obj, (Mapping, list, tuple, deque, UserList)):
        return level
    return level if is_reachable(type(obj)) and not isinstance(obj, Sequence) else None


def _attributes(level: Level, keys: Sequence[Any]) -> tuple[Parts, Parts]:
    """The attributes that a map would copy, and those of which a level says nothing."""
    fields = {key.name for key in keys if type(key) is GetAttrKey}
    kept = {"maxlen": level.obj.maxlen} if isinstance(level.obj, deque) else {}
    others = {}
    for name, value in attributes(level.obj).items():
        # A state_dict's `_metadata` is bookkeeping, which copies drop.
        if name in fields or name.startswith("__") or name == "_metadata":
            continue
        if name in level.attributes:
            kept[name] = value
        elif name[:1] != "_" or (type(value) in SCALARS and not level.is_registered):
            others[name] = value
    return named(kept), named(others)


def _items(obj: Any, other: Any) -> Parts | None:
    """The items of one of two mappings, or of two sequences, whatever their classes."""
    if isinstance(obj, Mapping) and isinstance(other, Mapping):
        return [(MappingKey(key), value) for key, value in obj.items()]
    if not (isinstance(obj, Sequence) and isinstance(other, Sequence)):
        return None
    fields = getattr(obj, "_fields", None) if type(obj) is type(other) else None
    return named(dict(zip(fields, obj, strict=True))) if fields else numbered(list(obj))


def _unequal_items(left: Any, right: Any, rules: Rules) -> tuple[Parts, Parts]:
    """Two dicts less what is plainly equal. In two files that is most, and keys cost time."""
    equal = {key for key in left if plainly_equal(left[key], right.get(key, _ABSENT), rules)}
    ours: Parts = [(MappingKey(key), left[key]) for key in left if key not in equal]
    return ours, [(MappingKey(key), right[key]) for key in right if key not in equal]


def _match(ours: Parts, theirs: Parts) -> tuple[list[tuple[Any, Any, Any]], Parts]:
    """Each of our keys with both values, where theirs may be `_ABSENT`, and their other parts."""
    waiting: dict[Any, list[Any]] = {}
    for key, part in reversed(theirs):
        waiting.setdefault(key, []).append(part)
    matched = [(key, part, (waiting.get(key) or [_ABSENT]).pop()) for key, part in ours]
    return matched, [(key, waiting[key].pop()) for key, _ in theirs if waiting[key]]


class _Comparison:
    """The state of one diff.

    `in_tree` says that only registered containers lie above a pair. There, as in `tree_flatten`,
    a cycle is an error and each place counts. Below any other object, cycles and sharing are usual.
    """

    def __init__(self, root: Any, rules: Rules) -> None:
        self.root = root
        self.rules = rules
        self.memo = Memo()
        self.partners: dict[int, Any] = {}  # the right side of each left side, by its id
        self.links: list[tuple[Any, int | None]] = []  # not nested, which would recurse when freed
        self.reported: dict[int, Found] = {}  # by id

    def link(self, key: Any, rest: int | None = None) -> int:
        """The number of the path that has a key, and then another path."""
        self.links.append((key, rest))
        return len(self.links) - 1

    def path(self, link: int | None) -> KeyPath:
        """The keys of the path with that number."""
        keys = []
        while link is not None:
            key, link = self.links[link]
            keys.append(key)
        return tuple([key for key in keys if key is not HERE])

    def as_one_row(self, whole: Difference, found: Found) -> Found:
        """One row for two values that are leaves to the user. It names the first unequal part."""
        if not found:
            return []
        link, inner = min(found, key=lambda placed: placed[1].kind == "unchecked")
        detail = _ONE_SIDED.get(inner.kind, inner._detail)
        if place := clip(keystr(self.path(link)), 60):
            rest = f": {detail}".removeprefix(f": {_INSIDE}") if detail else ""
            detail = _INSIDE + place + rest
        kind = "unchecked" if inner.kind == "unchecked" else whole.kind
        left, right = [text or "nothing" for text in inner._sides()]
        row = replace(
            inner, left=whole.left, right=whole.right, _samples=(left, right), _summary=""
        )
        return _here(replace(row, kind=kind, _detail=detail))

    def on_cycle(self, path: list[Any], left: Any, right: Any, in_tree: bool) -> Found:
        """A pair that is its own ancestor has no differences but those that are found there."""
        if in_tree:
            tree_leaves(self.root, self.rules.is_leaf)  # which refuses it, and names both places
        if right is left or right is self.partners[id(left)]:
            return []
        return _here(Difference((), "unchecked", left, right, "only the left contains itself"))

    def visit(self, path: list[Any], left: Any, right: Any, in_tree: bool) -> Visit[Found]:
        """Compare two values."""
        rules = self.rules
        self.partners[id(left)] = right
        libraries = {info.library(left), info.library(right)}
        are_arrays = None not in libraries and not can_open(type(left))  # unless it is registered
        if are_arrays and (len(libraries - {"stored"}) < 2 or not rules.check_library):
            is_same = left is right and not rules.like_torch
            return [] if is_same else (yield from self.arrays(path, left, right))
        if rules.like_torch and can_open(type(left)) and can_open(type(right)):
            ours, theirs = _items(left, right), _items(right, left)
            if ours is not None and theirs is not None:
                in_tree = in_tree and type(left) in (*DICTS, list, tuple)
                return (yield from self.pairs(path, ours, theirs, in_tree))
        a, b = _open(left, rules.is_leaf, self.memo), _open(right, rules.is_leaf, self.memo)
        if a is not None and b is not None:
            return (yield from self.containers(path, a, b, in_tree))
        if a is not None or b is not None:
            return _here(Difference((), "type", left, right))
        if left is right and not rules.like_torch:
            return []
        if type(left) in NUMBER_DTYPES or type(right) in NUMBER_DTYPES:
            return _here(number_row(left, right, rules))
        if type(left) is not type(right):
            return _here(type_row(left, right))
        return (yield from self.objects(path, left, right))

    def pairs(self, path: list[Any], ours: Parts, theirs: Parts, in_tree: bool) -> Visit[Found]:
        """Match the parts of two values by key, and compare each pair."""
        matched, extra = _match(ours, theirs)
        missing = [key for key, _, other in matched if other is _ABSENT]
        unmatched = dict(extra)
        new_keys, summary = renamed(missing, unmatched, path)
        repeats_all = in_tree and not self.rules.like_torch
        found: Found = []
        for key, left, right in matched:
            if right is _ABSENT:
                line = summary if key in new_keys else ""
                found.append((self.link(key), Difference((), "missing", left, None, _summary=line)))
                if not line:
                    continue
                right = unmatched[new_keys[key]]
            if plainly_equal(left, right, self.rules) and len(path) < MAX_DEPTH:
                continue
            # An array is the same wherever it is, so that the walk compares it once.
            rows = yield key, left, right, in_tree and not info.library(left)
            if len(rows) > 1 and not repeats_all and id(rows) in self.reported:
                link, row = rows[0]
                rows = [(link, replace(row, _detail=f"and {len(rows) - 1:,} more, as above"))]
            if rows:
                self.reported[id(rows)] = rows
                found += [(self.link(key, link), row) for link, row in rows]
        lines = dict.fromkeys(new_keys.values(), summary)
        for key, right in extra:
            row = Difference((), "extra", None, right, _summary=lines.get(key, ""))
            found.append((self.link(key), row))
        return found

    def containers(self, path: list[Any], a: Level, b: Level, in_tree: bool) -> Visit[Found]:
        """Compare two opened objects: their classes, contexts, attributes and children."""
        if type(a.obj) is type(b.obj) is dict and len(path) < MAX_DEPTH:
            return (yield from self.pairs(path, *_unequal_items(a.obj, b.obj, self.rules), in_tree))
        (keys, values), (other_keys, other_values) = a.fields(), b.fields()
        classes = {type(a.obj), type(b.obj)}
        are_dicts = classes <= {*DICTS}
        found = [] if are_dicts or len(classes) == 1 else _here(type_row(a.obj, b.obj))
        if found and Counter(keys) != Counter(other_keys):
            return found
        ours = list(zip(keys, values, strict=True))
        theirs = list(zip(other_keys, other_values, strict=True))
        children = yield from self.pairs(path, ours, theirs, in_tree and a.is_registered)
        if found or classes <= {dict, list, tuple}:
            return found + children
        kept, others = zip(_attributes(a, keys), _attributes(b, other_keys), strict=True)
        found = yield from self.pairs(path, *kept, False)
        if are_dicts:
            return found + children
        # A flatten function does not say which attributes it read, so some hold the children.
        hidden = yield from self.pairs(path, *others, False)
        known = {(id(row.left), id(row.right)) for _, row in children}
        hidden = [(link, row) for link, row in hidden if (id(row.left), id(row.right)) not in known]
        if context := (yield from self.contexts(path, a, b)):
            whole = Difference((), "context", a.context, b.context)
            return self.as_one_row(whole, hidden or context) + found + children
        return found + hidden + children

    def contexts(self, path: list[Any], a: Level, b: Level) -> Visit[Found]:
        """Compare the contexts that the flatten function of a user's class returned."""
        is_custom = any(level.static.get("context") is level.context for level in (a, b))
        if not is_custom or set(a.keys) != set(b.keys):  # then the rows for the keys say more
            return []
        try:
            if a.context is b.context or a.context == b.context:
                return []
        except Exception as error:
            if a.is_registered:
                errors.refuse_arrays(error, [a.node, b.node], path)
        found = yield HERE, a.context, b.context, False
        # A context often lists the keys, whose order does not count.
        moved = {(label(x), label(y)) for x, y in zip(a.keys, b.keys, strict=False) if x != y}
        return [(link, row) for link, row in found if (str(row.left), str(row.right)) not in moved]

    def arrays(self, path: list[Any], left: Any, right: Any) -> Visit[Found]:
        """Compare two arrays, the attributes that they share, and the arrays that only one has."""
        if objects.is_compound(left) or objects.is_compound(right):
            return (yield from self.compounds(path, left, right))
        found = _here(array_row(left, right, self.rules))
        self.rules.progress(left)
        if self.rules.like_torch or not (is_plain_tensor(left) and is_plain_tensor(right)):
            return found  # a subclass's attributes are its workings
        if not (vars(left) or vars(right)):
            return found
        # Libraries set flags on parameters, which a clone or a detach drops.
        shared = vars(left).keys() & vars(right).keys()
        ours, theirs = [
            named({name: own[name] for name in own if name in shared or info.library(own[name])})
            for own in (vars(left), vars(right))
        ]
        return found + (yield from self.pairs(path, ours, theirs, False))

    def compounds(self, path: list[Any], left: Any, right: Any) -> Visit[Found]:
        """One row for two arrays that are compared by parts. It names the one that differs most."""
        if info.shape(left) != info.shape(right):
            return _here(Difference((), "shape", left, right))
        ours, theirs = objects.array_parts(left, right), objects.array_parts(right, left)
        if ours is None or theirs is None:
            return _here(Difference((), "dtype", left, right))
        found = yield from self.pairs(path, ours, theirs, False)
        found.sort(key=lambda placed: -placed[1].largest)
        kind: Kind = "dtype" if any(row.kind == "dtype" for _, row in found) else "value"
        total = sum([row.count for _, row in found])
        size = max(info.elements(left), total)  # a record has several numbers
        whole = self.as_one_row(Difference((), kind, left, right), found)
        return [(link, replace(row, count=total, _size=size)) for link, row in whole]

    def objects(self, path: list[Any], left: Any, right: Any) -> Visit[Found]:
        """Compare two leaves of one class: by known parts, by ==, or else by their state."""
        whole = Difference((), "value", left, right)
        ours, theirs = objects.known_parts(left, right), objects.known_parts(right, left)
        if ours is not None and theirs is not None:
            return self.as_one_row(whole, (yield from self.pairs(path, ours, theirs, False)))
        a, b = _open(left, None, self.memo), _open(right, None, self.memo)
        if a is not None and b is not None:  # only `is_leaf` kept them closed
            return self.as_one_row(whole, (yield from self.containers(path, a, b, False)))
        if is_code(left) or isinstance(left, enum.Enum) or type(left) is object:
            return [] if left is right or left == right else _here(whole)
        is_equal = objects.equal_by_eq(left, right)
        if is_equal:
            return []
        ours, theirs = [objects.attribute_parts(side, is_equal is False) for side in (left, right)]
        found = self.as_one_row(whole, (yield from self.pairs(path, ours, theirs, False)))
        if left is right or any(row.kind != "unchecked" for _, row in found):
            return found
        if is_equal is False:
            # If its attributes are all that it has, == failed on a NaN or knows no tolerance.
            is_its_parts = ours and is_reachable(type(left)) and not is_value(left)
            return found if is_its_parts else _here(whole)
        if is_reachable(type(left)):
            return found
        states = [objects.pickled_state(side) for side in (left, right)]
        if states[0] is None or states[1] is None:
            return _here(Difference((), "unchecked", left, right, "no == and no state to read"))
        return self.as_one_row(whole, (yield HERE, *states, False)) or found


def differences(left: Any, right: Any, rules: Rules) -> Diff:
    """Every difference between two trees. `tree_diff`, `assert_close` and the command run this."""
    comparison = _Comparison(left, rules)
    with keep_open(), exact_arithmetic():
        visit, doing = comparison.visit, "comparing the values"
        found = walk(visit, left, right, True, once=True, on_cycle=comparison.on_cycle, doing=doing)
    return Diff([replace(row, path=comparison.path(link)) for link, row in found])
