"""The role `{limit}`, which quotes a limit from the constant that enforces it.

It takes a constant's name, as in {limit}`MAX_DEPTH`, or one of the names below. The constant is
looked for in the whole package, so it may move.
"""

import functools
import importlib
import pkgutil

from docutils import nodes
from sphinx.util import logging
from sphinx.util.docutils import SphinxRole

import pytree

logger = logging.getLogger(__name__)

CONSTANTS = {
    "depth": "MAX_DEPTH",
    "dumped depth": "MAX_DUMPED_DEPTH",
    "JSON depth": "MAX_NESTING",
    "value depth": "MAX_VALUE_DEPTH",
    "header MB": "MAX_HEADER",
    "rows": "MAX_ROWS",
    "boxes": "_MAX_BOXES",
    "children": "_MAX_CHILDREN",
}


@functools.cache
def _modules():
    found = pkgutil.walk_packages(pytree.__path__, "pytree.")
    return [importlib.import_module(module.name) for module in found]


def _constant(name):
    """The value of a constant, in whichever module has it."""
    values = [vars(module)[name] for module in _modules() if name in vars(module)]
    if not values or any(value != values[0] for value in values):
        raise LookupError(f"The package has no single constant {name}.")
    return values[0]


def _text(name):
    if version := _constant("OLDEST").get(name):
        return ".".join(map(str, version))
    number = _constant(CONSTANTS.get(name, name))
    if name.endswith(" MB"):
        number //= 10**6
    return f"{number:,}"


class Limit(SphinxRole):
    def run(self):
        try:
            return [nodes.Text(_text(self.text))], []
        except LookupError as error:
            logger.warning("%s", error, location=self.get_location())
            return [], []


def setup(app):
    app.add_role("limit", Limit())
    return {"parallel_read_safe": True}
