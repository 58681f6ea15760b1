"""A real GPT-2 that is small enough for a test."""

import torch
import transformers


def tiny_model(seed=0):
    torch.manual_seed(seed)
    config = transformers.GPT2Config(n_layer=2, n_head=2, n_embd=8, vocab_size=32, n_positions=8)
    return transformers.GPT2LMHeadModel(config).eval()
