"""A container of the template's class, with the children and attributes that were saved."""

from typing import Any

from ..._classes.fields import FieldsDef
from ..._core.carried import Carried, ContainerDef
from ..._core.copying import METHODS, Entangled, detach
from ..._core.keys import GetAttrKey, MappingKey, SequenceKey, label
from ..._core.nodes import DefaultDictDef, DequeDef, DictDef, NodeDef, SequenceDef
from ..._core.objects import slot_names
from ..._json import classes
from ..._json.attributes import runs_constructor
from ..._json.rebuilding import rebuild
from ..._json.values import Encoder, can_store
from ..load import Reader, Step
from .match import Matching
from .misfits import Misfits
from .parts import Role, Saved, Wanted

_BEFORE_ARRAY_ATTRIBUTES = ("1", "1.1")  # versions of a time when tree_to_dict left them out


def _kind_of_children(nodedef: NodeDef, context: Any) -> str | None:
    """As for `Carried`, or None if a class has a fixed set of children."""
    if isinstance(nodedef, ContainerDef):
        return str(context.children)
    if isinstance(nodedef, (SequenceDef, DequeDef)):
        return "positions"
    return "items" if isinstance(nodedef, DictDef) else None


class ContainerPlan:
    """The `step` that builds one container, from the objects of its `parts`."""

    def __init__(
        self, wanted: Wanted, matching: Matching, reader: Reader, misfits: Misfits
    ) -> None:
        assert wanted.nodedef is not None
        self.wanted = wanted
        self.nodedef = wanted.nodedef
        _, _, self.own_context = wanted.node
        self.matching = matching
        self.reader = reader
        self.misfits = misfits
        self.source = wanted.source
        self.saved_parts: list[Saved] = [] if self.source is None else self.source.parts
        self.has_saved_class = matching.has_saved_class(wanted)
        self.kind = _kind_of_children(self.nodedef, self.own_context)
        if self.kind == "attributes" and not self.has_saved_class:
            self.kind = None  # only the class itself can say that an instance does without one

        is_opaque = type(self.nodedef) is NodeDef or self.nodedef.to_dumpable is not None
        self.uses_saved_context = is_opaque and self.has_saved_class
        children = self._saved_children() if self.uses_saved_context else self._children()
        self._accept_equal_context()
        self.kept_attributes: dict[str, Any] = {}
        saved_attributes = self._attributes()
        self.attribute_names = [label(part.key) for part in saved_attributes]
        self.parts = [*[part for _, part in children], *saved_attributes]
        self.context = None if misfits else self._context([key for key, _ in children])
        number = None if self.source is None else self.source.number
        self.step = Step(number, len(self.parts), self._make, id(type(wanted.obj)))

    def _make(self, objects: list[Any]) -> Any:
        arity = len(objects) - len(self.attribute_names)
        saved = dict(zip(self.attribute_names, objects[arity:], strict=True))
        kept = self._rebound(objects) if self.kept_attributes else None
        return rebuild(self.nodedef, objects[:arity], self.context, saved, kept)

    def _rebound(self, objects: list[Any]) -> dict[str, Any]:
        """`kept_attributes`, in which a method of one of the parts is that of the loaded part."""
        pairs = zip(self.parts, objects, strict=True)
        loaded = {id(part.obj): new for part, new in pairs if isinstance(part, Wanted)}
        kept = dict(self.kept_attributes)
        for name, value in kept.items():
            if isinstance(value, METHODS) and id(value.__self__) in loaded:
                kept[name] = getattr(loaded[id(value.__self__)], value.__name__)
        return kept

    def _saved_children(self) -> list[tuple[Any, Any]]:
        """The children of a class whose own context says what they are, each with its key."""
        for saved in self.saved_parts:
            is_unchecked_array = saved.has_arrays and self.wanted.has_arrays
            if saved.role is not Role.ATTRIBUTE and not is_unchecked_array:
                self.matching.claim(saved)
        for part in self.wanted.parts:
            is_misplaced = part.source is not None and (
                part.source.parent is not self.source or part.source.role is Role.ATTRIBUTE
            )
            if part.role is Role.CHILD and (part.is_needed or is_misplaced):
                self.misfits.add_missing(part)
        children = [saved for saved in self.saved_parts if saved.role is Role.CHILD]
        return [(saved.key, saved.owner or saved) for saved in children]

    def _children(self) -> list[tuple[Any, Any]]:
        """The children and static fields, each with its key."""
        own = [part for part in self.wanted.parts if part.role in (Role.CHILD, Role.STATIC)]
        if self.kind is None:
            return [(part.key, part) for part in own]
        is_regrouped = self.source is None or any(map(self._is_from_elsewhere, own))
        if self._is_complete(is_regrouped):
            own = [part for part in own if not self._can_do_without(part)]
        children = [(part.key, part) for part in own] + self._adopted(is_regrouped)
        if self.kind == "positions":
            children.sort(key=lambda child: child[0].idx)
            gaps = [index for index, (key, _) in enumerate(children) if key.idx != index]
            if gaps:
                self.misfits.add_missing(
                    Wanted(self.wanted, SequenceKey(gaps[0]), Role.CHILD, None)
                )
        elif self.has_saved_class and not is_regrouped:
            order = {saved.owner or saved: index for index, saved in enumerate(self.saved_parts)}
            children.sort(key=lambda child: order.get(child[1], len(order)))
        return children

    def _is_from_elsewhere(self, part: Wanted) -> bool:
        """Whether a child is matched across levels, as between a flat dict and a nested one."""
        if part.source is None:
            return self.matching.has_saved_name(part)
        return part.source.parent is not self.source

    def _is_complete(self, is_regrouped: bool) -> bool:
        """Whether a child that the checkpoint lacks was absent, and not merely left out."""
        if not self.reader.checkpoint.is_ours:
            return False
        if self.source is None and self.kind == "positions" and not self.wanted.has_arrays:
            return self.matching.has_saved_name(self.wanted)
        return not is_regrouped

    def _can_do_without(self, part: Wanted) -> bool:
        if part.source is not None or part.is_needed or self.matching.has_saved_name(part):
            return False
        # tree_to_dict has no entry for an empty container, so its absence says nothing there.
        return part.has_leaves or not (self.matching.is_flat and self.kind == "items")

    def _adopted(self, is_regrouped: bool) -> list[tuple[Any, Any]]:
        """The saved children that the template lacks and that can be added, each with its key."""
        # A template checks the arrays where it has any. An optimizer's state starts with none.
        checks_arrays = self.wanted.has_arrays or self.wanted.parent is None
        keys = {part.key for part in self.wanted.parts}
        adopted = []
        for saved_key, saved in self._candidates(is_regrouped):
            key = self._own_key(saved_key)
            if key is None or key in keys or (checks_arrays and saved.has_arrays):
                continue
            if self.matching.claim(saved):
                keys.add(key)
                adopted.append((key, saved))
        return adopted

    def _candidates(self, is_regrouped: bool) -> list[tuple[Any, Saved]]:
        if self.source is None:
            # Dotted names are text, so they cannot say what other keys were.
            has_text_keys = all(type(getattr(p.key, "key", "")) is str for p in self.wanted.parts)
            return self.matching.leftovers_under(self.wanted) if has_text_keys else []
        return [
            (saved.key, saved)
            for saved in self.saved_parts
            if saved.role is Role.CHILD or (saved.role is Role.STATIC and saved.has_data())
            if not (is_regrouped and "." in label(saved.key))
        ]

    def _own_key(self, key: Any) -> Any:
        """A saved key as one of this kind of container, or None if it cannot be."""
        if self.kind == "positions":
            return SequenceKey(int(label(key))) if label(key).isdecimal() else None
        if self.kind == "attributes":
            return GetAttrKey(label(key))
        return key if isinstance(key, MappingKey) else MappingKey(label(key))

    def _attributes(self) -> list[Any]:
        """The attributes that come from the checkpoint. The others go to `kept_attributes`."""
        parts = []
        for part in self.wanted.parts:
            if part.role not in (Role.ATTRIBUTE, Role.ARRAY_ATTRIBUTE):
                continue
            if part.source is None and self._keeps(part):
                self.kept_attributes[part.key.name] = part.obj
            elif part.source is not None:
                parts.append(part)
            elif part.role is Role.ARRAY_ATTRIBUTE and not self.has_saved_class:
                parts.append(part)  # so that its arrays are found by name, or missed
        if runs_constructor(self.nodedef):  # those in a context have been detached already
            detached = detach(self.wanted.obj, self.kept_attributes, [])
            self.kept_attributes = {n: v for n, v in detached.items() if type(v) is not Entangled}
        for saved in self.saved_parts:
            if self._can_be_attribute(saved) and self.matching.claim(saved):
                parts.append(saved)
        return parts

    def _keeps(self, attribute: Wanted) -> bool:
        """Whether an attribute that the checkpoint lacks stays as the template has it."""
        if attribute.role is Role.ARRAY_ATTRIBUTE:
            is_old = self.reader.checkpoint.version in _BEFORE_ARRAY_ATTRIBUTES
            return is_old and not self.has_saved_class
        if self.has_saved_class or runs_constructor(self.nodedef):
            return not can_store(attribute.obj)
        return True

    def _can_be_attribute(self, saved: Saved) -> bool:
        if saved.role is not Role.ATTRIBUTE:
            return False
        cls = type(self.wanted.obj)
        return bool(cls.__dictoffset__) or label(saved.key) in slot_names(cls)

    def _accept_equal_context(self) -> None:
        """Nothing is lost if another class was saved with the very context of the template's."""
        for saved in self.saved_parts:
            if saved.role is Role.CONTEXT and saved in self.matching.leftovers:
                own = classes.dumpable(self.nodedef, self.nodedef.public_context(self.own_context))
                if can_store(own) and Encoder().encode(own) == saved.record["value"]:
                    self.matching.claim(saved)

    def _context(self, keys: list[Any]) -> Any:
        """The context that gives the template's class these children, and no attributes."""
        nodedef = self.nodedef
        if self.uses_saved_context:
            return nodedef.checked_context(self._saved_context(), len(keys))
        if isinstance(nodedef, FieldsDef):
            return nodedef.checked_context([[key.name for key in keys], []], len(keys))
        if isinstance(nodedef, ContainerDef):
            return self._carried(keys)
        if isinstance(nodedef, DefaultDictDef):
            factory, _ = self._saved_context() if self.has_saved_class else self.own_context
            return factory, tuple([key.key for key in keys])
        if isinstance(nodedef, DictDef):
            return tuple([key.key for key in keys])
        if isinstance(nodedef, DequeDef):
            maxlen = self._saved_context() if self.has_saved_class else self.own_context
            if maxlen is not None and maxlen < len(keys):
                detail = f"at most {maxlen:,} items in the template, {len(keys):,} in the file"
                self.misfits.add_different(self.wanted, detail)
            return maxlen
        return nodedef.with_attributes(self.own_context, {})

    def _saved_context(self) -> Any:
        assert self.source is not None
        return classes.undumpable(self.nodedef, self.reader.decode(self.source.record["context"]))

    def _carried(self, keys: list[Any]) -> Carried:
        layout = self.own_context.layout
        if self.source is not None and self.has_saved_class:
            layout = self.reader.decode(self.source.record["context"]["layout"])
            classes.check_names([], layout)
        kind = self.own_context.children
        names = [] if kind == "positions" else [getattr(key, "key", label(key)) for key in keys]
        present = set(names)
        spread = layout.get("spread", {})
        layout = layout | {
            "array_attributes": [],
            "mirrored": [name for name in layout.get("mirrored", ()) if name in present],
            "spread": {store: [n for n in spread[store] if n in present] for store in spread},
        }
        return Carried(kind, tuple(names), layout, {})
