"""register_container, on the classes of attrs, pydantic and transformers."""

import argparse
import dataclasses
import functools
import re

import attrs
import pandas
import pydantic
import pytest
import tokenizers
import torch
import transformers
from helpers import again
from transformers.cache_utils import DynamicCache, DynamicLayer

import pytree
from frameworks.gpt2 import tiny_model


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
    assert {row.kind for row in pytree.tree_diff(make(1.0), make(2.0))} == {"value"}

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
    with pytest.raises(TypeError, match=r"\['batch'\]\._encodings.*cannot be stored"):
        pytree.save({"batch": batch}, file)
    assert not pytree.tree_diff(again(dict(batch), file), dict(batch))


def test_a_cast_output_goes_on_generating():
    model, ids = tiny_model(), torch.tensor([[1, 2, 3]])
    pytree.register_container(DynamicCache), pytree.register_container(DynamicLayer)
    with torch.no_grad():
        output = pytree.tree_map_only(torch.Tensor, torch.Tensor.double, model(ids[:, :2]))
        step = model.double()(ids[:, 2:], past_key_values=output.past_key_values)
        torch.testing.assert_close(step.logits, model(ids).logits[:, 2:], atol=1e-6, rtol=0)


def test_attrs_caches_are_fresh():
    @attrs.frozen(cache_hash=True)
    class Slotted:
        n: int

        @functools.cached_property
        def double(self):
            return 2 * self.n

    for cls in (Slotted, attrs.frozen(cache_hash=True, slots=False)(type("Plain", (), PLAIN))):
        obj = pytree.register_container(cls)(1)
        assert (obj.double, hash(obj)) == (2, hash(cls(1)))
        new = pytree.tree_map(lambda n: n + 1, obj)
        assert (new.double, hash(new)) == (4, hash(cls(2)))


PLAIN = {"__annotations__": {"n": int}, "double": functools.cached_property(lambda x: 2 * x.n)}


def test_pydantic_knows_which_fields_are_set():
    @pytree.register_container
    class Options(pydantic.BaseModel):
        lr: float
        steps: int = 10
        tags: list = pydantic.Field(default_factory=lambda: [object()])

    options = Options(lr=0.1)
    assert pytree.tree_map(lambda x: x, options).model_fields_set == {"lr"}
    updated = pytree.tree_update(options, {"steps": 20})
    assert updated.model_dump(exclude_unset=True) == {"lr": 0.1, "steps": 20}
    assert options.model_fields_set == {"lr"}


def test_a_data_frame_is_not_rebuilt_around_the_original_s_data():
    frame = pytree.register_container(type("Frame", (pandas.DataFrame,), {}))({"a": [1]})
    with pytest.raises(TypeError, match="'_flags' leads back"):
        pytree.tree_map(lambda x: x, frame)


def test_a_constructor_that_scales_a_tensor_in_place_is_refused_before_it_writes():
    @pytree.register_dataclass
    @dataclasses.dataclass
    class Image:
        pixels: torch.Tensor

        def __post_init__(self):
            self.pixels /= 4

    image = Image(torch.full((1,), 4.0))
    with pytest.raises(ValueError, match="The constructor of Image writes"):
        pytree.tree_map(lambda x: x, image)
    assert image.pixels == 1
