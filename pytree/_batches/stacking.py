"""From a list of samples to one batch."""

import array
import importlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from .._arrays import info
from .._core.engine.children import child_keys, match, split
from .._core.engine.choice import ENGINE, engine
from .._core.engine.compiling import ByIdentity, tracing
from .._core.engine.walk import visit_all
from .._core.nodes import NAMEDTUPLE, Context, IsLeaf, Node, NodeDef, PyTree
from .._core.objects import describe, same_value
from .._core.spec import TreeSpec
from .._text import error_needing_path
from .columns import attribute_parts, is_column_in_attribute, is_like_list
from .plan import NUMBERS, Step, build, container, is_number, keeps_its_axis, library

_TYPE_CODES = {bool: "B", int: "q", float: "d"}


def tree_stack(trees: Iterable[PyTree], *, is_leaf: IsLeaf = None) -> PyTree:
    """Stack trees of one structure into a batch, along a new first axis.

    It serves as the ``collate_fn`` of a ``DataLoader``. Containers are opened as
    :func:`tree_map_only` opens them, registered or not. At each place:

    - Arrays are stacked by their own library: torch, NumPy or JAX.
    - Numbers become an array, in the library of the tree's first array. If it has none, that is
      torch if torch is imported, and otherwise NumPy. Floats keep 64 bits, except in JAX.
    - A ``None`` that all the trees have stays ``None``, unless it is in a list of nothing else.
    - Anything else becomes a list with one item for each tree: a *column*.

    An attribute that is not a child becomes a column if it has a list, or differs among the trees.

    Args:
        trees: At least one tree. Mappings are matched by key.
        is_leaf: Where it returns true, a container is not opened, and goes into a column whole.

    Returns:
        One tree, with the classes of the first.

    Raises:
        ValueError: There are no trees, or they differ in structure or in the shape of an array.
        TypeError: ``trees`` is a mapping or an array, and not a sequence of trees.

    Example:
        >>> samples = [{"x": np.zeros(2), "reward": 0.5, "id": name} for name in "abc"]
        >>> pytree.tree_pprint(pytree.tree_stack(samples))
        {'x': f64[3,2], 'reward': f64[3], 'id': ['a', 'b', 'c']}

    See Also:
        :func:`tree_unstack` is the inverse, and :func:`tree_index` takes some of the rows.
    """
    if type(trees) is not list and (isinstance(trees, (Mapping, str)) or library(trees)):
        raise TypeError(f"tree_stack takes a list of trees, not {describe(trees)}.")
    samples = list(trees)
    if not samples:
        raise ValueError("tree_stack needs at least one tree, to take the structure from.")
    if ENGINE == "c" and is_leaf is None and not tracing():
        try:
            return _stack_plain(samples)
        except (_NotPlain, ValueError, TypeError, RuntimeError, OverflowError):
            pass  # the walk finds the path of any error
    return _stack_any(samples, is_leaf)


class _NotPlain(Exception):
    """The trees are not made of the same dicts, lists and tuples."""


def _stack_plain(samples: list[Any]) -> PyTree:
    """The usual case, in which the C engine takes all the trees apart in one call."""
    firsts, spec = engine.flatten(samples[0], None, False, TreeSpec)
    nodes = [node for node in spec._nodes if node is not None]
    kinds = {kind if arity else None for kind, arity, _ in nodes}
    if not kinds <= {dict, list, tuple} or (list in kinds and any(x is None for x in firsts)):
        raise _NotPlain
    leaves, of_all = engine.flatten(samples, None, False, TreeSpec)
    if of_all._nodes[1:] != tuple(spec._nodes) * len(samples):
        raise _NotPlain
    sources = list(map(library, firsts))
    for_numbers = _first_library(sources)
    columns = []
    for number, source in enumerate(sources):
        if source is None and container(firsts[number], None):
            raise _NotPlain
        columns.append(_stack_leaves(leaves[number :: len(firsts)], source, None, (), for_numbers))
    return engine.unflatten(spec._nodes, columns, len(columns))


