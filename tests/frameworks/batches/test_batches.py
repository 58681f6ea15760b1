"""Stacking samples, and taking rows out of real batches."""

import argparse
import collections
import dataclasses
import pathlib

import jax
import jax.numpy as jnp
import numpy as np
import pydantic
import pytest
import tensordict
import tokenizers
import torch
import transformers
from corpus import Items, Layer, Point
from helpers import nested
from hypothesis import given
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
    own = {name: plain(item) for name, item in getattr(value, "__dict__", {}).items()}
    if isinstance(value, dict):
        return type(value), own, {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, collections.deque)):
        return type(value), [plain(item) for item in value]
    return (type(value), own) if own else value


@given(samples, st.sampled_from(list(LIBRARIES)), st.integers(1, 3))
def test_unstacking_undoes_stacking(sample, name, length):
    xp = LIBRARIES[name]
    rows = [{"x": xp.ones(1), "tree": sample(xp, row)} for row in range(length)]
    batch = tree_stack(rows)
    assert plain(tree_unstack(batch)) == plain(rows)
    assert plain(tree_index(batch, -1)) == plain(rows[-1])
    assert plain(tree_unstack(tree_index(batch, [0, -1]))) == plain([rows[0], rows[-1]])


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
        (np.ones(2), r"At \['a'\]\[0\]: The kinds of value differ"),
        ([1], r"At \['a'\]\[0\]: The structures differ"),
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
        tree_stack([[{"a": 1}], [{"b": 1}]])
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
    for index in (True, 1.0, [[0]], "x", None):
        with pytest.raises(TypeError, match="An index is"):
            tree_index(batch["x"], index)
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
    with pytest.raises(OverflowError, match=r"at \['a'\]\[1\]"):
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
        made = Items(x=x, ids=column, nested=[column])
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
    assert tree_stack([torch.ones((), dtype=torch.uint8), 300])[1] == 300
    with pytest.raises(OverflowError, match=r"At \['id'\]"):
        tree_stack([{"x": jnp.ones(1), "id": np.int64(2**40)}])


def test_a_stacked_pydantic_model_knows_what_is_set():
    class Sample(pydantic.BaseModel):
        x: object
        tag: str = "a"

    batch = tree_stack([Sample(x=1), Sample(x=2, tag="b")])
    assert batch.model_fields_set == {"x", "tag"} and batch.tag == ["a", "b"]
