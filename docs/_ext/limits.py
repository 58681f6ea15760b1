"""The role `{limit}`, which quotes a limit from the constant that enforces it."""

from docutils import nodes

from pytree._arrays.libraries import OLDEST
from pytree._core.nodes import MAX_DEPTH
from pytree._inspect import advice, diagram, table
from pytree._storage import codec, header, spec_json, untrusted

LIMITS = {
    "depth": MAX_DEPTH,
    "dumped depth": spec_json.MAX_DUMPED_DEPTH,
    "JSON depth": untrusted.MAX_NESTING,
    "value depth": codec.MAX_VALUE_DEPTH,
    "header MB": header.MAX_HEADER // 10**6,
    "rows": table.MAX_ROWS,
    "boxes": diagram._MAX_BOXES,
    "children": diagram._MAX_CHILDREN,
    "searched": advice._SEARCHED,
}
TEXTS = {name: f"{number:,}" for name, number in LIMITS.items()}
TEXTS |= {library: ".".join(map(str, version)) for library, version in OLDEST.items()}


def setup(app):
    app.add_role("limit", lambda _, raw, name, *more, **options: ([nodes.Text(TEXTS[name])], []))
    return {"parallel_read_safe": True}
