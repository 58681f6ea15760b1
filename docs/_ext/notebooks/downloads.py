"""A notebook to download for each executed page, and the line under the title that offers it."""

from pathlib import Path

import install
import nbformat
from docutils import nodes
from editor import editable
from sphinx.util.osutil import relative_uri

from notebooks import plain_markdown, shell
from notebooks.cells import fold_label
from notebooks.executed import needs, notebook

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def _parts(section, url, depth=0):
    """Markdown texts, and the index of each code cell, in order."""
    for node in section.children:
        if isinstance(node, nodes.section):
            yield from _parts(node, url, depth + 1)
        elif isinstance(node, nodes.title):
            yield f"{'#' * depth} {plain_markdown.inline(node, url)}"
        elif node.get("nb_element") == "cell_code":
            yield node["cell_index"]
        elif text := plain_markdown.block(node, url):
            yield text


def _listed(names):
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _origin(book, url, site_url):
    """Where the notebook is from, and how to get what it needs."""
    source = f"[the pytree docs]({url})" if url else "the pytree docs"
    needed = _listed([install.PROJECT["name"], *needs(book)])
    note = f"From {source}. It needs {needed}."
    if site_url:
        step = "To install them, run this in a cell:"
    else:
        step = (
            f"To install them, download `{Path(install.SDIST).name}` into this folder from "
            '"Install" on the front page of the docs, and run this in a cell:'
        )
    command = " ".join(["%pip install", install.requirement(site_url), *needs(book)])
    warning = "Do not install `pytree` by name: on PyPI that is another project."
    return f"{note} {step}\n\n```text\n{command}\n```\n\n{warning}"


def _prepare(cell):
    """Make a cell of the page fit for Jupyter."""
    if cell.source.startswith(shell.MAGIC):
        cell.source = shell.for_kernel(cell.source)
    label = fold_label(cell.metadata)
    cell.metadata = {key: value for key, value in cell.metadata.items() if key == "tags"}
    if label:  # JupyterLab shows the first line of a folded cell
        cell.source = f"# {label}\n{cell.source}"
        cell.metadata["jupyter"] = {"source_hidden": True, "outputs_hidden": True}


def _download(book, doctree, page, site_url):
    url = f"{site_url.rstrip('/')}/{page}" if site_url else ""
    title, *parts = _parts(doctree, url)
    cells = []
    next_index = 0
    for part in (title, _origin(book, url, site_url), *parts):
        if isinstance(part, int):  # with the cells before it that the page hides
            passed = book.cells[next_index : part + 1]
            cells += [cell for cell in passed if cell.cell_type == "code"]
            next_index = part + 1
        elif cells and cells[-1].cell_type == "markdown" and not part.startswith("#"):
            cells[-1].source += f"\n\n{part}"
        else:
            cells.append(nbformat.v4.new_markdown_cell(part))
    cells += [cell for cell in book.cells[next_index:] if cell.cell_type == "code"]
    for cell in cells:
        _prepare(cell)
    metadata = {"kernelspec": KERNEL, "needs": needs(book)}
    return nbformat.v4.new_notebook(cells=cells, metadata=metadata)


def _offer(book, target, is_editable):
    link = f'<a href="{target}" download>Download it</a>'
    if is_editable:  # a script adds the button, which is of no use without scripts
        return f"This page is a notebook. {link}, or run it here."
    extras = [name for name in needs(book) if name != "numpy"]
    if not extras:
        return f"This page is a notebook. {link} to run it in Jupyter."
    why = f"It needs {_listed(extras)}, so it runs as a download"
    return f"This page is a notebook. {why}. {link} and open it in Jupyter."


def offer(app, doctree, docname):
    book = notebook(app.env, docname)
    if book is None or app.builder.format != "html":
        return
    page = app.builder.get_target_uri(docname)
    name = f"notebooks/{docname}.ipynb"
    file = Path(app.outdir, name)
    file.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(_download(book, doctree, page, app.config.html_baseurl), file)
    text = _offer(book, relative_uri(page, name), editable(app.env, docname))
    paragraph = nodes.raw("", f'<p class="notebook-download">{text}</p>', format="html")
    doctree.next_node(nodes.section).insert(1, paragraph)


def setup(app):
    app.connect("doctree-resolved", offer)
    return {"parallel_read_safe": True}
