"""Stacking samples, and taking rows out of real batches."""

import argparse
import collections
import dataclasses
import pathlib
from multiprocessing.reduction import ForkingPickler

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pydantic
import pytest
import tensordict
import tokenizers
import torch
import transformers
from corpus import Items, Layer, Point
from flax import nnx
from helpers import nested
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader, default_collate

import pytree
from pytree import tree_index, tree_stack, tree_unstack

LIBRARIES = {"torch": torch, "numpy": np, "jax": jnp}


@dataclasses.dataclass(frozen=True)
class Plain:
    a: object
    b: object


def noted(a, b, row):
    made = Items(a=a, b=b)
    made.source, made.seen, made.scale = f"file {row}", [row], 2
    made.meta, made.labels = {"tags": ["a", "b"]}, ("cat", "dog")
    return made


# A sample is a function of a library and a row's number, so that all rows have one structure.
leaves = st.sampled_from(
    [
        lambda xp, row: xp.ones((2, 3)) * row,
        lambda xp, row: xp.arange(3) + row,
        lambda xp, row: row,
        lambda xp, row: row / 2 or 0,
        lambda xp, row: row == 1,
        lambda xp, row: f"id {row}",
        lambda xp, row: "train",
        lambda xp, row: None,
        lambda xp, row: None if row else "first",
        lambda xp, row: [],
        lambda xp, row: [row, 7],
        lambda xp, row: ["a"] * row,
        lambda xp, row: abs,
    ]
)
CONTAINERS = [
    lambda a, b, _: [a, b],
    lambda a, b, _: (a, b),
    lambda a, b, _: collections.deque([a, b]),
    lambda a, b, _: collections.UserList([a, b]),
    lambda a, b, row: {"a": a, "b": b} if row else {"b": b, "a": a},
    lambda a, b, _: Point(a, b),
    lambda a, b, _: Plain(a, b),
    lambda a, b, _: Layer(a, b),
    lambda a, b, _: collections.UserDict(a=a, b=b),
    lambda a, b, _: argparse.Namespace(a=a, b=b),
    noted,
]


def around(make, a, b):
    return lambda xp, row: make(a(xp, row), b(xp, row), row)


samples = st.recursive(
    leaves, lambda inner: st.builds(around, st.sampled_from(CONTAINERS), inner, inner), max_leaves=6
)


