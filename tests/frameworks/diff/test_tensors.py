"""tree_diff on torch and JAX arrays."""

import copy
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from helpers import run_python
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing._internal.two_tensor import TwoTensor

import pytree
from frameworks.models import DTYPES
from pytree._arrays import backends


@pytest.mark.parametrize(
    "convert",
    [
        *(
            lambda t, d=d: t.to(d)
            for d in (torch.bfloat16, torch.float8_e4m3fn, torch.uint8, torch.uint64, torch.cdouble)
        ),
        torch.Tensor.to_sparse,
        torch.nn.Parameter,
        lambda t: jnp.array(t.numpy(), "bfloat16"),
    ],
)
def test_diff_of_values(convert):
    left, same, other = (convert(torch.tensor([1.0, x])) for x in (2, 2, 6))
    assert not pytree.tree_diff(left, same) and not pytree.tree_diff(left, other, atol=4)
    assert "1 of 2, largest difference 4" in repr(pytree.tree_diff(left, other))


def test_diff_across_libraries():
    assert [d.kind for d in pytree.tree_diff(torch.ones(1), np.ones(1, "f4"))] == ["type"]
    assert pytree.tree_diff(jax.random.key(0), jax.random.key(1))


@pytest.mark.parametrize("library", [torch, jnp])
@pytest.mark.parametrize("other", ["float32", "float16", "float8_e4m3fn"])
def test_a_cast_does_not_hide_a_change_of_value(library, other):
    left = library.ones(2, dtype=library.bfloat16)
    for value, detail in ((1.0, ""), (3.0, " (2 of 2, largest difference 2)")):
        [found] = pytree.tree_diff(
            left, library.asarray([value] * 2, dtype=getattr(library, other))
        )
        assert found.kind == "dtype" and repr(found).endswith("[2]" + detail)


def kinds(left, right, **options):
    return [row.kind for row in pytree.tree_diff(left, right, **options)]


def test_tensors_without_values_are_rows():
    with FakeTensorMode():
        fake = torch.ones(2)
    for tensor in (fake, torch.ones(2, device="meta")):
        assert kinds([tensor, torch.ones(2)], [torch.ones(2), tensor]) == ["unchecked"] * 2
        assert "no values" in str(pytree.tree_diff(tensor, torch.ones(2)))
        assert kinds(tensor, torch.ones(3)) == ["shape"]
        assert kinds(tensor, torch.ones(2).half()) == ["dtype"]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_diff_of_every_dtype(dtype, file):
    def make(flag):
        raw = torch.zeros(5, dtype.itemsize, dtype=torch.uint8)
        raw[3, -1] = flag
        return raw.view(dtype).reshape(5)

    with warnings.catch_warnings(action="ignore"):
        pytree.save(make(1), file)
        for left in (make(1), pytree.load_lazy(file)):
            assert kinds(left, make(1)) == []
            [row] = pytree.tree_diff(left, make(0))
            assert row.count == 1 and "at [3]" in repr(row)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", [torch.strided, torch.jagged], ids=str)
def test_nested_tensors(layout):
    def make(*rows):
        return torch.nested.nested_tensor([torch.tensor(row) for row in rows], layout=layout)

    left = make([1, 2], [3])
    assert kinds(left, make([1, 2], [3])) == []
    assert kinds(left, make([1, 2], [3], [4])) == ["shape"]
    assert kinds(left, make([1], [2, 3])) == kinds(left, make([1, 2], [4])) == ["value"]


def test_sparse_tensors_stay_sparse():
    def make(places, values):
        shape = (2**30, 2**30)
        return torch.sparse_coo_tensor([places, places], values, shape, check_invariants=True)

    left = make([1, 5, 5], [1.0, 1.0, 1.0])
    assert kinds(left, make([5, 1, 7], [2.0, 1.0, 0.0])) == []
    [row] = pytree.tree_diff(left, make([1, 9], [1.0, 3.0]))
    assert (row.count, row.largest) == (2, 3)
    with warnings.catch_warnings(action="ignore"):
        assert kinds(torch.eye(3), torch.eye(3).to_sparse_csr()) == []
    assert kinds(torch.zeros(3).to_sparse(), torch.zeros(3).to_sparse()) == []


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "wrap",
    [
        lambda t: TwoTensor(t, t),
        lambda t: t.as_subclass(type("Mine", (torch.Tensor,), {})),
        lambda t: torch.quantize_per_tensor(t, 0.5, 0, torch.qint8),
        lambda t: (t * 1j).conj(),
        lambda t: t.to_mkldnn(),
        lambda t: t.expand(3, 2).T,
        lambda t: t.bool(),
        lambda t: t.long() + 2**62,
    ],
)
def test_a_diff_of_other_kinds_of_tensor(wrap):
    left, same, other = (wrap(torch.tensor([1.0, x])) for x in (2, 2, 0))
    assert (kinds(left, same), kinds(left, other)) == ([], ["value"])


