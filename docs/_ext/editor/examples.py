"""Marks each docstring example that can run in the browser, with its code and its outputs."""

import ast
import doctest
import html
import json
import sys

from docutils import nodes
from sphinx import addnodes

# What examples use without importing it.
IMPORTS = {
    "collections": "import collections",
    "dataclasses": "import dataclasses",
    "np": "import numpy as np",
    "pytree": "import pytree",
}
MODULES = {*sys.stdlib_module_names, "numpy", "pytree"}
# They need a framework, or safetensors for a file.
UNAVAILABLE = {"torch", "pytree.share_with", "pytree.save", "pytree.load", "pytree.load_lazy"}


def _names(code):
    """The names that code uses, such as `np` and `np.ones`, and the packages that it imports."""
    used, imported = set(), set()
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, (ast.Name, ast.Attribute)):
            used.add(ast.unparse(node))
        elif isinstance(node, ast.Import):
            imported.update(alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            imported.add(node.module.partition(".")[0])
    return used, imported


def _output(step):
    if step.exc_msg:
        return {"kind": "traceback", "text": step.exc_msg.rstrip()}
    return {"kind": "stream", "text": step.want.replace("<BLANKLINE>", "")}


def _classes(steps):
    """The source of each class that an example defines, by name."""
    statements = [(ast.parse(step.source).body[0], step.source) for step in steps]
    return {node.name: source for node, source in statements if isinstance(node, ast.ClassDef)}


def _describe(name, steps, owner_steps):
    """What the page needs to run an example, or None if it cannot."""
    code = "".join(step.source for step in steps).rstrip()
    # A method's example may use a class from the example of its own class.
    borrowed = _names(code)[0] - _classes(steps).keys()
    sources = [source for cls, source in _classes(owner_steps).items() if cls in borrowed]
    code = "\n".join([*sources, code])
    used, imported = _names(code)
    if used & UNAVAILABLE or imported - MODULES:
        return None
    imports = "\n".join(line for module, line in IMPORTS.items() if module in used)
    return {
        "name": f"Example of {name}",
        "code": f"{imports}\n\n{code}".lstrip(),
        "outputs": [_output(step) for step in steps if step.want],
    }


def _raw(text):
    return nodes.raw("", text, format="html", page_only=True)


def mark(doctree):
    """Return whether the page has any such example."""
    found = False
    steps = {}
    for content in list(doctree.findall(addnodes.desc_content)):
        name = content.parent[0].get("fullname", "")
        for block in [node for node in content if isinstance(node, nodes.doctest_block)]:
            steps[name] = doctest.DocTestParser().get_examples(block.astext())
            example = _describe(name, steps[name], steps.get(name.rpartition(".")[0], []))
            if example is None:
                continue
            start = _raw(f'<div data-example="{html.escape(json.dumps(example))}">')
            content.replace(block, [start, block, _raw("</div>")])
            found = True
    return found
