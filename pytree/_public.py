"""Loading the tools on first use, and giving each public name the address `pytree.name`.

With that address, pickles outlive any move of files.
"""

import importlib
import sys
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


def _give_address(value: Any) -> None:
    if isinstance(value, FunctionType):
        value.__module__ = "pytree"
    elif isinstance(value, type) and value.__module__.startswith("pytree."):
        module = _PublicModule("pytree")
        module.home = value.__module__
        line = vars(value).get("__firstlineno__")
        value.__module__ = module
        if line is not None:  # Python 3.13 forgets it when the module is set
            value.__firstlineno__ = line  # type: ignore[attr-defined]


def publish(package: dict[str, Any], tools: dict[str, list[str]]) -> None:
    """Give the package's names their address, and have it import `tools` on first use."""
    homes = {name: f"pytree.{module}" for module, names in tools.items() for name in names}

    def load(wanted: str) -> Any:
        if wanted not in homes:
            raise AttributeError(f"module 'pytree' has no attribute {wanted!r}")
        importlib.import_module(homes[wanted])
        # Its results may be of classes that nobody has asked for, and those are pickled too.
        for name, home in homes.items():
            if name not in package and hasattr(sys.modules.get(home), name):
                _give_address(value := getattr(sys.modules[home], name))
                package[name] = value
        return package[wanted]

    for name in package["__all__"]:
        _give_address(package.get(name))
    package["__getattr__"] = load
    package["__dir__"] = lambda: sorted({*package, *homes})
