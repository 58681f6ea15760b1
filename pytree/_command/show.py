"""`pytree show`: a summary of each file under a path."""

import json
from argparse import Namespace
from typing import Any

from .._core.describe import describe
from .._show.summary import tree_summary
from .._text import count, printable
from .contents import Item, RawFile, by_name
from .report import heading
from .selection import open_sides, resolve_at, select, under


def _nested(items: list[Item]) -> Any:
    """A file's values in nested dicts. An array's attribute stands beside it, as "w.scale"."""
    values = by_name([item for item in items if item.role == "value"])
    if [item.keys for item in values.values()] == [()]:
        return values[""].value
    root: dict[Any, Any] = {}
    for name, item in values.items():
        node = root
        *parents, last = item.keys or ("",)
        for position, key in enumerate(parents):
            if type(node.setdefault(key, {})) is not dict:
                last = ".".join(map(str, item.keys[position:]))
                break
            node = node[key]
        node[name if last in node else last] = item.value
    return root


def show(options: Namespace) -> str:
    """List what a path holds."""
    [side] = open_sides([options.path], options)
    if options.at:
        at = resolve_at(options.at, [side])
        for contents in side.contents.values():
            contents.items[:] = under(contents, at)
    has_chosen = select([side], options) or options.at
    sections, files, rows = [], [], []
    totals = {"num_elements": 0, "num_bytes": 0}
    for name, (paths, _, items) in side.contents.items():
        if has_chosen and not items:
            continue
        tree = _nested(items)
        summary = tree_summary(tree, depth=options.depth)
        table = repr(tree) if isinstance(tree, RawFile) else str(summary)
        own = [item for item in items if item.role == "metadata"]
        metadata = {item.keys[-1] if item.keys else options.at: item.value for item in own}
        lines = [printable(f"metadata {key}: {describe(value)}") for key, value in metadata.items()]
        sections.append("\n".join([heading(paths), table, *lines]))
        files.append({"name": name, "read": paths, "metadata": metadata})
        rows += [{"file": name, **row} for row in summary.rows]
        totals = {key: total + getattr(summary, key) for key, total in totals.items()}
    if options.json:
        return json.dumps({**totals, "files": files, "rows": rows}, indent=2)
    if len(files) > 1:
        counts = map(count, (len(files), *totals.values()), ("file", "element", "byte"))
        sections.append(f"In all: {', '.join(counts)}")
    return "\n\n".join(sections)
