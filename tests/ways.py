"""One class for each way to register. Each has tensors `a` and `b` and a static tuple `dims`."""

import collections
import dataclasses

import pytree


class Plain:
    def __init__(self, a, b, dims=(0,)):
        self.a, self.b, self.dims = a, b, dims

    def tree_flatten(self):
        return (self.a, self.b), self.dims

    @classmethod
    def tree_unflatten(cls, aux, children):
        return cls(*children, aux)


class ByFunctions(Plain):
    pass


pytree.register_pytree_node(
    ByFunctions, lambda x: ([x.a, x.b], x.dims), lambda values, dims: ByFunctions(*values, dims)
)


@pytree.register_pytree_node_class
class ByDecorator(Plain):
    def tree_flatten_with_keys(self):
        return [(pytree.GetAttrKey("a"), self.a), (pytree.GetAttrKey("b"), self.b)], self.dims


class ByBase(Plain, pytree.PyTreeNode):
    pass


@pytree.register_dataclass
@dataclasses.dataclass
class ByTorchRules:
    a: object
    b: object
    dims: tuple = dataclasses.field(default=(0,), metadata={"static": True})


@pytree.dataclass
class Mutable:
    a: object
    b: object
    dims: tuple = pytree.field(default=(0,), static=True)


@pytree.dataclass(frozen=True, slots=True)
class Frozen:
    a: object
    b: object
    dims: tuple = pytree.field(default=(0,), static=True)


@pytree.register_constant
@dataclasses.dataclass(frozen=True)
class Options:
    scale: int


@pytree.register_container
class Bag(collections.UserDict):
    a, b = property(lambda self: self["a"]), property(lambda self: self["b"])

    def __init__(self, a, b, dims=(0,)):
        super().__init__(a=a, b=b)
        self.dims = dims


CLASSES = [ByFunctions, ByDecorator, ByBase, ByTorchRules, Mutable, Frozen, Bag]
