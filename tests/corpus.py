"""The one corpus of trees, and the classes in it. It needs no framework."""

import collections
import dataclasses
import enum

from hypothesis import strategies as st

import pytree

Point = collections.namedtuple("Point", "x y")


class Polar(Point):
    """A namedtuple with a constructor of its own."""

    def __new__(cls, x, y=0):
        return super().__new__(cls, x, y)


class Color(enum.Enum):
    RED = 1
    BLUE = 2


class Box:
    """Registered by functions, with keys."""

    def __init__(self, items, tag):
        self.items, self.tag = list(items), tag

    def __eq__(self, other):
        return type(self) is type(other) and vars(self) == vars(other)

    def __getitem__(self, index):
        return self.items[index]


def register_box(library):
    library.register_pytree_node(
        Box,
        lambda box: (box.items, box.tag),
        Box,
        serialized_type_name="corpus.Box",
        flatten_with_keys_fn=lambda box: (
            [(library.SequenceKey(i), item) for i, item in enumerate(box.items)],
            box.tag,
        ),
    )


@dataclasses.dataclass
class Batch:
    """Registered by torch's rules."""

    x: object
    mask: object = None


@pytree.dataclass(frozen=True)
class Layer:
    w: object
    b: object = None
    act: object = pytree.field(static=True, default="relu")


@pytree.register_constant
@dataclasses.dataclass(frozen=True)
class Config:
    width: int


class Pair(pytree.PyTreeNode):
    """Registered by methods, without keys."""

    def __init__(self, a, b, aux=None):
        self.a, self.b, self.aux = a, b, aux

    def __eq__(self, other):
        return type(self) is type(other) and vars(self) == vars(other)

    def tree_flatten(self):
        return (self.a, self.b), self.aux

    @classmethod
    def tree_unflatten(cls, aux, children):
        return cls(*children, aux)


@pytree.register_container
class Items(dict):
    """Registered in one line."""


register_box(pytree)
pytree.register_dataclass(Batch)

leaves = st.integers(-3, 3) | st.sampled_from([None, "s", 1.5, b"b", True, Color.RED])
names = st.sampled_from(["a", "b", "c", "w", "é"])
keys = names | st.integers(0, 3) | st.sampled_from([None, 2.5, Color.BLUE])


def standard(children, keys=keys):
    """The containers that torch has too."""
    lists = st.lists(children, max_size=4)
    dicts = st.dictionaries(keys, children, max_size=4)
    return st.one_of(
        lists,
        lists.map(tuple),
        dicts,
        dicts.map(collections.OrderedDict),
        st.builds(collections.defaultdict, st.sampled_from([list, int]), dicts),
        st.builds(collections.deque, lists, st.sampled_from([None, 7])),
        st.builds(Point, children, children),
        st.builds(Polar, children, children),
    )


def custom(children):
    return st.one_of(
        st.builds(Box, st.lists(children, max_size=3), st.sampled_from([None, "t", ("u", 1)])),
        st.builds(Batch, children, children),
        st.builds(Layer, children, children, st.sampled_from(["relu", (1, 2), Color.RED])),
        st.builds(Pair, children, children, st.sampled_from([None, 3])),
        st.dictionaries(keys, children, max_size=3).map(Items),
        st.builds(Config, st.integers(0, 1)),
    )


trees = st.recursive(leaves, lambda c: standard(c) | custom(c), max_leaves=12)


def kinds(tree):
    """What == does not check: the class and context of each container, and each leaf's class."""
    found, spec = pytree.tree_flatten(tree)
    return spec, [type(leaf) for leaf in found]


def assert_same(left, right):
    assert left == right
    assert kinds(left) == kinds(right)


def numbered(tree):
    """No leaf is None, which would change the structure of a Batch."""
    spec = pytree.tree_structure(tree)
    return spec.unflatten(range(spec.num_leaves))


def same(x):
    return x


def round_trip(tree):
    spec = pytree.treespec_loads(pytree.treespec_dumps(pytree.tree_structure(tree)))
    return spec.unflatten(pytree.tree_leaves(tree))


# Text that HTML and Mermaid would take for markup.
HOSTILE = '<b>"x"]-->y`#9;\n$$%%{init}'
