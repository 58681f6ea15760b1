"""The speed of printing, and how the time of the other functions grows."""

import pprint
import tempfile
from functools import partial
from pathlib import Path

import torch

from .contenders import ENGINES
from .shapes import flat, samples
from .timing import race, settled

pytree = ENGINES["c"]
WHOLE = {"max_children": None, "max_depth": None}


def printing():
    """Seconds to print 10,000 leaves in full. They are ints, which pprint is quickest at."""
    trees = {"flat list": flat(lambda: 7, 1), "sample dicts": samples(lambda: 7, 10)[:2500]}
    return {
        shape: race(
            {
                "pytree": partial(pytree.tree_pformat, tree, **WHOLE),
                "pprint": partial(pprint.pformat, tree, width=88, sort_dicts=False),
            }
        )
        for shape, tree in trees.items()
    }


def _tools(count, file):
    tree, other = ([{"x": torch.ones(2), "y": y} for _ in range(count // 2)] for y in (1, 2))
    outer = pytree.tree_structure([0] * len(tree))
    prefixes = {f"layers.{number}": {"w": 1, "b": 1} for number in range(count // 2)}
    weights = pytree.tree_to_dict(prefixes)
    pytree.save(tree, file)
    return {
        "tree_pformat": partial(pytree.tree_pformat, tree, **WHOLE),
        "tree_summary": lambda: str(pytree.tree_summary(tree)),
        "tree_diagram": lambda: str(pytree.tree_diagram(tree)),
        "tree_diff": lambda: str(pytree.tree_diff(tree, other)),
        "tree_reduce": partial(pytree.tree_reduce, lambda n, _: n + 1, tree, 0),
        "tree_broadcast": partial(pytree.tree_broadcast, [0] * len(tree), tree),
        "tree_transpose": partial(pytree.tree_transpose, outer, None, tree),
        "tree_transpose_map": partial(pytree.tree_transpose_map, lambda x: (x, x), tree),
        "tree_to_dict": partial(pytree.tree_to_dict, tree),
        "tree_update": partial(pytree.tree_update, tree, pytree.tree_to_dict(other)),
        "tree_update by prefixes": partial(pytree.tree_update, weights, prefixes),
        "include": partial(pytree.tree_to_dict, weights, include=[*prefixes][::5]),
        "key_get": lambda: [pytree.key_get(weights, name) for name in weights],
        "tree_stack": partial(pytree.tree_stack, tree),
        "save": partial(pytree.save, tree, file),
        "load": partial(pytree.load, file),
    }


def tool_growth():
    """Seconds for each leaf, at 10,000 and at 100,000 leaves."""
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for count in (10_000, 100_000):
            calls = _tools(count, Path(folder, "tree"))
            with settled():
                times = race(calls, rounds=3)
            for name, seconds in times.items():
                results.setdefault(name, {})[str(count)] = seconds / count
    return results
