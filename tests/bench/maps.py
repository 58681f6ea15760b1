"""What the safe defaults of the maps cost, and stacking samples."""

import collections
import dataclasses
import time
from functools import partial

import optree
import torch
import torch.utils._pytree
from torch.utils.data import default_collate

from .contenders import ENGINES
from .shapes import batch, samples
from .timing import race

_race = partial(race, rounds=45, clock=time.thread_time)
_NAMES = {"c": "C engine", "python": "Python engine"}


def _tied_state():
    """A real state_dict, with its _metadata and one tie. The tensors are tiny, so work is not."""
    model = torch.nn.Transformer(4, 2, dim_feedforward=4, batch_first=True)
    model.decoder.norm.weight = model.encoder.norm.weight
    return model.state_dict()


def ties():
    """Seconds to zero a state_dict in place, with and without looking for ties."""
    state, figures = _tied_state(), {}
    for engine, library in ENGINES.items():
        zero = partial(library.tree_map_, torch.Tensor.zero_, state)
        figures[engine] = _race({"default": zero, "every place": partial(zero, keep_ties=False)})
    worst = max(times["default"] / times["every place"] for times in figures.values())
    return figures | {"costs": {"Time of tree_map_ over that with keep_ties=False, worst": worst}}


def selectors():
    """Seconds for the selectors, on one batch and on 256 samples."""
    libraries = {**ENGINES, "torch": torch.utils._pytree}
    figures = {
        f"{function} of {make.__name__}": _race(
            {
                name: partial(getattr(library, function), torch.Tensor, id, tree)
                for name, library in libraries.items()
            }
        )
        for make in (batch, samples)
        for tree in [make(lambda: torch.ones(1), 1)]
        for function in ("tree_map_only", "tree_map_only_", "tree_all_only")
    }
    leads = {
        f"Selectors on the {name} against torch's, worst": min(
            times["torch"] / times[engine] for times in figures.values()
        )
        for engine, name in _NAMES.items()
    }
    return figures | {"leads": leads}


@dataclasses.dataclass
class _Config:
    lr: float = 0.1
    betas: tuple = (0.9, 0.99)
    name: str = "run"


def _against_torch(function, *arguments):
    libraries = {"c": ENGINES["c"], "torch": torch.utils._pytree}
    return _race({n: partial(getattr(m, function), *arguments) for n, m in libraries.items()})


def _worst_cost(figures):
    return max(times["c"] / times["torch"] for times in figures.values())


def like_torch():
    """Seconds for the calls that do more than torch's: they look for ties, or inside leaves."""
    state, copy = _tied_state(), torch.Tensor.copy_
    in_place = {"two state dicts": _against_torch("tree_map_", copy, state, _tied_state())}
    trees = {
        "NumPy leaves": {name: x.numpy() for name, x in state.items()},
        "beside a config": {"config": _Config(), "model": state},
    }
    tests = {
        f"{function}, {name}": _against_torch(function, torch.Tensor, id, tree)
        for name, tree in trees.items()
        for function in ("tree_any_only", "tree_all_only")
    }
    matrix, rows = torch.zeros(256, 256), list(torch.ones(256, 256))
    views = {
        name: _against_torch("tree_map_", copy, list(matrix.unbind(axis)), rows)
        for axis, name in enumerate(("rows", "columns"))
    }
    costs = {
        "Time of tree_map_ on two state dicts over torch's": _worst_cost(in_place),
        "Time of tree_map_ on a matrix's 256 rows or columns over torch's, worst": _worst_cost(
            views
        ),
        "Time of tree_any_only and tree_all_only over torch's, worst": _worst_cost(tests),
    }
    return in_place | tests | views | {"costs": costs}


def attributes():
    """Seconds for an identity map that copies a state_dict's _metadata, which optree drops."""
    state = _tied_state()
    assert type(state) is collections.OrderedDict and state._metadata
    libraries = {"c": ENGINES["c"], "optree": optree, "torch": torch.utils._pytree}
    times = _race({n: partial(m.tree_map, lambda x: x, state) for n, m in libraries.items()})
    lead = times["optree"] / times["c"]
    return times | {"leads": {"A map that keeps a state_dict's _metadata against optree": lead}}


def stacking():
    """Seconds to collate 64 samples."""
    datasets = {
        "images": [(torch.ones(3, 64, 64), row % 10) for row in range(64)],
        "tokens": [
            {"ids": torch.arange(128), "mask": torch.ones(128), "label": row, "id": str(row)}
            for row in range(64)
        ],
        "pairs": [{"x": torch.ones(16), "y": torch.ones(1)} for _ in range(64)],
        "steps": [
            {"observation": {"a": torch.ones(8), "b": torch.ones(2)}, "reward": 0.5, "done": False}
            for _ in range(64)
        ],
    }
    figures = {
        name: _race(
            {engine: partial(library.tree_stack, rows) for engine, library in ENGINES.items()}
            | {"default_collate": partial(default_collate, rows)}
        )
        for name, rows in datasets.items()
    }
    leads = {
        f"tree_stack on the {name} against default_collate, worst": min(
            times["default_collate"] / times[engine] for times in figures.values()
        )
        for engine, name in _NAMES.items()
    }
    return figures | {"leads": leads}
