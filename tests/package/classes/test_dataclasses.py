"""pytree.dataclass and register_dataclass."""

import dataclasses

import numpy
import pytest
from corpus import Color, Layer, round_trip

import pytree


@pytest.mark.parametrize("mask", [None, 2])
@pytest.mark.parametrize("tags", ["plain", frozenset("ab")])
@pytest.mark.parametrize(
    "walk", [pytree.tree_leaves, pytree.tree_flatten, pytree.tree_flatten_with_path]
)
def test_each_field_is_read_once(mask, tags, walk):
    reads = []

    @pytree.register_dataclass
    @dataclasses.dataclass
    class Watched:
        x: object
        mask: object
        tags: object = pytree.field(static=True)

        def __getattribute__(self, name):
            reads.append(name)
            return super().__getattribute__(name)

    walk([Watched(1, mask, tags), Watched(1, mask, tags)])
    assert [name for name in reads if name != "__class__"] == ["x", "mask", "tags"] * 2


def test_instances_with_different_fields_of_none():
    class Keywords:
        def __init__(self, **fields):
            vars(self).update(fields)

    pytree.register_dataclass(Keywords, field_names=["a", "b", "c"])
    rows = [(None, 2, 3), (1, None, 3), (1, None, 3), (1, 2, 3), (None, None, None)]
    tree = [Keywords(a=a, b=b, c=c) for a, b, c in rows]
    paths = pytree.tree_map_with_path(lambda path, _: pytree.keystr(path), tree)
    assert [list(vars(obj).items()) for obj in (paths[0], *paths[2:])] == [
        [("a", None), ("b", "[0].b"), ("c", "[0].c")],
        [("a", "[2].a"), ("b", None), ("c", "[2].c")],
        [("a", "[3].a"), ("b", "[3].b"), ("c", "[3].c")],
        [("a", None), ("b", None), ("c", None)],
    ]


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


def test_a_field_name_given_twice():
    with pytest.raises(ValueError, match="once"):
        pytree.register_dataclass(type("Plain", (), {}), field_names=["a", "a"])
