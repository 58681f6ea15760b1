"""No constructor, setter or second decorator changes a dataclass's fields."""

import dataclasses

import numpy as np
import pytest
from corpus import same

import pytree


@pytree.register_dataclass
@dataclasses.dataclass
class Image:
    pixels: object
    steps: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.pixels = self.pixels / 255
        self.steps.append("scaled")
        self.first = self.pixels[:1] if np.ndim(self.pixels) else None


@pytest.mark.parametrize("make", [float, lambda x: np.full(2, float(x))])
def test_the_constructor_changes_no_field(make):
    image = Image(make(255))
    for new in (pytree.tree_map(same, image), pytree.tree_update(image, {"steps.0": "scaled"})):
        assert new.pixels is image.pixels and np.all(image.pixels == 1)
        assert new.steps == image.steps == ["scaled"]


@pytree.register_dataclass
@dataclasses.dataclass
class Points:
    xyz: object
    scale: int = 1

    def __post_init__(self):
        if self.scale != 1:
            self.xyz *= self.scale
        self.xy = self.xyz[:2]


def test_the_constructor_makes_what_is_not_a_field():
    new = pytree.tree_update(Points(np.ones(3)), {"xyz": np.zeros(3)})
    new.xy += 1
    assert new.xyz.tolist() == [1, 1, 0]


def test_a_constructor_that_writes_into_an_array_is_refused_and_has_changed_nothing():
    points = Points(np.ones(3), 2)
    with pytest.raises(ValueError, match=r"At \[0\]: The constructor of Points writes"):
        pytree.tree_map(same, [points])
    assert points.xyz.tolist() == [2, 2, 2] and points.xyz.flags.writeable


def test_an_attribute_beside_a_field_that_has_only_its_default():
    @pytree.dataclass
    class Counted:
        w: int
        calls: int = dataclasses.field(init=False, default=0)

    obj = Counted(1)
    obj.note = "kept"
    assert pytree.tree_map(same, obj).note == "kept"


def test_a_slot_that_is_no_field():
    @pytree.dataclass(slots=True)
    class Slotted(type("Base", (), {"__slots__": ("mask", "note")})):
        w: object

    obj = Slotted(np.ones(1))
    obj.mask, obj.note = np.ones(1), "kept"
    new = pytree.tree_map(np.negative, obj)
    assert (new.w, new.mask, new.note) == (-1, -1, "kept")


def test_a_field_that_a_descriptor_stores():
    class Stored:
        def __get__(self, obj, _):
            return 0 if obj is None else obj._w

        def __set__(self, obj, value):
            obj._w = value

    @pytree.dataclass
    class Held:
        w: object = Stored()

    for w in (1, np.ones(1), [np.ones(1)]):
        assert len(pytree.tree_leaves(Held(w))) == 1
        assert np.all(np.array(pytree.tree_map(np.negative, Held(w)).w) == -1)


@pytest.mark.parametrize("first", [{}, {"slots": True}, {"frozen": True}, {"order": True}])
@pytest.mark.parametrize("second", [{"kw_only": True}, {"frozen": True}, {"slots": True}])
def test_a_dataclass_that_is_decorated_again(first, second):
    @pytree.dataclass(**second)
    @dataclasses.dataclass(**first)
    class Layer:
        w: int
        sizes: list = dataclasses.field(default_factory=list)
        act: str = pytree.field(static=True, default="relu")

    layer = Layer(w=1)
    assert pytree.tree_leaves(layer) == [1] and pytree.tree_map(same, layer) == layer
    assert (layer.sizes, layer.act) == ([], "relu")
    if "kw_only" in second:
        with pytest.raises(TypeError, match="positional"):
            Layer(1)
    if "frozen" in first | second:
        with pytest.raises(dataclasses.FrozenInstanceError):
            layer.w = 2
