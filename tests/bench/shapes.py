"""The trees to race on. Each takes a function that makes a leaf, and a scale."""

import collections
import dataclasses
import functools

import torch

Point = collections.namedtuple("Point", "x y z")
Moments = collections.namedtuple("Moments", "count mu nu")
NoState = collections.namedtuple("NoState", "")
TrainState = collections.namedtuple("TrainState", "step params optimizer")


@dataclasses.dataclass
class Layer:
    weight: object
    bias: object
    scale: object


def _static(default):
    return dataclasses.field(default=default, metadata={"static": True, "pytree_node": False})


@dataclasses.dataclass
class Linear:
    weight: object
    bias: object
    features: int = _static(512)


@dataclasses.dataclass
class Block:
    attention: list
    mlp: list
    norm: Layer
    activation: str = _static("gelu")


class Quantized:
    """Registered by functions."""

    def __init__(self, data, scale, bits):
        self.data, self.scale, self.bits = data, scale, bits


@functools.cache
def _transformer_names():
    return list(torch.nn.Transformer(batch_first=True, device="meta").state_dict())


def _names(scale):
    """New strings each time, as a module's state_dict() makes them."""
    return [f"model{i}.{name}" for i in range(scale) for name in _transformer_names()]


def call(leaf, scale):
    calls = [((leaf(), [leaf(), leaf()]), {"mask": leaf(), "bias": leaf()}) for _ in range(scale)]
    return calls[0] if scale == 1 else calls


def batch(leaf, scale):
    batches = [
        {"input_ids": leaf(), "attention_mask": leaf(), "labels": leaf(), "source": "web", "id": i}
        for i in range(scale)
    ]
    return batches[0] if scale == 1 else batches


def cache(leaf, scale):
    return tuple((leaf(), leaf()) for _ in range(32 * scale))


def weights(leaf, scale):
    return {name: leaf() for name in _names(scale)}


def state_dict(leaf, scale):
    return collections.OrderedDict((name, leaf()) for name in _names(scale))


def parameters(leaf, scale):
    root = {}
    for name in _names(scale):
        *parents, last = name.split(".")
        functools.reduce(lambda node, key: node.setdefault(key, {}), parents, root)[last] = leaf()
    return root


def optimizer(leaf, scale):
    numbers = list(range(len(_names(scale))))
    [group] = torch.optim.AdamW([torch.empty(0)]).state_dict()["param_groups"]
    group = {name: value for name, value in group.items() if value is not None}  # no leaf in JAX
    state = {i: {"step": leaf(), "exp_avg": leaf(), "exp_avg_sq": leaf()} for i in numbers}
    return {"state": state, "param_groups": [{**group, "params": numbers}]}


def train_state(leaf, scale):
    params, mu, nu = (parameters(leaf, scale) for _ in range(3))
    return TrainState(leaf(), params, (Moments(leaf(), mu, nu), NoState()))


def modules(leaf, scale):
    def linears(*sizes):
        return [Linear(leaf(), leaf(), size) for size in sizes]

    return [
        Block(linears(512, 512, 512, 512), linears(2048, 512), Layer(leaf(), leaf(), leaf()))
        for _ in range(12 * scale)
    ]


def quantized(leaf, scale):
    return {name: Quantized(leaf(), leaf(), 4) for name in _names(scale)}


def rollout(leaf, scale):
    return [
        ({"pixels": leaf(), "joints": leaf()}, step % 4, step / 2, step % 50 == 0, {})
        for step in range(128 * scale)
    ]


def samples(leaf, scale):
    return [
        {"inputs": {"image": leaf(), "mask": leaf()}, "label": leaf(), "meta": {"id": leaf()}}
        for _ in range(256 * scale)
    ]


def namedtuples(leaf, scale):
    return [Point(leaf(), leaf(), leaf()) for _ in range(256 * scale)]


def layers(leaf, scale):
    return [Layer(leaf(), leaf(), leaf()) for _ in range(256 * scale)]


def flat(leaf, scale):
    return [leaf() for _ in range(10_000 * scale)]


SHAPES = {
    "call arguments": call,
    "batch": batch,
    "key-value cache": cache,
    "flat weights": weights,
    "state_dict": state_dict,
    "nested parameters": parameters,
    "optimizer state": optimizer,
    "train state": train_state,
    "modules": modules,
    "custom nodes": quantized,
    "rollout": rollout,
    "sample dicts": samples,
    "namedtuples": namedtuples,
    "dataclasses": layers,
    "flat list": flat,
}
WITH_CLASSES = (modules, quantized, layers)
