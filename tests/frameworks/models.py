"""A small model with tied weights, and torch's dtypes."""

import torch

DTYPES = sorted(
    {d for d in vars(torch).values() if isinstance(d, torch.dtype) and "q" not in str(d)}, key=str
)


def tied_model():
    model = torch.nn.Sequential(
        torch.nn.Embedding(5, 2), torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 5)
    )
    model[2].weight = model[0].weight
    return model
