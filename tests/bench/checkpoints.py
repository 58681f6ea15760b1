"""Time and memory of comparing large arrays, and of the command on large folders. Needs Linux."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import safetensors.torch
import torch

from .contenders import ENGINES
from .timing import race

pytree = ENGINES["c"]
SIZE = 200_000_000
TIMED = ("float32", "bfloat16", "float16", "float64", "int8", "int64")
OTHERS = ("bool", "uint8", "int16", "int32", "uint64", "complex64", "float8_e4m3fn")

_STATUS = """
import re, sys
def status(file, name):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/" + file).read())[1])
"""
_DIFF_MEMORY = f"""{_STATUS}
import torch, pytree
raw = [torch.full(({SIZE},), byte, dtype=torch.uint8) for byte in (0, 1)]
before = status("status", "VmRSS")
for name in sys.argv[1:]:
    assert pytree.tree_diff(*[side.view(getattr(torch, name)) for side in raw])
assert pytree.tree_diff(*[side.numpy().view("f4").reshape(5000, -1).T for side in raw])
print((status("status", "VmHWM") - before) * 1024)
"""
_COMMAND = f"""{_STATUS}
from pytree.__main__ import main
code = main(sys.argv[1:])
print(code, status("status", "VmHWM") * 1024, status("io", "rchar"))
"""


def _last_line(program, *arguments):
    output = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)
    return [int(word) for word in output.splitlines()[-1].split()]


def _diff_times(name):
    dtype = getattr(torch, name)
    a = torch.arange(100).to(dtype).repeat(SIZE // dtype.itemsize // 100)
    same, other = a.clone(), a + 1
    calls = {
        "different": partial(pytree.tree_diff, a, other),
        "(a - b).abs().max()": lambda: (a - other).abs().max(),
        "equal": partial(pytree.tree_diff, a, same),
        "torch.equal": partial(torch.equal, a, same),
    }
    return race(calls, rounds=3)


def diffs():
    """tree_diff of two arrays of 200 MB, in which all elements differ or none does."""
    times = {name: _diff_times(name) for name in TIMED}
    [extra] = _last_line(_DIFF_MEMORY, *TIMED, *OTHERS)
    costs = {
        f"tree_diff of {ours} 200 MB arrays against {peer}, worst dtype": max(
            row[ours] / row[peer] for row in times.values()
        )
        for ours, peer in (("different", "(a - b).abs().max()"), ("equal", "torch.equal"))
    }
    costs["Extra memory for that diff, as a share of one array"] = extra / SIZE
    return {"seconds": times, "extra bytes": extra, "costs": costs}


def _write_shards(folder, value):
    folder.mkdir()
    weight, places = torch.full((SIZE // 2,), value, dtype=torch.bfloat16), {}
    for number in range(10):
        places[f"h.{number}.w"] = shard = f"model-{number + 1:05}-of-00010.safetensors"
        safetensors.torch.save_file({f"h.{number}.w": weight}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


def command():
    """The peak memory of the command on 2 GB of shards, and all that it reads, Python included."""
    with tempfile.TemporaryDirectory() as scratch:
        a, b = Path(scratch, "a"), Path(scratch, "b")
        _write_shards(a, 1), _write_shards(b, 2)
        shown, show_peak, read = _last_line(_COMMAND, "show", a)
        differs, diff_peak, _ = _last_line(_COMMAND, "diff", a, b)
    assert (shown, differs) == (0, 1)
    peaks = {"show": show_peak, "diff": diff_peak}
    costs = {
        f"Peak memory of pytree {name}, as a share of its 2 GB of shards": peak / (10 * SIZE)
        for name, peak in peaks.items()
    }
    costs["Bytes read by pytree show, as a share of those shards"] = read / (10 * SIZE)
    return {"peak bytes": peaks, "costs": costs}
