"""The Python behind "Edit and run", for pages whose front matter has `edit_and_run: true`."""

import hashlib
import importlib.metadata
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import install
from executed import code_cells, needs, notebook
from IPython.lib import pretty
from sphinx.util import logging

logger = logging.getLogger(__name__)

DOCS = Path(__file__).parents[1]
PINS = Path(__file__).with_name("pyodide-wheels.txt")
PYODIDE = DOCS / "node_modules" / "pyodide"
# The worker imports the first kind, and fetches the second, which it counts for the progress bar.
MODULES = ["pyodide.mjs", "pyodide.asm.mjs"]
DATA = ["pyodide.asm.wasm", "python_stdlib.zip", "pyodide-lock.json"]


def editable(env, docname):
    return env.metadata.get(docname, {}).get("editable", False)


def check_page(app, _):
    docname = app.env.docname
    book = notebook(app.env, docname)
    if book is None or not book.metadata.get("edit_and_run"):
        return
    app.env.metadata[docname]["editable"] = True
    if lacking := set(needs(book)) - {"numpy"}:
        names = ", ".join(sorted(lacking))
        logger.warning("Edit and run has only NumPy, not %s.", names, location=docname)
    tags = [tag for cell in code_cells(book) for tag in cell.metadata.get("tags", ())]
    if any(tag.startswith(("hide", "remove")) for tag in tags):
        logger.warning("Edit and run needs every cell shown or folded.", location=docname)


def _fetch_wheels():
    """The pinned wheels, from the cache or else through pip. There are none if that fails."""
    folder = DOCS / ".cache" / hashlib.sha256(PINS.read_bytes()).hexdigest()[:12]
    if not any(folder.glob("*.whl")):
        info = json.loads((PYODIDE / "pyodide-lock.json").read_bytes())["info"]
        command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
        command += [f"--platform=pyemscripten_{info['abi_version']}_{info['arch']}"]
        command += [f"--python-version={info['python']}", "--retries=1", "-r", PINS, "-d", folder]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            logger.info("Edit and run is off, because pip failed:\n%s", result.stderr)
    return sorted(folder.glob("*.whl"))


def _pack_shell(file):
    """Our cell runner, with the printer of the IPython that wrote the built outputs."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(DOCS / "_static" / "editor" / "page_shell.py", "page_shell.py")
        archive.write(pretty.__file__, "ipython_pretty.py")
        licence = importlib.metadata.distribution("ipython").read_text("licenses/LICENSE")
        archive.writestr("ipython_pretty.LICENSE", licence or "BSD 3-Clause, from IPython")


def _fill(folder, site):
    """Put Python in a folder, and return what the page needs to know of it."""
    if not PYODIDE.exists():
        logger.info("Edit and run is off, because npm has not installed Pyodide.")
        return {"missing": "Pyodide, which needs npm"}
    if not (wheels := _fetch_wheels()):
        return {"missing": "NumPy's wheel for Pyodide"}
    for file in [*wheels, install.wheel(site), *(PYODIDE / name for name in MODULES + DATA)]:
        shutil.copy(file, folder)
    _pack_shell(folder / "shell.zip")
    archives = [*sorted(file.name for file in folder.glob("*.whl")), "shell.zip"]
    size = sum((folder / name).stat().st_size for name in archives + DATA)
    return {"archives": archives, "bytes": size}


def serve_python(app, error):
    wanted = any(editable(app.env, docname) for docname in app.env.all_docs)
    if wanted and not error and app.builder.format == "html":
        folder = Path(app.outdir, "_static", "editor", "python")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (folder / "contents.json").write_text(json.dumps(_fill(folder, app.outdir)))


def add_scripts(app, page, *_):
    if editable(app.env, page):
        app.add_css_file("editor/editor.css", priority=900)
        for name in ("python", "outputs", "editor"):
            app.add_js_file(f"editor/{name}.js", priority=900, loading_method="defer")


def setup(app):
    app.connect("doctree-read", check_page, priority=900)
    app.connect("html-page-context", add_scripts)
    app.connect("build-finished", serve_python)
    return {"parallel_read_safe": True}
