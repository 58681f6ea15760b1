"""Links both ways between code and the reference: a name to its entry, an entry to its cells.

sphinx-codeautolink 0.20 does not serve here. It leads back to a section and not to a cell, leaves
38 of the cells unmatched, loses a spec that `leaves, spec = ...` made, and imports every library
that a page uses, so that a build that runs no cell takes 41 s in place of 12 s.
"""

import re

from docutils import nodes
from sphinx import addnodes
from sphinx.util.nodes import make_refnode

# `owner.attribute`, in source text and as Pygments marks it up.
ATTRIBUTE = re.compile(r"(\w+)\.(?=(\w+))")
MARKED_ATTRIBUTE = re.compile(
    r'(?P<before>(?P<owner>\w+)</span><span class="o">\.</span>)'
    r'(?P<name><span class="\w+">(?P<attribute>\w+)</span>)'
)


def _entry_name(owner, attribute):
    """The entry that `owner.attribute` may stand for. A spec is known by its variable's name."""
    if owner == "pytree":
        return f"pytree.{attribute}"
    if "spec" in owner.lower():
        return f"pytree.TreeSpec.{attribute}"
    return None


def note_uses(app, doctree):
    """Give each cell an anchor, and record the first cell of the page that uses each name."""
    containers = doctree.findall(nodes.container)
    cells = [node for node in containers if node.get("nb_element") == "cell_code"]
    uses = {}
    for number, cell in enumerate(cells, start=1):
        if not cell.children or cell[0].get("nb_element") != "cell_code_source":
            continue
        anchor = f"cell-{number}"
        cell["ids"].append(anchor)
        for owner, attribute in ATTRIBUTE.findall(cell[0].astext()):
            if name := _entry_name(owner, attribute):
                uses.setdefault(name, anchor)
    app.env.metadata[app.env.docname]["uses"] = uses


def first_uses(env, name):
    """{page: anchor} of the first cell that uses a name on each page, in reading order."""
    return {
        page: env.metadata[page]["uses"][name]
        for page in env.collect_relations()
        if name in env.metadata[page].get("uses", ())
    }


def link_entries_to_cells(app, doctree, docname):
    for entry in doctree.findall(addnodes.desc):
        uses = first_uses(app.env, f"pytree.{entry[0].get('fullname')}")
        if not uses:
            continue
        line = nodes.paragraph("", "Used in: ", classes=["used-in"])
        for page, anchor in uses.items():
            title = "Home" if page == "index" else app.env.titles[page].astext()
            line += make_refnode(app.builder, docname, page, anchor, nodes.Text(title))
            line += nodes.Text(" · ")
        line.pop()
        content = entry[-1]
        members = content.first_child_matching_class(addnodes.index)
        content.insert(len(content) if members is None else members, line)


def link_names_to_entries(app, page, template, context, doctree):
    """This works on the HTML, as code has no nodes inside it until Pygments has run."""
    if doctree is None:
        return
    entries = app.env.domains["py"].objects

    def link(match):
        entry = entries.get(_entry_name(match["owner"], match["attribute"]))
        if entry is None:
            return match[0]
        address = f"{app.builder.get_relative_uri(page, entry.docname)}#{entry.node_id}"
        return f'{match["before"]}<a class="code-link" href="{address}">{match["name"]}</a>'

    context["body"] = MARKED_ATTRIBUTE.sub(link, context["body"])


def keep_labels(app, doctree):
    """A label that keeps an old address alive must be an anchor just as it is spelt."""
    for section in doctree.findall(nodes.section):
        labels = [name for name in section["names"] if doctree.nametypes.get(name)]
        section["ids"] += [label for label in labels if label not in section["ids"]]


def setup(app):
    app.connect("doctree-read", keep_labels)
    app.connect("doctree-read", note_uses, priority=910)
    app.connect("doctree-resolved", link_entries_to_cells)
    app.connect("html-page-context", link_names_to_entries)
    return {"parallel_read_safe": True}
