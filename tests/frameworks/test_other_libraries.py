"""transformers, flax, attrs, pydantic, pandas and tensordict, as their users have them."""

import argparse
import dataclasses
import re
import subprocess
import sys
import warnings

import attrs
import numpy as np
import pandas as pd
import pydantic
import pytest
import tensordict
import tokenizers
import torch
import transformers
from helpers import again, run_python
from transformers.cache_utils import DynamicCache, DynamicLayer

import pytree
from pytree.__main__ import main


@attrs.frozen
class Frozen:
    w: torch.Tensor = attrs.field(converter=lambda w: w + 1)
    name: str = "a"


class Model(pydantic.BaseModel, arbitrary_types_allowed=True, extra="allow"):
    w: torch.Tensor
    _cache: object = pydantic.PrivateAttr(default=None)

    @pydantic.field_validator("w")
    @classmethod
    def check(cls, w):
        assert w.dtype == torch.float32
        return w


@dataclasses.dataclass
class Scaled:
    w: torch.Tensor
    scale: dataclasses.InitVar[int]


def tiny_model(seed=0):
    torch.manual_seed(seed)
    config = transformers.GPT2Config(n_layer=2, n_head=2, n_embd=8, vocab_size=32, n_positions=8)
    return transformers.GPT2LMHeadModel(config).eval()


def cache(x):
    made = DynamicCache()
    made.update(torch.full((1, 1, 2, 2), x), torch.full((1, 1, 2, 2), x), 0)
    return made


HIDERS = {
    "attrs": lambda x: Frozen(torch.full((2,), x)),
    "pydantic": lambda x: Model(w=torch.full((2,), x), extra=torch.ones(2)),
    "dataclass": lambda x: Scaled(torch.full((2,), x), 2),
    "namespace": lambda x: argparse.Namespace(inner=[Frozen(torch.full((2,), x))]),
    "batch": lambda x: transformers.BatchEncoding({"w": torch.full((2,), x)}),
    "cache": cache,
}
CLASSES = [Frozen, Model, Scaled, argparse.Namespace, transformers.BatchEncoding]
CLASSES += [DynamicCache, DynamicLayer]


@pytest.fixture(autouse=True)
def forget():
    yield
    for cls in filter(pytree.is_registered, CLASSES):
        pytree.unregister_pytree_node(cls)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", HIDERS.values(), ids=HIDERS)
def test_the_advice_is_the_same_everywhere_and_works(make, file):
    [line] = re.findall(r"Call (.*)\.$", str(pytree.tree_summary({"k": make(1.0)})))
    with pytest.raises(TypeError, match=re.escape(line)):
        pytree.save(make(1.0), file)
    equal = pytree.tree_diff(make(1.0), make(1.0))
    assert not equal or (make is cache and line in repr(equal[0]))
    assert "first inside at" in str(pytree.tree_diff(make(1.0), make(2.0)))

    exec(line, {"pytree": pytree} | {cls.__name__: cls for cls in CLASSES})
    obj = make(1.0)
    half = pytree.tree_map_only(torch.Tensor, torch.Tensor.half, obj)
    summary = pytree.tree_summary(half)
    assert type(half) is type(obj) and "hides" not in str(summary) and "f32" not in str(summary)
    assert summary.num_elements and not pytree.tree_diff(again(half, file), half)
    assert len(torch.utils._pytree.tree_leaves(obj)) == len(pytree.tree_leaves(obj))


def test_a_pydantic_model_keeps_its_extra_and_private_fields():
    pytree.register_container(Model)
    model = Model(w=torch.ones(1), extra=torch.ones(1))
    model._cache = torch.ones(1)
    new = pytree.tree_map(torch.neg, model)
    assert (new.w, new.extra, new._cache) == (-1, -1, -1) and list(new.model_extra) == ["extra"]
    new.more = 1
    assert model.model_fields_set == {"w", "extra"}


def test_a_tokenizer_s_batch_moves_and_keeps_its_words(file):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1}, "a"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words)
    batch, other = (tokenizer(["a b b"], return_tensors="pt") for _ in "ab")
    assert not pytree.tree_diff(batch, other)
    pytree.register_container(transformers.BatchEncoding)
    moved = pytree.tree_map(lambda x: x.to("meta"), batch)
    assert moved.input_ids.is_meta and moved.word_ids() == [0, 1, 2]
    assert pytree.tree_map(torch.add, batch, other).input_ids.tolist() == [[0, 2, 2]]
    with pytest.warns(UserWarning, match=r"\['batch'\]\._encodings"):
        assert not pytree.tree_diff(again({"batch": batch}, file)["batch"], batch)


def test_a_cast_output_goes_on_generating():
    model, ids = tiny_model(), torch.tensor([[1, 2, 3]])
    pytree.register_container(DynamicCache), pytree.register_container(DynamicLayer)
    with torch.no_grad():
        output = pytree.tree_map_only(torch.Tensor, torch.Tensor.double, model(ids[:, :2]))
        step = model.double()(ids[:, 2:], past_key_values=output.past_key_values)
        torch.testing.assert_close(step.logits, model(ids).logits[:, 2:], atol=1e-6, rtol=0)


