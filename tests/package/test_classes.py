"""The ways to register a class."""

import collections
import dataclasses
import enum

import numpy
import pytest
from corpus import Color, Layer, Pair

import pytree
from pytree._core import registry


def round_trip(tree):
    spec = pytree.treespec_loads(pytree.treespec_dumps(pytree.tree_structure(tree)))
    return spec.unflatten(pytree.tree_leaves(tree))


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"slots": True, "frozen": True}])
def test_a_dataclass_is_rebuilt_without_its_constructor(options):
    @pytree.dataclass(**options)
    class Base:
        value: float
        twice: float = pytree.field(init=False)
        name: str = pytree.field(static=True, default="n", metadata={"unit": "m"})

        def __post_init__(self):
            object.__setattr__(self, "value", self.value / 2)
            object.__setattr__(self, "twice", self.value * 2)

    @pytree.dataclass(**options)
    class Child(Base):
        extra: object = None

    tree = Child(8)
    assert pytree.tree_leaves(tree) == [4, 8, None]
    assert pytree.tree_map(lambda x: x, tree) == round_trip(tree) == tree
    assert dataclasses.fields(Child)[2].metadata == {"unit": "m", "static": True}


def test_register_dataclass_follows_torch_and_jax():
    @dataclasses.dataclass(kw_only=True)
    class Sample:
        x: int
        mask: object = None
        unit: str = dataclasses.field(default="m", metadata={"static": True})
        cache: int = 0
        built: int = dataclasses.field(init=False)

        def __post_init__(self):
            self.built = self.x

    assert pytree.register_dataclass(Sample, drop_field_names=["cache"]) is Sample
    assert pytree.tree_map(abs, Sample(x=-1, unit="s", cache=5)) == Sample(x=1, unit="s")
    assert pytree.tree_map(abs, Sample(x=-1, mask=-2)) == Sample(x=1, mask=2)
    with pytest.warns(UserWarning, match="already registered"):
        pytree.register_dataclass(Sample)
    assert pytree.tree_leaves(Sample(x=1)) == [1, 0]
    for options in ({"field_names": ["x"]}, {"drop_field_names": ["typo"]}):
        with pytest.raises(ValueError, match="share out the fields of Sample"):
            pytree.register_dataclass(Sample, **options)


@pytest.mark.parametrize(
    ("value", "fix"),
    [([1], "Use a tuple"), ((1, [2]), "Use a tuple"), (numpy.ones(2), "Remove static=True")],
)
@pytest.mark.parametrize("function", [pytree.tree_leaves, pytree.tree_structure])
def test_a_bad_static_value_shows_the_fix(value, fix, function):
    with pytest.raises(TypeError, match=rf"At \[1\]: The static field Layer.act .*{fix}"):
        function([Layer(1), Layer(1, act=value)])


def test_each_instance_keeps_its_own_static_values():
    tree = [Layer(1, act=act) for act in (1, True, 1.0, 1, Color.RED, Color.RED, "a")]
    assert repr(pytree.tree_map(lambda x: x, tree)) == repr(tree)


def test_a_missing_method_shows_the_fix():
    with pytest.raises(TypeError, match=r"(?s)Empty has no tree_flatten.*def tree_flatten"):
        pytree.register_pytree_node_class(type("Empty", (), {}))
    with pytest.raises(TypeError, match="Half has no tree_unflatten"):
        type("Half", (pytree.PyTreeNode,), {"tree_flatten": Pair.tree_flatten})

    class Abstract(pytree.PyTreeNode):
        pass

    with pytest.raises(TypeError, match=r"At \[0\]: Abstract has no tree_flatten"):
        pytree.tree_leaves([Abstract()])


def test_the_decorator_with_options_and_only_a_keys_method():
    @pytree.register_pytree_node_class(serialized_type_name="tests.Keyed")
    class Keyed(collections.namedtuple("Keyed", "value unit")):
        def tree_flatten_with_keys(self):
            return [("value", self.value)], self.unit

        @classmethod
        def tree_unflatten(cls, aux, children):
            return cls(*children, aux)

    tree = Keyed(1, "m")
    assert pytree.tree_to_dict(tree) == {"value": 1}
    assert pytree.key_get(tree, ("value",)) == 1
    assert round_trip(tree) == tree
    assert "tests.Keyed" in pytree.treespec_dumps(pytree.tree_structure(tree))


