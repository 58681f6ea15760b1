"""The directive `api-names`: a table of names, each with the first line of its entry.

Given names, it lists those. Given a page of the reference, it lists that page's entries, without
the ones that a table with `:apart:` has taken.
"""

from typing import ClassVar

from docutils import nodes
from docutils.parsers.rst import directives
from sphinx import addnodes
from sphinx.util import docname_join, logging
from sphinx.util.docutils import SphinxDirective
from sphinx.util.nodes import make_refnode

logger = logging.getLogger(__name__)


class NameTable(nodes.General, nodes.Element):
    """Stands for a table until every page has been read."""


class ApiNames(SphinxDirective):
    optional_arguments = 1
    has_content = True
    option_spec: ClassVar = {"apart": directives.flag}

    def run(self):
        self.env.note_reread()  # or an edited docstring would leave its old line here
        table = NameTable(listed=" ".join(self.content).split())
        table["page"] = docname_join(self.env.docname, self.arguments[0]) if self.arguments else ""
        table["apart"] = "apart" in self.options
        self.set_source_info(table)
        return [table]


def _without_links(paragraph):
    copy = paragraph.deepcopy()
    for link in list(copy.findall(addnodes.pending_xref)):
        link.replace_self(link.children)
    return copy.children


def _summaries(env, page):
    """{name: its first paragraph} for each entry of a page that is not a member of another."""
    return {
        entry[0]["fullname"]: _without_links(entry[-1].next_node(nodes.paragraph))
        for entry in env.get_doctree(page).findall(addnodes.desc)
        if isinstance(entry.parent, nodes.section)
    }


def _row(app, docname, name, summary):
    entry = app.env.domains["py"].objects[f"pytree.{name}"]
    link = make_refnode(app.builder, docname, entry.docname, entry.node_id, nodes.literal("", name))
    cells = [nodes.paragraph("", "", link), nodes.paragraph("", "", *summary)]
    return nodes.row("", *[nodes.entry("", cell) for cell in cells])


def _table(rows):
    columns = [nodes.colspec(colwidth=1), nodes.colspec(colwidth=2)]
    group = nodes.tgroup("", *columns, nodes.tbody("", *rows), cols=2)
    return nodes.table("", group, classes=["api-names"])


def fill_tables(app, doctree, docname):
    tables = list(doctree.findall(NameTable))
    if not tables:
        return
    pages = {table["page"]: _summaries(app.env, table["page"]) for table in tables if table["page"]}
    summaries = {name: summary for page in pages.values() for name, summary in page.items()}
    apart = {name for table in tables if table["apart"] for name in table["listed"]}
    for table in tables:
        names = table["listed"] or [name for name in pages[table["page"]] if name not in apart]
        rows = []
        for name in names:
            if name in summaries:
                summary = [node.deepcopy() for node in summaries[name]]
                rows.append(_row(app, docname, name, summary))
            else:
                logger.warning("pytree.%s has no entry in the reference.", name, location=table)
        table.replace_self(_table(rows))


def setup(app):
    app.add_directive("api-names", ApiNames)
    app.connect("doctree-resolved", fill_tables)
    return {"parallel_read_safe": True}
