"""A JAX script, ported by doing only what the migration page says."""

import functools

from helpers import run_python

from frameworks.migration.page import COPIED_CODE, PAGE

SCRIPT = """
import dataclasses, functools
import equinox as eqx, flax.struct, jax, jax.numpy as jnp
from jax import tree_util
from jax.flatten_util import ravel_pytree

@functools.partial(tree_util.register_dataclass, data_fields=["w", "b"], meta_fields=["power"])
@dataclasses.dataclass
class Dense:
    w: jax.Array
    b: jax.Array
    power: int

@tree_util.register_pytree_node_class
class Stack:
    def __init__(self, *layers):
        self.layers = layers
    def tree_flatten(self):
        return self.layers, None
    @classmethod
    def tree_unflatten(cls, aux, children):
        return cls(*children)

class Gain:
    def __init__(self, value):
        self.value = value

def with_keys(gain):
    return [(tree_util.GetAttrKey("value"), gain.value)], None
def flatten(gain):
    return [gain.value], None
def unflatten(aux, children):
    return Gain(*children)
tree_util.register_pytree_with_keys(Gain, with_keys, unflatten, flatten_func=flatten)

@flax.struct.dataclass
class Head:
    linear: eqx.nn.Linear

params = {
    "head": Head(eqx.nn.Linear(2, 3, use_bias=False, key=jax.random.key(0))),
    "shift": Stack(jnp.array(1.0), jnp.array(2.0)),
    "unused": None,
    "gain": Gain(jnp.array(0.5)),
    "body": Stack(Dense(jnp.eye(2), jnp.ones(2), 2), Dense(jnp.ones((2, 2)), None, 1)),
}

def loss(params, x):
    for layer in params["body"].layers:
        x = x @ layer.w if layer.b is None else (x @ layer.w + layer.b) ** layer.power
    x = params["head"].linear(x)
    return (params["gain"].value * x + sum(params["shift"].layers)).mean()

def descend(p, g):
    return p if g is None else p - 0.1 * g / norm

start = params
leaves, spec = jax.tree.flatten(start)
for step in range(3):
    value, grads = jax.jit(jax.value_and_grad(loss))(params, jnp.array([1.0, 2.0]))
    grads["body"].layers[0].b = None  # frozen
    norm = jax.tree.reduce(lambda n, g: n + (g * g).sum(), grads, initializer=0.0) ** 0.5
    params = jax.tree.map(descend, params, grads)
    print(value, norm)

for path, leaf in jax.tree.leaves_with_path(params):
    print(tree_util.keystr(path, simple=True, separator="/"), leaf.tolist())
print(jax.tree.map_with_path(lambda path, x: path[-1].key, params["shift"]).layers)
finite = jax.tree.map(lambda x: jnp.isfinite(x).all(), params)
print(jax.tree.all(finite))
print(isinstance(spec, tree_util.PyTreeDef), spec.num_leaves)
trained = jax.jit(lambda tree: tree)(params)
print(jax.tree.unflatten(spec, jax.tree.leaves(trained))["gain"].value)
print(ravel_pytree(trained)[0] - ravel_pytree(start)[0])
"""
RAVEL = "jnp.concatenate([jnp.ravel(x) for x in pytree.tree_leaves(like_jax({}))])"
REGISTER = (
    "pytree.register_pytree_node({}, flatten, lambda xs, aux: unflatten(aux, xs), "
    "flatten_with_keys_fn=with_keys)"
)
# What the script has, what the port has, and the page's words for it where they differ from that.
EDITS = [
    ("from jax import tree_util\nfrom jax.flatten_util import ravel_pytree", COPIED_CODE),
    (
        'functools.partial(tree_util.register_dataclass, data_fields=["w", "b"], '
        'meta_fields=["power"])',
        "pytree.dataclass",
        'meta_fields=["y"])` | `pytree.dataclass(C)',
    ),
    ("power: int", "power: int = pytree.field(static=True)", "y: int = pytree.field(static=True)"),
    ("tree_util.register_pytree_node_class", "pytree.register_pytree_node_class"),
    ("tree_util.GetAttrKey", "pytree.GetAttrKey"),
    (
        "tree_util.register_pytree_with_keys(Gain, with_keys, unflatten, flatten_func=flatten)",
        REGISTER.format("Gain"),
        REGISTER.format("C"),
    ),
    ("jax.tree.reduce", "pytree.tree_reduce"),
    ("grads, initializer=", "like_jax(grads), initial=", "like_jax(t), initial="),
    (
        "jax.tree.map(descend, params, grads)",
        "pytree.tree_map(skip_none(descend), like_jax(params, is_none), grads)",
        "pytree.tree_map(skip_none(g), like_jax(t, is_none), u)",
    ),
    (
        "jax.tree.map(lambda x: jnp.isfinite(x).all(), params)",
        "pytree.tree_map(lambda x: jnp.isfinite(x).all(), like_jax(params))",
        "pytree.tree_map(f, like_jax(t))",
    ),
    (
        "jax.tree.leaves_with_path(params)",
        "pytree.tree_leaves_with_path(like_jax(params))",
        "pytree.tree_leaves_with_path(like_jax(t))",
    ),
    ("jax.tree.map_with_path", "pytree.tree_map_with_path"),
    ("tree_util.keystr", "pytree.keystr"),
    ("path[-1].key", "path[-1].idx"),
    (
        "jax.tree.all(finite)",
        "pytree.tree_all(bool, like_jax(finite))",
        "pytree.tree_all(bool, like_jax(t))",
    ),
    (
        "jax.tree.flatten(start)",
        "pytree.tree_flatten(like_jax(start))",
        "pytree.tree_flatten(like_jax(t))",
    ),
    ("tree_util.PyTreeDef", "pytree.TreeSpec"),
    (
        "jax.tree.unflatten(spec, jax.tree.leaves(trained))",
        "pytree.tree_unflatten(pytree.tree_leaves(like_jax(trained)), spec)",
        "pytree.tree_unflatten(leaves, spec)",
    ),
    ("ravel_pytree(trained)[0]", RAVEL.format("trained"), RAVEL.format("arrays")),
    ("ravel_pytree(start)[0]", RAVEL.format("start"), RAVEL.format("arrays")),
]
PORT = functools.reduce(lambda text, edit: text.replace(*edit[:2]), EDITS, SCRIPT)


def test_the_page_gives_every_edit():
    assert [edit for edit in EDITS if edit[0] not in SCRIPT or edit[-1] not in PAGE] == []
    assert "jax.tree" not in PORT and "tree_util" not in PORT


def test_the_port_prints_what_the_script_does():
    printed = run_python(SCRIPT)
    assert "gain/value" in printed and "head/linear/weight" in printed
    assert run_python(PORT) == printed


def test_the_page_quotes_what_jax_says_without_sharing():
    said = run_python("""
        import jax, pytree

        @pytree.dataclass
        class Gain:
            value: float

        for transform in (jax.jit, jax.grad):
            try:
                transform(lambda gain: gain.value)(Gain(1.0))
            except TypeError as error:
                print(error)
    """)
    for phrase in (
        "Error interpreting argument",
        "as an abstract array",
        "is not a valid JAX type",
    ):
        assert phrase in said and phrase in " ".join(PAGE.split())
