"""How cells are shown: folded away if asked, and with the comment that says one must fail."""

import html

from docutils import nodes

from notebooks.executed import notebook


def fold_label(metadata):
    """The text that stands for a folded cell, or None."""
    return metadata.get("fold", "Solution" if "solution" in metadata.get("tags", ()) else None)


def _raw(text):
    return nodes.raw("", text, format="html", page_only=True)


def show_cells(app, doctree):
    book = notebook(app.env, app.env.docname)
    for node in list(doctree.findall(nodes.container)):
        if book is None or node.get("nb_element") != "cell_code":
            continue
        cell = book.cells[node["cell_index"]]
        if node[0].get("nb_element") == "cell_code_source":
            code = node.next_node(nodes.literal_block)
            code.rawsource, code[:] = cell.source, [nodes.Text(cell.source)]
        if label := fold_label(cell.metadata):
            start = _raw(f'<details class="fold"><summary>{html.escape(label)}</summary>')
            place = node.parent.index(node)
            node.parent[place : place + 1] = [start, node, _raw("</details>")]


def setup(app):
    app.connect("doctree-read", show_cells, priority=890)  # before the editor marks them
    return {"parallel_read_safe": True}
