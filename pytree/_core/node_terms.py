"""Between a node and the terms of TreeSpec's constructor, which is how users and pickles see it."""

import enum
from collections import defaultdict, deque, namedtuple
from typing import Any

from .carried import Carried
from .describe import describe
from .nodes import DICTS, Context, Node, NoKey
from .registry import lookup, spec_context
from .text import name_of
from .tuples import is_namedtuple_class, structseq


def node_terms(node: Node) -> tuple[Any, Context, int]:
    """The arguments from which `make_node` gives this node."""
    kind, arity, _ = node
    return kind, spec_context(node), arity


def make_node(kind: Any, context: Context, arity: int) -> Node:
    """A node from a type, a public context and a number of children, all of them checked."""
    if kind is structseq:
        kind, context = context, None
    if not isinstance(kind, type) and kind is not namedtuple:
        raise TypeError(f"The type of a node must be a class, not {describe(kind)}.")
    if type(arity) is not int or arity < 0:
        raise ValueError(f"A node cannot have {describe(arity)} children.")
    nodedef = lookup(kind)
    if kind is list or kind is tuple:
        fits, wanted = context is None, "None"
    elif kind is defaultdict:
        wanted = "[default_factory, keys], with one distinct key for each child"
        factory, keys = context if _is_sequence(context, 2) else (None, "")
        fits = _are_keys(keys, arity) and (factory is None or callable(factory))
        context = fits and (factory, tuple(keys))
    elif kind in DICTS and arity and isinstance(context, enum.Enum):
        fits, context = True, (NoKey(context),) * arity
    elif kind in DICTS:
        fits, wanted = _are_keys(context, arity), "a list with one distinct key for each child"
        context = fits and tuple(context)
    elif kind is deque:
        wanted = "None or a maxlen that holds the children"
        fits = context is None or (type(context) is int and arity <= context < 2**63)
    elif kind is namedtuple:
        wanted = "a namedtuple class with one field for each child"
        fits = is_namedtuple_class(context) and len(context._fields) == arity
    elif nodedef is not None and nodedef.fields is not None:
        wanted = f"[field names, names of None fields] for the fields {nodedef.fields.order}"
        fits = _are_fields(context, arity)
        context = fits and tuple([tuple(part) for part in context])
    elif nodedef is not None and nodedef.carries:
        wanted = "what the context of one of its specs gives"
        fits = type(context) is Carried and len(context.keys(arity)) == arity
    else:
        fits, wanted = True, ""
    if not fits:
        raise ValueError(f"The context of a {name_of(kind)} of size {arity} must be {wanted}.")
    return kind, arity, context


def _is_sequence(value: Any, length: int | None = None) -> bool:
    return isinstance(value, (list, tuple)) and length in (None, len(value))


def _are_keys(keys: Any, count: int) -> bool:
    try:
        return _is_sequence(keys, count) and len(set(keys)) == count
    except TypeError:
        return False


def _are_fields(context: Any, arity: int) -> bool:
    if not (_is_sequence(context) and len(context) in (2, 4) and all(map(_is_sequence, context))):
        return False
    present, absent, static, values = [*context, (), ()][:4]
    names = [*present, *absent, *static]
    sizes_fit = len(present) == arity and len(static) == len(values)
    return sizes_fit and all(type(name) is str for name in names) and _are_keys(names, len(names))
