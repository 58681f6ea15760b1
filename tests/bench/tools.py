"""The speed of printing and of batches, and how the time of the other functions grows."""

import pprint
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.utils._pytree
from torch.utils.data import DataLoader, default_collate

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


def _epoch(rows, collate):
    """A call that receives 16 batches of 64 samples from a worker that stays alive."""
    loader = DataLoader(rows * 16, 64, collate_fn=collate, num_workers=1, persistent_workers=True)
    return lambda: sum(1 for _ in loader)


def stacking_in_a_worker():
    """Seconds until a DataLoader's batches have all been collated and have arrived."""
    datasets = {
        "images": [(torch.ones(3, 64, 64), row % 10) for row in range(64)],
        "NumPy images": [(np.ones((224, 224, 3), "uint8"), row % 10) for row in range(64)],
        "small NumPy images": [(np.ones((32, 32, 3), "uint8"), row % 10) for row in range(64)],
        "token ids": [{"ids": [*range(32)], "label": row, "id": str(row)} for row in range(64)],
    }
    collates = {"c": pytree.tree_stack, "default_collate": default_collate}
    figures = {
        name: race({who: _epoch(rows, collate) for who, collate in collates.items()}, rounds=15)
        for name, rows in datasets.items()
    }
    worst = min(times["default_collate"] / times["c"] for times in figures.values())
    return figures | {"leads": {"tree_stack in a worker against default_collate, worst": worst}}


def _buffer(rows):
    observation = {"position": torch.ones(rows, 8), "speed": torch.ones(rows, 2)}
    numbers = {name: torch.ones(rows) for name in ("action", "reward", "done")}
    return {"observation": observation, **numbers}


def _by_map(batch, index):
    return torch.utils._pytree.tree_map(lambda x: x[index], batch)


def indexing():
    """Seconds to take rows from five tensors, and from those with a column of strings."""
    timed, batch = partial(race, rounds=45, clock=time.thread_time), _buffer(1000)
    some, mask = torch.arange(256), torch.arange(1000) % 4 == 0
    indices = {"int": 7, "slice": slice(32), "list": [*range(32)], "tensor": some, "mask": mask}
    calls = {"c": pytree.tree_index, "torch": _by_map}
    figures = {
        name: timed({who: partial(call, batch, index) for who, call in calls.items()})
        for name, index in indices.items()
    }
    buffers = {str(rows): _buffer(rows) | {"id": ["a"] * rows} for rows in (1000, 1_000_000)}
    growth = timed({rows: partial(pytree.tree_index, one, some) for rows, one in buffers.items()})
    worst = max(times["c"] / times["torch"] for times in figures.values())
    costs = {
        "Time of tree_index over indexing by torch's tree_map, worst": worst,
        "Time of tree_index for 256 rows, 1,000,000 against 1,000": (
            growth["1000000"] / growth["1000"]
        ),
    }
    return figures | {"growth": growth, "costs": costs}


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
