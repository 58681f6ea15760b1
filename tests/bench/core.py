"""Speed, growth, spec memory and import time of the core operations."""

import subprocess
import sys
import time
from functools import partial

import torch
import torch.utils._pytree

from .contenders import ENGINES, OPERATIONS, check_same_work, contenders
from .shapes import SHAPES
from .timing import medians, race, settled, traced

GROWN = ("state_dict", "nested parameters", "sample dicts", "dataclasses", "flat list")
# These calls never wait, and processor time leaves out the turns of other processes.
_race = partial(race, clock=time.thread_time)


def _tensor():
    return torch.empty(0)


def _speed_of(make):
    tree, found = contenders(make, _tensor)
    check_same_work(found, tree)
    return {
        operation: _race(
            {n: calls[operation] for n, calls in found.items() if operation in calls}, rounds=9
        )
        for operation in OPERATIONS
    }


def speed():
    """Seconds for each shape, operation and library."""
    # A busy moment, or where a tree lies in memory, can favour one library throughout a race.
    passes = [{shape: _speed_of(make) for shape, make in SHAPES.items()} for _ in range(9)]
    return {
        shape: {name: medians([found[shape][name] for found in passes]) for name in OPERATIONS}
        for shape in SHAPES
    }


def growth():
    """Seconds and peak bytes for each leaf, at 1, 10 and 100 times the size."""
    results = {}
    leaf = _tensor()
    for shape in GROWN:
        rows = results[shape] = []
        for scale in (1, 10, 100):
            _, found = contenders(SHAPES[shape], lambda: leaf, scale, slow_peers=False)
            count = len(found["c"]["leaves"]())
            # The Python engine takes most of the time, and one tree shows how it grows.
            racing = [name for name in found if name != "python" or shape == "flat list"]
            row = {"leaves": count, "seconds": {}}
            with settled():
                for operation in OPERATIONS:
                    calls = {name: found[name][operation] for name in racing}
                    times = _race(calls, rounds=5 if count < 500_000 else 3)
                    row["seconds"][operation] = {name: t / count for name, t in times.items()}
            rows.append(row)
        row["peak bytes"] = {name: traced(found[name]["map"])[1] / count for name in ENGINES}
    return results


def spec_memory():
    """Bytes that a spec keeps for each node."""
    trees = {
        "flat list": [0] * 100_000,
        "small dicts": [{"x": 0, "y": 0} for _ in range(30_000)],
        "small dicts, no keys alike": [{i: 0, -i: 0} for i in range(1, 30_001)],
    }
    libraries = {**ENGINES, "torch": torch.utils._pytree}
    return {
        shape: {
            name: traced(lambda f=library.tree_structure, tree=tree: f(tree))[0]
            / library.tree_structure(tree).num_nodes
            for name, library in libraries.items()
        }
        for shape, tree in trees.items()
    }


def import_time():
    """Seconds to import, in a fresh process."""
    script = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"

    def seconds(name):
        return float(subprocess.check_output([sys.executable, "-c", script.format(name)]))

    return medians([{name: seconds(name) for name in ("pytree", "optree")} for _ in range(45)])
