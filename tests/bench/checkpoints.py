"""Time and memory of saving and loading."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import safetensors.torch
import torch

from .contenders import ENGINES
from .timing import race, settled

pytree = ENGINES["c"]


def _state_dict():
    return {f"layer{i}": torch.full((2500, 1000), float(i)) for i in range(50)}  # 500 MB


_MEMORY = """
import sys, safetensors, numpy, torch, pytree
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
state = {str(i): torch.ones(2500, 1000) for i in range(50)}
before = peak()
pytree.save(state, sys.argv[1])
print((peak() - before) / 500e6)
"""


def _bytes_read(call):
    def total():
        return int(Path("/proc/self/io").read_text().split()[1])

    before = total()
    call()
    return total() - before


def storage():
    """A 500 MB state dict against plain safetensors. Memory and bytes read need Linux."""
    state = _state_dict()
    with tempfile.TemporaryDirectory() as folder:
        ours, plain = Path(folder, "ours"), Path(folder, "plain")

        def save_plain():
            safetensors.torch.save_file(state, plain)
            with plain.open("r+b") as file:
                os.fsync(file.fileno())

        saves = {"pytree": partial(pytree.save, state, ours), "safetensors": save_plain}
        loads = {
            "pytree": partial(pytree.load, ours),
            "safetensors": partial(safetensors.torch.load_file, plain, backend="pread"),
        }
        results = {"save": race(saves, rounds=7), "load": race(loads, rounds=9)}
        assert not pytree.tree_diff(loads["pytree"](), loads["safetensors"]())
        if sys.platform == "linux":
            one = _bytes_read(partial(pytree.load, ours, at="layer7"))
            results["read by at"] = one / ours.stat().st_size
            command = [sys.executable, "-c", _MEMORY, ours]
            results["extra memory"] = float(subprocess.check_output(command))
    return results


def _calls(count, file):
    state = {f"layers.{number}.weight": torch.ones(2) for number in range(count)}
    pytree.save(state, file)
    return {
        "save": partial(pytree.save, state, file.with_name("again")),
        "load": partial(pytree.load, file),
        "load with like=": partial(pytree.load, file, like=state),
        "load from a tree": partial(pytree.load, pytree.load_lazy(file), like=state),
    }


def many_tensors():
    """CPU seconds for each tensor of a flat state dict, at 10,000 and at 100,000 tensors."""
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for count in (10_000, 100_000):
            for name, call in _calls(count, Path(folder, "state")).items():
                with settled():  # one call takes seconds, so it is timed once
                    seconds = timeit.timeit(call, "gc.enable()", time.process_time, number=1)
                results.setdefault(name, {})[str(count)] = seconds / count
    worst = max(row["100000"] / row["10000"] for row in results.values())
    label = "Time per tensor to save or load, 100,000 against 10,000, worst"
    return {"seconds": results, "costs": {label: worst}}
