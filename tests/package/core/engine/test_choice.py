"""Which engine is used."""

import pytest
from helpers import run_python


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [("", "python"), ("python", "python"), ("c", "is not built"), ("rust", "must be 'c' or")],
)
def test_engine_choice_without_the_extension(wanted, expected):
    program = """
        import sys
        sys.modules["pytree._core.engine.native"] = None
        try:
            import pytree
            print(pytree.ENGINE)
        except ImportError as error:
            print(error)
    """
    assert expected in run_python(program, env={"PYTREE_ENGINE": wanted})
