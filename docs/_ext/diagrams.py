"""Serves Mermaid from the site itself, if `npm install` has fetched it."""

import json
from pathlib import Path

from editor import editable
from sphinxcontrib.mermaid import install_js, mermaid

DOCS = Path(__file__).parents[1]
LOCAL = DOCS / "node_modules" / "@mermaid-js" / "tiny" / "dist"

# The extension imports Mermaid as a module, which a page opened from file:// may not fetch. So a
# classic script loads it, and an import map answers the import with what that script defined.
SPECIFIER = "/mermaid"
IMPORT_MAP = {"imports": {SPECIFIER: "data:text/javascript,export default globalThis.mermaid"}}


def configure(_, config):
    pins = json.loads((DOCS / "package.json").read_text())["dependencies"]
    config.mermaid_version = pins["@mermaid-js/tiny"]
    if LOCAL.exists():
        config.html_static_path.append(str(LOCAL))
        config.mermaid_use_local = SPECIFIER


def add_scripts(app, page, template, context, doctree):
    if doctree is None:  # search, index and source pages, which the extension does not skip
        scripts = context["script_files"]
        scripts[:] = [script for script in scripts if script.attributes.get("type") != "module"]
    elif LOCAL.exists() and (doctree.next_node(mermaid) or editable(app.env, page)):
        if not doctree.next_node(mermaid):  # the reader may draw the first
            install_js(app, page, template, context, None)
        app.add_js_file(None, body=json.dumps(IMPORT_MAP), type="importmap", priority=400)
        app.add_js_file("mermaid.tiny.js", priority=400)


def setup(app):
    app.connect("config-inited", configure)
    app.connect("html-page-context", add_scripts, priority=600)
    return {"parallel_read_safe": True}
