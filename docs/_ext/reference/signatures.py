"""Signatures and source links from the package's text.

At run time `PyTree` is just `Any`, and a public name claims to be defined in `pytree` itself.
"""

import ast
import functools
import inspect
import re
import sys
from pathlib import Path

from sphinx.pycode import ModuleAnalyzer

import pytree

PACKAGE = Path(pytree.__file__).parent
# Classes that users get as results or use as types, and never call.
NOT_CALLED = {"Diff", "Difference", "KeyEntry", "StoredArray", "Summary", "structseq"}


@functools.cache
def _syntax(file):
    return ast.parse(Path(file).read_text(encoding="utf-8"))


@functools.cache
def _private_aliases():
    """{name: text} for each type alias that has no entry to link to."""
    return {
        node.target.id: ast.unparse(node.value)
        for file in sorted(PACKAGE.rglob("*.py"))
        for node in _syntax(file).body
        if isinstance(node, ast.AnnAssign)
        and ast.unparse(node.annotation) == "TypeAlias"
        and node.target.id not in pytree.__all__
    }


def _file(name):
    """The file that defines a public function or class, or the class of a member."""
    public_name = name.partition(".")[0]
    value = inspect.unwrap(getattr(pytree, public_name, None))
    if getattr(value, "__name__", None) != public_name:
        return None  # an alias or a constant
    return Path(inspect.getsourcefile(value))


def _definition(name):
    """The syntax of a public function or method. After overloads, it is the last."""
    file = _file(name)
    if file is None:
        return None
    node = _syntax(file)
    for part in name.split("."):
        matches = [child for child in node.body if getattr(child, "name", None) == part]
        if not matches:
            return None
        node = matches[-1]
    return node


def _expand_aliases(text):
    def expand(match):
        alias = _private_aliases().get(match[0])
        return match[0] if alias is None else _expand_aliases(alias)

    return re.sub(r"\b_?[A-Z]\w+", expand, text)


def _text(node):
    """Source text, with private aliases written out and private defaults as `...`."""
    text = ast.unparse(node).replace(" | OnAny", "")
    text = re.sub(r"dataclasses\.MISSING|\b_[A-Z_]{3,}\b", "...", text)
    text = _expand_aliases(text)
    text = re.sub(r"\btype\b(?!:)", "~builtins.type", text)  # or it links to TreeSpec.type
    return re.sub(r"'([A-Z]\w+)'", r"\1", text)


def signature(app, what, name, *_):
    name = name.removeprefix("pytree.")
    if name in NOT_CALLED:
        return "", None
    if what not in ("function", "method", "class"):
        return None
    node = _definition(f"{name}.__init__" if what == "class" else name)
    if node is None:
        return None
    arguments = _text(node.args)
    if what != "function":
        arguments = re.sub(r"^(self|cls)(, )?", "", arguments)
    result = None if what == "class" else _text(node.returns)
    return f"({arguments})", result


def source_module(app, _, name):
    # Sphinx makes a source page of whatever module it is given, even with no link to it. So what
    # has no definition to show gets a module that has a page anyway.
    file = _file(name) or _file("TreeSpec")
    return ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)


def source_text(app, module):
    # Sphinx's cache by module name mixes up `pytree` and the module that defines a public class.
    analyzer = ModuleAnalyzer.for_file(sys.modules[module].__file__, module)
    analyzer.find_tags()
    return analyzer.code, analyzer.tags


def setup(app):
    app.connect("autodoc-process-signature", signature)
    app.connect("viewcode-follow-imported", source_module)
    app.connect("viewcode-find-source", source_text)
    return {"parallel_read_safe": True}