def plain(value):
    """Classes, attributes and values, with each array as nested lists."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value) is list:
        return [plain(item) for item in value]
    own = {name: plain(item) for name, item in getattr(value, "__dict__", {}).items()}
    if isinstance(value, dict):
        return type(value), own, {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, collections.deque)):
        return type(value), [plain(item) for item in value]
    return (type(value), own) if own else value


def assert_undone(rows, stacked=None, read=None):
    """Each way of taking rows out of a batch gives back what was stacked."""
    batch = tree_stack(rows, columns=stacked)
    assert plain(tree_unstack(batch, columns=read)) == plain(rows)
    assert plain(tree_index(batch, -1, columns=read)) == plain(rows[-1])
    some = tree_index(batch, [-1, 0], columns=read)
    assert plain(tree_unstack(some, columns=read)) == plain([rows[-1], rows[0]])


@given(samples, st.sampled_from(list(LIBRARIES)), st.integers(1, 3))
def test_unstacking_undoes_stacking(sample, name, length):
    xp = LIBRARIES[name]
    rows = [{"x": xp.ones(1), "tree": sample(xp, row)} for row in range(length)]
    # Lists of two records are common here, and only `columns=[]` says that they are no columns.
    assert_undone(rows, read=[])


# Every size is 1, 2 or 3, so that the rows, the items of a list and the axes often agree.
sizes = st.integers(1, 3)
quick = settings(max_examples=50)


def each_row(sample):
    return st.lists(sample, min_size=1, max_size=3)


words = st.lists(st.sampled_from("abcdef"), min_size=1, max_size=3)
message = st.fixed_dictionaries({"role": st.sampled_from(["user", "tool"]), "content": words})


@quick
@given(each_row(st.fixed_dictionaries({"messages": each_row(message), "words": words})))
def test_chat_messages_come_back(rows):
    assert tree_stack(rows)["messages"] == [row["messages"] for row in rows]
    assert_undone(rows)


@quick
@given(st.data(), sizes, sizes)
def test_token_ids_come_back(data, choices, length):
    ids = st.lists(st.integers(0, 50_256), min_size=length, max_size=length)
    each = st.lists(ids, min_size=choices, max_size=choices)
    rows = data.draw(each_row(st.fixed_dictionaries({"ids": ids, "choices": each, "w": words})))
    batch = tree_stack(rows)
    assert batch["ids"].shape == (len(rows), length) and batch["ids"].dtype == torch.int64
    assert batch["choices"].shape == (len(rows), choices, length)
    assert_undone(rows)


@given(
    each_row(st.integers(0, 3)), st.sampled_from(["1", "1.*", ["1.boxes", "*.labels", "1.size"]])
)
def test_detection_targets_come_back(counts, columns):
    def target(row, count):
        boxes, size = torch.full((count, 4), row), torch.tensor([row, 10 + row])
        return {"boxes": boxes, "labels": [row] * count, "size": size}

    rows = [(torch.full((3, 2, 2), row), target(row, count)) for row, count in enumerate(counts)]
    assert_undone(rows, columns, columns)


spaces = st.recursive(
    st.one_of(
        st.builds(lambda n, m: gymnasium.spaces.Box(-1, 1, (n, m)), sizes, sizes),
        st.builds(gymnasium.spaces.Discrete, sizes),
        st.builds(gymnasium.spaces.MultiBinary, sizes),
        st.builds(gymnasium.spaces.Text, sizes),
    ),
    lambda inner: st.one_of(
        st.builds(gymnasium.spaces.Tuple, each_row(inner)),
        st.builds(
            gymnasium.spaces.Dict, st.dictionaries(st.sampled_from("abc"), inner, min_size=1)
        ),
    ),
    max_leaves=4,
)


@quick
@given(spaces, sizes)
def test_gymnasium_s_observations_come_back(space, length):
    space.seed(0)
    rows = [{"observation": space.sample(), "info": np.ones(1)} for _ in range(length)]
    assert_undone(rows)
    assert all(row["observation"] in space for row in tree_unstack(tree_stack(rows)))


def test_a_rollout_of_real_environments():
    envs = gymnasium.make_vec("Blackjack-v1", 3, vectorization_mode="sync")
    envs.reset(seed=0)
    steps = [envs.step(np.ones(3, int))[:4] for _ in range(3)]
    rollout = tree_stack(steps)
    for env, row in enumerate(tree_unstack(steps[1])):
        assert plain(tree_index(rollout, (1, env))) == plain(row)
    first = tree_stack([tree_index(step, 0) for step in steps])
    assert plain(tree_index(rollout, (slice(None), 0))) == plain(first)


def test_an_ensemble_of_equinox_models():
    models = [eqx.nn.MLP(2, 3, 3, 2, key=jax.random.key(seed)) for seed in range(3)]
    ensemble, x = tree_stack(models), jnp.ones(2)
    outputs = eqx.filter_vmap(lambda model: model(x))(ensemble)
    np.testing.assert_allclose(outputs, [model(x) for model in models], atol=1e-6)
    assert eqx.tree_equal(tree_unstack(ensemble), models)
    arrays = [eqx.filter(model, eqx.is_array) for model in models]
    assert eqx.tree_equal(tree_index(tree_stack(arrays), 1), arrays[1])
    with pytest.raises(ValueError, match="structures differ"):
        tree_stack([models[0], eqx.nn.MLP(2, 3, 3, 2, use_bias=False, key=jax.random.key(0))])


def test_an_ensemble_of_nnx_models():
    def make(rngs):
        return nnx.Sequential(nnx.Linear(2, 2, rngs=rngs), nnx.relu, nnx.Dropout(0.5, rngs=rngs))

    models, x = [make(nnx.Rngs(seed)) for seed in range(3)], jnp.ones(2)
    for model in models:
        model.eval()
    ensemble = tree_stack(models)
    outputs = nnx.vmap(lambda model: model(x))(ensemble)
    np.testing.assert_allclose(outputs, [model(x) for model in models], atol=1e-6)
    assert (tree_index(ensemble, 2)(x) == models[2](x)).all()
    states = tree_stack([nnx.state(model) for model in models])
    pytree.assert_close(tree_index(states, 1), nnx.state(models[1]))


def test_layers_that_share_a_param_still_do():
    models = [nnx.List([nnx.Linear(2, 2, rngs=nnx.Rngs(n)) for _ in "ab"]) for n in range(3)]
    for first, second in models:
        second.kernel = first.kernel
    ensemble = tree_stack(models)
    for first, second in (ensemble, tree_index(ensemble, [1]), *tree_unstack(ensemble)):
        assert first.kernel is second.kernel and first.bias is not second.bias
    pytree.assert_close(tree_unstack(ensemble), models)


def test_an_array_at_two_places_of_a_sample_gives_two_batches():
    batch = tree_stack([dict.fromkeys(["ids", "labels"], torch.ones(2))] * 2)
    batch["labels"][:] = -100
    assert (batch["ids"] == 1).all()


@pytest.mark.parametrize("xp", [torch, jnp])
def test_integer_arrays_beside_floats_are_exact_or_refused(xp):
    large, half = xp.asarray([2**24 + 1]), xp.asarray([0.5])
    for values in ([half, large], [large, half, large], [half[0], large[0]]):
        with pytest.raises(OverflowError, match=r"At \['id'\].*float32"):
            tree_stack([{"id": value} for value in values])
    assert tree_stack([large - 1, half]).tolist() == [[2**24], [0.5]]


@pytest.mark.parametrize("xp", LIBRARIES.values(), ids=LIBRARIES)
def test_numbers_go_to_the_library_of_the_arrays(xp):
    pairs = [(0, 2.0), (0.1, xp.ones(()))]
    rows = [{"reward": r, "label": np.int16(1), "x": xp.ones(1), "loss": x} for r, x in pairs]
    batch = tree_stack(iter(rows))
    assert {type(value) for value in batch.values()} == {type(xp.ones(1))}
    assert batch["reward"].tolist() == pytest.approx([0, 0.1], rel=1e-7 if xp is jnp else 0, abs=0)
    assert batch["label"].dtype == xp.int16 and batch["loss"].tolist() == [2, 1]


def dataset():
    return [(torch.full((2,), n), {"id": f"s{n}", "y": n, "r": n / 3}, f"t{n}") for n in range(4)]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("workers", [0, 1])
def test_as_a_collate_fn(workers):
    batches = list(DataLoader(dataset(), 2, collate_fn=tree_stack, num_workers=workers))
    x, fields, names = default_collate(dataset()[2:])
    assert not pytree.tree_diff(batches[1], (x, fields, list(names)))


def described_in_the_worker(rows):
    batch = tree_stack(rows)
    image = batch["image"]
    sent = [len(ForkingPickler.dumps(array)) for array in (image.copy(), np.asarray(image))]
    return batch | {"view": image[::-1], "mean": image.mean(), "sent": min(sent)}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_numpy_images_leave_a_worker_in_shared_memory():
    rows = [
        {"image": np.full((512, 512, 3), n, "uint8"), "name": np.full(2**17, str(n)), "y": n}
        for n in range(4)
    ]
    loader = DataLoader(rows, 2, collate_fn=described_in_the_worker, num_workers=1, timeout=60)
    for batch, start in zip(list(loader), (0, 2), strict=True):
        image = batch["image"]
        assert batch.pop("sent") > image.nbytes and type(batch.pop("mean")) is np.float64
        assert type(image) is type(batch["view"]) is np.ndarray
        assert image.base.is_shared() and image.flags.writeable
        assert batch.pop("view")[:, 0, 0, 0].tolist() == [start + 1, start]
        pytree.assert_close(batch, tree_stack(rows[start : start + 2]))


def test_default_collate_s_list_of_tuples_of_strings():
    rows = [{"x": n, "words": [f"{n}a", f"{n}b", f"{n}c"]} for n in range(3)]
    assert tree_index(default_collate(rows[:2]), 1)["words"] == ["1a", "1b", "1c"]
    square = default_collate(rows)
    with pytest.raises(ValueError, match=r"\['words'\].*two ways.*columns='words'.*columns=\[\]"):
        tree_index(square, 1)
    assert tree_index(square, 1, columns=[])["words"] == ["1a", "1b", "1c"]
    assert tree_index(square, 1, columns="words")["words"] == ("0b", "1b", "2b")


INDICES = [
    slice(2, None),
    [2, 3],
    range(-2, 0),
    *[xp.asarray([2, 3]) for xp in LIBRARIES.values()],
    *[xp.arange(4) > 1 for xp in LIBRARIES.values()],
    [False, False, True, True],
]


@pytest.mark.parametrize("index", INDICES, ids=repr)
def test_each_kind_of_index_on_a_collated_batch(index):
    batch = [default_collate(dataset()), np.arange(4), jnp.arange(4), "train", torch.ones(())]
    (x, fields, names), a, b, split, loss = tree_index(batch, index)
    assert x[:, 0].tolist() == a.tolist() == b.tolist() == [2, 3] and loss is batch[-1]
    assert (fields["id"], names, split) == (["s2", "s3"], ("t2", "t3"), "train")


@pytest.mark.parametrize("index", [[2, 0], np.array([0, 2])[::-1], torch.tensor([2, 0]).byte()])
def test_rows_are_taken_under_another_default_device(index):
    batch = {"x": torch.arange(3), "y": np.arange(3)}
    with torch.device("meta"):
        part = tree_index(batch, index)
    assert part["x"].tolist() == part["y"].tolist() == [2, 0]


DONE = np.array([[0, 1, 0], [0, 0, 0], [1, 0, 1]], bool)


@pytest.mark.parametrize("xp", LIBRARIES.values(), ids=LIBRARIES)
@pytest.mark.parametrize(
    "index",
    [
        (1, 2),
        (slice(None), 0),
        (slice(1, None), slice(2)),
        ([0, 2], [1, -1]),
        (np.array([1]), np.array([2])),
        (np.array([[0, 1], [1, 2]]), np.array([[2], [0]])),
        (DONE[2], 1),
        DONE,
    ],
    ids=repr,
)
def test_several_axes_are_indexed_as_in_numpy(xp, index):
    values = np.arange(27).reshape(3, 3, 3)
    batch = [(own.asarray(values), own.asarray(values[..., 0])) for own in LIBRARIES.values()]
    given = pytree.tree_map_only(np.ndarray, xp.asarray, index)
    for cube, square in tree_index(batch, given):
        assert cube.tolist() == values[index].tolist()
        assert square.tolist() == values[..., 0][index].tolist()


def test_an_int_and_positions_with_a_slice_between_them():
    values, index = np.arange(24).reshape(2, 3, 4), (1, slice(None), [3, 0])
    parts = tree_index([xp.asarray(values) for xp in LIBRARIES.values()], index)
    assert [part.tolist() for part in parts] == [values[index].tolist()] * 3


def test_reversed_empty_and_traced_indices():
    batch = {"x": torch.arange(3), "id": ["a", "b", "c"], "size": (224, 224)}
    assert plain(tree_index(batch, slice(None, None, -2))) == plain(
        {"x": torch.tensor([2, 0]), "id": ["c", "a"], "size": (224, 224)}
    )
    assert tree_index(batch, [])["id"] == [] and tree_index(batch, np.int64(1))["id"] == "b"
    assert jax.jit(tree_index)({"x": jnp.arange(3)}, 2)["x"] == 2


@pytest.mark.parametrize("tensors", ["pt", None])
def test_a_tokenizer_s_words_follow_their_rows(tensors):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1, "c": 2}, "a"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words)
    batch = tokenizer(["a a", "b b", "c a"], return_tensors=tensors)
    for index in (slice(2, 3), [2], 2):
        part = tree_index(batch, index)
        assert part.tokens(0) == ["c", "a"] and np.ravel(part.input_ids).tolist() == [2, 0]
    assert tree_stack(tree_unstack(batch)[::-1]).tokens(1) == ["b", "b"]
    assert batch.tokens(0) == ["a", "a"]


def test_a_tensordict_keeps_its_batch_size():
    batch = tree_stack([{"td": tensordict.TensorDict({"a": torch.ones(2)}, [])}] * 3)
    assert batch["td"].batch_size == (3,) and tree_index(batch, [0, 1])["td"].batch_size == (2,)


def test_is_leaf_keeps_ragged_values_whole():
    rows = [{"x": np.ones(1), "boxes": Plain(np.ones(n), n), "words": ["a"] * n} for n in (1, 2)]
    closed = {"is_leaf": lambda x: isinstance(x, (Plain, list))}
    batch = tree_stack(rows, **closed)
    assert batch["words"] == [["a"], ["a", "a"]] and batch["boxes"][1] is rows[1]["boxes"]
    assert plain(tree_unstack(batch, **closed)) == plain(rows)
    part = {"x": batch["x"], "boxes": batch["boxes"]}
    assert tree_index(part, 1, is_leaf=lambda x: isinstance(x, Plain))["boxes"] is rows[1]["boxes"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (torch.ones(3), r"At \['a'\]\[0\]: The shapes differ.*f32\[2\].*trees\[1\] has f32\[3\]"),
        (None, r"At \['a'\]\[0\]: The kinds of value differ"),
        (torch.ones(2).tolist(), r"At \['a'\]\[0\]: The kinds of value differ"),
        (np.ones(2), r"At \['a'\]\[0\]: The kinds of value differ"),
    ],
)
def test_samples_that_do_not_fit(other, message):
    with pytest.raises(ValueError, match=message):
        tree_stack([{"a": [torch.ones(2)]}, {"a": [other]}])


def test_other_bad_input():
    batch = {"x": jnp.ones(3), "meta": {"id": ["a", "b"]}}
    with pytest.raises(ValueError, match=r"\['x'\] has 3 rows, but \['meta'\]\['id'\] has 2"):
        tree_unstack(batch)
    with pytest.raises(ValueError, match=r"At \[0\]: The structures differ"):
        tree_stack([({"a": 1},), ({"b": 1},)])
    with pytest.raises(ValueError, match="structures differ"):
        tree_stack([Layer(1, act="relu"), Layer(1, act="gelu")])
    with pytest.raises(ValueError, match="at least one"):
        tree_stack([])
    with pytest.raises(TypeError, match="list of trees"):
        tree_stack(batch)
    with pytest.raises(ValueError, match="no rows"):
        tree_unstack({"split": "train"})
    for index in (3, [0, -4], [True]):
        with pytest.raises(IndexError):
            tree_index(batch["x"], index)
    for index in (True, 1.0, [[0]], "x", None, (), (0, ...), np.ones(1), [0, True]):
        with pytest.raises(TypeError, match="An index is"):
            tree_index(jnp.eye(3), index)
    cache = transformers.DynamicCache()
    cache.update(torch.ones(3, 1, 1, 1), torch.ones(3, 1, 1, 1), 0)
    with pytest.raises(TypeError, match=r"At \[1\]: This DynamicCache holds arrays.*register_cont"):
        tree_index([batch["x"], cache], 0)


def test_numbers_are_ordinary_tensors_on_the_default_device():
    rows = [{"done": n == 1, "step": 2**40 + n, "reward": n / 3} for n in range(2)]
    batch = tree_stack(rows)
    pytree.assert_close(batch, default_collate(rows), rtol=0, atol=0)
    assert batch["step"].add_(1).tolist() == [2**40 + 1, 2**40 + 2]
    with torch.device("meta"):
        assert tree_stack(rows)["step"].is_meta
    with pytest.raises(OverflowError, match=r"at \['a'\]"):
        tree_stack([{"a": [0, 2**70]}])


@pytest.mark.parametrize("leaf", [np.ones(1), "id"])
def test_a_deep_sample(leaf):
    batch = tree_stack([nested(5000, leaf=leaf)] * 3)
    assert pytree.tree_leaves(tree_index(batch, 1))[0] == leaf


def test_a_batch_that_holds_itself():
    loop = [np.ones(2)]
    loop.append(loop)
    with pytest.raises(RecursionError, match="cycle"):
        tree_index({"x": np.ones(2), "loop": loop}, 0)


@pytest.mark.parametrize("item", [None, [], {}, [None]])
def test_a_column_that_holds_nothing(item):
    batch = {"x": np.arange(3), "c": [item] * 3}
    assert tree_index(batch, [2, 0])["c"] == [item] * 2
    assert tree_unstack(batch)[1]["c"] == item


class Names(list):
    pass


COLUMNS = [tuple, Names, collections.UserList, lambda items: collections.deque(items, 8)]


@pytest.mark.parametrize("make", COLUMNS)
@pytest.mark.parametrize("items", [["a", None, "c"], list(map(pathlib.Path, "abc"))])
def test_each_kind_of_column_follows_its_rows_wherever_it_stands(make, items):
    def batch(x, column):
        made = Items(x=x, ids=column, nested=(column,))
        made.ids, made.meta = column, {"split": "train", "size": (2, 2), "ids": column}
        return made

    whole = batch(np.arange(3), make(items))
    for index in (slice(1, None), [1, 2]):
        part = tree_index(whole, index)
        assert plain(part) == plain(batch(np.arange(1, 3), make(items[1:])))
        assert getattr(part["ids"], "maxlen", 8) == 8
    assert plain(tree_unstack(whole)[2]) == plain(batch(2, items[2]))
    whole.meta["ids"] = make(items[:2])
    with pytest.raises(ValueError, match=r"\.meta\['ids'\] has 2"):
        tree_index(whole, 0)


def test_stacking_changes_no_number():
    assert tree_stack([torch.ones((), dtype=torch.float64), 0.1])[1] == 0.1
    for xp in LIBRARIES.values():
        assert tree_stack([xp.ones((), dtype=xp.uint8), 300])[1] == 300
        with pytest.raises(OverflowError, match="9007199254740993"):
            tree_stack([xp.ones((), dtype=xp.float32), 2**53 + 1])
    with pytest.raises(OverflowError, match="16777217 does not fit float32"):
        tree_stack([(jnp.ones(1), 2**24 + 1), (jnp.ones(1), 0.5)])
    with pytest.raises(OverflowError, match=r"At \['id'\]"):
        tree_stack([{"x": jnp.ones(1), "id": np.int64(2**40)}])


def test_a_stacked_pydantic_model_knows_what_is_set():
    class Sample(pydantic.BaseModel):
        x: object
        tag: str = "a"

    batch = tree_stack([Sample(x=1), Sample(x=2, tag="b")])
    assert batch.model_fields_set == {"x", "tag"} and batch.tag == ["a", "b"]


def traced_batch(rows=3):
    return {"x": torch.rand(rows, 2), "id": list("abcde"[:rows]), "pair": [torch.rand(rows), "s"]}


TRACED = {
    "records": (tree_stack, [Plain(torch.rand(2), 1), Plain(torch.rand(2), 2.5)]),
    "attributes": (tree_stack, [noted(torch.rand(2), None, row) for row in range(2)]),
    "token ids": (tree_stack, [{"ids": [1, 2], "x": np.ones(1)}] * 3),
    "columns": (lambda rows: tree_stack(rows, columns="b"), [{"b": torch.ones(n)} for n in (1, 2)]),
    "positions": (tree_index, traced_batch(), [2, 0]),
    "tensor": (tree_index, {"x": torch.rand(3)}, torch.tensor([2, 0])),
    "tensor with no axis": (tree_index, {"x": torch.rand(3)}, torch.tensor(1)),
    "axes": (lambda batch: tree_index(batch, (slice(None), 0)), Plain(torch.rand(3, 2), None)),
    "unstack": (tree_unstack, traced_batch()),
}


@pytest.mark.parametrize("name", TRACED)
def test_one_graph_under_torch_compile(name):
    function, *arguments = TRACED[name]
    torch.compiler.reset()
    compiled = torch.compile(lambda *given: function(*given), fullgraph=True, backend="eager")
    assert plain(compiled(*arguments)) == plain(function(*arguments))


def test_an_equinox_ensemble_keeps_the_settings_that_its_code_branches_on():
    models = [eqx.nn.MultiheadAttention(1, 2, key=jax.random.key(seed)) for seed in range(3)]
    x, ensemble = jnp.arange(10.0).reshape(5, 2), tree_stack(models)
    outputs = eqx.filter_vmap(lambda model: model(x, x, x))(ensemble)
    np.testing.assert_allclose(outputs, [model(x, x, x) for model in models], atol=1e-5)
    assert eqx.tree_equal(tree_unstack(ensemble), models)
    assert tree_stack([eqx.nn.Dropout(0.25), eqx.nn.Dropout(0.5)]).p.tolist() == [0.25, 0.5]


def test_collated_messages_are_refused_where_they_could_be_a_column():
    samples = [{"x": n, "chat": [{"text": f"q{n}"}, {"text": f"a{n}"}]} for n in range(2)]
    batch = default_collate(samples)
    with pytest.raises(ValueError, match=r"\['chat'\] can be read in two ways"):
        tree_index(batch, 0)
    assert tree_index(batch | {"chat": tuple(batch["chat"])}, 1)["chat"] == (*samples[1]["chat"],)
    assert tree_index(batch, 1, columns="chat")["chat"] == {"text": ["a0", "a1"]}


def test_a_list_with_a_loss_for_each_row_is_not_left_in_its_old_order():
    batch = {"x": torch.arange(3), "losses": list(torch.tensor([1.0, 2.0, 3.0]))}
    with pytest.raises(ValueError, match="columns='losses'"):
        tree_index(batch, [2, 0])
    assert tree_index(batch, [2, 0], columns="losses")["losses"] == [3, 1]


@pytest.mark.parametrize("table", [pd.DataFrame({"a": [1, 2, 3]}), pd.Series([1, 2, 3])])
def test_a_pandas_object_is_not_left_unindexed(table):
    with pytest.raises(TypeError, match=r"At \['table'\].*Convert it to an array or a list"):
        tree_index({"x": torch.arange(3), "table": table}, [2, 0])


def test_sampling_with_replacement_from_a_full_deque():
    batch = {"x": np.arange(3), "id": collections.deque("abc", maxlen=3)}
    assert list(tree_index(batch, [0, 1, 2, 0, 1])["id"]) == list("abcab")


def test_a_mask_that_is_a_constant_under_jit():
    mask = jnp.array([True, False, True])
    assert jax.jit(lambda batch: tree_index(batch, mask))([jnp.arange(3)])[0].tolist() == [0, 2]


def test_an_array_with_too_few_axes_is_named_wherever_it_stands():
    with pytest.raises(IndexError, match=r"At \['last'\].*several axes"):
        tree_index({"x": torch.ones(2, 3), "last": torch.ones(2)}, (0, 1))


def test_a_mismatch_names_the_key_or_the_class_that_differs():
    wide = dict.fromkeys("abcdefghij", 0)
    with pytest.raises(ValueError, match="Only one has 'z'"):
        tree_stack([wide, wide | {"z": 0}])
    with pytest.raises(ValueError, match=r"the Tensor f64\[2\], but .* the ndarray f64\[2\]"):
        tree_stack([torch.ones(2).double(), np.ones(2)])


def test_equal_numbers_in_an_equinox_record_are_stacked():
    class Transition(eqx.Module):
        observation: jax.Array
        reward: float

    assert tree_stack([Transition(jnp.ones(2), 0.0)] * 3).reward.shape == (3,)


def test_tensordicts_of_two_sizes_are_refused_by_their_shapes():
    samples = [tensordict.TensorDict({"x": torch.ones(n)}, [n]) for n in (2, 3)]
    with pytest.raises(ValueError, match="The shapes differ") as caught:
        tree_stack(samples)
    assert "Only one has" not in str(caught.value)