def _first_library(sources: list[str | None]) -> str:
    return next(filter(None, sources), None) or ("torch" if "torch" in sys.modules else "numpy")


def _stack_any(samples: list[Any], is_leaf: IsLeaf) -> PyTree:
    steps: list[Step] = []
    sources: list[str | None] = []

    hollow = ByIdentity()  # the containers that have nothing but None at their ends

    def rebuild(values: Any, nodedef: Any, context: Any, children: Any, _: Any) -> Any:
        if not all(child is None or child in hollow for child in children):
            return nodedef.unflatten(children, context)
        # In a batch, a list that holds no column is a column itself.
        is_list = is_like_list(values[0]) and children
        made = list(values) if is_list else nodedef.unflatten(children, context)
        hollow[made] = None
        return made

    def visit(values: Any, path: Any) -> Any:
        key, source = path[-1] if path else None, library(values[0])
        nodedef = None if source else container(values[0], is_leaf)
        if nodedef is None:
            sources.append(source)
            steps.append((key, 0, partial(_stack_leaves, values, source, is_leaf)))
            return None
        node, _ = split(values[0], nodedef)
        columns, context = _columns(values, node, nodedef, is_leaf)
        steps.append((key, len(columns), partial(rebuild, values, nodedef, context)))
        return child_keys(values[0], node, nodedef), columns

    visit_all(samples, visit)
    return build(steps, _first_library(sources), "stacking the values")


def _differ(what: str, values: Sequence[Any], number: int) -> Exception:
    return error_needing_path(
        f"The {what} differ: trees[0] has {describe(values[0])}, but trees[{number}] has "
        f"{describe(values[number])}. Pad them, or keep them in a list by closing a container "
        "with is_leaf.",
        ValueError,
    )


def _columns(
    values: Sequence[Any], node: Node, nodedef: NodeDef, is_leaf: IsLeaf
) -> tuple[list[Any], Context]:
    """Each child of some containers, in all of them, and the context of their batch."""
    cls = type(values[0])
    _, arity, context = node
    is_plain = cls in (dict, list, tuple) or (nodedef is NAMEDTUPLE and not cls.__dictoffset__)
    if is_plain and set(map(type, values)) == {cls} and set(map(len, values)) == {arity}:
        if cls is not dict:
            return list(zip(*values, strict=True)), context
        try:
            return [list(map(itemgetter(key), values)) for key in context], context
        except KeyError:
            pass
    rows, attributes = [], []
    for number, value in enumerate(values):
        own = container(value, is_leaf)
        children = None if own is None else match(node, value, own)
        if own is None or children is None:
            raise _differ("structures", values, number)
        (_, _, own_context), _ = split(value, own)
        rows.append(children)
        attributes.append(own.attributes(own_context))
    if any(attributes):
        names = {name: None for own in attributes for name in own}
        stacked = {name: _stack_attribute(name, attributes) for name in names}
        context = nodedef.with_attributes(context, stacked)
    return list(zip(*rows, strict=True)), context


def _stack_attribute(name: str, attributes: list[dict[str, Any]]) -> Any:
    values: list[Any] = [own.get(name) for own in attributes]
    if name.startswith("__"):  # a library's bookkeeping, such as which of pydantic's fields are set
        return set().union(*values) if type(values[0]) is set else values[0]
    if keeps_its_axis(name) and all(type(value) is list for value in values):
        if all(len(value) == 1 for value in values):
            return [value for [value] in values]
        return values
    parts, _ = attribute_parts(values[0])
    looks_like_a_column = any(is_column_in_attribute(part) for _, part in parts)
    is_shared = not looks_like_a_column and all(same_value(values[0], value) for value in values)
    return values[0] if is_shared else values


