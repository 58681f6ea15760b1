"""The `benchmark` directive: a chart or a table from the recorded result file."""

import json
import math
from html import escape
from pathlib import Path
from statistics import geometric_mean

from docutils import nodes
from sphinx.util.docutils import SphinxDirective

NAMES = {
    "c": "pytree, C",
    "python": "pytree, Python",
    "optree": "optree",
    "jax": "JAX",
    "dm-tree": "dm-tree",
    "torch": "torch",
}
TIMES = "\N{MULTIPLICATION SIGN}"
PEERS = {"c": ("optree", "jax"), "python": ("torch",)}


def _table(head, rows):
    rule = [":--", *["--:"] * (len(head) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))


def _number(value):
    """Three significant digits, and no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}" if value else "0"


def _times(value):
    return f"{_number(value)}{TIMES}"


def _bytes(value):
    return f"{_number(value)}\N{NO-BREAK SPACE}B"


def _operations(results):
    return list(next(iter(results["speed"].values())))


def machine(results):
    found = results["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in found["versions"].items())
    return (
        f"Recorded on {found['processor']} with {found['cores']} cores, {found['system']}, "
        f"Python {found['python']}, against {versions}."
    )


def leads(results):
    rows = [(measure, _marked(lead)) for measure, lead in results["leads"].items()]
    return _table(("Measure", "Our speed over theirs"), rows)


def costs(results):
    rows = [
        (measure, f"{_number(100 * cost)}%" if "share of" in measure.lower() else _times(cost))
        for measure, cost in results["costs"].items()
    ]
    return _table(("Measure", "Cost"), rows)


def chart(results):
    panels = []
    for operation in _operations(results)[:-1]:
        cells = [row[operation] for row in results["speed"].values()]
        speeds = {
            name: geometric_mean(ratios)
            for name in NAMES
            if (ratios := [cell["torch"] / cell[name] for cell in cells if name in cell])
        }
        bars = "".join(
            f'<dt>{NAMES[name]}</dt><dd><span class="bar bar-{name}" '
            f'style="width:{75 * speed / max(speeds.values()):.1f}%"></span>{speed:.1f}{TIMES}</dd>'
            for name, speed in speeds.items()
        )
        panels.append(
            f"<figure><figcaption>{escape(operation)}</figcaption><dl>{bars}</dl></figure>"
        )
    return nodes.raw("", f'<div class="chart">{"".join(panels)}</div>', format="html")


def _lead(times, engine="c"):
    return min(times[peer] for peer in PEERS[engine]) / times[engine]


def _marked(lead):
    return _times(lead) if lead >= 1 else f"**{_times(lead)}**"


def _cells(results, engine):
    return {
        f"{operation} of the {shape} tree": _lead(times, engine)
        for shape, row in results["speed"].items()
        for operation, times in row.items()
    }


def _mean(results, lead):
    rows = results["speed"].values()
    return geometric_mean(lead(row[name]) for row in rows for name in _operations(results)[:-1])


def _named(cells, separator=", "):
    """The three worst of some cells."""
    worst = sorted(cells, key=cells.get)
    named = [f"{name} ({cells[name]:.2f}{TIMES})" for name in worst[:3]]
    return separator.join(named) + (f" and {len(worst) - 3} more" if len(worst) > 3 else "")


def _standing(cells):
    if lost := {name: lead for name, lead in cells.items() if lead < 1}:
        return f"It loses in {len(lost)} of {len(cells)} cells: {_named(lost)}."
    closest = min(cells, key=cells.get)
    return f"It wins all {len(cells)} cells, most narrowly {_named({closest: cells[closest]})}."


def verdict(results):
    """Where the engines win and lose, in words."""
    grown = {
        f"{operation} of the {shape} tree at {size['leaves']:,} leaves": _lead(times)
        for shape, sizes in results["growth"].items()
        for size in sizes[1:]
        for operation, times in size["seconds"].items()
        if _lead(times) < 1
    }
    lost = {
        name: lead for name, lead in results["leads"].items() if lead < 1 and "cell" not in name
    }
    behind = _mean(results, lambda times: min(times["optree"], times["jax"]) / times["python"])
    return (
        f"On average the C engine is **{_mean(results, _lead):.1f} times as fast** as the faster "
        f"of optree and JAX. {_standing(_cells(results, 'c'))}"
        + (f" In much larger trees it loses {_named(grown)}." if grown else "")
        + "\n\nThe Python engine is "
        f"**{_mean(results, lambda times: _lead(times, 'python')):.1f} times as fast** as torch. "
        f"{_standing(_cells(results, 'python'))} It has {behind:.1f} times the speed of the "
        "faster of optree and JAX, which are written in C++."
        + (f"\n\nThe worst losses outside those cells: {_named(lost, '; ')}." if lost else "")
    )


def _against(results, engine):
    rows = [
        (shape, *(_marked(_lead(times, engine)) for times in row.values()))
        for shape, row in results["speed"].items()
    ]
    return _table(("Tree", *_operations(results)), rows)


def c_engine(results):
    return _against(results, "c")


def python_engine(results):
    return _against(results, "python")


def growth(results):
    rows = [
        (
            shape if size is sizes[0] else "",
            f"{size['leaves']:,}",
            *(_marked(_lead(times)) for times in size["seconds"].values()),
        )
        for shape, sizes in results["growth"].items()
        for size in sizes
    ]
    return _table(("Tree", "Leaves", *_operations(results)), rows)


def map_memory(results):
    rows = [
        (shape, f"{last['leaves']:,}", *(_bytes(last["peak bytes"][name]) for name in PEERS))
        for shape, (*_, last) in results["growth"].items()
    ]
    return _table(("Tree", "Leaves", *(NAMES[name] for name in PEERS)), rows)


def spec_memory(results):
    libraries = ("c", "python", "torch")
    rows = [
        (shape, *(_bytes(row[name]) for name in libraries))
        for shape, row in results["spec_memory"].items()
    ]
    return _table(("Tree", *(NAMES[name] for name in libraries)), rows)


FIGURES = {
    draw.__name__: draw
    for draw in (
        *(verdict, chart, leads, c_engine, python_engine, growth),
        *(costs, spec_memory, map_memory, machine),
    )
}


class Benchmark(SphinxDirective):
    required_arguments = 1

    def run(self):
        relative, absolute = self.env.relfn2path("benchmark.json")
        self.env.note_dependency(relative)
        figure = FIGURES[self.arguments[0]](json.loads(Path(absolute).read_text()))
        return self.parse_text_to_nodes(figure) if isinstance(figure, str) else [figure]


def setup(app):
    app.add_directive("benchmark", Benchmark)
    return {"parallel_read_safe": True}
