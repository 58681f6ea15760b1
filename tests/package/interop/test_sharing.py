"""share_with, with no framework installed."""

import pytest

import pytree


def test_an_unknown_framework():
    with pytest.raises(ValueError, match=r'share_with\("jax"\)'):
        pytree.share_with("tensorflow")
