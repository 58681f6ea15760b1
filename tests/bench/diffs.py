"""Time and memory of comparing large arrays, many small ones, and large folders. Needs Linux."""

import contextlib
import dataclasses
import importlib
import io
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import safetensors.torch
import torch

from .contenders import ENGINES
from .timing import race, settled

pytree = ENGINES["c"]
_main = importlib.import_module("pytree.__main__").main  # of that copy, which was imported last
SIZE = 200_000_000
TIMED = ("float16", "bfloat16", "float32", "float64", "complex64")
TIMED += ("uint8", "int8", "int16", "int32", "int64")
OTHERS = ("bool", "uint64", "float8_e4m3fn")  # which torch cannot subtract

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
    if dtype is torch.int64:
        a += 2**62  # past what float64 holds, which is the slower way
    same, other = a.clone(), a + 1
    calls = {
        "different": partial(pytree.tree_diff, a, other),
        "(a - b).abs().max()": lambda: (a - other).abs().max(),
        "equal": partial(pytree.tree_diff, a, same),
        "torch.equal": partial(torch.equal, a, same),
    }
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as many as tree_diff uses
    try:
        return race(calls, rounds=3)
    finally:
        torch.set_num_threads(threads)


def diffs():
    """tree_diff of two arrays of 200 MB, in which all elements differ or none does."""
    times = {name: _diff_times(name) for name in TIMED}
    [extra] = _last_line(_DIFF_MEMORY, *TIMED, *OTHERS)
    leads = {
        f"tree_diff of {ours} 200 MB arrays against {peer}, worst dtype": min(
            row[peer] / row[ours] for row in times.values()
        )
        for ours, peer in (("different", "(a - b).abs().max()"), ("equal", "torch.equal"))
    }
    costs = {"Extra memory for tree_diff of two arrays, as a share of one": extra / SIZE}
    return {"seconds": times, "extra bytes": extra, "leads": leads, "costs": costs}


def closeness():
    """assert_close on 1,000 small tensors, which are equal or within the tolerance."""
    actual = {f"layers.{number}.bias": torch.full((16,), float(number)) for number in range(1000)}
    seconds = {}
    for name, step in (("equal", 0), ("close", 1e-6)):
        expected = {key: tensor * (1 + step) for key, tensor in actual.items()}
        checks = {"pytree": pytree.assert_close, "torch": torch.testing.assert_close}
        calls = {who: partial(check, actual, expected) for who, check in checks.items()}
        seconds[name] = race(calls, rounds=7, clock=time.process_time)
    lead = min(row["torch"] / row["pytree"] for row in seconds.values())
    measure = "assert_close on 1,000 small tensors against torch.testing.assert_close"
    return {"seconds": seconds, "leads": {measure: lead}}


@dataclasses.dataclass
class _Record:
    number: int
    shared: list


def _sharing(count):
    shared = [torch.ones(2) for _ in range(count)]
    return [_Record(number, shared) for number in range(count)]


def shared_growth():
    """Seconds for tree_diff of 300 and of 3,000 records that share one list of as many tensors."""
    calls = {str(n): partial(pytree.tree_diff, _sharing(n), _sharing(n)) for n in (300, 3000)}
    with settled():
        seconds = race(calls, rounds=5, clock=time.process_time)
    measure = "tree_diff's time per record that shares a list, 3,000 against 300"
    return seconds | {"costs": {measure: seconds["3000"] / 10 / seconds["300"]}}


def _write_shards(folder, state, count):
    folder.mkdir()
    names = list(state)
    places = {}
    for number in range(count):
        shard = f"model-{number + 1:05}-of-{count:05}.safetensors"
        own = {name: state[name] for name in names[number::count]}
        safetensors.torch.save_file(own, folder / shard)
        places |= dict.fromkeys(own, shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


def _write_file(folder, state, save):
    folder.mkdir()
    save(state, folder / "model.safetensors")


_LAYOUTS = {
    "one file": partial(_write_file, save=safetensors.torch.save_file),
    "60 shards": partial(_write_shards, count=60),
    "one file from save": partial(_write_file, save=pytree.save),
}


@contextlib.contextmanager
def _equal_folders(write, count):
    state = {f"layers.{number}.weight": torch.full((16,), float(number)) for number in range(count)}
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, "a"), Path(scratch, "b")]
        for folder in folders:
            write(folder, state)
        del state
        with settled():
            yield folders


def _run_command(a, b):
    with contextlib.redirect_stdout(io.StringIO()):
        assert _main(["diff", str(a), str(b)]) == 0


def _lazy_diff(a, b):
    assert not pytree.tree_diff(pytree.load_lazy(a), pytree.load_lazy(b))


def _load_and_compare(a, b):
    left = {}
    right = {}
    for state, folder in ((left, a), (right, b)):
        for file in folder.glob("*.safetensors"):
            state.update(safetensors.torch.load_file(file))
    assert left.keys() == right.keys()
    assert all(torch.equal(left[name], right[name]) for name in left)


def small_tensors():
    """Seconds to compare two checkpoints of 10,000 equal tensors."""
    ways = {"pytree diff": _run_command, "tree_diff": _lazy_diff, "safetensors": _load_and_compare}
    seconds = {}
    costs = {}
    for layout, write in _LAYOUTS.items():
        with _equal_folders(write, 10_000) as folders:
            calls = {name: partial(way, *folders) for name, way in ways.items()}
            times = seconds[layout] = race(calls, rounds=7, clock=time.process_time)
        slower = max(times["pytree diff"], times["tree_diff"])
        measure = f"Diff of 10,000 small tensors in {layout} against safetensors and torch.equal"
        costs[measure] = slower / times["safetensors"]
    return {"seconds": seconds, "costs": costs}


def diff_growth():
    """Seconds for the command on 10,000 and on 100,000 equal tensors."""
    write = _LAYOUTS["one file"]
    with _equal_folders(write, 10_000) as few, _equal_folders(write, 100_000) as many:
        calls = {"10000": partial(_run_command, *few), "100000": partial(_run_command, *many)}
        seconds = race(calls, rounds=5, clock=time.process_time)
    growth = seconds["100000"] / 10 / seconds["10000"]
    return seconds | {"costs": {"pytree diff's time per tensor, 100,000 against 10,000": growth}}


def command():
    """The peak memory of the command on 2 GB of shards, and all that it reads, Python included."""
    with tempfile.TemporaryDirectory() as scratch:
        a, b = Path(scratch, "a"), Path(scratch, "b")
        for folder, value in ((a, 1), (b, 2)):
            weight = torch.full((SIZE // 2,), value, dtype=torch.bfloat16)
            _write_shards(folder, {f"h.{number}.w": weight for number in range(10)}, 10)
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