def _stack_leaves(
    values: Sequence[Any], source: str | None, is_leaf: IsLeaf, _: object, for_numbers: str
) -> Any:
    """One place of all the trees. `source` is the library of the first value."""
    if source == "torch":
        try:
            return sys.modules["torch"].stack(values, out=_shared_memory(values))
        except (RuntimeError, TypeError, AttributeError):  # what is wrong is found below
            pass
    classes = set(map(type, values))
    if classes.issubset(NUMBERS):
        return _numbers(values, classes, for_numbers)
    if classes == {type(None)}:
        return None
    if classes == {str}:
        return list(values)
    if len(classes) == 1 and source:
        return _arrays(values, source)
    if all(map(is_number, values)):
        return _converted(sys.modules["numpy"].asarray(values), for_numbers)
    sources = [library(value) for value in values]
    source = next(filter(None, sources), None)
    for number, value in enumerate(values):
        if container(value, is_leaf):
            raise _differ("structures", values, number)
        if source and sources[number] != source and not is_number(value):
            raise _differ("kinds of value", values, number or sources.index(source))
    if source is None:
        return list(values)
    like = values[sources.index(source)]
    return _arrays([_beside(x, like, source) if is_number(x) else x for x in values], source)


def _converted(numbers: Any, source: str) -> Any:
    """A NumPy array in another library. JAX may have only 32 bits, and would wrap integers."""
    result = _module(source).asarray(numbers)
    if source == "jax" and numbers.dtype.kind in "iu" and result.tolist() != numbers.tolist():
        raise error_needing_path(f"The integers do not fit JAX's {result.dtype}.", OverflowError)
    return result


def _beside(number: Any, array: Any, source: str) -> Any:
    """A number as an array that can be stacked with another."""
    number = number.item() if info.is_numpy_scalar(number) else number
    if source != "torch":
        return _module(source).asarray(number)
    torch = _module(source)
    dtype = torch.promote_types(array.dtype, torch.tensor(number).dtype)
    return torch.tensor(number, dtype=dtype, device=array.device)


def _module(source: str) -> Any:
    if source == "stored":
        raise error_needing_path("A StoredArray holds no data. Call its .read() first.")
    name = "jax.numpy" if source == "jax" else source
    return sys.modules.get(name) or importlib.import_module(name)


def _numbers(values: Sequence[Any], classes: set[type], source: str) -> Any:
    widest = max(classes, key=NUMBERS.index)
    module = _module(source)
    if source != "torch":
        return module.asarray(values, dtype=None if source == "jax" else widest)
    if widest is complex or tracing():
        return module.tensor(values, dtype=module.complex128 if widest is complex else widest)
    # torch.tensor takes three times as long over a list.
    return module.asarray(array.array(_TYPE_CODES[widest], values), dtype=widest)


def _arrays(arrays: Sequence[Any], source: str) -> Any:
    try:
        if source == "numpy" and any(hasattr(one, "mask") for one in arrays):
            return sys.modules["numpy"].ma.stack(arrays)
        return _module(source).stack(arrays)
    except (RuntimeError, ValueError, TypeError):
        for number, one in enumerate(arrays):
            if info.shape(one) != info.shape(arrays[0]):
                raise _differ("shapes", arrays, number) from None
        raise


def _shared_memory(tensors: Sequence[Any]) -> Any:
    """In a DataLoader's worker, a tensor to stack into, so that sending it needs no second copy."""
    torch, first = sys.modules["torch"], tensors[0]
    if tracing() or torch.utils.data.get_worker_info() is None or type(first) is not torch.Tensor:
        return None
    if first.layout != torch.strided or first.is_nested or first.is_quantized or not first.is_cpu:
        return None
    if any(tensor.dtype != first.dtype or tensor.requires_grad for tensor in tensors):
        return None
    storage = torch.UntypedStorage._new_shared(len(tensors) * first.nbytes)
    return first.new_empty(0).set_(storage, 0, (len(tensors), *first.shape))
