"""The migration page's rows, and the values that its names stand for."""

import collections
import dataclasses
import re
import time
from collections.abc import Iterator, Mapping

import equinox as eqx
import flax.core
import flax.struct
import jax
import jax.flatten_util
import numpy as np
import optree
import optree.integrations.numpy
import torch.utils._pytree as torch_pytree
import tree as dm_tree
from helpers import ROOT

import pytree

PAGE = (ROOT / "docs/reference/migration.md").read_text(encoding="utf-8")
TABS = dict(re.findall(r"^````\{tab-item\} (\S+)\n(.*?)^````$", PAGE, re.MULTILINE | re.DOTALL))
LIBRARIES = {"torch": torch_pytree, "JAX": jax.tree_util, "optree": optree, "dm-tree": dm_tree}
Point = collections.namedtuple("Point", "x y")

# The lines that the page tells the reader to copy.
COPIED_CODE = re.search(r"^```python\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)[1]
SHARE = 'pytree.share_with("jax")'
COPIED = {"__name__": __name__}
exec(COPIED_CODE.replace(SHARE, "pass"), COPIED)  # collecting the tests must not share
like_jax = COPIED["like_jax"]


def rows(of_differences):
    """(tab, cells) for each row of the tables of differences, or of the others."""
    return [
        (tab, [cell.strip() for cell in line.split("|")[1:-1]])
        for tab, text in TABS.items()
        for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE)
        if table.startswith("| Difference") == of_differences
        for line in table.splitlines()[2:]
    ]


def code_in(cell):
    return [code.removeprefix("~") for code in re.findall(r"`(.+?)`", cell)]


def is_name(code):
    return re.fullmatch(r"[\w.]+", code)


def setup_in(cell):
    """The statements of a cell that reads "`this` after `one` and `two`"."""
    _, _, rest = cell.partition("` after ")
    return "\n".join(code_in(re.match(r"(`.+?`( and )?)*", rest)[0]))


NAMES = [(tab, code_in(left), right) for tab, (left, right) in rows(False)]
SAME = [(t, n, right) for t, left, right in NAMES if right.startswith("The same") for n in left]
ABSENT = [(t, n) for t, left, right in NAMES if right.startswith("Not offered") for n in left]
# A bare name after a call stands for the same call under that name.
CALLS = [
    (tab, re.sub(r"^[\w.]+", code, left[0]) if is_name(code) else code, right)
    for tab, left, right in NAMES
    if not right.startswith(("The same", "Not offered"))
    for code in left
]


def new_class(library=pytree, static=False):
    @dataclasses.dataclass(frozen=True)
    class C:
        x: object
        y: object = pytree.field(static=static, default=2)

        def tree_flatten(self):
            return (self.x,), self.y

        def tree_flatten_with_keys(self):
            return [(library.GetAttrKey("x"), self.x)], self.y

        @classmethod
        def tree_unflatten(cls, aux, children):
            return cls(*children, aux)

    return C


def dicts():
    """Keys in three orders. `u` has None where `t` has, and also where `t` has a number."""
    return {
        "t": {"w": [5, None, {"z": 1, "k": 2}], "none": None, "b": 3, "m": {"y": None, "x": 4}},
        "u": {
            "m": {"x": 40, "y": None},
            "b": None,
            "w": [50, None, {"k": 9, "z": 8}],
            "none": None,
        },
        "prefix": {"none": None, "w": 7, "m": {"y": None, "x": 6}, "b": 8},
    }


def other_containers():
    ordered, default = collections.OrderedDict, collections.defaultdict
    return {
        "t": {"z": (None, default(int, q=1, p=2)), "o": (ordered(a=3, b=4), []), "a": None},
        "u": {"a": None, "o": (ordered(a=None, b=9), []), "z": (None, default(int, p=7, q=8))},
        "prefix": {"o": 7, "z": (None, 8), "a": None},
    }


class Block(eqx.Module):
    weight: object
    bias: object
    name: str = eqx.field(static=True, default="block")


@flax.struct.dataclass
class State:
    params: object
    extra: object


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass
class Chain:
    """Its constructor tests for None, in a child and below one."""

    first: object
    rest: tuple

    def __post_init__(self):
        self.present = [part is not None for part in (self.first, *self.rest)]

    def tree_flatten(self):
        return (self.first, self.rest), None

    @classmethod
    def tree_unflatten(cls, _, children):
        return cls(*children)


def classes_of_jax():
    pytree.share_with("jax")
    frozen = flax.core.FrozenDict
    return {
        "t": {"s": State(Block({"z": 1, "a": 2}, None), frozen(k=5)), "c": Chain(None, (3, None))},
        "u": {
            "c": Chain(None, (None, None)),
            "s": State(Block({"a": 7, "z": 8}, None), frozen(k=6)),
        },
        "prefix": {"s": State(7, 9), "c": Chain(None, (8, None))},
    }


def scope(library, trees=dicts, static=False, like_jax=like_jax):
    """The names that a cell may use. Calls of `f`, `g` and `h` are kept in `calls`."""
    cls = new_class(library, static)
    calls = []

    def f(*arguments):
        calls.append(neutral(arguments))
        return len(calls)

    names = {
        **(COPIED if library is pytree else vars(library)),
        **{name: getattr(collections, name) for name in collections.__all__},
        **{module.__name__: module for module in (jax, optree, dm_tree, pytree, time)},
        **trees(),
        "like_jax": like_jax,
        "is_none": COPIED["is_none"],
        "np": np,
        "jnp": jax.numpy,
        "Point": Point,
        "C": cls,
        "calls": calls,
        "f": f,
        "g": f,
        "h": lambda a, b: (f(a), f(b)),
        "is_list": lambda x: isinstance(x, list),
        "stop": lambda path, x: len(path) == 2,
        "registry": jax.tree_util.default_registry,
        "flatten": cls.tree_flatten,
        "unflatten": cls.tree_unflatten,
        "with_keys": cls.tree_flatten_with_keys,
    }
    t = names["t"]
    names["nested"] = pytree.tree_map_only(int, lambda x: (x, -x), t)
    names["arrays"] = pytree.tree_map_only(int, array_of, t)
    names["vector"] = jax.numpy.arange(sum(x.size for x in jax.tree.leaves(names["arrays"]))) / 2
    if library is not dm_tree:
        convert = like_jax if library is pytree else lambda tree: tree
        names["spec"] = library.tree_structure(convert(t))
        names["top"] = library.tree_structure(convert(names["prefix"]))
        if library is optree:
            names["path"] = optree.tree_accessors(t)[-1]
        else:
            names["path"] = library.tree_leaves_with_path(convert(t))[-1][0]
    return names


def array_of(number):
    return np.full((number, 2), number, "float32" if number % 2 else "int32")


def neutral(value):
    """A result in terms that do not depend on the library."""
    if hasattr(value, "num_leaves"):
        return "spec", value.unflatten(range(value.num_leaves))
    if isinstance(value, optree.PyTreeEntry):
        return value.entry
    if type(value).__name__.endswith("Key"):
        return next(getattr(value, name) for name in ("key", "idx", "name") if hasattr(value, name))
    if isinstance(value, dataclasses.Field):
        marks = value.metadata
        return value.default, marks.get("static", not marks.get("pytree_node", True))
    if isinstance(value, (np.ndarray, jax.Array)):
        return "array", value.tolist()
    if isinstance(value, (Block, State, Chain)):
        return type(value), neutral(vars(value))
    if isinstance(value, Mapping):
        return {key: neutral(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, Iterator)):
        return (tuple if isinstance(value, tuple) else list)(neutral(item) for item in value)
    return value
