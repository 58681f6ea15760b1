"""Judges an answer to an exercise. It says what is amiss, and never what the right value is."""

import copy
import numbers
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

import pytree

# Two right ways to compute a float seldom round alike.
TOLERANCES = {"rtol": 1e-6, "atol": 1e-12}
RIGHT = "That is right."
NO_VALUE = "Not yet. The last line must be the value itself, not a print or an assignment."


class Mismatch(NamedTuple):
    path: str
    yours: str
    expected: str
    same_values: bool = False  # only the type or the order differs


class Verdict(NamedTuple):
    state: str
    text: str
    mismatches: tuple = ()


def snapshot(variables):
    """Each tree and array among the page's variables, with a deep copy of it."""
    copies = {}
    for name, value in variables.items():
        is_data = isinstance(value, np.ndarray) or not pytree.tree_is_leaf(value)
        if is_data and not name.startswith("__"):
            with suppress(Exception):  # what cannot be copied and compared is not watched
                duplicate = copy.deepcopy(value)
                if not pytree.tree_diff(value, duplicate):
                    copies[name] = value, duplicate
    return copies


def _type_of(value):
    """The type in words. All numbers have one, as do all dicts."""
    if isinstance(value, (np.ndarray, np.generic)) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool):
        return "a bool"
    if isinstance(value, numbers.Number):
        return "a number"
    if isinstance(value, np.ndarray):
        return "an array"
    if value is None:
        return "None"
    name = "dict" if isinstance(value, dict) else type(value).__name__
    return f"an {name}" if name[0] in "aeiouAEIOU" else f"a {name}"


def _as_numbers(value):
    """An array of the value's numbers, or None if it has anything else."""
    if isinstance(value, numbers.Number):
        return np.asarray(complex(value))
    with suppress(ValueError):  # ragged
        array = np.asarray(value)
        if array.dtype.kind in "biufc":
            return array
    return None


def _compare_numbers(answer, expected, path):
    yours, wanted = _as_numbers(answer), _as_numbers(expected)
    if yours is None or (yours.ndim == 0) != (wanted.ndim == 0):
        yield Mismatch(path, _type_of(answer), _type_of(expected))
    elif yours.shape != wanted.shape:
        yield Mismatch(path, f"shape {yours.shape}", f"shape {wanted.shape}")
    elif not np.allclose(yours, wanted, **TOLERANCES):
        yield Mismatch(path, str(answer), "other values" if wanted.ndim else "another value")


def _compare_dicts(answer, expected, path):
    for key in expected:
        if key in answer:
            yield from _compare(answer[key], expected[key], f"{path}[{key!r}]")
        else:
            yield Mismatch(f"{path}[{key!r}]", "nothing", _type_of(expected[key]))
    for key in answer:
        if key not in expected:
            yield Mismatch(f"{path}[{key!r}]", _type_of(answer[key]), "nothing")


def _compare_items(items, expected, path):
    are_names = all(isinstance(item, str) for item in [*items, *expected])
    if len(items) != len(expected):
        wanted = "more" if len(items) < len(expected) else "fewer"
        yield Mismatch(path, f"length {len(items)}", f"{wanted} items")
    elif are_names and items != list(expected) and sorted(items) == sorted(expected):
        yield Mismatch(path, "in another", "them in the tree's order", same_values=True)
    else:
        fields = getattr(expected, "_fields", None)
        for index, item in enumerate(items):
            step = f".{fields[index]}" if fields else f"[{index}]"
            yield from _compare(item, expected[index], path + step)


def _compare(answer, expected, path=""):
    """Yield each place where an answer differs."""
    mismatch = Mismatch(path, _type_of(answer), _type_of(expected), same_values=True)
    same_type = mismatch.yours == mismatch.expected
    if not same_type:
        yield mismatch
    if isinstance(answer, Mapping) and hasattr(expected, "_asdict"):
        expected = expected._asdict()
    has_items = np.iterable(answer) and not isinstance(answer, str)

    if isinstance(expected, (numbers.Number, np.number, np.bool_, np.ndarray)):
        yield from _compare_numbers(answer, expected, path)
    elif isinstance(expected, Mapping) and isinstance(answer, Mapping):
        yield from _compare_dicts(answer, expected, path)
    elif isinstance(expected, (list, tuple)) and has_items:
        yield from _compare_items(list(answer), expected, path)
    elif not same_type:
        yield mismatch._replace(same_values=False)
    elif answer != expected:
        yield Mismatch(path, repr(answer), "another value")


def judge(answer, expected, before):
    """The verdict on an answer. `before` is the snapshot from before its code ran."""
    for name, (value, duplicate) in before.items():
        if pytree.tree_diff(duplicate, value):
            text = f"Not yet. Your code changed the original {name}, which must stay as it was."
            return Verdict("wrong", text)
    if answer is None:
        return Verdict("wrong", NO_VALUE)
    mismatches = list(_compare(answer, expected))
    if not mismatches:
        return Verdict("right", RIGHT)
    wrong = [mismatch for mismatch in mismatches if not mismatch.same_values]
    if wrong:
        return Verdict("wrong", "Not yet. Here is where your answer differs.", tuple(wrong))
    path, yours, wanted, _ = mismatches[0]
    place = f" at {path}" if path else ""
    return Verdict("almost", f"The values are right. Give {wanted}{place}, not {yours}.")
