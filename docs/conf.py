import logging
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "_ext"))
logging.basicConfig()  # before the code styles do it, and switch on every library's INFO lines

project = "pytree"
html_title = "pytree"
html_show_copyright = False
exclude_patterns = ["_build", "node_modules"]
source_suffix = {".md": "myst-nb"}

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.doctest",
    "sphinx.ext.githubpages",  # without its .nojekyll, GitHub drops _static
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx_copybutton",
    "sphinx_design",
    "sphinxcontrib.mermaid",
    # Ours, in _ext.
    "diagrams",
    "editor",
    "figures",
    "install",
    "llms",
    "notebooks.cells",
    "notebooks.downloads",
    "notebooks.executed",
    "notebooks.shell",
    "passages",
    "reference.api",
    "reference.api_index",
    "reference.command",
    "reference.limits",
    "reference.links",
    "reference.outside",
    "reference.signatures",
]

# The build is a test. Each of these, with -W and -E, makes one kind of fault fail it.
nitpicky = True
nb_execution_mode = "force"
nb_execution_show_tb = True  # raise_on_error would stop the build without showing the error
nb_output_stderr = "error"

nb_execution_in_temp = True
nb_execution_timeout = 300
nb_merge_streams = True  # or output splits by timing
nb_render_markdown_format = "myst"  # with the next, draws what tree_diagram returns
myst_fence_as_directive = ["mermaid"]
myst_enable_extensions = ["colon_fence"]
myst_heading_anchors = 3

# Where the site will be published. Without it there is no sitemap, and downloaded notebooks have
# no links to the site.
html_baseurl = os.environ.get("PYTREE_DOCS_URL", "")
if html_baseurl:
    extensions.append("sphinx_sitemap")
sitemap_url_scheme = "{link}"
sitemap_excludes = ["_modules/*", "genindex.html", "py-modindex.html", "search.html"]

llms_summary = """
Map, print, compare, save and load pytrees: the nested containers of tensors in machine-learning
code. `import pytree` is a drop-in for `torch.utils._pytree`. The distribution is `pytree-core`,
and the front page has its install command; `pytree` on PyPI is another project.
"""

add_module_names = False
autodoc_typehints = "none"  # _ext/reference/signatures.py writes them
autodoc_member_order = "groupwise"
python_maximum_signature_line_length = 72
toc_object_entries_show_parents = "hide"
# Type variables, `type`, and the result of tree_diagram, which that function describes.
nitpick_ignore_regex = [("py:class", "[A-Z]|builtins.type|Diagram")]
doctest_global_setup = """
import collections, dataclasses, os, tempfile, pytree, torch
import numpy as np
home, scratch = os.getcwd(), tempfile.TemporaryDirectory()
os.chdir(scratch.name)
"""
doctest_global_cleanup = "os.chdir(home); scratch.cleanup()"

html_theme = "furo"
templates_path = ["_templates"]
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_js_files = ["site.js"]
html_favicon = "_static/icon.svg"
html_copy_source = False
pygments_style = "a11y-high-contrast-light"
pygments_dark_style = "a11y-high-contrast-dark"

copybutton_selector = "div:not(.output) > div.highlight > pre"
copybutton_exclude = ".linenos, .gp, .go, .gt, .gr"  # prompts, output and tracebacks

mermaid_height = "auto"
mermaid_fullscreen = False
mermaid_light_theme = "neutral"
mermaid_init_config = {
    "startOnLoad": False,
    "flowchart": {"nodeSpacing": 12, "rankSpacing": 26, "padding": 8, "useMaxWidth": False},
    "themeVariables": {"fontSize": "14px"},
}
