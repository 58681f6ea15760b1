"""A class of ours as the three functions that another library's registry takes."""

from collections.abc import Callable, Iterable
from typing import Any

from .._core.carried import Carried
from .._core.describe import describe
from .._core.engine.children import child_keys, split
from .._core.instances import same_value
from .._core.nodes import Context, NodeDef


class Exact:
    """A context whose attributes count too.

    jit and torch.export reuse a trace for any input with an equal context, and would answer with
    the attributes of a former one.
    """

    def __init__(self, context: Context, attributes: dict[str, Any]) -> None:
        self.context = context
        self.attributes = attributes

    def _state(self) -> tuple[Any, ...]:
        return dict(sorted(self.attributes.items())), getattr(self.context, "layout", None)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Exact) or self.context != other.context:
            return False
        return same_value(self._state(), other._state())

    def __hash__(self) -> int:
        return hash(self.context)

    def __repr__(self) -> str:
        return f"{self.context!r} with {describe(self.attributes)}"


class Exporter:
    """The functions for one class. `nodedef` may be replaced, as JAX cannot forget a class."""

    def __init__(self, nodedef: NodeDef, convert_key: Callable[[Any], Any], as_lists: bool) -> None:
        self.nodedef = nodedef
        self.convert_key = convert_key
        self.as_lists = as_lists  # torch's contexts are lists, and JAX's must be hashable

    def needs_exact(self, context: Context) -> bool:
        """Whether a context holds more than its own `==` compares."""
        return type(context) is Carried or bool(self.nodedef.attributes(context))

    def theirs(self, context: Context) -> Context:
        """A context of ours as the other library is to hold it."""
        if self.needs_exact(context):
            return Exact(context, self.nodedef.attributes(context))
        return self.nodedef.public_context(context) if self.as_lists else context

    def flatten(self, obj: Any) -> tuple[list[Any], Context]:
        """The children and the context."""
        (_, _, context), children = split(obj, self.nodedef)
        return children, self.theirs(context)

    def flatten_with_keys(self, obj: Any) -> tuple[list[tuple[Any, Any]], Context]:
        """The same, with the other library's key beside each child."""
        node, children = split(obj, self.nodedef)
        _, _, context = node
        keys = map(self.convert_key, child_keys(obj, node, self.nodedef))
        return list(zip(keys, children, strict=True)), self.theirs(context)

    def unflatten(self, children: Iterable[Any], context: Context) -> Any:
        """The inverse of `flatten`."""
        own = context.context if type(context) is Exact else context
        return self.nodedef.unflatten(list(children), own)
