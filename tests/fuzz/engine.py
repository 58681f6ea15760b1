"""The C entry points, on odd trees, damaged nodes and meddling callbacks. None may crash."""

import collections
import contextlib
import dataclasses
import gc

from corpus import Batch, Box, Color, Config, Layer, Pair, Point, Polar

import pytree
from pytree._core import registry
from pytree._core.engine import native, python

NAMES = [f"name{i}" for i in range(70)]


def _nothing(*_):
    return False


class Hooks:
    """What the classes below call whenever the engine runs their code."""

    meddle = _nothing


class Key:
    def __hash__(self):
        return int(Hooks.meddle())

    def __eq__(self, other):
        return not Hooks.meddle() and type(other) is Key


class Doomed:
    def __del__(self):
        with contextlib.suppress(ZeroDivisionError):
            Hooks.meddle()


@pytree.register_dataclass
@dataclasses.dataclass
class Watched:
    x: object
    y: object
    tag: object = pytree.field(static=True, default=frozenset())

    def __post_init__(self):
        Hooks.meddle()

    def __getattribute__(self, name):
        return None if Hooks.meddle() else super().__getattribute__(name)


class Fickle(Pair):
    def tree_flatten(self):
        return iter([Doomed(), self.a]) if Hooks.meddle() else [self.a, self.b], self.aux

    def tree_flatten_with_keys(self):
        keys = ["a"] if Hooks.meddle() else [pytree.MappingKey("a"), pytree.SequenceKey(1)]
        return [(key, None) for key in keys], self.aux


def reordered(items):
    found = collections.OrderedDict(zip([Key(), *NAMES], items, strict=False))
    if found:
        found.move_to_end(next(iter(found)))
    return found


PAIRS = (Point, Polar, Batch, Layer, Pair, Watched, Fickle)
MAKERS = [
    reordered,
    lambda items: {Key(): items},
    lambda items: dict(zip(NAMES, [*items, *[0] * len(items) ** 3], strict=False)),
    lambda items: [*items, *[0] * 40],
    lambda items: Layer(items, act=[(1, "a"), Key(), Color.RED][len(items) % 3]),
    list,
    tuple,
    collections.deque,
    lambda items: dict(zip("abcdef", items, strict=False)),
    lambda items: collections.OrderedDict(enumerate(items)),
    lambda items: collections.defaultdict(list, enumerate(items)),
    lambda items: Box(items, len(items)),
    lambda items: Config(len(items)),
    lambda items: tuple.__new__(Point, items),  # of any length, whatever its fields say
    *[lambda xs, cls=cls: cls(*[*xs, None, 1][:2]) for cls in PAIRS],
]
ODD = [None, -1, 0, 2, 2**62, "a", (), ("a", "b"), ((), ()), [], list, dict, Point, Layer, Batch]
ODD += [
    (("x",), ("mask",)),
    collections.namedtuple,
    collections.defaultdict,
    collections.deque,
    Watched,
]


def tree(choose, made, depth=0):
    if depth > 6 or choose.ConsumeIntInRange(0, 2) == 0:
        return choose.PickValueInList([None, 1, "s", object(), Doomed()])
    items = [tree(choose, made, depth + 1) for _ in range(choose.ConsumeIntInRange(0, 4))]
    made.append(choose.PickValueInList(MAKERS)(items))
    return made[-1]


def damaged(choose, nodes):
    nodes = list(nodes)
    for _ in range(choose.ConsumeIntInRange(0, 2)):
        index = choose.ConsumeIntInRange(0, len(nodes) - 1)
        node = list(nodes[index] or (list, 0, None))
        node[choose.ConsumeIntInRange(0, 2)] = choose.PickValueInList(ODD)
        nodes[index] = choose.PickValueInList([tuple(node), None, nodes[0]])
    return tuple(nodes)


def outcome(call, engine):
    try:
        result = call(engine)
    except Exception as error:
        assert not isinstance(error, SystemError), "the C code broke a rule of Python's API"
        return type(error)
    return python.flatten(result, None, True, pytree.TreeSpec)


def engine(choose):
    made = []
    left, right = tree(choose, made), tree(choose, made)
    pairs, spec = native.flatten(left, None, True, pytree.TreeSpec)
    assert (pairs, spec) == python.flatten(left, None, True, pytree.TreeSpec)
    nodes, other = spec._nodes, pytree.tree_structure(right)._nodes
    assert native.equal(nodes, other, len(pairs)) == (nodes == other)
    for call in (
        lambda e: e.map(lambda _, x, y: y, left, (left,), None, True, True),
        lambda e: e.flatten_up_to(nodes, right, -1),
    ):
        assert outcome(call, native) == outcome(call, python)

    def meddle(*_):
        victim = choose.PickValueInList([[], *made])
        way = choose.ConsumeIntInRange(0, 12)
        if way == 1 and hasattr(victim, "clear"):
            victim.clear()
        elif way == 2 and hasattr(victim, "append"):
            victim.append(victim)
        elif way == 3 and isinstance(victim, dict):
            victim[len(victim)] = right
        elif way == 4:
            gc.collect(0)
        elif way == 5:
            raise ZeroDivisionError
        elif way == 7 and (nodedef := registry.NODES.get(Fickle)):
            registry.register(Fickle, nodedef._replace(), replace=True)
        elif way == 8:
            native.flatten(dict.fromkeys(NAMES[: len(made)]), None, True, pytree.TreeSpec)
        return way == 6

    Hooks.meddle = meddle
    for call in (
        lambda: native.unflatten(damaged(choose, nodes), pairs, len(pairs)),
        lambda: native.flatten_up_to(damaged(choose, nodes), left, -1),
        lambda: native.flatten_up_to(nodes, right, -1),
        lambda: native.equal(damaged(choose, nodes), other, 0),
        lambda: native.map(meddle, left, (left,), meddle, choose.ConsumeBool(), True),
        lambda: native.map(id, left, (), None, False, choose.ConsumeBool()),
        lambda: native.flatten(right, meddle, True, pytree.TreeSpec),
        lambda: native.leaves(left, meddle),
    ):
        try:
            call()
        except Exception as error:
            assert not isinstance(error, SystemError), "the C code broke a rule of Python's API"
    Hooks.meddle = _nothing
