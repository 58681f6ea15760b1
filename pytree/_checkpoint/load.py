"""Building a tree from a checkpoint's records, with or without a template."""

from collections import namedtuple
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from .._arrays import buffers
from .._arrays.backends import Target, backend_named
from .._core.nodes import Node, NodeDef, node_class
from .._core.objects import set_attributes
from .._json import classes, values
from .._json.parse import wrap_load_errors
from .._json.rebuilding import rebuild
from .._names.places import Group
from .._text import name_of
from .records import Checkpoint, Record, attribute_data


class Step(NamedTuple):
    """One object to build. A plan is a list of these in pre-order, and a template alters some."""

    number: int | None  # its record, if it has one
    size: int
    make: Callable[[list[Any]], Any] | None = None  # from its children, in place of the record
    variant: Hashable = None  # two places share a saved object only if all their variants agree


class Reader(values.Decoder):
    """Builds the trees that were saved. `LazyReader` changes what each record becomes."""

    def __init__(self, checkpoint: Checkpoint, device: Any = None) -> None:
        self.checkpoint = checkpoint
        self.device = device
        self.number = 0  # the record in hand, for error messages
        self.nodes: dict[int, tuple[Node, NodeDef]] = {}
        self.targets: dict[int, Target] = {}  # from a template, by the id of an array's record
        self.tensors: dict[Hashable, Any] = {}  # each is read once, and its records share it
        self.objects: dict[Hashable, Any] = {}  # those that stand in several places

    def build(self, found: int | Group) -> Any:
        """What stands at a place that `Checkpoint.find` gave."""
        return self.run(self.plan(found))

    def plan(self, found: int | Group) -> list[Step]:
        """The steps that build what stands at a place, as it was saved."""
        if not isinstance(found, Group):
            sizes = self.checkpoint.sizes
            return [Step(number, sizes[number]) for number in self.checkpoint.subtree(found)]
        plan = [Step(None, len(found), lambda parts: dict(zip(found, parts, strict=True)))]
        for start in found.values():
            plan += self.plan(start)
        return plan

    def run(self, plan: Sequence[Step]) -> Any:
        """The tree that a plan describes."""
        checkpoint = self.checkpoint
        with wrap_load_errors(checkpoint.name, lambda: checkpoint.outline.path(self.number)):
            for step in plan:  # so that an unknown class is found before data is read
                if step.number is not None and step.make is None:
                    self.number = step.number
                    self.prepare(checkpoint.records[step.number])
            unfinished: list[tuple[int, list[Any]]] = []  # steps, with their children so far
            places = [0]  # for errors: the record of each of those steps, or else the one above it
            for index, step in enumerate(plan):
                self.number = places[-1] if step.number is None else step.number
                if step.size:
                    unfinished.append((index, []))
                    places.append(self.number)
                    continue
                built = self._finish(plan, index, index, [])
                while unfinished:
                    start, children = unfinished[-1]
                    children.append(built)
                    if len(children) < plan[start].size:
                        break
                    unfinished.pop()
                    self.number = places.pop()
                    built = self._finish(plan, start, index, children)
        return built

    def _finish(self, plan: Sequence[Step], start: int, last: int, children: list[Any]) -> Any:
        """The object of a step, which is made only once however many records stand for it."""
        number, _, make, _ = plan[start]
        record = {} if number is None else self.checkpoint.records[number]
        identity = None
        if "object" in record and "array" not in record:
            identity = record["object"], *[step.variant for step in plan[start : last + 1]]
            if identity in self.objects:
                return self.objects[identity]
        built = self.make(record, children) if make is None else make(children)
        if identity is not None:
            self.objects[identity] = built
        return built

    def prepare(self, record: Record) -> None:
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

    def make(self, record: Record, children: list[Any]) -> Any:
        """A record's object."""
        if "array" in record:
            return self.array(record)
        if "node" in record:
            (_, _, context), nodedef = self.nodes[self.number]
            has_attributes = "attributes" in record or "metadata" in record
            attributes = self.decode(attribute_data(record)) if has_attributes else None
            return rebuild(nodedef, children, context, attributes)
        if "leaf" in record:
            return values.leaf_builder(record["leaf"])(*children)
        if "bytes" in record:
            return self._bytes(record["bytes"])
        return self.decode(record["value"])

    def _bytes(self, name: str) -> Any:
        if name not in self.tensors:
            entry = self.checkpoint.tensors[name]
            data = bytearray(entry.size)
            entry.read_into(memoryview(data))
            self.tensors[name] = bytes(data)
        return self.tensors[name]

    def array(self, record: Any) -> Any:
        """An array, as it was saved unless `targets` says otherwise."""
        return self.array_as(record, self.targets.get(id(record)))

    def array_as(self, record: Record, target: Target | None) -> Any:
        """An array, on the one copy of its tensor for its library and device."""
        stored = self.checkpoint.array(record)
        target = target or Target(stored._traits, self.device)
        # Version 1 does not say which tied arrays were one object, so those of one kind are.
        number = record["array"] if self.checkpoint.version == "1" else record.get("object")
        array = None if number is None else self.objects.get((number, target))
        if array is None:
            array = self._new_array(record["array"], stored, target)
            if number is not None:
                self.objects[number, target] = array
        if "attributes" in record:
            set_attributes(array, self.decode(record["attributes"]))
        return array

    def _new_array(self, name: str, stored: Any, target: Target) -> Any:
        traits = target.traits._replace(parameter=False, requires_grad=False)
        key = name, traits, target.device
        already_returned = key in self.tensors
        if not already_returned:
            self.tensors[key] = buffers.read_array(stored, target)
        return backend_named(traits.library).wrap(self.tensors[key], target, already_returned)
