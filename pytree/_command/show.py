"""`pytree show`: a summary of each file under a path."""

from typing import Any

from .._core.objects import describe
from .._show.summary import tree_summary
from .._text import count, printable
from .contents import Contents, RawFile
from .report import Report
from .selection import Selection, heading, open_sides, resolve_at, select, under


def _nested(contents: Contents) -> Any:
    """A file's values in nested dicts. An array's attribute stands beside it, as "w.scale"."""
    values = {name: item for name, item in contents.items.items() if item.role == "value"}
    if [item.path for item in values.values()] == [()]:
        return values[""].value
    root: dict[Any, Any] = {}
    for name, item in values.items():
        node = root
        *parents, last = item.path or ("",)
        for position, key in enumerate(parents):
            if type(node.setdefault(key, {})) is not dict:
                last = ".".join(map(str, item.path[position:]))
                break
            node = node[key]
        node[name if last in node else last] = item.value
    return root


def show(path: str, selection: Selection, depth: int | None) -> Report:
    """List what a path holds."""
    [side], selection = open_sides([path], selection)
    if selection.at:
        at = resolve_at(selection.at, [side])
        for contents in side.contents.values():
            contents.items = under(contents, at)
    select([side], selection)
    sections = []
    files = []
    rows = []
    num_elements = num_bytes = 0
    for name, contents in side.contents.items():
        if any(selection) and not contents.items:
            continue
        tree = _nested(contents)
        summary = tree_summary(tree, depth=depth)
        table = repr(tree) if isinstance(tree, RawFile) else str(summary)
        items = [item for item in contents.items.values() if item.role == "metadata"]
        metadata = {item.path[-1] if item.path else selection.at: item.value for item in items}
        lines = [printable(f"metadata {key}: {describe(value)}") for key, value in metadata.items()]
        sections.append("\n".join([heading(contents), table, *lines]))
        files.append({"name": name, "read": contents.files, "metadata": metadata})
        rows += [{"file": name, **row} for row in summary.rows]
        num_elements += summary.num_elements
        num_bytes += summary.num_bytes
    if len(sections) > 1:
        totals = [
            count(len(files), "file"),
            count(num_elements, "element"),
            count(num_bytes, "byte"),
        ]
        sections.append(f"In all: {', '.join(totals)}")
    document = {"num_elements": num_elements, "num_bytes": num_bytes, "files": files, "rows": rows}
    return Report("\n\n".join(sections), lambda: document)
