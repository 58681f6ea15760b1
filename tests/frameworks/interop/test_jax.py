"""Sharing cannot be switched off, so this process shares once its first JAX test has run."""

import dataclasses

import equinox
import jax
import jax.numpy as jnp
import pytest
from helpers import again, run_python
from ways import CLASSES, Bag, Options, Plain

import pytree


@pytest.fixture(autouse=True)
def shared():
    pytree.share_with("jax")


@pytest.mark.parametrize("cls", CLASSES)
def test_jit_and_grad(cls):
    x = cls(jnp.array([1.0, 2.0]), jnp.array([3.0, 4.0]))
    gradient = jax.jit(jax.grad(lambda x, o: o.scale * (x.a * x.b).sum(x.dims)))(x, Options(1))
    assert not pytree.tree_diff(gradient, cls(x.b, x.a))
    ours, theirs = pytree.tree_leaves_with_path(x), jax.tree.leaves_with_path(x)
    assert [pytree.keystr(p) for p, _ in ours] == [jax.tree_util.keystr(p) for p, _ in theirs]


def test_an_equinox_module():
    model = equinox.nn.MLP(2, 1, 3, 1, key=jax.random.key(0))
    assert pytree.tree_to_dict(model)["layers.0.weight"] is model.layers[0].weight
    zeroed = pytree.tree_map_only(jax.Array, jnp.zeros_like, model)
    assert zeroed(jnp.ones(2)).tolist() == [0]
    assert {d.kind for d in pytree.tree_diff(model, zeroed)} == {"value"}
    assert "weight=f32[3,2]" in pytree.tree_pformat(model)


def test_types_of_jax_and_none():
    Theirs = jax.tree_util.register_dataclass(dataclasses.make_dataclass("Theirs", ["x", "y"]))
    tree = [Theirs(-1, None), jax.tree_util.Partial(max, -2)]
    pairs = pytree.tree_leaves_with_path(tree)
    assert [pytree.key_get(tree, path) for path, _ in pairs] == [-1, None, -2]
    first, second = pytree.tree_map_only(int, abs, tree)
    assert (first, second(0)) == (Theirs(1, None), 2)


def test_a_class_written_for_jax_that_both_sides_know():
    @pytree.register_pytree_node_class
    @jax.tree_util.register_pytree_with_keys_class
    class Both(Plain):
        def tree_flatten_with_keys(self):
            keys = jax.tree_util.GetAttrKey("a"), jax.tree_util.DictKey("b")
            return zip(keys, (self.a, self.b), strict=True), self.dims

    pairs = pytree.tree_leaves_with_path(Both(1, 2))
    assert pairs == [((pytree.GetAttrKey("a"),), 1), ((pytree.MappingKey("b"),), 2)]
    assert [pytree.key_get(Both(1, 2), path) for path, _ in pairs] == jax.tree.leaves(Both(1, 2))


def test_jax_cannot_forget_but_follows_a_new_definition():
    cls = pytree.dataclass(dataclasses.make_dataclass("Brief", ["x", "y"]))
    pytree.unregister_pytree_node(cls)
    assert pytree.tree_is_leaf(cls(1, 2)) and jax.tree.leaves(cls(1, 2)) == [1, 2]
    pytree.register_pytree_node(cls, lambda o: ([o.x], o.y), lambda v, y: cls(*v, y))
    assert jax.tree.leaves(cls(1, 2)) == [1]


@pytest.mark.parametrize("imports", ["jax, ways", "ways, jax"])
def test_nothing_is_shared_until_asked(imports):
    program = f"""
        import {imports}, pytree
        def known():
            theirs = len(jax.tree.leaves(ways.Frozen(1, 2)))
            return theirs, pytree.is_registered(jax.tree_util.Partial)
        before = known()
        pytree.share_with("jax")
        print(before, known())
    """
    assert run_python(program) == "(1, False) (2, True)"


def test_jit_never_answers_with_the_attributes_of_a_former_call():
    total = jax.jit(lambda bag: bag.a.sum(bag.dims).shape[0])
    x = jnp.ones((2, 3))
    assert [total(Bag(x, x, dims)) for dims in ((0,), (1,), (0,))] == [3, 2, 3]


def test_weak_types_keys_and_dtypes_come_back(file):
    tree = [jnp.asarray(0.1), jnp.full((2, 2), 3), jnp.float32(0.1), jax.random.key(1, impl="rbg")]
    loaded = again([*tree, jnp.float32, jnp.bfloat16], file)
    assert list(map(repr, loaded[:4])) == list(map(repr, tree))
    assert (loaded[0] * jnp.ones(1, "bfloat16")).dtype == "bfloat16"
    assert loaded[4] is jnp.float32 and loaded[5] is jnp.bfloat16
    assert not pytree.tree_diff(pytree.load_lazy(file)[:4], tree)
    assert pytree.load(file, device=jax.devices()[0])[0].committed


def test_tolerances_do_not_apply_to_keys():
    assert pytree.tree_diff(jax.random.key(0), jax.random.key(1), atol=1)


def test_a_tracer_cannot_be_saved(file):
    with pytest.raises(TypeError, match=r"At \['x'\]: .*traced"):
        jax.jit(lambda x: pytree.save({"x": x}, file))(1)


def test_an_equinox_mlp_is_restored_into_a_template(file):
    def make(seed):
        return equinox.nn.MLP(2, 1, 3, 1, key=jax.random.key(seed))

    pytree.save(pytree.tree_to_dict(make(0), exclude="*activation"), file)
    shapes = equinox.filter_eval_shape(make, 1)
    assert pytree.tree_summary(shapes).num_bytes == pytree.tree_summary(make(0)).num_bytes == 52
    for like in (make(1), shapes):
        assert pytree.load(file, like=like)(jnp.ones(2)) == make(0)(jnp.ones(2))


def test_a_diff_names_the_static_field():
    left, right = (equinox.nn.LayerNorm(2, eps=eps) for eps in (0.1, 0.2))
    [row] = pytree.tree_diff(left, right)
    assert repr(row) == "context at the root: 0.1 vs 0.2 (first inside at .eps: difference 0.1)"


def test_a_jax_that_is_too_old_is_refused_and_nothing_changes():
    program = """
        import jax, pytree, ways
        jax.__version__ = "0.4.2"
        try:
            pytree.share_with("jax")
        except RuntimeError as error:
            print(len(jax.tree.leaves(ways.Frozen(1, 2))), pytree.tree_leaves([1]), error)
    """
    assert run_python(program).startswith("1 [1] Sharing needs jax 0.4.")
