"""What search.js searches: each section, tab, entry of the reference and row of a table.

Sphinx's own index knows only which words a page has, so it can neither rank pages nor lead to a
place in one.
"""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinxcontrib.mermaid import mermaid

CONTENTS = (nodes.topic, addnodes.toctree)
UNSEARCHED = (nodes.raw, nodes.Invisible, nodes.system_message, mermaid, *CONTENTS)


@dataclass
class Passage:
    kind: str  # "page", "section", "entry" or "row"
    anchor: str
    heading: str
    under: list[str]  # the headings above it, from the page's title down
    text: list[str] = field(default_factory=list)
    code: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # the messages that its cells raise
    parameters: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # those that this is the place to look up


def _plain(node):
    """A node's text on one line, without the markup of a line break."""
    texts = node.findall(nodes.Text)
    parts = [" " if isinstance(text.parent, nodes.raw) else text.astext() for text in texts]
    return " ".join("".join(parts).split())


def _letters(text):
    return re.sub(r"\W", "", text)


def _is_figures(node):
    if not isinstance(node, nodes.table):
        return False
    return any("text-right" in cell["classes"] for cell in node.findall(nodes.entry))


class Collector:
    def __init__(self):
        self.passages = []

    def begin(self, kind, anchor, heading, parent):
        under = [*parent.under, parent.heading] if parent else []
        self.passages.append(Passage(kind, anchor, heading, under))
        return self.passages[-1]

    def new_anchor(self, node, text):
        """Give a node an anchor that is made of its words, and so outlasts edits around it."""
        taken = {passage.anchor for passage in self.passages}
        anchor = base = nodes.make_id(text)[:48].rstrip("-")
        number = 1
        while anchor in taken:
            number += 1
            anchor = f"{base}-{number}"
        node["ids"].append(anchor)
        return anchor

    def visit(self, node, passage):
        if isinstance(node, (nodes.Text, *UNSEARCHED)) or _is_figures(node):
            return
        if isinstance(node, nodes.section):
            self.section(node, passage)
        elif passage is None:
            self.visit_all(node.children, passage)
        elif isinstance(node, addnodes.desc):
            self.entry(node, passage)
        elif node.get("design_component") == "tab-item":
            self.tab(node, passage)
        elif isinstance(node, nodes.row) and isinstance(node.parent, nodes.tbody):
            self.row(node, passage)
        elif node.get("nb_element") == "cell_code_output":
            self.output(node, passage)
        elif isinstance(node, (nodes.literal_block, nodes.doctest_block)):
            passage.code.append(node.astext())
        elif isinstance(node, nodes.paragraph):
            if not re.match(r"Next[:,]", node.astext()):  # that is about another page
                passage.text.append(_plain(node))
        elif not isinstance(node, (nodes.thead, addnodes.seealso)):
            self.visit_all(node.children, passage)

    def visit_all(self, children, passage):
        for child in children:
            self.visit(child, passage)

    def section(self, node, parent):
        title = node.next_node(nodes.title)
        if parent is None:
            passage = self.begin("page", "", _plain(title), parent)
        else:
            passage = self.begin("section", node["ids"][0], _plain(title), parent)
        self.visit_all(node.children, passage)

    def entry(self, node, parent):
        signature = node[0]
        if not signature["ids"]:
            return
        name = signature["ids"][0]
        passage = self.begin("entry", name, name, parent)
        passage.under = passage.under[:1]
        passage.names = [name.removeprefix("pytree.")]
        for parameter in signature.findall(addnodes.desc_parameter):
            passage.parameters += re.findall(r"^\w+_\w+", parameter.astext())  # not plain words
        self.visit_all(node[-1].children, passage)

    def tab(self, node, parent):
        label, content = node.children
        anchor = self.new_anchor(content[0], f"tab {_plain(label)}")
        self.visit(content, self.begin("section", anchor, _plain(label), parent))

    def row(self, node, parent):
        heading, *answers = [_plain(cell) for cell in node.children]
        passage = self.begin("row", self.new_anchor(node, f"row {heading}"), heading, parent)
        passage.text = [" · ".join(filter(None, answers))]
        literals = [literal.astext() for literal in node[0].findall(nodes.literal)]
        if _letters(heading) == _letters("".join(literals)):  # or it only mentions them
            passage.names = [literal.partition("(")[0] for literal in literals]

    def output(self, node, passage):
        """Of all that cells print, people search only for errors."""
        for block in node.findall(nodes.literal_block):
            if "traceback" in block["classes"]:
                passage.text.append(_plain(block))
                passage.errors.append(_plain(block))


def collect(app, doctree):
    collector = Collector()
    collector.visit(doctree, None)
    app.env.metadata[app.env.docname]["passages"] = [asdict(one) for one in collector.passages]


def write(app, error):
    if error or app.builder.format != "html":
        return
    passages = [
        {"page": page, **passage}
        for page in app.env.collect_relations()
        for passage in app.env.metadata[page]["passages"]
        if passage["kind"] == "page" or passage["text"] or passage["code"]
    ]
    # A script, because a page that was opened from file:// may not fetch JSON.
    script = f"Search.setIndex({json.dumps(passages, separators=(',', ':'))});\n"
    Path(app.outdir, "_static", "passages.js").write_text(script, encoding="ascii")


def setup(app):
    app.connect("doctree-read", collect, priority=920)
    app.connect("build-finished", write)
    return {"parallel_read_safe": True}
