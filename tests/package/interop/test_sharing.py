"""share_with, with no framework installed."""

import pytest

import pytree


def test_an_unknown_framework():
    with pytest.raises(ValueError, match='only with "torch" or "jax"'):
        pytree.share_with("tensorflow")
