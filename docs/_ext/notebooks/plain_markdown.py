"""Resolved Sphinx nodes as the plain Markdown that JupyterLab renders."""

import re
import textwrap
from urllib.parse import urljoin

from docutils import nodes
from sphinx import addnodes
from sphinx.util import logging
from sphinxcontrib.mermaid import mermaid

logger = logging.getLogger(__name__)

UNSEEN = (nodes.Invisible, nodes.system_message, nodes.topic, addnodes.toctree)


def _link(text, target, url):
    """A link into a site whose address is unknown would lead nowhere, so it is left as text."""
    address = urljoin(url, target)
    return f"[{text}]({address})" if "://" in address else text


def inline(node, url):
    """The text of a paragraph or a part of one. `url` is the address of its page, if known."""
    if isinstance(node, nodes.Text):
        return re.sub(r"([\\`*_<\[\]$|])", r"\\\1", node.astext()).replace("\n", " ")
    if isinstance(node, nodes.literal):
        return f"`{node.astext()}`"
    text = "".join(inline(child, url) for child in node.children)
    if isinstance(node, nodes.reference):
        return _link(text, node.get("refuri") or f"#{node.get('refid', '')}", url)
    mark = {"strong": "**", "emphasis": "*"}.get(node.tagname, "")
    return mark + text + mark


def _table(node, url):
    head, *rows = [[inline(cell, url) for cell in row] for row in node.findall(nodes.row)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _card(node, url):
    title, *body = node[0].children
    link = next(n for n in node.findall(nodes.Element) if "sd-stretched-link" in n["classes"])
    target = link.get("refuri") or link.parent.get("refuri", "")  # a broken link has neither
    return f"- {_link(inline(title, url), target, url)}: {_blocks(body, url)}"


def _blocks(children, url):
    return "\n\n".join(filter(None, (block(child, url) for child in children)))


def block(node, url):
    """The text of anything that stands in a section."""
    if isinstance(node, UNSEEN) or node.get("page_only"):
        return ""
    if isinstance(node, nodes.paragraph):
        return inline(node, url)
    if isinstance(node, nodes.literal_block):
        return f"```{node.get('language', '')}\n{node.astext().rstrip()}\n```"
    if isinstance(node, mermaid):
        return f"```mermaid\n{node['code']}\n```"
    if isinstance(node, nodes.table):
        return _table(node, url)
    if isinstance(node, (nodes.bullet_list, nodes.enumerated_list)):
        mark = "-  " if isinstance(node, nodes.bullet_list) else "1. "
        items = [textwrap.indent(_blocks(item.children, url), "   ") for item in node.children]
        return "\n".join(mark + item.lstrip() for item in items)
    if isinstance(node, (nodes.note, nodes.tip, nodes.warning)):
        text = f"**{node.tagname.title()}:** {_blocks(node.children, url)}"
        return textwrap.indent(text, "> ", lambda _: True)
    if node.get("design_component") == "card":
        return _card(node, url)
    if isinstance(node, (nodes.container, nodes.compound)):
        return _blocks(node.children, url)
    logger.warning("A notebook to download cannot show a %s node.", node.tagname, location=node)
    return ""
