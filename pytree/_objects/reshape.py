"""Changing the shape of a tree: broadcasting and transposing."""

from collections.abc import Callable
from typing import Any

from .._core.engine import errors
from .._core.engine.children import definition, match
from .._core.engine.choice import engine, python
from .._core.engine.compiling import tracing
from .._core.flatten import tree_structure
from .._core.nodes import IsLeaf, Node, Nodes, PyTree, subtree_end
from .._core.spec import TreeSpec, as_spec, from_nodes
from .in_place import tree_map_


def _spread(prefix: PyTree, nodes: Nodes, is_leaf: IsLeaf) -> list[Any] | tuple[int, Any]:
    """A value of `prefix` for each leaf of `nodes`, or the index and the value that mismatch."""
    values: list[Any] = []
    pending = [prefix]
    index = 0
    while pending:
        obj, node = pending.pop(), nodes[index]
        try:
            nodedef = definition(obj, is_leaf)
            children = None if node is None or nodedef is None else match(node, obj, nodedef)
        except Exception as error:
            errors.failed_match(error, nodes, index, prefix, obj)
            raise
        if nodedef is None:
            start, index = index, subtree_end(nodes, index)
            values += [obj for other in nodes[start:index] if other is None]
        elif children is None:
            return index, obj
        else:
            pending += children[::-1]
            index += 1
    return values


def _broadcast_to_and_flatten(
    tree: PyTree, treespec: TreeSpec, is_leaf: IsLeaf = None
) -> list[Any] | None:
    """Return a value from the prefix ``tree`` for each leaf of a spec, or ``None`` on a mismatch.

    This is here for code ported from torch. :func:`tree_broadcast` explains a mismatch.

    Args:
        tree: The prefix. Each of its leaves is repeated over the subtree in its place.
        treespec: The full structure.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.

    Returns:
        A new list, or ``None`` if ``treespec`` does not begin with the structure of ``tree``.

    Raises:
        TypeError: ``treespec`` is not a spec.

    Example:
        >>> pytree._broadcast_to_and_flatten((0, None), pytree.tree_structure(([1, 2], 3)))
        [0, 0, None]

    See Also:
        :meth:`TreeSpec.flatten_up_to` goes the other way.
    """
    values = _spread(tree, as_spec(treespec)._nodes, is_leaf)
    return values if isinstance(values, list) else None


def tree_broadcast(prefix: PyTree, tree: PyTree, *, is_leaf: IsLeaf = None) -> PyTree:
    """Return the structure of ``tree`` filled with the values of ``prefix``.

    Args:
        prefix: A tree with which ``tree`` begins. Each of its leaves is repeated over the subtree
            that stands in its place. Dicts are matched by key.
        tree: The tree that gives the result its structure.
        is_leaf: Where it returns true, in either tree, the value is one leaf.

    Returns:
        A new tree, in which the values of ``prefix`` are repeated and not copied.

    Raises:
        ValueError: ``tree`` does not begin with the structure of ``prefix``.
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_broadcast({"w": None, "x": 0}, {"x": [1, 2], "w": 3})
        {'x': [0, 0], 'w': None}

    See Also:
        :func:`tree_map` takes the result beside ``tree``.
    """
    spec = tree_structure(tree, is_leaf)
    values = _spread(prefix, spec._nodes, is_leaf)
    if not isinstance(values, list):
        index, obj = values
        errors.mismatched(spec._nodes, index, prefix, obj, errors.AS_PREFIX)
    return spec.unflatten(values)


def _compose(outer: TreeSpec, inner: TreeSpec) -> TreeSpec:
    """`outer` with `inner` in place of each leaf."""
    nodes: list[Node | None] = []
    for node in outer._nodes:
        nodes += inner._nodes if node is None else (node,)
    return from_nodes(nodes)


def _swap(outer: TreeSpec, inner: TreeSpec, leaves: list[Any]) -> PyTree:
    step = inner.num_leaves
    return inner.unflatten([outer.unflatten(leaves[start::step]) for start in range(step)])


def tree_transpose(
    outer_spec: TreeSpec, inner_spec: TreeSpec | None, tree: PyTree, *, is_leaf: IsLeaf = None
) -> PyTree:
    """Turn a tree of trees inside out, such as a list of dicts into a dict of lists.

    Args:
        outer_spec: The structure at the top of ``tree``.
        inner_spec: The structure under each of its leaves, or ``None`` for that of the first.
        tree: The tree to transpose.
        is_leaf: Used in finding the inner structure when it is not given.

    Returns:
        A tree of the inner structure, with one of the outer structure at each leaf.

    Raises:
        TypeError: One of the specs is not a spec.
        ValueError: ``tree`` has another structure, or there is no first subtree to go by.

    Example:
        >>> samples = [{"x": 1, "y": 2}, {"x": 3, "y": 4}]
        >>> pytree.tree_transpose(pytree.tree_structure([0, 0]), None, samples)
        {'x': [1, 3], 'y': [2, 4]}

    See Also:
        :func:`tree_transpose_map` maps and transposes in one step.
    """
    outer = as_spec(outer_spec)
    if inner_spec is None:
        if not outer.num_leaves:
            raise ValueError("The outer structure has no leaves, so inner_spec must be given.")
        inner_spec = tree_structure(outer.flatten_up_to(tree)[0], is_leaf)
    inner = as_spec(inner_spec)
    return _swap(outer, inner, _compose(outer, inner).flatten_up_to(tree))


def tree_transpose_map(
    func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None
) -> PyTree:
    """Map a function that returns a container, and get that container of trees.

    The first result sets the container's structure.

    Args:
        func: Called with each leaf of ``tree``, then what each of ``rests`` has in that place.
        tree: The tree to map over.
        *rests: More trees that begin with that structure. Dicts are matched by key.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.

    Returns:
        The container that ``func`` returns, with a tree like ``tree`` at each of its leaves.

    Raises:
        ValueError: The tree has no leaves, or the trees or the results differ in structure.
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_transpose_map(lambda x: (x, -x), {"p": (1, 2)})
        ({'p': (1, 2)}, {'p': (-1, -2)})

    See Also:
        :func:`tree_map` leaves the results where they are.
    """
    leaves: list[Any] = []
    inner: TreeSpec | None = None
    up_to = (python if tracing() else engine).flatten_up_to

    def collect(*row: Any) -> None:  # results that were kept would set off the collector
        nonlocal inner
        result = func(*row)
        if inner is None:
            inner = tree_structure(result, is_leaf and (lambda x: x is not result and is_leaf(x)))
        leaves.extend(up_to(inner._nodes, result, errors.AGAINST_RESULT))

    outer = tree_structure(tree, is_leaf)
    tree_map_(collect, tree, *rests, is_leaf=is_leaf, keep_ties=False)
    if inner is None:
        raise ValueError("The tree has no leaves, so there is no result to take a structure from.")
    return _swap(outer, inner, leaves)
