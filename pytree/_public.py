"""Giving each public name the address `pytree.name`, so that pickles outlive any move of files."""

from types import FunctionType
from typing import Any


class _PublicModule(str):
    """A class's `__module__`. It reads "pytree", but finds the defining module in `sys.modules`.

    pickle writes the text of `__module__`, and `inspect` looks it up to find the class's file.
    A plain string can serve only one of them.
    """

    home: str

    def __eq__(self, other: object) -> bool:
        return other in ("pytree", self.home)

    def __hash__(self) -> int:
        return hash(self.home)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, ("pytree",)


def publish(package: dict[str, Any]) -> None:
    """Set `__module__` for each function and class in `__all__`."""
    for name in package["__all__"]:
        value = package[name]
        if isinstance(value, FunctionType):
            value.__module__ = "pytree"
        elif isinstance(value, type) and value.__module__.startswith("pytree."):
            module = _PublicModule("pytree")
            module.home = value.__module__
            line = vars(value).get("__firstlineno__")
            value.__module__ = module
            if line is not None:  # Python 3.13 forgets it when the module is set
                value.__firstlineno__ = line  # type: ignore[attr-defined]