def test_a_module_is_one_row_which_names_its_first_change():
    model = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Dropout(0.1))
    other = copy.deepcopy(model)
    assert kinds(model, other) == []
    other[1].p = 0.2
    [row] = pytree.tree_diff(model, other)
    assert "first inside at ._modules['1'].p" in repr(row)


def test_libraries_can_be_compared_with_each_other():
    import jax.numpy as jnp

    arrays = [
        torch.ones(2, dtype=torch.bfloat16),
        np.ones(2, jnp.bfloat16),
        jnp.ones(2, "bfloat16"),
    ]
    for left in arrays:
        assert kinds([left] * 3, arrays, check_library=False) == []
        assert kinds([left + left] * 3, arrays, check_library=False) == ["value"] * 3
        assert kinds([left] * 3, arrays) == ["type"] * 2


@pytest.mark.parametrize(
    ("dtype", "tiny"),
    [("float16", 5e-5), ("bfloat16", 1e-39), ("float32", 1e-40), ("float64", 1e-310)],
)
def test_subnormal_numbers_differ_from_zero_when_torch_flushes_them(dtype, tiny):
    left, right = torch.tensor([[0.0], [tiny]], dtype=getattr(torch, dtype))
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush them")
    try:
        diff = pytree.tree_diff(left, right)
        assert torch.tensor(1e-30) * 1e-10 == 0, "the setting must be restored"
    finally:
        torch.set_flush_denormal(False)
    assert [row.largest for row in diff] == [right.item()]


def test_arrays_on_several_jax_devices():
    program = """
        import jax, numpy as np, pytree
        from jax.sharding import NamedSharding, PartitionSpec as P
        mesh = jax.make_mesh((2, 2), ("x", "y"))
        zeros = np.zeros((6, 100_000), "float32")
        tiny = zeros.copy()
        tiny[4, 70_000] = 1e-40
        places = [NamedSharding(mesh, spec) for spec in (P("x", "y"), P(None, "x"), P())]
        for place in [*places, jax.devices()[1]]:
            for other in (place, places[0]):
                left = jax.device_put(zeros, place)
                assert not pytree.tree_diff(left, jax.device_put(zeros, other))
                print(repr(pytree.tree_diff(left, jax.device_put(tiny, other))[0]))
    """
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4"}
    row = "value at the root: 0 at [4,70000] vs 1e-40 (1 of 600,000, largest difference 1e-40)"
    assert run_python(program, env=flags).splitlines() == [row] * 8


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "int64", "uint64", "bfloat16", "float32", "float64", "complex64"]
)
@pytest.mark.parametrize("atol", [0, 1])
def test_torch_s_arithmetic_gives_what_numpy_s_does(dtype, atol, monkeypatch):
    """Pieces on a GPU, or with no NumPy, stay tensors."""
    values = torch.randint(0, 9, (2, 1000), generator=torch.Generator().manual_seed(0))
    left, right = (values + (2**62 if "int64" in dtype else 0)).to(getattr(torch, dtype))
    if left.is_floating_point():
        left[0] = right[0] = torch.nan
    [expected] = pytree.tree_diff(left, right, atol=atol)
    monkeypatch.setattr(backends._Torch, "_numpy_view", lambda self, tensor: tensor)
    [row] = pytree.tree_diff(left, right, atol=atol)
    assert repr(row) == repr(expected) and row.relative == pytest.approx(expected.relative)


def test_a_tensor_s_attribute_counts_if_it_is_shared_or_an_array():
    left, right = (torch.nn.Parameter(torch.ones(2)) for _ in range(2))
    left.is_initialised = True
    assert kinds(left, right) == []
    left.absmax = torch.ones(1)
    assert [row.kind for row in pytree.tree_diff(left, right)] == ["missing"]
    assert [row.kind for row in pytree.tree_diff(right, left)] == ["extra"]
    left.partner = left
    right.absmax = torch.zeros(1)
    right.partner = right
    assert pytree.keystr(pytree.tree_diff(left, right)[0].path) == ".absmax"


@pytest.mark.parametrize("absent", ["numpy", "ml_dtypes"])
def test_tensors_need_no_other_library(absent):
    program = """
        import sys, warnings
        sys.modules[sys.argv[1]] = None
        warnings.simplefilter("ignore")
        import torch, pytree
        ones = torch.ones(200_000)
        other = ones.index_fill(0, torch.tensor(199_999), 3)
        for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.complex32):
            assert not pytree.tree_diff(ones.to(dtype), ones.to(dtype))
            for right in (other.to(dtype), other):
                print([(row.count, row.largest) for row in pytree.tree_diff(ones.to(dtype), right)])
    """
    assert run_python(program, absent).splitlines() == ["[(1, 2.0)]"] * 6
