"""Ties the reference to the pages: each public name has a full entry, linked to its uses."""

import inspect
import re

from docutils import nodes
from executed import code_of, notebook
from sphinx import addnodes
from sphinx.util import logging
from sphinx.util.nodes import make_refnode

import pytree

logger = logging.getLogger(__name__)


def note_uses(app, _):
    if book := notebook(app.env, app.env.docname):
        code = code_of(book)
        members = re.findall(r"(?:spec\w*|\))\.(\w+)", code)
        uses = {*re.findall(r"\bpytree\.(\w+)", code), *[f"TreeSpec.{name}" for name in members]}
        app.env.metadata[app.env.docname]["uses"] = uses


def _users(env, name):
    """The pages whose code uses a name, in reading order."""
    return [page for page in env.collect_relations() if name in env.metadata[page].get("uses", ())]


def check_names(_, env):
    entries = env.domains["py"].objects
    for name in pytree.__all__:
        entry = entries.get(f"pytree.{name}")
        if entry is None:
            logger.warning("pytree.%s is public but has no entry in the reference.", name)
        elif entry.objtype in ("function", "class") and not _users(env, name):
            logger.warning("pytree.%s is public but no executed page uses it.", name)


def _documented(name, value):
    """Each function, class, method and property under a public name."""
    if inspect.isfunction(value) or (inspect.isclass(value) and value.__module__ == "pytree"):
        yield name, value
    if inspect.isclass(value) and value.__module__ == "pytree" and value.__name__ == name:
        for member, item in vars(value).items():
            item = getattr(item, "fget", getattr(item, "__func__", item))
            if not member.startswith("_") and inspect.isfunction(item):
                yield f"{name}.{member}", item


def _gaps(value):
    """What a docstring lacks."""
    text = inspect.getdoc(value) or ""
    sections = dict(re.findall(r"^(\w[\w ]*):\n((?: .*\n?|\n)*)", text, re.MULTILINE))
    wanted, function = ["Example", "See Also"], value
    if inspect.isclass(value):
        function = vars(value).get("__init__", lambda: None)
    elif inspect.signature(value).return_annotation is not None:
        wanted.append("Returns")
    entries = sections.get("Args", "") + sections.get("Attributes", "")
    named = ["self", "cls"] if "." in function.__qualname__ else []
    named += re.findall(r"^    \**(\w+):", entries, re.MULTILINE)
    given = [] if getattr(value, "_is_protocol", False) else inspect.signature(function).parameters
    yield from (f"its parameter {n}" for n in given if n not in named and not n.startswith("_"))
    yield from (f"a section {section}" for section in wanted if section not in sections)


def check_docstrings(*_):
    for name in pytree.__all__:
        for label, value in _documented(name, getattr(pytree, name)):
            for gap in _gaps(value):
                logger.warning("The docstring of pytree.%s lacks %s.", label, gap)


def link_uses(app, doctree, docname):
    for entry in doctree.findall(addnodes.desc):
        pages = _users(app.env, entry[0].get("fullname"))
        if not pages:
            continue
        line = nodes.paragraph("", "Used in: ", classes=["used-in"])
        for page in pages:
            title = nodes.Text("Home" if page == "index" else app.env.titles[page].astext())
            line += [make_refnode(app.builder, docname, page, "", title), nodes.Text(" · ")]
        line.pop()
        content = entry[-1]
        members = content.first_child_matching_class(addnodes.index)
        content.insert(len(content) if members is None else members, line)


def setup(app):
    app.connect("doctree-read", note_uses, priority=900)
    app.connect("env-check-consistency", check_names)
    app.connect("env-check-consistency", check_docstrings)
    app.connect("doctree-resolved", link_uses)
    return {"parallel_read_safe": True}
