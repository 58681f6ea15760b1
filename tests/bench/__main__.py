"""Run the benchmarks: `nox -s bench -- [part ...] [--record]`."""

import argparse
import importlib.metadata
import inspect
import json
import os
import platform
import time
from pathlib import Path

from . import checkpoints, core, diffs, maps, report, tools

ROOT = Path(__file__).parents[2]
# Each public function of these modules is a part, and returns a dict of raw figures.
PARTS = {
    name: part
    for module in (core, maps, tools, checkpoints, diffs)
    for name, part in inspect.getmembers(module, inspect.isfunction)
    if part.__module__ == module.__name__ and not name.startswith("_")
}


def run(name):
    start = time.perf_counter()
    figures = PARTS[name]()
    print(f"{name} took {time.perf_counter() - start:.0f} s", flush=True)
    return figures


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    peers = ("optree", "jax", "torch", "dm-tree", "safetensors")
    return {
        "processor": models[0] if models else platform.processor(),
        "cores": os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "versions": {name: importlib.metadata.version(name) for name in peers},
    }


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
parser.add_argument("--output", type=Path, help="write the figures to this JSON file")
parser.add_argument("--record", action="store_true", help="update the docs and the README")
options = parser.parse_args()
if options.record and options.parts:
    parser.error("a record is of one whole run, so name no part")
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"unknown part: {', '.join(unknown)}")

results = {"machine": machine(), **{name: run(name) for name in options.parts or PARTS}}
results |= {"leads": report.leads(results), "costs": report.costs(results)}
report.show(results)
rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.4g}"))
text = json.dumps(rounded, indent=1) + "\n"
if options.output:
    options.output.write_text(text)
if options.record:
    (ROOT / "docs" / "explanation" / "benchmark.json").write_text(text)
    readme = ROOT / "README.md"
    readme.write_text(report.requoted(readme.read_text("utf-8"), rounded["leads"]), "utf-8")
