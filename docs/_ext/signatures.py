"""Signatures and source links from the package's text.

At run time `PyTree` is just `Any`, and a public class claims to be defined in `pytree` itself.
"""

import ast
import functools
import re
from pathlib import Path

import pytree


@functools.cache
def _definitions():
    """{name: (module, syntax node)} for each function, class, method and type alias."""
    found = {}
    root = Path(pytree.__file__).parent
    for file in root.glob("*/*.py"):
        module = f"pytree.{file.parent.name}.{file.stem}"
        for node in ast.parse(file.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation) == "TypeAlias":
                found[node.target.id] = module, node.value
            elif isinstance(node, ast.ClassDef):
                found[node.name] = module, node
                for member in node.body:
                    if isinstance(member, ast.FunctionDef):
                        found[f"{node.name}.{member.name}"] = module, member
            elif isinstance(node, ast.FunctionDef) and hasattr(pytree, node.name):
                found[node.name] = module, node
    return found


def _text(node):
    """Source text, with private aliases written out."""

    def expand(match):
        _, value = _definitions().get(match[0], (None, None))
        is_private_alias = isinstance(value, ast.expr) and match[0] not in pytree.__all__
        return ast.unparse(value) if is_private_alias else match[0]

    text = ast.unparse(node).replace("dataclasses.MISSING", "...").replace(" | OnAny", "")
    text = re.sub(r"\b[A-Z]\w+", expand, re.sub(r"\b[A-Z]\w+", expand, text))
    text = re.sub(r"\btype\b(?!:)", "~builtins.type", text)  # or it links to TreeSpec.type
    return re.sub(r"'([A-Z]\w+)'", r"\1", text).replace("_NO_INITIAL", "...")


def signature(app, what, name, *_):
    name = name.removeprefix("pytree.")
    if name in (
        "KeyEntry",
        "structseq",
        "Diff",
        "Difference",
        "Summary",
        "StoredArray",
    ):  # not called
        return "", None
    _, node = _definitions().get(f"{name}.__init__" if what == "class" else name, (None, None))
    if what not in ("function", "method", "class") or node is None:
        return None
    arguments = _text(node.args)
    if what != "function":
        arguments = re.sub(r"^(self|cls)(, )?", "", arguments)
    return f"({arguments})", None if what == "class" else _text(node.returns)


def source_module(app, _, name):
    # What is not a function or a class gets no link, and must not get a source page of its own.
    module, node = _definitions().get(name, (None, None))
    return module if isinstance(node, ast.stmt) else "pytree._core.spec"


def setup(app):
    app.connect("autodoc-process-signature", signature)
    app.connect("viewcode-follow-imported", source_module)
    return {"parallel_read_safe": True}
