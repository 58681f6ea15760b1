"""Executed pages: no cell may be skipped, and every output must be the recorded one."""

import difflib
import re
from pathlib import Path

import nbformat
from sphinx.util import logging

from notebooks import kernels

logger = logging.getLogger(__name__)

MEANT_TO_FAIL = "# This cell is meant to fail.\n"

# What a notebook needs besides the package, by what its code says.
NEEDS = {
    r"\b(import|from) torch\b": ["torch", "numpy"],
    r"\bimport (jax|equinox)\b": ["jax", "numpy"],
    r"\bimport equinox\b": ["equinox"],
    r"\b(import|from) transformers\b": ["transformers", "torch", "numpy", "safetensors"],
    r"\b(import|from) flax\b": ["flax", "jax", "numpy"],
    r"\bimport optax\b": ["optax", "jax", "numpy"],
    r"\bimport matplotlib\b": ["matplotlib", "numpy"],
    r"\bimport numpy\b": ["numpy"],
    r"\b(import|from) safetensors\b": ["safetensors", "numpy"],
    r"\bpytree\.(save|load|load_lazy)\b": ["numpy"],
    r"\bpytree diff\b": ["tqdm"],
}


def notebook(env, docname):
    """The page as it was just run, or None if it is not a notebook."""
    if "kernelspec" not in env.metadata[docname]:
        return None
    book = nbformat.read(Path(env.mystnb_config.output_folder, f"{docname}.ipynb"), 4)
    for cell in code_cells(book):
        # myst-nb appends later pieces of a stream to the first, and leaves them in the file too.
        later = [output for output in cell.outputs if output.get("name") == "stdout"][1:]
        cell.outputs = [output for output in cell.outputs if all(output is not x for x in later)]
        if "raises-exception" in cell.metadata.get("tags", ()):
            cell.source = MEANT_TO_FAIL + cell.source  # a tag would not survive copying
    return book


def code_cells(book):
    return [cell for cell in book.cells if cell.cell_type == "code"]


def code_of(book):
    return "\n".join(cell.source for cell in code_cells(book))


def needs(book):
    code = code_of(book)
    return sorted({name for sign in NEEDS if re.search(sign, code) for name in NEEDS[sign]})


def _output_text(output):
    if output.output_type == "stream":
        return output.text
    if output.output_type == "error":
        return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(output.traceback))
    return "(image)" if "image/png" in output.data else output.data["text/plain"]


def _snapshot(book):
    """Each cell's outputs, under the last line of its code."""
    return "".join(
        f"=== {cell.source.splitlines()[-1].strip()}\n"
        + "".join(_output_text(output).rstrip() + "\n" for output in cell.outputs)
        + "\n"
        for cell in code_cells(book)
        if cell.outputs
    )


def compare_outputs(book, file, accept):
    """How the outputs differ from those recorded in the file. `accept` then records them."""
    old, new = file.read_text(encoding="utf-8") if file.exists() else "", _snapshot(book)
    if accept:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(new, encoding="utf-8", newline="\n")
    lines = old.splitlines(), new.splitlines()
    return "\n".join(difflib.unified_diff(*lines, "recorded", "this build", lineterm=""))


def check_page(app, _):
    docname = app.env.docname
    book = notebook(app.env, docname)
    if book is None:
        return
    skips = any("skip-execution" in cell.metadata.get("tags", ()) for cell in book.cells)
    if skips or any(key.startswith("execution_") for key in book.metadata.get("mystnb", ())):
        message = "Every cell must run: remove skip-execution tags and execution_ settings."
        logger.warning(message, location=docname)
    file = Path(app.srcdir, "_outputs", f"{docname}.txt")
    diff = compare_outputs(book, file, app.config.accept_outputs)
    if diff and not app.config.accept_outputs:
        logger.warning(
            "The outputs changed:\n%s\nIf they are right, run: nox -s docs -- --accept",
            diff,
            location=docname,
        )


def check_leftovers(app, env):
    """Outputs with no notebook mean that a page has stopped running, or has gone."""
    folder = Path(app.srcdir, "_outputs")
    for file in folder.rglob("*.txt"):
        docname = file.relative_to(folder).with_suffix("").as_posix()
        if "kernelspec" in env.metadata.get(docname, ()):
            continue
        if app.config.accept_outputs:
            file.unlink()
        else:
            logger.warning("%s has recorded outputs but is not an executed page.", docname)


def setup(app):
    app.add_config_value("accept_outputs", False, "env")
    app.connect("builder-inited", lambda app: kernels.prepare(app.doctreedir))
    app.connect("doctree-read", check_page, priority=900)
    app.connect("env-check-consistency", check_leftovers)
    return {"parallel_read_safe": True}
