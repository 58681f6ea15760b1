"""Marks what "Edit and run" can run on each page, and adds its scripts there.

A page's front matter says `edit_and_run: true` for all its cells, or `edit_and_run: exercises` for
those under the heading "Exercises". Docstring examples need no mark.
"""

import nbformat
from docutils import nodes
from notebooks.executed import needs, notebook
from sphinx.util import logging

from . import examples, exercises, files

logger = logging.getLogger(__name__)


def editable(env, docname):
    """Whether all the cells of a page run in the browser."""
    return env.metadata.get(docname, {}).get("editable", False)


def _runs_code(env, docname):
    return env.metadata.get(docname, {}).get("runs_code", False)


def _cell_nodes(root):
    return [node for node in root.findall(nodes.container) if node.get("nb_element") == "cell_code"]


def _runnable_nodes(doctree, setting):
    if setting != "exercises":
        return _cell_nodes(doctree) if setting else []
    sections = [node for node in doctree.findall(nodes.section) if node[0].astext() == "Exercises"]
    return [node for section in sections for node in _cell_nodes(section)]


def _cell_faults(book, runnable, whole_page):
    lacking = set(needs(nbformat.v4.new_notebook(cells=runnable))) - {"numpy"}
    if lacking:
        yield f"Edit and run has only NumPy, not {', '.join(sorted(lacking))}."
    shown = book.cells if whole_page else runnable
    tags = [tag for cell in shown for tag in cell.metadata.get("tags", ())]
    if any(tag.startswith(("hide", "remove")) for tag in tags):
        yield "Edit and run needs every cell shown or folded."
    if any(exercises.is_solution(cell) and cell not in runnable for cell in book.cells):
        yield "An exercise must run in the page. Set edit_and_run to true or to exercises."
    yield from exercises.faults(runnable)


def mark_page(app, doctree):
    docname = app.env.docname
    metadata = app.env.metadata[docname]
    metadata["runs_code"] = examples.mark(doctree)
    book = notebook(app.env, docname)
    if book is None:
        return
    setting = book.metadata.get("edit_and_run")
    metadata["editable"] = setting is True
    runnable = []
    for node in _runnable_nodes(doctree, setting):
        node["classes"].append("runnable")
        runnable.append(book.cells[node["cell_index"]])
        metadata["runs_code"] = True
    for fault in _cell_faults(book, runnable, metadata["editable"]):
        logger.warning("%s", fault, location=docname)


def write_files(app, error):
    wanted = any(_runs_code(app.env, docname) for docname in app.env.all_docs)
    if wanted and not error and app.builder.format == "html":
        files.write(app.outdir)


def add_scripts(app, page, *_):
    if _runs_code(app.env, page):
        app.add_css_file("editor/editor.css", priority=900)
        app.add_js_file("editor/start.js", priority=900, loading_method="defer")


def setup(app):
    app.connect("doctree-read", mark_page, priority=900)
    app.connect("html-page-context", add_scripts)
    app.connect("build-finished", write_files)
    return {"parallel_read_safe": True}
