"""tree_diff on the objects of other libraries."""

import warnings

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest
import sortedcontainers
import tensordict
import tokenizers
import torch
import transformers
from flax import nnx
from helpers import again

import pytree

TABLES = {
    "series": lambda x: pd.Series([x, np.nan], name="loss"),
    "index": lambda x: pd.Series([1, 2], index=[0, x]),
    "frame": lambda x: pd.DataFrame({"a": [2**62 + x, 1], "b": ["t", None], "c": [0.5, np.nan]}),
    "integers": lambda x: pd.array([2**62 + x, None], dtype="Int64"),
    "categories": lambda x: pd.Categorical(["a", "b"][x - 1 :] + ["a"][: x - 1]),
    "times": lambda x: pd.to_datetime([f"200{x}", None], utc=True),
    "levels": lambda x: pd.MultiIndex.from_tuples([(1, x), (2, 3)]),
}


@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
def test_a_diff_of_pandas_values(make):
    assert not pytree.tree_diff(make(1), make(1))
    assert [row.kind for row in pytree.tree_diff(make(1), make(2))] == ["value"]


def test_a_tensordict(file):
    def make(x):
        return tensordict.TensorDict({"a": torch.full((2,), x), "n": {"b": torch.ones(2, 3)}}, [2])

    assert pytree.tree_summary(make(1)).num_elements == 8
    assert [pytree.keystr(row.path) for row in pytree.tree_diff(make(1), make(2))] == ["['a']"]
    whole = pytree.tree_diff(make(1), make(2), is_leaf=tensordict.is_tensor_collection)
    assert "first inside at ['a']" in str(whole)
    with warnings.catch_warnings(action="error"):
        assert not pytree.tree_diff(again(pytree.tree_to_dict(make(1)), file)["a"], make(1)["a"])


def test_a_tokenizer_s_batches_are_compared_with_their_encodings():
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1}, "a"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words)
    for _ in range(20):
        assert not pytree.tree_diff(tokenizer(["a b"], ["b"]), tokenizer(["a b"], ["b"]))
    assert "_encodings" in str(pytree.tree_diff(tokenizer(["a b"]), tokenizer(["a  b"])))


def found(left, right):
    return [(pytree.keystr(row.path), row.kind) for row in pytree.tree_diff(left, right)]


def test_a_sorted_dict_equals_its_copy():
    table = sortedcontainers.SortedDict()
    for key in range(2100):  # so many that its index depends on the order of insertion
        table[key] = np.ones(1)
    other = table.copy()
    assert found(table, other) == []
    other[7] = np.zeros(1)
    assert found(table, other) == [("[7]", "value")]


def test_an_equinox_model_with_its_static_fields():
    def make(seed=0, eps=1e-5):
        return [eqx.nn.MLP(2, 3, 4, 0, key=jax.random.key(seed)), eqx.nn.LayerNorm(2, eps=eps)]

    assert found(make(), make()) == []
    pytree.assert_close(make(), make())
    paths = ["[0].layers[0].weight", "[0].layers[0].bias"]
    assert found(make(), make(seed=1)) == [(path, "value") for path in paths]
    [row] = pytree.tree_diff(make(), make(eps=1e-3))
    assert repr(row).startswith("context at [1]: 1e-05 vs 0.001 (first inside at .eps")


def test_an_nnx_model_with_its_static_fields():
    class Model(nnx.Module):
        def __init__(self):
            self.init = nnx.initializers.normal(0.02)
            self.linear = nnx.Linear(2, 3, kernel_init=self.init, rngs=nnx.Rngs(0))
            self.dropout = nnx.Dropout(0.1, rngs=nnx.Rngs(0))

    left, right = Model(), Model()
    assert found(left, right) == []
    right.linear.bias[...] += 1
    right.eval()
    assert found(left, right) == [(".dropout", "context"), (".linear.bias.value", "value")]


def test_a_column_of_integers_is_compared_whole():
    [row] = pytree.tree_diff(pd.DataFrame({"a": [1, 2, 3]}), pd.DataFrame({"a": [2, 3, 30]}))
    assert (row.count, row.largest) == (3, 27)
