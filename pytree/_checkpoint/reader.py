"""Building the objects that a checkpoint's records stand for."""

from collections import namedtuple
from collections.abc import Hashable
from contextlib import AbstractContextManager
from typing import Any

from .._arrays import buffers
from .._arrays.backends import BACKENDS, Target
from .._core.instances import set_attributes
from .._json import classes, values
from .._json.parse import wrap_load_errors
from .._json.rebuilding import rebuild
from .._text import name_of
from .records import Checkpoint, Record, attribute_data


class Reader(values.Decoder):
    """Builds the trees that were saved. `LazyReader` changes what each record becomes."""

    def __init__(self, checkpoint: Checkpoint, device: Any = None) -> None:
        self.checkpoint = checkpoint
        self.device = device
        self.number = 0  # the record in hand, for error messages
        self.targets: dict[int, Target] = {}  # from a template, by the id of an array's record
        self.tensors: dict[Hashable, Any] = {}  # each is read once, and its records share it
        self.objects: dict[Hashable, Any] = {}  # those that stand in several places

    def naming_errors(self) -> AbstractContextManager[None]:
        """A block whose errors name the file, and the place of the record in hand."""
        return wrap_load_errors(self.checkpoint.name, lambda: self.checkpoint.path(self.number))

    def load(self, start: int) -> Any:
        """`build`, which finds an unknown class before it reads any data."""
        with self.naming_errors():
            names = set()
            for number in self.checkpoint.subtree(start):
                self.number, record = number, self.checkpoint.records[number]
                if "node" in record and record["node"] not in names:
                    names.add(record["node"])
                    classes.find_node(record["node"])
            return self.build(start)

    def build(self, start: int) -> Any:
        """The object of a record, with all that is under it."""
        built: dict[int, Any] = {}
        for number in self.checkpoint.subtree(start):
            self.number = number
            record = self.checkpoint.records[number]
            children = [built.pop(child) for child in self.checkpoint.children[number]]
            if "object" in record and "array" not in record:
                if record["object"] not in self.objects:
                    self.objects[record["object"]] = self.make(record, children)
                built[number] = self.objects[record["object"]]
            else:
                built[number] = self.make(record, children)
        return built[start]

    def make(self, record: Record, children: list[Any]) -> Any:
        """A record's object, given those of its children."""
        if "array" in record:
            return self.array(record)
        if "node" in record:
            nodedef = classes.find_node(record["node"])
            context = classes.read_context(nodedef, self.decode(record["context"]), len(children))
            if nodedef.type is namedtuple and [*context._fields] != [k for _, k in record["keys"]]:
                raise ValueError(f"the fields of {name_of(context)} are not the saved ones")
            has_attributes = "attributes" in record or "metadata" in record
            attributes = self.decode(attribute_data(record)) if has_attributes else {}
            return rebuild(nodedef, children, context, attributes)
        if "leaf" in record:
            return values.leaf_builder(record["leaf"])(*children)
        if "bytes" not in record:
            return self.decode(record["value"])
        if record["bytes"] not in self.tensors:
            entry = self.checkpoint.tensors[record["bytes"]]
            entry.read_into(memoryview(data := bytearray(entry.size)))
            self.tensors[record["bytes"]] = bytes(data)
        return self.tensors[record["bytes"]]

    def array(self, record: Any, target: Target | None = None) -> Any:
        """An array, on the one copy of its tensor for its library and device."""
        stored = self.checkpoint.array(record)
        target = target or self.targets.get(id(record)) or Target(stored._traits, self.device)
        # Version 1 does not say which tied arrays were one object, so those of one kind are.
        number = record["array"] if self.checkpoint.version == "1" else record.get("object")
        array = None if number is None else self.objects.get((number, target))
        if array is None:
            traits = target.traits._replace(parameter=False, requires_grad=False)
            key = record["array"], traits, target.device, target.placements
            already_returned = key in self.tensors
            if not already_returned:
                self.tensors[key] = buffers.read_array(stored, target)
            array = BACKENDS[traits.library].wrap(self.tensors[key], target, already_returned)
            self.objects[number, target] = array
        if "attributes" in record:
            set_attributes(array, self.decode(record["attributes"]))
        return array
