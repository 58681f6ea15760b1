"""Trees of other libraries' classes, and a checker that shares no code with the package."""

import argparse
import collections
import dataclasses
import functools
import types
import weakref

import attrs
import numpy as np
import pydantic
import sortedcontainers
import torch
import transformers
from hypothesis import strategies as st

import pytree


def family():
    """New classes of each kind, so that one family can be registered and another not."""

    @dataclasses.dataclass(frozen=True)
    class Frozen:
        a: object
        b: object

    @attrs.define
    class Converted:
        a: object = attrs.field(converter=lambda x: [x])
        b: object = None

        @functools.cached_property
        def both(self):
            return self.a, self.b

    class Model(pydantic.BaseModel, extra="allow"):
        a: object
        unset: int = 3

    class Items(dict):
        pass

    class Bound(dict):
        def first(self):
            return next(iter(self.values()))

    class Rows(list):
        pass

    class Encoding(transformers.BatchEncoding):
        pass

    class Sorted(sortedcontainers.SortedDict):
        pass

    class Space(argparse.Namespace):
        pass

    class Simple(types.SimpleNamespace):
        pass

    def items(a, b):
        made = Items(a=a)
        made.mask, made.log, made._hash = b, [{"step": 1}], 12345
        return made

    def bound(a, b):
        made = Bound(a=a, b=b)
        made.run, made.me = made.first, weakref.ref(made)
        return made

    def rows(a, b):
        made = Rows([a, b])
        made.tags = {"train"}
        return made

    return {
        Frozen: Frozen,
        Converted: Converted,
        Model: lambda a, b: Model(a=a, more=b),
        Items: items,
        Bound: bound,
        Rows: rows,
        Encoding: lambda a, b: Encoding({"a": a, "b": b}),
        Sorted: lambda a, b: Sorted(b=b, a=a),
        Space: lambda a, b: Space(a=a, b=b, device=torch.device("cpu")),
        Simple: lambda a, b: Simple(a=a, b=b),
    }


REGISTERED, UNREGISTERED = family(), family()
for cls in REGISTERED:
    pytree.register_container(cls)


@pytree.dataclass
class Noted:
    a: object
    size: int = pytree.field(static=True, default=1)
    note = "the class's"


@pytree.register_dataclass
@dataclasses.dataclass
class Scaled:
    a: object
    b: object

    def __post_init__(self):
        if isinstance(self.a, (torch.Tensor, np.ndarray)):
            self.a = self.a / 2
        self.b = [self.b]
        self.kind = type(self).__name__


class Wrapping(collections.namedtuple("Wrapping", "a b")):
    def __new__(cls, a, b):
        made = super().__new__(cls, [a], b)
        made.history = ["made"]
        return made


def noted(a, b):
    made = Noted(a)
    made.note, made.b = {"own": [1]}, b
    return made


def state_dict(a, b):
    made = torch.nn.BatchNorm1d(1).state_dict()
    made.update(a=a, b=b)
    return made


def output(a, b):
    return transformers.modeling_outputs.BaseModelOutput(torch.ones(1), ([a], [b]))


OURS = [noted, Scaled, Wrapping, state_dict, output, lambda a, b: (a, {"b": b}, torch.Size([2]))]
arrays = st.builds(torch.ones, st.just(2)) | st.builds(np.ones, st.just(2))
leaves = arrays | st.sampled_from([None, 1, "text"])


def trees(makers, leaves=leaves):
    def containers(children):
        return st.builds(lambda make, a, b: make(a, b), st.sampled_from(makers), children, children)

    return st.recursive(leaves, containers, max_leaves=6)


def is_array(value):
    return isinstance(value, (torch.Tensor, np.ndarray))


def state(obj):
    """An object's items and attributes, by Python's own means. None if it has no parts."""
    if is_array(obj) or callable(obj) or isinstance(obj, (str, set)):
        return None
    found = {}
    if isinstance(obj, dict):
        found.update({("item", key): value for key, value in dict.items(obj)})
    elif isinstance(obj, (list, tuple)):
        found.update({("item", index): value for index, value in enumerate(obj)})
    found.update(getattr(obj, "__dict__", {}))
    for base in type(obj).__mro__:
        for name, slot in vars(base).items():
            if isinstance(slot, types.MemberDescriptorType) and "__slots__" in vars(base):
                try:  # noqa: SIM105
                    found[name] = slot.__get__(obj)
                except AttributeError:
                    pass
    return found if found or isinstance(obj, (dict, list, tuple)) else None


def all_arrays(obj):
    if is_array(obj):
        return [obj]
    return [array for part in (state(obj) or {}).values() for array in all_arrays(part)]


def assert_copy(copy, original, check_arrays, may_share=lambda obj: False, copies=None):
    """The two have the same classes and parts, and share nothing that can change."""
    copies = {} if copies is None else copies
    assert type(copy) is type(original)
    if is_array(original):
        return check_arrays(copy, original)
    if copy is original and may_share(original):
        return None
    ours, theirs = state(copy), state(original)
    if isinstance(original, types.MethodType):
        assert copy.__func__ is original.__func__
        assert copy.__self__ is copies[id(original.__self__)]
    elif isinstance(original, weakref.ref):
        assert copy() is copies[id(original())]
    elif theirs is None:
        assert copy == original and not (copy is original and isinstance(copy, set))
    else:
        assert copy is not original or isinstance(original, tuple)
        assert ours.keys() == theirs.keys()
        copies[id(original)] = copy
        for name in sorted(theirs, key=lambda name: callable(theirs[name])):
            assert_copy(ours[name], theirs[name], check_arrays, may_share, copies)
