"""Headline ratios from a run's raw figures.

A lead is the other side's cost over ours, so higher is better. A cost is ours as a multiple or a
share of something, so lower is better. A part adds rows of its own by returning, among its raw
figures, "leads" or "costs": {what was measured: ratio}.
"""

import re
from statistics import geometric_mean

EQUALITY = "spec equality"
TIMES = "\N{MULTIPLICATION SIGN}"


def cells(speed, engine, peers):
    """{(shape, operation): the fastest peer's time over the engine's}."""
    return {
        (shape, operation): min(times[peer] for peer in peers) / times[engine]
        for shape, row in speed.items()
        for operation, times in row.items()
    }


def _rows_of_parts(results, kind):
    return {name: ratio for part in results.values() for name, ratio in part.get(kind, {}).items()}


def leads(results):
    rows = {}
    if speed := results.get("speed"):
        for name, found in {
            "C engine against the faster of optree and JAX": cells(speed, "c", ["optree", "jax"]),
            "Python engine against torch": cells(speed, "python", ["torch"]),
        }.items():
            walks = [lead for (_, operation), lead in found.items() if operation != EQUALITY]
            rows[f"{name}, geometric mean"] = geometric_mean(walks)
            rows[f"{name}, worst cell"] = min(found.values())
    if times := results.get("import_time"):
        rows["Import against optree"] = times["optree"] / times["pytree"]
    if printing := results.get("printing"):
        worst = min(row["pprint"] / row["pytree"] for row in printing.values())
        rows["tree_pformat against pprint, worst"] = worst
    if storage := results.get("storage"):
        for name in ("save", "load"):
            lead = storage[name]["safetensors"] / storage[name]["pytree"]
            rows[f"{name.title()} 500 MB against safetensors"] = lead
    return rows | _rows_of_parts(results, "leads")


def costs(results):
    rows = {}
    if growth := results.get("growth"):
        *_, small, large = growth["flat list"]
        for engine, name in (("c", "C"), ("python", "Python")):
            rows[f"{name} engine's time per leaf, 1,000,000 against 100,000, worst"] = max(
                times[engine] / small["seconds"][operation][engine]
                for operation, times in large["seconds"].items()
            )
    if tools := results.get("tool_growth"):
        worst = max(row["100000"] / row["10000"] for row in tools.values())
        rows["Other functions' time per leaf, 100,000 against 10,000, worst"] = worst
    if memory := results.get("spec_memory"):
        worst = max(max(row["c"], row["python"]) / row["torch"] for row in memory.values())
        rows["Spec memory against torch's, worst"] = worst
    if "extra memory" in (storage := results.get("storage", {})):
        rows["Extra memory to save, as a share of the tensors"] = storage["extra memory"]
        rows["Share of the file read for 1 tensor of 50"] = storage["read by at"]
    return rows | _rows_of_parts(results, "costs")


def show(results):
    if speed := results.get("speed"):
        native, python = cells(speed, "c", ["optree", "jax"]), cells(speed, "python", ["torch"])
        for (shape, operation), lead in native.items():
            micro = speed[shape][operation]["c"] * 1e6
            print(
                f"{shape:18}{operation:14}{micro:9.2f} us   C {lead:5.2f}x optree/JAX"
                f"   Python {python[shape, operation]:5.2f}x torch"
            )
    for kind, better in (("leads", "higher"), ("costs", "lower")):
        for measure, ratio in results[kind].items():
            print(f"{ratio:8.3g}  {measure} ({better} is better)")


def requoted(text, leads):
    """The README, with the figure in each table row that is named as a lead brought up to date."""

    def row(found):
        return f"| {found[1]} | {leads[found[1]]:.2f}{TIMES} |" if found[1] in leads else found[0]

    return re.sub(rf"^\| (.+) \| [\d.]+{TIMES} \|$", row, text, flags=re.MULTILINE)
