"""Checks that each public name has a full entry in the reference, and a page that uses it."""

import inspect
import re

from sphinx.util import logging

import pytree
from reference.links import first_uses

logger = logging.getLogger(__name__)


def check_names(_, env):
    entries = env.domains["py"].objects
    for name in pytree.__all__:
        entry = entries.get(f"pytree.{name}")
        if entry is None:
            logger.warning("pytree.%s is public but has no entry in the reference.", name)
        elif entry.objtype in ("function", "class") and not first_uses(env, f"pytree.{name}"):
            logger.warning("pytree.%s is public but no executed page uses it.", name)


def _documented(name, value):
    """Each function, class, method and property under a public name."""
    if inspect.isfunction(value) or (inspect.isclass(value) and value.__module__ == "pytree"):
        yield name, value
    if inspect.isclass(value) and value.__module__ == "pytree" and value.__name__ == name:
        for member, item in vars(value).items():
            item = getattr(item, "fget", getattr(item, "__func__", item))
            if not member.startswith("_") and inspect.isfunction(item):
                yield f"{name}.{member}", item


def _parameters(value):
    """The names that a caller may pass to a function or a class."""
    if inspect.isclass(value):
        if "__init__" not in vars(value) or getattr(value, "_is_protocol", False):
            return []
        value = value.__init__
    names = list(inspect.signature(value).parameters)
    is_method = "." in value.__qualname__
    if is_method and names[:1] in (["self"], ["cls"]):
        del names[0]
    return [name for name in names if not name.startswith("_")]


def _gaps(value):
    """What a docstring lacks."""
    text = inspect.getdoc(value) or ""
    sections = dict(re.findall(r"^(\w[\w ]*):\n((?: .*\n?|\n)*)", text, re.MULTILINE))
    entries = sections.get("Args", "") + sections.get("Attributes", "")
    described = re.findall(r"^    \**(\w+):", entries, re.MULTILINE)
    wanted = ["Example", "See Also"]
    if inspect.isfunction(value) and inspect.signature(value).return_annotation is not None:
        wanted.append("Returns")
    gaps = [f"its parameter {name}" for name in _parameters(value) if name not in described]
    return gaps + [f"a section {section}" for section in wanted if section not in sections]


def check_docstrings(*_):
    for name in pytree.__all__:
        for label, value in _documented(name, getattr(pytree, name)):
            for gap in _gaps(value):
                logger.warning("The docstring of pytree.%s lacks %s.", label, gap)


def setup(app):
    app.connect("env-check-consistency", check_names)
    app.connect("env-check-consistency", check_docstrings)
    return {"parallel_read_safe": True}