@pytest.mark.parametrize("decorate", [dataclasses.dataclass, pytree.dataclass])
def test_a_node_subclass_that_slots_make_twice(decorate):
    @decorate(slots=True)
    class Twice(pytree.PyTreeNode, serialized_type_name="tests.Twice"):
        x: int

        def tree_flatten(self):
            return [self.x], None

        @classmethod
        def tree_unflatten(cls, aux, children):
            return cls(*children)

    assert type(Twice) is type and round_trip(Twice(1)) == Twice(1)
    assert "tests.Twice" in pytree.treespec_dumps(pytree.tree_structure(Twice(1)))


def test_running_a_cell_again():
    def cell():
        @pytree.dataclass
        class State:
            x: int

        return State

    old, new = cell(), cell()
    assert pytree.tree_leaves([old(1), new(2)]) == [1, 2]
    assert type(round_trip(old(1))) is new
    pytree.unregister_pytree_node(new)
    assert type(round_trip(old(1))) is old


def test_unregistering():
    cls = type("Brief", (Pair,), {})
    spec = pytree.tree_structure(cls(1, 2))
    with pytest.raises(ValueError, match="already registered"):
        pytree.register_pytree_node(cls, print, print)
    pytree.unregister_pytree_node(cls)
    assert not pytree.is_registered(cls) and pytree.tree_is_leaf(cls(1, 2))
    with pytest.raises(KeyError, match="not a registered node"):
        spec.unflatten([1, 2])
    for other in (cls, dict):
        with pytest.raises(ValueError, match="not registered through pytree"):
            pytree.unregister_pytree_node(other)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (ValueError, {"to_dumpable_context": str}),
        (ValueError, {"serialized_type_name": "builtins.list"}),
        (TypeError, {"serialized_type_name": 1}),
        (TypeError, {"pretty_fn": "text"}),
    ],
)
def test_a_refused_registration_leaves_nothing(kind, options):
    cls = type("Refused", (), {})
    with pytest.raises(kind):
        pytree.register_pytree_node(cls, print, print, **options)
    assert not pytree.is_registered(cls)


def test_a_registration_that_a_shared_registry_refuses_is_undone(monkeypatch):
    calls = []
    refuse = [
        lambda cls, nodedef: calls.append(bool(nodedef)),
        lambda _, nodedef: nodedef and 1 / 0,
    ]
    monkeypatch.setattr(registry, "LISTENERS", refuse)
    cls = type("Refused", (), {})
    with pytest.raises(ZeroDivisionError):
        pytree.register_pytree_node(cls, print, print)
    assert not pytree.is_registered(cls) and calls == [True, False]


def test_constants():
    @pytree.register_constant
    class Mode(enum.Enum):
        TRAIN = 1

    assert pytree.is_constant_class(Mode) and pytree.tree_leaves([Mode.TRAIN]) == []
    assert round_trip([Mode.TRAIN]) == [Mode.TRAIN]
    with pytest.raises(TypeError, match="lacks __eq__"):
        pytree.register_constant(type("Plain", (), {}))
    with pytest.raises(TypeError, match="lacks __hash__"):
        pytree.register_constant(dataclasses.make_dataclass("Mutable", []))


def test_register_leaf_refuses_containers_and_half_a_pair():
    with pytest.raises(ValueError, match="is a container"):
        pytree.register_leaf(Layer)
    with pytest.raises(ValueError, match="both to_tree and from_tree"):
        pytree.register_leaf(range, to_tree=list)


def test_an_unknown_framework():
    with pytest.raises(ValueError, match=r'share_with\("jax"\)'):
        pytree.share_with("tensorflow")


def test_a_field_name_given_twice():
    with pytest.raises(ValueError, match="once"):
        pytree.register_dataclass(type("Plain", (), {}), field_names=["a", "a"])
