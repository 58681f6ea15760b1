"""Building a tree, or one subtree, from a checkpoint's records."""

from collections import OrderedDict, namedtuple
from typing import Any

from .._arrays import buffers
from .._core.nodes import Node, NodeDef, node_class, preorder
from .._core.objects import set_attributes
from .._json import classes, values
from .._json.parse import wrap_load_errors
from .._names.places import Group
from .._text import name_of
from . import header
from .file import Tensor
from .records import Checkpoint, size_of


class Reader(values.Decoder):
    """Builds the trees that were saved. `LazyReader` changes what each record becomes."""

    def __init__(self, checkpoint: Checkpoint, device: Any = None) -> None:
        self.checkpoint, self.device = checkpoint, device
        self.number = 0  # the record in hand, for error messages
        self.nodes: dict[int, tuple[Node, NodeDef]] = {}
        self.loaded: dict[str, Any] = {}  # each tensor is read once, and its records share it
        self.objects: dict[Any, Any] = {}

    def build(self, found: int | Group) -> Any:
        """What stands at a place that `Checkpoint.find` gave."""
        starts = found if isinstance(found, Group) else {"": found}
        ranges = {name: self.checkpoint.subtree(start) for name, start in starts.items()}
        with wrap_load_errors(
            self.checkpoint.name, lambda: self.checkpoint.outline.path(self.number)
        ):
            for numbers in ranges.values():  # so that an unknown type is found before data is read
                for self.number in numbers:
                    self.prepare(self.checkpoint.records[self.number])
            built = {name: self._subtree(numbers) for name, numbers in ranges.items()}
        return built if isinstance(found, Group) else built[""]

    def _subtree(self, numbers: range) -> Any:
        records = self.checkpoint.records
        stack: list[list[Any]] = [[]]  # the children so far of each open record
        for step in preorder([size_of(records[number]) for number in numbers]):
            stack.append([])
            for closed in step.closed:
                self.number, children = numbers[closed], stack.pop()
                stack[-1].append(self.once(records[self.number], children))
        [[tree]] = stack
        return tree

    def once(self, record: dict[str, Any], children: list[Any]) -> Any:
        """A record's object, which is made only once however many records stand for it."""
        number = record.get("object")
        built = self.objects[number] if number in self.objects else self.make(record, children)
        if number is not None:
            self.objects[number] = built
        self.restore(built, record)
        return built

    def prepare(self, record: dict[str, Any]) -> None:
        """Find the class that a record names."""
        if "node" in record:
            nodedef = classes.find_node(record["node"])
            node = classes.read_node(nodedef, self.decode(record["context"]), record["size"])
            cls = node_class(node)
            if nodedef.type is namedtuple and [*cls._fields] != [k for _, k in record["keys"]]:
                raise ValueError(f"the fields of {name_of(cls)} are not the saved ones")
            self.nodes[self.number] = node, nodedef
        elif "leaf" in record:
            values.leaf_builder(record["leaf"])

    def make(self, record: dict[str, Any], children: list[Any]) -> Any:
        """A record's object, less its attributes."""
        if "node" in record:
            return classes.rebuild(*self.nodes.pop(self.number), children)
        if "leaf" in record:
            return values.leaf_builder(record["leaf"])(*children)
        if "array" in record:
            return self.make_array(record)
        if "bytes" not in record:
            return self.decode(record["value"])
        tensor = self.checkpoint.tensors[record["bytes"]]
        if ("bytes", tensor.name) not in self.objects:
            tensor.filler()(data := memoryview(bytearray(tensor.size)))
            self.objects["bytes", tensor.name] = bytes(data)
        return self.objects["bytes", tensor.name]

    def restore(self, built: Any, record: dict[str, Any]) -> None:
        """Give an object the attributes that were saved with it."""
        if "attributes" in record:
            set_attributes(built, self.decode(record["attributes"]))
        elif "metadata" in record and type(built) is OrderedDict:  # version 1 kept only this one
            set_attributes(built, {"_metadata": self.decode(record["metadata"])})

    def array(self, record: Any) -> Any:
        """The array in an attribute."""
        if "array" not in record:
            raise ValueError("it is damaged: an attribute's array has no tensor")
        return self.once(record, [])

    def make_array(self, record: dict[str, Any]) -> Any:
        """An array of the kind that was saved, on the one copy of its tensor."""
        tensor, traits, shape = self.checkpoint.array(record)
        already_returned = tensor.name in self.loaded
        if not already_returned:
            self.loaded[tensor.name] = read_array(tensor, traits, shape, self.device)
        array = buffers.as_saved(self.loaded[tensor.name], traits, already_returned)
        if self.checkpoint.files[0].metadata.get(header.VERSION_KEY) == "1":
            # That version does not say which tied arrays were one object, so like ones are.
            return self.objects.setdefault((tensor.name, traits), array)
        return array


def read_array(tensor: Tensor, traits: buffers.Traits, shape: tuple[int, ...], device: Any) -> Any:
    """A bare array."""
    return buffers.from_bytes(traits, shape, tensor.size, tensor.filler(), device)
