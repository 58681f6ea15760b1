"""assert_close, against torch.testing.assert_close."""

import itertools
import random

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import pytree
from frameworks.gpt2 import tiny_model

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
DTYPES = [*FLOATS, torch.complex64, torch.complex128]
SPECIAL = [0.0, -0.0, torch.nan, torch.inf, -torch.inf, 65504.0, -65504.0, 1e-7]


def passes(check, actual, expected, **options):
    try:
        check(actual, expected, **options)
    except AssertionError:
        return False
    return True


def random_case(rng):
    """Two tensors about as far apart as the tolerance allows, and the options to compare with."""
    dtype = rng.choice(DTYPES)
    other = rng.choice([*DTYPES, torch.int32]) if rng.random() < 0.25 else dtype
    options = {"equal_nan": rng.random() < 0.5, "check_dtype": rng.random() < 0.3}
    rtol, atol = torch.testing._comparison.default_tolerances(dtype, other)
    if rng.random() < 0.5:
        rtol = rng.choice([0, 1e-3, 0.1])
        atol = rng.choice([0, 1e-4, 0.3])
        options |= {"rtol": rtol, "atol": atol}
    expected = []
    actual = []
    for _ in range(rng.choice([0, 1, 1, 1, 3])):
        value = rng.gauss(0, 1) * 10 ** rng.uniform(-6, 3)
        if other is torch.int32:
            value = round(value)
        step = (atol + rtol * abs(value)) * rng.choice([-1, 1]) * rng.gauss(1, 0.02)
        pair = [value + step, value]
        if rng.random() < 0.15 and other is not torch.int32:
            pair = [rng.choice(SPECIAL), rng.choice(SPECIAL)]
        turn = rng.choice([1, 1j, 0.6 + 0.8j]) if dtype.is_complex and other.is_complex else 1
        actual.append(pair[0] * turn)
        expected.append(pair[1] * turn)
    return torch.tensor(actual, dtype=dtype), torch.tensor(expected, dtype=other), options


def as_numpy(tensor):
    if tensor.dtype is torch.bfloat16:
        return tensor.float().numpy().astype(jnp.bfloat16)
    return tensor.numpy()


def test_the_verdicts_are_torch_s():
    rng = random.Random(0)
    verdicts = []
    for _ in range(1500):
        actual, expected, options = random_case(rng)
        verdict = passes(torch.testing.assert_close, actual, expected, **options)
        verdicts.append(verdict)
        for convert in (torch.clone, as_numpy):
            ours = passes(pytree.assert_close, [convert(actual)], [convert(expected)], **options)
            assert ours == verdict, (actual.tolist(), expected.tolist(), actual.dtype, options)
    assert 0.3 < np.mean(verdicts) < 0.7


def test_the_verdicts_on_shapes_dtypes_and_layouts_are_torch_s():
    ones = torch.ones(2, 2)
    tensors = [ones, ones.T, ones[0], ones[:1], ones[0, 0], ones[:0], ones * 2]
    tensors += [ones.to(dtype) for dtype in (torch.bool, torch.uint8, torch.int64, torch.half)]
    tensors += [torch.nn.Parameter(ones), ones.to_sparse(), (ones * 2).to_sparse()]
    for actual, expected in itertools.product(tensors, repeat=2):
        for check_dtype in (True, False):
            verdict = passes(torch.testing.assert_close, actual, expected, check_dtype=check_dtype)
            assert passes(pytree.assert_close, actual, expected, check_dtype=check_dtype) == verdict
    pytree.assert_close(ones, ones.to_sparse(), check_library=False)


def test_libraries():
    arrays = [torch.ones(2), np.ones(2, "float32"), jnp.ones(2)]
    for actual in arrays:
        for expected in arrays:
            assert passes(pytree.assert_close, actual + 1e-6, expected) is (actual is expected)
            pytree.assert_close(actual + 1e-6, expected, check_library=False)
            assert not passes(pytree.assert_close, actual + 1e-4, expected, check_library=False)


def test_a_tensor_with_no_values_fails():
    meta = torch.ones(2, device="meta")
    with pytest.raises(AssertionError, match=r"unchecked .* no values"):
        pytree.assert_close(meta, meta)


@pytest.mark.filterwarnings("ignore")
def test_quantized_tensors_have_the_tolerance_of_float32():
    def make(scale):
        return torch.quantize_per_tensor(torch.ones(2), scale, 0, torch.qint8)

    pytree.assert_close(make(0.1), make(0.1 + 1e-8))
    assert not passes(pytree.assert_close, make(0.1), make(0.101))


def test_a_model_s_outputs_with_their_cache():
    ids = torch.tensor([[1, 2, 3]])
    actual, same, other = (tiny_model(seed)(ids) for seed in (0, 0, 1))
    pytree.assert_close(actual, same)
    pytree.assert_close(actual, dict(same))
    with pytest.raises(AssertionError, match=r"(?s)\['logits'\].*first inside at .layers"):
        pytree.assert_close(actual, other)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64])
@pytest.mark.parametrize("step", [0, 1, 2])
def test_atol_applies_to_integers_as_in_torch(dtype, step):
    image = torch.arange(12, dtype=dtype).reshape(3, 4)
    for check in (torch.testing.assert_close, pytree.assert_close):
        assert passes(check, image, image + step, rtol=0, atol=1) is (step < 2)
