"""Gives the page the code and outputs of each docstring example, or says why it cannot run."""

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


def _lacking(code):
    """The packages that an example needs, and the page does not have."""
    used, imported = _names(code)
    return sorted((imported - MODULES) | (used & {"torch"}))  # examples need not import torch


def _output(step):
    if step.exc_msg:
        return {"kind": "traceback", "text": step.exc_msg.rstrip()}
    return {"kind": "stream", "text": step.want.replace("<BLANKLINE>", "")}


def _classes(steps):
    """The source of each class that an example defines, by name."""
    statements = [(ast.parse(step.source).body[0], step.source) for step in steps]
    return {node.name: source for node, source in statements if isinstance(node, ast.ClassDef)}


def _describe(name, steps, owner_steps):
    """What the page needs to run an example."""
    code = "".join(step.source for step in steps).rstrip()
    # A method's example may use a class from the example of its own class.
    borrowed = _names(code)[0] - _classes(steps).keys()
    sources = [source for cls, source in _classes(owner_steps).items() if cls in borrowed]
    code = "\n".join([*sources, code])
    used, _ = _names(code)
    imports = "\n".join(line for module, line in IMPORTS.items() if module in used)
    return {
        "name": f"Example of {name}",
        "code": f"{imports}\n\n{code}".lstrip(),
        "outputs": [_output(step) for step in steps if step.want],
    }


def _raw(text):
    return nodes.raw("", text, format="html", page_only=True)


def mark(doctree):
    """Return whether the page has an example that can run."""
    found = False
    steps = {}
    for content in list(doctree.findall(addnodes.desc_content)):
        name = content.parent[0].get("fullname", "")
        for block in [node for node in content if isinstance(node, nodes.doctest_block)]:
            steps[name] = doctest.DocTestParser().get_examples(block.astext())
            lacking = " and ".join(_lacking("".join(step.source for step in steps[name])))
            if lacking:
                note = f"This example needs {lacking}, so it cannot run in the page."
                content.replace(block, [block, _raw(f'<p class="example-note">{note}</p>')])
                continue
            example = _describe(name, steps[name], steps.get(name.rpartition(".")[0], []))
            start = _raw(f'<div data-example="{html.escape(json.dumps(example))}">')
            content.replace(block, [start, block, _raw("</div>")])
            found = True
    return found