def test_averages_keep_the_tied_embedding():
    mean, new = (
        pytree.tree_map(torch.clone, tiny_model().state_dict(), keep_ties=True) for _ in "ab"
    )
    pytree.tree_map_(torch.zero_, mean), pytree.tree_map_(lambda x: x.fill_(1), new)
    pytree.tree_map_(lambda m, x: m.lerp_(x, 0.1), mean, new, keep_ties=True)
    assert mean["lm_head.weight"][0, 0].item() == pytest.approx(0.1)
    a, b = tiny_model(0).state_dict(), tiny_model(1).state_dict()
    average = pytree.tree_map(lambda x, y: (x + y) / 2, a, b, keep_ties=True)
    assert pytree.tree_summary(average).num_bytes == pytree.tree_summary(a).num_bytes


@pytest.mark.parametrize("shard", ["1GB", "2KB"])
def test_what_save_pretrained_writes(shard, tmp_path, capsys):
    model = tiny_model().bfloat16()
    model.save_pretrained(tmp_path / "model", max_shard_size=shard)
    state = model.state_dict()
    [row] = pytree.tree_diff(state, pytree.load(tmp_path / "model"))
    assert (row.kind, pytree.keystr(row.path)) == ("missing", "['lm_head.weight']")
    with torch.device("meta"):
        empty = tiny_model(1).bfloat16()
    filled = pytree.load(tmp_path / "model", like=empty.state_dict())
    assert not pytree.tree_diff(filled, state) and filled._metadata == state._metadata
    assert filled["lm_head.weight"].data_ptr() == filled["transformer.wte.weight"].data_ptr() != 0

    torch.save(pytree.tree_to_dict(state, exclude="lm_head.*"), tmp_path / "model.pt")
    assert main(["diff", str(tmp_path / "model"), str(tmp_path / "model.pt")]) == 0
    assert main(["show", str(tmp_path / "model.pt"), "--at", "transformer.h", "--depth", "1"]) == 0
    assert "['1']  12 leaves  bf16" in capsys.readouterr().out


def test_the_command_runs_nothing_that_a_pickle_names(tmp_path):
    torch.save({"args": argparse.Namespace()}, tmp_path / "run.pt")
    command = [sys.executable, "-m", "pytree", "show", tmp_path / "run.pt"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and result.stderr.endswith("would run argparse.Namespace\n")
    with pytest.raises(ValueError, match=r"torch\.load\(path, weights_only=True\)"):
        pytree.load(tmp_path / "run.pt")


def test_a_template_gives_its_library_and_kind(file):
    import jax.numpy as jnp

    pytree.save({name: np.ones(2, "f4") for name in "abc"}, file)
    like = {"a": torch.nn.Parameter(torch.zeros(2)), "b": jnp.zeros(2), "c": np.zeros(2, "f4")}
    like["a"].no_decay = True
    filled = pytree.load(file, like=like)
    assert [(type(x), x.tolist()) for x in filled.values()] == [
        (type(x), [1, 1]) for x in like.values()
    ]
    assert filled["a"].requires_grad and filled["a"].no_decay


def test_flax(file):
    program = """
        import re, sys, warnings, flax, jax, optax, pytree
        from flax.training.train_state import TrainState
        warnings.simplefilter("error", UserWarning)
        model, x = flax.linen.Dense(2), jax.numpy.ones(3)
        def create(seed):
            params = flax.core.freeze(model.init(jax.random.key(seed), x))
            return TrainState.create(apply_fn=model.apply, params=params, tx=optax.adam(0.1))
        state = jax.jit(lambda state: state.apply_gradients(grads=state.params))(create(0))
        try:
            pytree.save(state.params, sys.argv[1])
        except TypeError as error:
            [line] = re.findall("Call (.*)[.]$", str(error))
        assert line in str(pytree.tree_summary(state))
        exec(line)
        pytree.save(state.params, sys.argv[1])
        assert not pytree.tree_diff(pytree.load(sys.argv[1]), state.params)
        pytree.save(pytree.tree_to_dict(state), sys.argv[1])
        restored = pytree.load(sys.argv[1], like=create(1))
        assert not pytree.tree_diff(*map(pytree.tree_to_dict, (restored, state)))
        print(line, restored.apply_gradients(grads=restored.params).step)
    """
    assert run_python(program, file) == 'pytree.share_with("jax") 2'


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


def test_summary_rows_make_a_data_frame():
    model = tiny_model()
    frame = pd.DataFrame(pytree.tree_summary(model.state_dict()).rows)
    assert frame[frame.tied_to.isna()].elements.sum() == model.num_parameters()
    assert "dict(...)" in str(pytree.tree_summary(model.named_parameters()))


def test_a_tensordict(file):
    def make(x):
        return tensordict.TensorDict({"a": torch.full((2,), x), "n": {"b": torch.ones(2, 3)}}, [2])

    assert pytree.tree_summary(make(1)).num_elements == 8
    assert [pytree.keystr(row.path) for row in pytree.tree_diff(make(1), make(2))] == ["['a']"]
    whole = pytree.tree_diff(make(1), make(2), is_leaf=tensordict.is_tensor_collection)
    assert "first inside at ['a']" in str(whole)
    with warnings.catch_warnings(action="error"):
        assert not pytree.tree_diff(again(pytree.tree_to_dict(make(1)), file)["a"], make(1)["a"])
